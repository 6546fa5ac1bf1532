"""Cautions that a model's error does not show: target leakage, few events, collinearity and latent classes."""

from dataclasses import replace

import numpy as np
import sklearn
from scipy import stats

from clusterwise._auto.drivers.ties import cells_of, explained
from clusterwise._auto.readable import Readable
from clusterwise._auto.segment_statistics import sample_of
from clusterwise._core.notes import Note
from clusterwise._core.types import Floats
from clusterwise._core.weighted import Scaling, sums_by
from clusterwise._core.words import count
from clusterwise._data.rows import Rows, dense_ranks
from clusterwise._data.schema import LEAST_POOL, Column
from clusterwise._parts.loss import Loss
from clusterwise._parts.smoothing import LEAST_INFORMATIVE
from clusterwise._summary.words import joined

# Shares of the variance that suggest leakage. A legitimate column can nearly determine a number, but seldom a label.
_LEAKED_NUMBER = 0.995
_LEAKED_LABEL = 0.9
_INFLATED = 10.0  # the usual limit for a variance inflation factor
_LEAST_Z = 3.0  # of a collinear slope, for its sign to be reliable
_HINT_ROWS = 600  # the test for latent classes gives only a hint, so it must be cheap
_MOST_VARIANCE_LEFT = 0.2  # knowing its sign leaves 0.36 of normal noise, and 0.25 of uniform noise
_LEAST_SHARE = 0.15  # a smaller class may be just a heavy tail


def leakage_alarms(rows: Rows, importances: Floats | None, columns: list[Column], loss: Loss) -> list[Note]:
    sample = sample_of(rows)
    # Equal rows are merged, so a table of a few nominal columns has far more observations than rows.
    n_rows = len(sample) if rows.exposure is not None else max(len(sample), sample.weight.sum())
    if importances is None or n_rows < LEAST_INFORMATIVE or not np.ptp(sample.y):
        return []
    notes = []
    for j in np.flatnonzero(importances > importances.max() / 4).tolist():  # a leak is among the leading columns
        if finding := _sign_of_leakage(sample.X[:, j], sample.y, bool(columns[j].levels), loss.is_binomial):
            text = (
                f"Column {columns[j].origin!r} may leak the target: {finding}. If it is known only "
                "once the target is, leave it out, or the model and its error will not hold for new rows."
            )
            notes.append(Note(text, "alarm"))
    return notes


def few_events_alarms(rows: Rows, loss: Loss) -> list[Note]:
    n_events = int(np.count_nonzero(rows.y))
    if loss.is_binomial:
        n_events = min(n_events, len(rows) - n_events)
    if loss.is_gaussian or n_events >= min(LEAST_INFORMATIVE, len(rows) / 4):
        return []
    text = f"Everything here rests on {count(n_events, 'row')} with an event, so read it as a rough guide."
    return [Note(text, "alarm")]


def _sign_of_leakage(values: Floats, y: Floats, is_nominal: bool, is_label: bool) -> str | None:
    cells = cells_of(values, is_nominal)
    share = explained(cells, y[:, None] - y.mean())[0]
    is_known = ~np.isnan(values)
    if not is_nominal and is_known.mean() > 0.5 and np.ptp(values[is_known]) and np.ptp(y[is_known]):
        share = max(share, stats.spearmanr(values[is_known], y[is_known]).statistic ** 2)
    if share > (_LEAKED_LABEL if is_label else _LEAKED_NUMBER):
        return f"by itself it accounts for {min(share, 0.999):.1%} of the target's variation"
    if not is_label:
        return None
    # A column such as the reason for leaving is filled in only where the event happened.
    kinds = cells if is_nominal else is_known.astype(np.int64)
    is_event = y == (y.mean() < 0.5)
    events = sums_by(kinds, is_event.astype(float))
    n_given = events[events >= np.maximum(_LEAKED_NUMBER * np.bincount(kinds), LEAST_INFORMATIVE)].sum()
    if n_given > is_event.sum() / 3:
        return f"some of its values occur only with the rarer target, and in {n_given / is_event.sum():.0%} of its rows"
    return None


def unreliable_sign_notes(model: Readable, rows: Rows, columns: list[Column]) -> list[Note]:
    """Name the collinear columns whose slope is uncertain, or has the opposite sign to their correlation with y."""
    design = model.design
    coef = np.array([model.equation(segment.conditions).coef[: len(design)] for segment in model.segments])
    errors = np.array([segment.errors.coef[: len(design)] for segment in model.segments if segment.errors])
    curved = [term.columns[0] for term in model.trends]
    terms = np.flatnonzero((design.level < 0) & (coef.any(axis=0) | np.isin(design.column, curved)))
    if len(terms) < 2:
        return []
    rows = sample_of(rows)
    Z = design[terms](rows.X)
    Z = Scaling.fit(Z, rows.weight)(Z)
    share = rows.weight / rows.weight.sum()
    inflation = np.linalg.inv(Z.T * share @ Z + 1e-9 * np.eye(len(terms))).diagonal()
    slopes = coef[:, terms]
    is_unreliable = (slopes != 0) & (
        (np.abs(slopes) < _LEAST_Z * errors[:, terms]) | (slopes * ((share * rows.y) @ Z) < 0)
    )
    names = [repr(columns[j].name) for j in design.column[terms[is_unreliable.any(axis=0) & (inflation >= _INFLATED)]]]
    text = "Do not read the sign of {} in the equations on its own: other columns are closely correlated with it."
    return [Note(text.format(joined(names, 3, "or")))] if names else []


def hidden_class_notes(residuals: Rows, rng: np.random.Generator) -> list[Note]:
    """Suggest latent classes if the held-out residuals, which are the target of `residuals`, look like two lines.

    A residual would then be positive on one line and negative on the other, so its sign and the inputs would predict
    it.
    """
    rows = replace(residuals.sample(_HINT_ROWS, rng), group=None)
    is_above = rows.y > 0
    if min(is_above.sum(), (~is_above).sum()) < max(_LEAST_SHARE * len(rows), LEAST_INFORMATIVE):
        return []
    ranks = [dense_ranks([values]) for values in rows.X.T]
    tree = sklearn.tree.DecisionTreeRegressor(min_samples_leaf=2 * LEAST_POOL, random_state=0)
    folds = sklearn.model_selection.KFold(shuffle=True, random_state=0)
    errors = rows.y / rows.y.std()
    predicted = sklearn.model_selection.cross_val_predict(tree, np.column_stack([is_above, *ranks]), errors, cv=folds)
    left = float(np.mean((errors - predicted) ** 2))
    if left > _MOST_VARIANCE_LEFT:
        return []
    finding = f"two latent classes, which X cannot tell apart, explain {1 - left:.0%} of their variance"
    return [Note(f"The errors are not just noise: {finding}. Try LatentClassRegressor (--method latent).")]
