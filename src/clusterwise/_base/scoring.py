"""How a fitted estimator reads, predicts and scores a piece of new rows."""

import inspect
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils import _safe_indexing

from clusterwise._base.fitting import Fit
from clusterwise._base.novelty import NewEntities, entity_prints
from clusterwise._core.parallel import in_blocks
from clusterwise._core.types import Floats, Integers, Mask
from clusterwise._data.chunks import Arguments
from clusterwise._data.exposure import as_rates
from clusterwise._data.frames import Frame, cells_of
from clusterwise._data.missing_values import with_missing
from clusterwise._data.rows import Rows
from clusterwise._data.training import check_lengths, read_groups, read_weights
from clusterwise._parts.loss import SQUARED_ERROR, Loss
from clusterwise.exceptions import InputError

COVERAGE = 0.9
FALSE_ALARMS = 0.006  # the significance level of each kind of alarm; together they stay under 3%
_FOR_EVERY_MODEL = ("X", "y", "sample_weight", "groups")
FURTHER_ARGUMENTS = ("exposure", "offset", "trials", "choice_sets")


@dataclass(frozen=True)
class Outcomes:
    """`actual` (n, q) is on the scale of the predictions, and has a `weight` of 0 where it is unknown.

    A model that has intervals tells which targets they have `covered`.
    """

    actual: Floats
    weight: Floats
    covered: Mask | None


@dataclass(frozen=True)
class Scored:
    """The `rows` have no targets, and the `predictions` (n, q) are per unit of any exposure or trial."""

    rows: Rows
    predictions: Floats
    clusters: Integers
    groups: np.ndarray | None
    outcomes: Outcomes | None


