"""The inputs whose distribution has changed, and what that does to the predictions."""

from dataclasses import dataclass, replace
from itertools import pairwise
from operator import attrgetter
from typing import Any

import numpy as np
from scipy.special import chdtrc, logit, ndtr, rel_entr

from clusterwise._base.reference import Reference, intraclass_correlation
from clusterwise._base.scoring import FALSE_ALARMS, Scorer
from clusterwise._core.types import Floats, Mask
from clusterwise._data.rows import Rows
from clusterwise._data.schema import LEAST_POOL, MISSING_LEVEL, Extract
from clusterwise._evaluation.sums import midranks
from clusterwise._evaluation.tally import Distribution, Tally
from clusterwise._summary.words import figure, percent

# The population stability index of one cell against the rest: from 50% of the rows to 61%, or from 1% to 4.5%.
_LEAST_INDEX = 0.05
_LEAST_MOVE = 0.28  # of a mean, in standard deviations; it gives that index at the median
_MOST_MEASURED = 30  # shifted columns whose impact is measured, as each costs a prediction of the sample


@dataclass(frozen=True)
class Change:
    """A column's largest change, in words, and its population stability `index`."""

    text: str
    index: float


def shifts_of(model: Scorer, distributions: list[Distribution], tally: Tally) -> list[dict[str, Any]]:
    """The shifted columns by falling `impact`, followed by any whose impact was not measured."""
    rows = tally.sampled_rows()
    level = FALSE_ALARMS / max(2 * len(distributions), 1)  # for its missing values or levels, and for its values
    by_column = cell_shares(distributions, tally)
    changes: dict[str, dict[int, Change]] = {}
    for j, (old, shares) in enumerate(zip(distributions, by_column, strict=True)):
        if isinstance(old.column, Extract) and not old.column.word:
            continue  # the weekdays and hours move with the dates
        n_then, n_now = _sample_sizes(model.fit.reference, old, j, tally)
        found = [
            test(replace(old, n_rows=n_then), shares, n_now, level) for test in (_change_in_levels, _change_in_values)
        ]
        found.append(_change_in_mean(old, rows.X[:, j], rows.weight, level))
        if any(found):
            changes.setdefault(old.column.origin, {})[j] = max(filter(None, found), key=attrgetter("index"))
    predictions = model.predictions(rows) if changes else np.zeros(0)
    shifts: list[dict[str, Any]] = []
    for name, own in sorted(changes.items(), key=lambda item: -max(each.index for each in item[1].values())):
        j, change = max(own.items(), key=lambda item: item[1].index)
        old = distributions[j]
        shift = {"column": name, "text": change.text, "index": change.index, "effect": None, "impact": None}
        if len(shifts) < _MOST_MEASURED:
            shift |= _effects(model, rows, predictions, {j: (distributions[j], by_column[j]) for j in own})
        kind = "text" if isinstance(old.column, Extract) else old.column.kind
        shifts.append(shift | {"kind": kind, "cells": _described(old, by_column[j])})
    return sorted(shifts, key=lambda shift: 1 if shift["impact"] is None else -shift["impact"])


def _sample_sizes(reference: Reference | None, old: Distribution, j: int, tally: Tally) -> tuple[float, float]:
    """The effective sizes of the training rows and the new ones in column j, given its intraclass correlation."""
    n_rows = tally.means["prediction"].weight ** 2 / tally.counts["squared weight"]
    n_groups = tally.means.effective_size("prediction")
    if reference is not None and reference.n_groups is not None:
        correlation, n_groups_then = reference.correlations[j], reference.n_groups
    elif tally.means.by_group is not None:  # the training rows are taken to have had groups of the same size
        sample = tally.inputs.arrays
        groups = np.unique(sample["unit"], return_inverse=True)[1]
        correlation = intraclass_correlation(sample["X"][:, j], bool(old.column.levels), groups, sample["weight"])
        n_groups_then = max(old.n_rows * n_groups / n_rows, 1)
    else:
        return old.n_rows, n_rows
    n_then = 1 / ((1 - correlation) / old.n_rows + correlation / n_groups_then)
    return n_then, 1 / ((1 - correlation) / n_rows + correlation / n_groups)


def cell_shares(distributions: list[Distribution], tally: Tally) -> list[Floats]:
    ends = np.cumsum([len(each.shares) for each in distributions], dtype=np.int64)
    return np.split(tally.cells / tally.means["prediction"].weight, ends)[:-1]


