"""The inputs whose distribution has changed, and what that does to the predictions."""

from dataclasses import replace
from itertools import pairwise
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np
from scipy.special import chdtrc, logit, rel_entr

from clusterwise._base.reference import Reference, intraclass_correlation
from clusterwise._base.scoring import FALSE_ALARMS, Scorer
from clusterwise._core.types import Floats, Mask
from clusterwise._data.rows import Rows
from clusterwise._data.schema import LEAST_POOL, MISSING_LEVEL, Extract
from clusterwise._evaluation.sums import midranks
from clusterwise._evaluation.tally import Distribution, Tally
from clusterwise._summary.words import percent

# The population stability index of one cell against the rest: from 50% of the rows to 61%, or from 1% to 4.5%.
_LEAST_INDEX = 0.05
_MOST_MEASURED = 30  # shifted columns whose impact is measured, as each costs a prediction of the sample


class Change(NamedTuple):
    """A column's largest change, by its population stability index and in words."""

    stability_index: float
    text: str


def shifts_of(model: Scorer, distributions: list[Distribution], tally: Tally) -> list[dict[str, Any]]:
    """The shifted columns by falling `impact`, followed by any whose impact was not measured."""
    rows = tally.sampled_rows()
    level = FALSE_ALARMS / max(2 * len(distributions), 1)  # for its missing values or levels, and for its values
    changes: dict[str, list[tuple[Change, Distribution, Floats]]] = {}
    for old, shares in cell_shares(distributions, tally):
        if isinstance(old.column, Extract) and not old.column.word:
            continue  # the weekdays and hours move with the dates
        n_then, n_now = _sample_sizes(model.fit.reference, old, tally)
        tests = _change_in_levels, _change_in_values
        if found := [change for test in tests if (change := test(replace(old, n_rows=n_then), shares, n_now, level))]:
            changes.setdefault(old.column.origin, []).append((max(found), old, shares))
    predictions = model.predictions(rows) if changes else np.zeros(0)
    shifts: list[dict[str, Any]] = []
    for name, own in sorted(changes.items(), key=lambda item: max(each[0] for each in item[1]), reverse=True):
        change, old, shares = max(own, key=itemgetter(0))
        shift = {"column": name, "text": change.text, "index": change.stability_index, "effect": None, "impact": None}
        if len(shifts) < _MOST_MEASURED and model.fit.reference is not None:
            shift |= _effects(model, rows, predictions, [each[1:] for each in own])
        kind = "text" if isinstance(old.column, Extract) else old.column.kind
        shifts.append(shift | {"kind": kind, "cells": _described(old, shares)})
    return sorted(shifts, key=lambda shift: 1 if shift["impact"] is None else -shift["impact"])


def _sample_sizes(reference: Reference | None, old: Distribution, tally: Tally) -> tuple[float, float]:
    """The effective sizes of the training rows and the new ones in a column, given its intraclass correlation."""
    n_rows = tally.means["prediction"].weight ** 2 / tally.counts["squared weight"]
    n_groups = tally.means.effective_size("prediction")
    if reference is not None and reference.n_groups is not None:
        correlation, n_groups_then = reference.correlations[old.j], reference.n_groups
    elif tally.means.by_group is not None:  # the training rows are taken to have had groups of the same size
        sample = tally.inputs.arrays
        groups = np.unique(sample["unit"], return_inverse=True)[1]
        correlation = intraclass_correlation(sample["X"][:, old.j], bool(old.column.levels), groups, sample["weight"])
        n_groups_then = max(old.n_rows * n_groups / n_rows, 1)
    else:
        return old.n_rows, n_rows
    n_then = 1 / ((1 - correlation) / old.n_rows + correlation / n_groups_then)
    return n_then, 1 / ((1 - correlation) / n_rows + correlation / n_groups)


def cell_shares(distributions: list[Distribution], tally: Tally) -> list[tuple[Distribution, Floats]]:
    """Each distribution, with the shares of the new rows in its cells."""
    ends = np.cumsum([len(each.shares) for each in distributions], dtype=np.int64)
    return list(zip(distributions, np.split(tally.cells / tally.means["prediction"].weight, ends), strict=False))


