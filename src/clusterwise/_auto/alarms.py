"""Reasons not to use a model at all, which its error does not show."""

import numpy as np
import pandas as pd
from scipy import stats

from clusterwise._core.notes import Note
from clusterwise._core.types import Floats, Integers
from clusterwise._core.weighted import sums_by
from clusterwise._core.words import count
from clusterwise._data.rows import Rows
from clusterwise._data.schema import Column
from clusterwise._parts.loss import Loss

_SUSPECTS = 3  # a column that gives the target away leads the importances, unless another does so too
_MOST_ROWS = 20_000
_LEAST_ROWS = 30
_RANGES = 40  # of a number
# Shares of the variance. An honest column may come near a measurement, and seldom near what a person will do.
_GIVES_A_NUMBER = 0.995
_GIVES_A_LABEL = 0.9
_CERTAIN = 0.995  # of a level's rows
_FEW_EVENTS = 30  # they give even the overall rate to no better than a third


def alarms(rows: Rows, importances: Floats | None, columns: list[Column], loss: Loss) -> list[Note]:
    texts = []
    sample = rows.sample(_MOST_ROWS, np.random.default_rng(0))
    # Repeats are merged, and beside a few other labels, a label that gives the target away leaves few distinct rows.
    n_rows = len(sample) if rows.exposure is not None else max(len(sample), sample.weight.sum())
    if importances is not None and n_rows >= _LEAST_ROWS and np.ptp(sample.y):
        for j in np.argsort(-importances, kind="stable")[:_SUSPECTS].tolist():
            if finding := _giveaway(sample.X[:, j], sample.y, bool(columns[j].levels), loss.family == "binomial"):
                texts.append(
                    f"Column {columns[j].origin!r} may give the target away: {finding}. If it is known only "
                    "once the target is, leave it out, or the model and its error will not hold for new rows."
                )
    n_events = int(np.count_nonzero(rows.y))
    if loss.family == "binomial":
        n_events = min(n_events, len(rows) - n_events)
    if loss.family != "gaussian" and n_events < min(_FEW_EVENTS, len(rows) / 4):
        texts.append(f"Everything here rests on {count(n_events, 'row')} with an event, so read it as a rough guide.")
    return [Note(text, "alarm") for text in texts]


def _giveaway(values: Floats, y: Floats, is_nominal: bool, is_label: bool) -> str | None:
    cells = _cells(values, is_nominal)
    sizes = np.bincount(cells)
    sums = sums_by(cells, y)
    of_others = np.where(sizes[cells] > 1, (sums[cells] - y) / np.maximum(sizes[cells] - 1, 1), y.mean())
    explained = 1 - np.mean((y - of_others) ** 2) / y.var()
    is_known = ~np.isnan(values)
    if not is_nominal and is_known.mean() > 0.5 and np.ptp(values[is_known]) and np.ptp(y[is_known]):
        explained = max(explained, stats.spearmanr(values[is_known], y[is_known]).statistic ** 2)
    if explained > (_GIVES_A_LABEL if is_label else _GIVES_A_NUMBER):
        return f"by itself it accounts for {min(explained, 0.999):.1%} of the target's variation"
    if not is_label:
        return None
    # A reason for leaving is filled in for many who left, and for nobody else.
    kinds = cells if is_nominal else is_known.astype(np.int64)
    is_event = y == (y.mean() < 0.5)
    events = sums_by(kinds, is_event.astype(float))
    n_given = events[events >= np.maximum(_CERTAIN * np.bincount(kinds), _LEAST_ROWS)].sum()
    if n_given > is_event.sum() / 3:
        return f"some of its values occur only with the rarer target, and in {n_given / is_event.sum():.0%} of its rows"
    return None


def _cells(values: Floats, is_nominal: bool) -> Integers:
    if not is_nominal:
        edges = np.quantile(np.nan_to_num(values), np.linspace(0, 1, _RANGES))
        values = np.where(np.isnan(values), -1, np.searchsorted(edges, values))
    return np.asarray(pd.factorize(values, use_na_sentinel=False)[0])