def _change_in_levels(old: Distribution, shares: Floats, n_rows: float, level: float) -> Change | None:
    """The level whose share has changed most. For numbers and dates, only the share of missing values is tested."""
    first = 0 if old.column.levels else len(shares) - 1
    expected = old.shares.copy()
    if old.column.levels:
        # By the Good-Turing estimate, levels not yet seen are about as common as the rarest that were.
        rarest = np.nansum(old.shares[:-1][old.shares[:-1] * old.n_rows < LEAST_POOL + 0.5])
        expected[-1] = np.clip(shares[-1], expected[-1], expected[-1] + rarest)
    found = _most_changed(expected[first:], old.n_rows, shares[first:], n_rows, level)
    if found is None:
        return None
    cell = first + found[0]
    names = ["is missing" if each == MISSING_LEVEL else f"is {each!r}" for each in old.column.levels]
    name = [*names, "is missing or has a level that the model lacks"][cell] if names else "is missing"
    return Change(
        f"{name} in {_percent(shares[cell])} of the rows, against {_percent(old.shares[cell])} in training", found[1]
    )


def _change_in_values(old: Distribution, shares: Floats, n_rows: float, level: float) -> Change | None:
    """The bin edge at which the distribution function has changed most. Dates are not tested, as they move on."""
    known_then, known_now = old.shares[:-1].sum(), shares[:-1].sum()
    if old.column.kind != "number" or not known_then or not known_now:
        return None
    then, now = np.cumsum(old.shares[:-2]) / known_then, np.cumsum(shares[:-2]) / known_now
    if isinstance(old.column, Extract) and not len(old.edges):
        return None  # too few rows had the word, or lacked it, for a bin of their own
    found = _most_changed(then, old.n_rows * known_then, now, n_rows * known_now, level)
    if found is None:
        return None
    at = found[0]
    if isinstance(old.column, Extract):
        text = f"has the word {old.column.word!r} in {_percent(1 - now[at])} of the rows"
        return Change(f"{text}, against {_percent(1 - then[at])} in training", found[1])
    if now[at] > then[at]:
        side, pair = "below" if at == 0 else "at most", (now[at], then[at])
    else:
        side, pair = "above", (1 - now[at], 1 - then[at])
    text = f"is {side} {_bound_text(_bounds(old), at)} in {_percent(pair[0])} of its values"
    return Change(f"{text}, against {_percent(pair[1])} in training", found[1])


def _most_changed(then: Floats, n_then: float, now: Floats, n_now: float, level: float) -> tuple[int, float] | None:
    """The position and stability index of the share that has changed most, among those whose G-test is significant."""
    then, now = np.clip(then, 0, 1), np.clip(now, 0, 1)
    pooled = (n_then * then + n_now * now) / (n_then + n_now)
    statistic = 2 * n_then * _divergence(then, pooled) + 2 * n_now * _divergence(now, pooled)
    half_row = 0.5 / max(min(n_then, n_now), 2)
    odds_then, odds_now = (logit(np.clip(each, half_row, 1 - half_row)) for each in (then, now))
    index = (now - then) * (odds_now - odds_then)
    differs = (chdtrc(1, np.maximum(statistic, 0)) < level / len(then)) & (index >= _LEAST_INDEX)
    if not differs.any():
        return None
    part = int(np.argmax(np.where(differs, index, 0)))
    return part, float(index[part])


def _divergence(share: Floats, other: Floats) -> Floats:
    other = np.clip(other, 1e-15, 1 - 1e-15)
    return np.asarray(rel_entr(share, other) + rel_entr(1 - share, 1 - other))


def _percent(share: float) -> str:
    return percent(abs(round(float(share), 9)))


def _bounds(old: Distribution) -> Floats:
    return np.concatenate([[old.column.low], old.edges, [old.column.high]])


def _bound_text(bounds: Floats, position: int) -> str:
    """A bin edge, with enough digits to tell it from its neighbours, as years and latitudes need."""
    value = bounds[position]
    step = np.abs(bounds - value)[bounds != value].min(initial=abs(value)) or 1.0
    digits = int(np.clip(np.ceil(np.log10(max(abs(value) / step, 1))) + 2, 4, 15))
    return f"{float(f'{value:.{digits}g}'):,.15g}"


def _change_in_mean(old: Distribution, values: Floats, weight: Floats, level: float) -> Change | None:
    """A z-test for an older file, which has no histograms. Values are clipped to the training range."""
    is_known = ~np.isnan(values)
    if old.mean is None or not old.spread or old.column.kind == "date" or not is_known.any():
        return None
    share = weight[is_known] / weight[is_known].sum()
    inside = np.clip(values[is_known], old.column.low, old.column.high)
    spread = max(old.spread / np.sqrt(old.shares[1]), np.sqrt(share @ (inside - share @ inside) ** 2))
    move = abs(share @ inside - old.mean) / spread
    error = np.sqrt(share @ share + 1 / (old.n_rows * old.shares[1]))
    if move < _LEAST_MOVE or 2 * ndtr(-move / error) >= level:
        return None
    text = f"averages {figure(share @ values[is_known])}, against {figure(old.mean)} in training"
    return Change(text, float(_LEAST_INDEX * (move / _LEAST_MOVE) ** 2))