@dataclass(frozen=True)
class Scorer:
    """All that `evaluate` knows of a fitted `estimator`. A method that reads rows in its own way has a subclass."""

    estimator: Any
    fit: Fit
    loss: Loss = SQUARED_ERROR

    @property
    def arguments(self) -> set[str]:
        """The names of the arguments about rows that the model takes."""
        return {*_FOR_EVERY_MODEL, *inspect.signature(self.estimator.predict).parameters}

    @property
    def n_clusters(self) -> int:
        return len(self.fit.results.clusters)

    @property
    def has_exposure(self) -> bool:
        return False

    @property
    def has_choice_sets(self) -> bool:
        return False

    @property
    def has_censoring(self) -> bool:
        return False

    def predictions(self, rows: Rows) -> Floats:
        """(n, q), per unit of any exposure or trial."""
        return in_blocks(self.fit.model.predict, rows.X, self.fit.model.row_width).reshape(len(rows), -1)

    def scored(self, piece: Arguments, with_targets: bool = True) -> Scored:
        frame = Frame(piece["X"])
        data = {name: value for name, value in piece.items() if value is not None and name in self.arguments}
        data = {name: frame.column(value) if _names_column(name, value) else value for name, value in data.items()}
        check_lengths(frame.n_rows, **{name: data.get(name) for name in _FOR_EVERY_MODEL[1:]})
        data = self._completed(frame, data)
        rows = self._rows(frame, data)
        weight = data.get("sample_weight")
        is_weightless = weight is not None and not np.any(np.asarray(weight) != 0)
        rows = replace(rows, weight=np.zeros(frame.n_rows) if is_weightless else read_weights(weight, frame.n_rows))
        if self.fit.weighting == "frequency" and not (rows.weight % 1).any():
            rows = replace(rows, count=np.maximum(rows.weight, 1))
        predictions = self.predictions(rows)
        outcomes = self._outcomes(rows, frame, data, predictions.shape[1]) if with_targets and "y" in data else None
        return Scored(rows, predictions, self._memberships(rows).argmax(axis=1), self._groups(rows, data), outcomes)

    def kept_for_effects(self, scored: Scored) -> dict[str, np.ndarray]:
        """The arrays by row that `effect_findings` needs, beside the `actual` targets and their `weight`."""
        return {}

    def effect_findings(self, sample: dict[str, np.ndarray], cost: Any, maximize: bool) -> dict[str, Any]:
        """What a model of effects adds to an evaluation, with any `alarms` and `notes`."""
        return {}

    def _completed(self, frame: Frame, data: Arguments) -> Arguments:
        """Add the arguments that the model takes from columns of X, as it did at the fit."""
        return data

    def _for_predictions(self, data: Arguments) -> Arguments:
        """The arguments beside X that its predictions take."""
        return {name: data[name] for name in FURTHER_ARGUMENTS if name in data}

    def _rows(self, frame: Frame, data: Arguments) -> Rows:
        return Rows.of_inputs(self.estimator._encode(data["X"]))

    def _memberships(self, rows: Rows) -> Floats:
        return in_blocks(self.fit.model.membership, rows.X, self.fit.model.row_width)

    def _observed(self, rows: Rows, frame: Frame, data: Arguments) -> Rows:
        """The rows with their targets."""
        observed: Rows = self.estimator._with_target(rows, frame, data)
        return observed

    def _can_be_scored(self, is_known: Mask) -> Mask:
        """By row, given which of its targets (n, q) are known."""
        return np.all(is_known, axis=1)

    def _groups(self, rows: Rows, data: Arguments) -> np.ndarray | None:
        """A label for rows whose errors go together: those given, a choice set, or the entities that the fit found."""
        if "groups" in data:
            codes, labels = read_groups(data["groups"])
            return np.array(labels, dtype=object)[codes]
        if rows.choice_set is not None:
            return rows.choice_set
        for novelty in self.fit.novelties:
            if isinstance(novelty, NewEntities):
                prints = entity_prints(rows.X, novelty.columns)
                # New levels have lost their names, and would all be one entity.
                is_nameless = np.isnan(rows.X[:, list(novelty.columns)]).all(axis=1)
                return None if is_nameless.any() else prints
        return None

    def _outcomes(self, rows: Rows, frame: Frame, data: Arguments, n_targets: int) -> Outcomes:
        has_target = self._can_be_scored(_are_known(data["y"], self.fit.results.targets, self.estimator.missing))
        weight = rows.weight * has_target
        if not weight.any():
            nothing = np.zeros((len(rows), n_targets))
            return Outcomes(nothing, nothing, None)
        y = _safe_indexing(data["y"], stand_ins(has_target))
        observed = self._observed(replace(rows, weight=weight), frame, data | {"y": y})
        if observed.Y.shape[1] != n_targets:
            raise InputError(f"y must have the {n_targets} columns that it had in training.")
        rates = as_rates(observed)
        covered = self._covered(observed, data)
        return Outcomes(rates.Y, np.column_stack([rates.weight_for(t) for t in range(n_targets)]), covered)

    def _covered(self, observed: Rows, data: Arguments) -> Mask | None:
        """By the intervals that the user gets, which are for totals."""
        given = self._for_predictions(data)
        if not hasattr(self.estimator, "predict_interval") or self.loss.is_of_labels or observed.choice_set is not None:
            return None
        try:
            limits = self.estimator.predict_interval(data["X"], COVERAGE, **given).reshape(*observed.Y.shape, 2)
        except InputError:  # the rows have been read, so it is the model that has no intervals
            return None
        totals = observed.Y
        if "trials" in given and observed.trials is not None:
            totals = totals * observed.trials[:, None]
        slack = 1e-9 * np.abs(totals)  # a count that was a share in between must still meet its limit
        return (limits[..., 0] <= totals + slack) & (totals - slack <= limits[..., 1])


def _names_column(argument: str, value: Any) -> bool:
    """An offset in text is a term of the model, which computes it itself."""
    return isinstance(value, str) and argument != "offset"


def stand_ins(is_known: Mask) -> Integers:
    """Each row's own position or, where it lacks a target, another's. Messages then still count the user's rows."""
    return np.where(is_known, np.arange(len(is_known)), is_known.argmax())


def _are_known(y: Any, targets: Sequence[str], missing: Any) -> Mask:
    """(n, q): which targets are neither empty nor one of the estimator's `missing` values."""
    table = pd.DataFrame(y if isinstance(y, pd.DataFrame | pd.Series) else np.asarray(y))
    names = targets if len(targets) == table.shape[1] else [""] * table.shape[1]
    is_known = []
    for (label, column), name in zip(table.items(), names, strict=True):
        named = missing.get(name, missing.get(label)) if isinstance(missing, dict) else missing
        cells = with_missing(
            cells_of(column), [] if named is None else list(map(str, np.ravel(np.array(named, object))))
        )
        is_known.append(np.asarray(cells.text != "", dtype=bool) if cells.numbers is None else ~np.isnan(cells.numbers))
    return np.column_stack(is_known)
