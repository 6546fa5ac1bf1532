"""Whether what the model leaves is not noise, but a few lines that X cannot tell apart."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.special import entr

from clusterwise._core.arrays import with_ones
from clusterwise._core.notes import Note
from clusterwise._core.types import Floats
from clusterwise._data.rows import Rows
from clusterwise._data.space import Space
from clusterwise._parts.em import run_em
from clusterwise._parts.linear import ridge_solve

# It is only a hint, so it must cost next to nothing beside the fit.
_MOST_ROWS = 600
_MOST_TERMS = 30  # the check is only a hint, so it must stay cheap beside the fit
_MOST_STEPS = 25  # of EM; classes that are clear enough to mention part quickly
_ROWS_PER_TERM = 15  # with fewer, two lines fit noise as well
# Heavy tails or skew also favour two lines, but those then overlap, or one of them is tiny.
_MOST_VARIANCE_LEFT = 0.2
_LEAST_SHARE = 0.15  # a smaller class may be just a heavy tail
_MOST_ENTROPY = 0.3  # nats per row


class _Lines(NamedTuple):
    coef: Floats
    shares: Floats
    variance: float


@dataclass(frozen=True)
class _TwoLines:
    """The steps of EM for two lines with one variance. The statistics are the posteriors (n, 2)."""

    Z: Floats
    y: Floats

    def expect(self, lines: _Lines) -> tuple[float, Floats]:
        squares = (self.y[:, None] - self.Z @ lines.coef) ** 2
        joint = np.log(lines.shares) - (squares / lines.variance + np.log(lines.variance)) / 2
        total = np.logaddexp(*joint.T)
        return float(total.sum()), np.exp(joint - total[:, None])

    def maximise(self, posteriors: Floats) -> _Lines:
        coef = np.column_stack(
            [ridge_solve(self.Z.T * own @ self.Z, own * self.y @ self.Z, 0.1) for own in posteriors.T]
        )
        variance = (posteriors * (self.y[:, None] - self.Z @ coef) ** 2).sum() / len(self.y)
        return _Lines(coef, posteriors.mean(axis=0) + 1e-9, variance + 1e-9)


def hidden_class_notes(residuals: Rows, rng: np.random.Generator) -> list[Note]:
    """The target of `residuals` is the error on unseen rows."""
    rows = replace(residuals.sample(_MOST_ROWS, rng), group=None)
    Z = with_ones(Space.fit(rows)(rows.X))
    if Z.shape[1] > min(_MOST_TERMS, len(rows) / _ROWS_PER_TERM) or rows.y.std() == 0:
        return []
    y = (rows.y - rows.y.mean()) / rows.y.std()
    problem = _TwoLines(Z, y)
    # Lines that lie apart differ in the sign of the error, and lines that cross in its sign times a column's.
    crossing = Z[:, np.argmax(np.abs((y**2 - 1) @ (Z**2 - 1)))]
    starts = [problem.maximise(np.eye(2)[side.astype(int)]) for side in (y > 0, y * crossing > 0)]
    best = max((run_em(problem, start, _MOST_STEPS, 0.1) for start in starts), key=lambda run: run.objective)
    lines = best.parameters
    overlap = entr(best.statistics).sum(axis=1).mean()
    if lines.variance > _MOST_VARIANCE_LEFT or lines.shares.min() < _LEAST_SHARE or overlap > _MOST_ENTROPY:
        return []
    text = (
        "The errors are not just noise: two latent classes, which X cannot tell apart, explain "
        f"{1 - lines.variance:.0%} of their variance. Try LatentClassRegressor (--method latent)."
    )
    return [Note(text)]