def _change_in_levels(old: Distribution, shares: Floats, n_rows: float, level: float) -> Change | None:
    """The level whose share has changed most. For numbers and dates, only the share of missing values is tested."""
    first = 0 if old.column.levels else len(shares) - 1
    expected = old.shares.copy()
    if old.column.levels:
        # By the Good-Turing estimate, levels not yet seen are about as common as the rarest that were.
        rarest = old.shares[:-1][old.shares[:-1] * old.n_rows < LEAST_POOL + 0.5].sum()
        expected[-1] = np.clip(shares[-1], expected[-1], expected[-1] + rarest)
    found = _most_changed(expected[first:], old.n_rows, shares[first:], n_rows, level)
    if found is None:
        return None
    cell = first + found[0]
    names = ["is missing" if each == MISSING_LEVEL else f"is {each!r}" for each in old.column.levels]
    name = [*names, "is missing or has a level that the model lacks"][cell] if names else "is missing"
    return Change(found[1], f"{name} in {_contrast(shares[cell], old.shares[cell], 'the rows')}")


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
        text = f"has the word {old.column.word!r} in {_contrast(1 - now[at], 1 - then[at], 'the rows')}"
        return Change(found[1], text)
    if now[at] > then[at]:
        side, pair = "below" if at == 0 else "at most", (now[at], then[at])
    else:
        side, pair = "above", (1 - now[at], 1 - then[at])
    return Change(found[1], f"is {side} {_bound_texts(old)[at]} in {_contrast(*pair, 'its values')}")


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


def _contrast(now: float, then: float, whole: str) -> str:
    shown = [percent(abs(round(float(share), 9))) for share in (now, then)]
    return f"{shown[0]} of {whole}, against {shown[1]} in training"


def _bound_texts(old: Distribution) -> list[str]:
    """The edges of the bins, with enough digits to tell each from its neighbours, as years and latitudes need."""
    bounds = np.concatenate([[old.column.low], old.edges, [old.column.high]])
    texts = []
    for value in bounds:
        step = np.abs(bounds - value)[bounds != value].min(initial=abs(value)) or 1.0
        digits = int(np.clip(np.ceil(np.log10(max(abs(value) / step, 1))) + 2, 4, 15))
        texts.append(f"{float(f'{value:.{digits}g}'):,.15g}")
    return texts


def _effects(
    model: Scorer, rows: Rows, predictions: Floats, shifted: list[tuple[Distribution, Floats]]
) -> dict[str, float | None]:
    """How the predictions change when one column, and its words, are put back to their training distribution."""
    X = rows.X.copy()
    rng = np.random.default_rng(0)
    for old, shares in shifted:
        X[:, old.j] = _restored(old, X[:, old.j], rows.weight, shares, rng)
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
    known = ~np.isnan(values)
    now, then = (np.array([1 - each[-1], each[-1]]) for each in (shares, old.shares))
    is_missing = _rebalanced((~known).astype(np.int64), now, then, rng) == 1
    bins = old.shares[1:-2]
    if not bins.any():
        return np.full(len(values), np.nan)
    ranks = rng.random(len(values))
    order = np.lexsort([ranks[known], values[known]])  # ties are broken at random, so that they can fill several bins
    ranks[known] = midranks(np.argsort(order), weight[known])
    wanted = np.minimum(np.searchsorted(np.cumsum(bins) / bins.sum(), ranks), len(bins) - 1)
    stays = known if old.column.kind == "date" else old.cells_of(values) == wanted + 1
    return np.where(is_missing, np.nan, np.where(stays, values, old.means[wanted]))


def _rebalanced(cells: np.ndarray, now: Floats, then: Floats, rng: np.random.Generator) -> np.ndarray:
    """Move random rows from the cells whose share is too large `now` to those whose share is too small."""
    lack = np.maximum(then - now, 0)
    if not lack.any():
        return cells
    leaves: Mask = rng.random(len(cells)) * now[cells] > then[cells]
    return np.where(leaves, rng.choice(len(lack), len(cells), p=lack / lack.sum()), cells)


def _described(old: Distribution, shares: Floats) -> list[dict[str, Any]]:
    """The cells that hold rows, then or now."""
    if old.column.levels:
        names = ["(missing)" if level == MISSING_LEVEL else level for level in old.column.levels] + ["(unknown)"]
    elif isinstance(old.column, Extract):
        names = [f"{'with' if mean > 0.5 else 'without'} {old.column.word}" for mean in (0, *old.means, 1, 0)]
    elif old.column.kind == "date":
        names = ["before training", *["in training"] * len(old.means), "after training", "(missing)"]
    else:
        ends = _bound_texts(old)
        names = [f"< {ends[0]}", *(f"{low} to {high}" for low, high in pairwise(ends)), f"> {ends[-1]}", "(missing)"]
    sums: dict[str, Floats] = {}
    for name, pair in zip(names, np.column_stack([old.shares, shares]), strict=True):
        sums[name] = sums.get(name, 0) + pair
    return [
        {"name": name, "fit_share": float(then), "share": float(now)}
        for name, (then, now) in sums.items()
        if then > 0 or now > 0
    ]
