"""The sufficient statistics of an evaluation. They grow with the number of groups, but not with that of rows."""

from collections.abc import Hashable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from clusterwise._base.fitting import Fit
from clusterwise._base.novelty import NewEntities
from clusterwise._base.scoring import COVERAGE, Outcomes, Scored, Scorer
from clusterwise._core.parallel import single_threaded_libraries
from clusterwise._core.types import Floats, Integers
from clusterwise._core.weighted import sums_by
from clusterwise._data.chunks import Arguments
from clusterwise._data.design import Design
from clusterwise._data.rows import Rows
from clusterwise._data.schema import MISSING_LEVEL, Column
from clusterwise._evaluation.sums import Means, Reservoir
from clusterwise._parts.loss import Loss
from clusterwise.exceptions import InputError

RANKED_ROWS = 200_000  # the sample for the deciles, the AUC and the calibration slope, which need ranks
_IMPACT_ROWS = 4000  # the sample that is predicted again for each shifted column


@dataclass(frozen=True)
class Distribution:
    """An input's training histogram, into whose cells the new rows are counted.

    The cells are the levels, or else the bins with one more below and one above the range. The last cell is for missing
    values. An older file has a single bin, perhaps a `mean` and a `spread`, and NaN for unknown `shares`.
    """

    column: Column
    n_rows: float
    shares: Floats
    edges: Floats
    means: Floats
    mean: float | None = None
    spread: float | None = None

    def cells_of(self, values: Floats) -> Integers:
        last = len(self.shares) - 1
        if self.column.levels:
            return np.fmin(values, last).astype(np.int64)
        cells = 1 + np.searchsorted(self.edges, values)
        slack = np.finfo(np.float32).eps * np.abs(values)  # either table may have been in single precision
        cells[values + slack < self.column.low] = 0
        cells[values - slack > self.column.high] = last - 1
        cells[np.isnan(values)] = last
        return cells


def distributions_of(fit: Fit, has_exposure: bool) -> list[Distribution]:
    if fit.reference is None:
        # With an exposure, the design's means are weighted by it, and the rows' are not.
        design = None if has_exposure else fit.model.design
        return [_from_older_file(fit, j, column, design) for j, column in enumerate(fit.schema.used)]
    distributions = []
    for j, column in enumerate(fit.schema.used):
        shares, means, edges = fit.reference.column(j)
        if not column.levels:
            shares = np.concatenate([[0], shares[:-1], [0], shares[-1:]])
        distributions.append(Distribution(column, fit.reference.n_rows, shares, edges, means))
    return distributions


def _from_older_file(fit: Fit, j: int, column: Column, design: Design | None) -> Distribution:
    n_rows = fit.results.n_rows
    missing = min(column.n_missing / n_rows, 1)
    nothing = np.zeros(0)
    if column.levels:
        shares = np.full(len(column.levels) + 1, np.nan)
        if j not in fit.cleaning.rare_levels:
            shares[-1] = 0 if MISSING_LEVEL in column.levels else missing
            if design is not None and (design.column == j).sum() == len(design.known.get(j, ())) - 1:
                shares[design.known[j]] = np.maximum(design.shares(j), 0) * (1 - shares[-1])
        return Distribution(column, n_rows, shares, nothing, nothing)
    shares = np.array([0, 1 - missing, 0, missing])
    if design is None or len(design) != len(fit.plot_data.spreads) or j not in design.column:
        return Distribution(column, n_rows, shares, nothing, np.array([(column.low + column.high) / 2]))
    term = int(np.argmax(design.column == j))
    mean = float(design.fill[term])
    return Distribution(column, n_rows, shares, nothing, np.array([mean]), mean, float(fit.plot_data.spreads[term]))


@dataclass(frozen=True)
class Tally:
    """`counts` holds numbers of rows by name. `cells` holds the weight in each histogram cell, input after input."""

    counts: dict[Hashable, float]
    cells: Floats
    means: Means
    inputs: Reservoir
    outcomes: Reservoir

    def __add__(self, other: "Tally") -> "Tally":
        if self.means.names != other.means.names or self.inputs.arrays.keys() != other.inputs.arrays.keys():
            raise InputError("Every piece of a Stream must hold the same arguments.")
        return Tally(
            {name: count + other.counts[name] for name, count in self.counts.items()},
            self.cells + other.cells,
            self.means + other.means,
            self.inputs + other.inputs,
            self.outcomes + other.outcomes,
        )

    def sampled_rows(self) -> Rows:
        arrays = dict(self.inputs.arrays)
        X = arrays.pop("X")
        del arrays["unit"]
        return Rows(X, np.full(len(X), np.nan), n_levels=np.zeros(X.shape[1], np.int64), **arrays)  # type: ignore[arg-type]