def _effects(
    model: Scorer, rows: Rows, predictions: Floats, shifted: dict[int, tuple[Distribution, Floats]]
) -> dict[str, float | None]:
    """How the predictions change when one column, and its words, are put back to their training distribution."""
    X = rows.X.copy()
    rng = np.random.default_rng(0)
    for j, (old, shares) in shifted.items():
        if np.isnan(old.shares).any():
            return {}
        X[:, j] = _restored(old, X[:, j], rows.weight, shares, rng)
    moves = predictions - model.predictions(replace(rows, X=X))
    effect, impact = (np.average(each, weights=rows.weight) for each in (moves[:, 0], np.abs(moves).mean(axis=1)))
    if not np.isfinite(impact):
        return {}
    return {"effect": float(effect) if abs(effect) > 1e-9 * impact else 0.0, "impact": float(impact)}


def _restored(old: Distribution, values: Floats, weight: Floats, shares: Floats, rng: np.random.Generator) -> Floats:
    """The values mapped to the training distribution with as few changes as possible. Numbers keep their order."""
    if old.column.levels:
        cells = _rebalanced(old.cells_of(values), shares, old.shares, rng)
        return np.where(cells < len(old.column.levels), cells, np.nan)
    was_missing = np.isnan(values)
    now, then = (np.array([1 - each[-1], each[-1]]) for each in (shares, old.shares))
    is_missing = _rebalanced(was_missing.astype(np.int64), now, then, rng) == 1
    bins = old.shares[1:-2]
    if not bins.any():
        return np.full(len(values), np.nan)
    ranks = rng.random(len(values))
    known = ~was_missing
    order = np.lexsort([ranks[known], values[known]])  # ties are broken at random, so that they can fill several bins
    ranks[known] = midranks(np.argsort(order), weight[known])
    wanted = np.minimum(np.searchsorted(np.cumsum(bins) / bins.sum(), ranks), len(bins) - 1)
    if old.column.kind == "date":
        restored = np.where(was_missing, old.means[wanted], values)
    elif old.mean is not None and not was_missing.all():
        moved = values - np.average(values[~was_missing], weights=weight[~was_missing]) + old.mean
        restored = np.where(was_missing, old.mean, np.clip(moved, old.column.low, old.column.high))
    else:
        restored = np.where(old.cells_of(values) == wanted + 1, values, old.means[wanted])
    return np.where(is_missing, np.nan, restored)


def _rebalanced(cells: np.ndarray, now: Floats, then: Floats, rng: np.random.Generator) -> np.ndarray:
    """Move random rows from the cells whose share is too large `now` to those whose share is too small."""
    lack = np.maximum(then - now, 0)
    if not lack.any():
        return cells
    leaves: Mask = rng.random(len(cells)) * now[cells] > then[cells]
    return np.where(leaves, rng.choice(len(lack), len(cells), p=lack / lack.sum()), cells)


def _described(old: Distribution, shares: Floats) -> list[dict[str, Any]]:
    """The cells that hold rows, then or now."""
    bins = {}
    if old.column.levels:
        names = ["(missing)" if level == MISSING_LEVEL else level for level in old.column.levels] + ["(unknown)"]
    elif isinstance(old.column, Extract):
        names = [f"{'with' if mean > 0.5 else 'without'} {old.column.word}" for mean in (0, *old.means, 1, 0)]
    elif old.column.kind == "date":
        names = ["before training", *["in training"] * len(old.means), "after training", "(missing)"]
    else:
        bounds = _bounds(old)
        ends = [_bound_text(bounds, position) for position in range(len(bounds))]
        bins = {f"{low} to {high}": {"ends": [low, high]} for low, high in pairwise(ends)}
        names = [f"< {ends[0]}", *(f"{low} to {high}" for low, high in pairwise(ends)), f"> {ends[-1]}", "(missing)"]
    sums: dict[str, Floats] = {}
    for name, pair in zip(names, np.column_stack([old.shares, shares]), strict=True):
        sums[name] = sums.get(name, 0) + pair
    return [
        {"name": name, "fit_share": None if np.isnan(then) else float(then), "share": float(now), **bins.get(name, {})}
        for name, (then, now) in sums.items()
        if then > 0 or now > 0
    ]
