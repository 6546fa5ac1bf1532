"""Reasons not to use a model at all, which its error does not show."""

import numpy as np
from scipy import stats

from clusterwise._auto.drivers.ties import cells_of, explained
from clusterwise._auto.portrait import sample_of
from clusterwise._core.notes import Note
from clusterwise._core.types import Floats
from clusterwise._core.weighted import sums_by
from clusterwise._core.words import count
from clusterwise._data.rows import Rows
from clusterwise._data.schema import Column
from clusterwise._parts.loss import Loss

_FEW_ROWS = 30  # so many events give even the overall rate to no better than a third
# Shares of the variance, or of a level's rows. An honest column may come near a measurement, but seldom near a label.
_CERTAIN = 0.995
_NEARLY_CERTAIN = 0.9


def alarms(rows: Rows, importances: Floats | None, columns: list[Column], loss: Loss) -> list[Note]:
    texts = []
    sample = sample_of(rows)
    # Repeats are merged, and beside a few other labels, a label that gives the target away leaves few distinct rows.
    n_rows = len(sample) if rows.exposure is not None else max(len(sample), sample.weight.sum())
    if importances is not None and n_rows >= _FEW_ROWS and np.ptp(sample.y):
        for j in np.flatnonzero(importances > importances.max() / 4).tolist():  # a leak is among the leading columns
            if finding := _giveaway(sample.X[:, j], sample.y, bool(columns[j].levels), loss.family == "binomial"):
                texts.append(
                    f"Column {columns[j].origin!r} may give the target away: {finding}. If it is known only "
                    "once the target is, leave it out, or the model and its error will not hold for new rows."
                )
    n_events = int(np.count_nonzero(rows.y))
    if loss.family == "binomial":
        n_events = min(n_events, len(rows) - n_events)
    if loss.family != "gaussian" and n_events < min(_FEW_ROWS, len(rows) / 4):
        texts.append(f"Everything here rests on {count(n_events, 'row')} with an event, so read it as a rough guide.")
    return [Note(text, "alarm") for text in texts]


def _giveaway(values: Floats, y: Floats, is_nominal: bool, is_label: bool) -> str | None:
    cells = cells_of(values, is_nominal)
    share = explained(cells, y[:, None] - y.mean())[0]
    is_known = ~np.isnan(values)
    if not is_nominal and is_known.mean() > 0.5 and np.ptp(values[is_known]) and np.ptp(y[is_known]):
        share = max(share, stats.spearmanr(values[is_known], y[is_known]).statistic ** 2)
    if share > (_NEARLY_CERTAIN if is_label else _CERTAIN):
        return f"by itself it accounts for {min(share, 0.999):.1%} of the target's variation"
    if not is_label:
        return None
    # A reason for leaving is filled in for many who left, and for nobody else.
    kinds = cells if is_nominal else is_known.astype(np.int64)
    is_event = y == (y.mean() < 0.5)
    events = sums_by(kinds, is_event.astype(float))
    n_given = events[events >= np.maximum(_CERTAIN * np.bincount(kinds), _FEW_ROWS)].sum()
    if n_given > is_event.sum() / 3:
        return f"some of its values occur only with the rarer target, and in {n_given / is_event.sum():.0%} of its rows"
    return None