@single_threaded_libraries()
def tally_of(
    model: Scorer, rival: Scorer | None, distributions: list[Distribution], piece: Arguments, number: int
) -> Tally:
    own = model.scored(piece)
    rows = own.rows
    is_present = rows.weight > 0
    measures: dict[Hashable, tuple[Floats, Floats]] = {"prediction": (own.predictions[:, 0], rows.weight)}
    counts: dict[Hashable, float] = {
        "rows": int(is_present.sum()),
        "squared weight": float(rows.weight @ (rows.weight / rows.counts)),
    }
    counts |= {("rows", k): int(is_present[own.clusters == k].sum()) for k in range(model.n_clusters)}
    for novelty in model.fit.novelties:
        is_new = np.any(novelty.half_widths(rows.X, COVERAGE), axis=1)
        counts["new_entities" if isinstance(novelty, NewEntities) else "later_dates"] = int(is_new[is_present].sum())
    rng = np.random.default_rng(number)
    keys = rng.random(len(rows))
    actual = predicted = weight = np.zeros(len(rows))
    if own.outcomes is not None:
        actual, predicted = model.loss.first_outcome(own.outcomes.actual, own.predictions)
        weight = own.outcomes.weight[:, 0]
        counts["targets"] = int(own.outcomes.weight.any(axis=1).sum())
        counts["observations"] = float(rows.counts @ own.outcomes.weight.any(axis=1))
        measures |= _errors(own, own.outcomes, model.loss, model.n_clusters)
    if rival is not None:
        measures |= _differences(own, rival.scored(piece, with_targets=False), model.loss)
    cells = [
        sums_by(each.cells_of(values), rows.weight, len(each.shares))
        for each, values in zip(distributions, rows.X.T, strict=False)
    ]
    # A row without a group is one of its own.
    units = keys if own.groups is None else pd.util.hash_array(own.groups).astype(float)
    ranked = {"actual": actual, "predicted": predicted, "weight": weight}
    ranked |= {"unit": units, "count": rows.counts} | model.kept_for_effects(own)
    if own.outcomes is not None and model.loss.is_multinomial:
        ranked |= {"indicators": own.outcomes.actual, "probabilities": own.predictions}
    return Tally(
        counts,
        np.concatenate([np.zeros(0), *cells]),
        Means.of(measures, own.groups, rows.counts),
        _input_sample(rows, units, keys, number),
        Reservoir.of(keys[weight > 0], {name: values[weight > 0] for name, values in ranked.items()}, RANKED_ROWS),
    )


def _input_sample(rows: Rows, units: Floats, keys: Floats, number: int) -> Reservoir:
    arrays = {"X": rows.X, "weight": rows.weight, "offset": rows.offset, "group": rows.group, "unit": units}
    if rows.choice_set is not None:
        keys = keys[rows.choice_set.astype(np.int64)]  # a set stays whole
        arrays["choice_set"] = rows.choice_set + float(number << 32)  # so that no two pieces share a set
    is_present = rows.weight > 0
    present = {name: values[is_present] for name, values in arrays.items() if values is not None}
    return Reservoir.of(keys[is_present], present, _IMPACT_ROWS)


def _over_targets(values: Floats, weight: Floats) -> tuple[Floats, Floats]:
    """Each row's mean over the targets that it has, and its weight."""
    total = weight.sum(axis=1)
    return (weight * values).sum(axis=1) / np.where(total > 0, total, 1), total / weight.shape[1]


def _losses(predictions: Floats, outcomes: Outcomes, loss: Loss) -> tuple[Floats, Floats]:
    means = loss.floored(predictions)
    if loss.is_multinomial:
        return loss.deviance(outcomes.actual, means), outcomes.weight[:, 0]
    return _over_targets(loss.deviance(np.where(outcomes.weight > 0, outcomes.actual, means), means), outcomes.weight)


def _errors(own: Scored, outcomes: Outcomes, loss: Loss, n_clusters: int) -> dict[Hashable, tuple[Floats, Floats]]:
    """The rows' values and weights for each measure. Mean errors are those of `Loss.first_outcome`."""
    errors = outcomes.actual - own.predictions
    has_target = (outcomes.weight > 0) * own.rows.weight[:, None]
    covered = np.zeros_like(errors) if outcomes.covered is None else outcomes.covered.astype(float)
    measures: dict[Hashable, tuple[Floats, Floats]] = {
        "loss": _losses(own.predictions, outcomes, loss),
        "coverage": _over_targets(covered, has_target * (outcomes.covered is not None)),
    }
    measures |= {("mse", t): (errors[:, t] ** 2, outcomes.weight[:, t]) for t in range(errors.shape[1])}
    actual, predicted = loss.first_outcome(outcomes.actual, own.predictions)
    first = {"error": actual - predicted, "actual": actual, "square": (actual - predicted) ** 2}
    for cluster in (None, *range(n_clusters)):
        weight = outcomes.weight[:, 0] * (cluster is None or own.clusters == cluster)
        measures |= {(name, cluster): (values, weight) for name, values in first.items()}
    return measures


def _differences(own: Scored, rival: Scored, loss: Loss) -> dict[Hashable, tuple[Floats, Floats]]:
    """Both models are scored on the first model's targets, and by its loss."""
    if rival.predictions.shape != own.predictions.shape:
        raise InputError("The two models predict different numbers of columns; compare two models of one target.")
    distance = np.abs(own.predictions - rival.predictions).mean(axis=1)
    measures: dict[Hashable, tuple[Floats, Floats]] = {"disagreement": (distance, own.rows.weight)}
    if own.outcomes is not None:
        losses, weight = _losses(own.predictions, own.outcomes, loss)
        others = _losses(rival.predictions, own.outcomes, loss)[0]
        measures |= {"rival's loss": (others, weight), "difference": (losses - others, weight)}
    return measures
