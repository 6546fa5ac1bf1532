"""Each group's own slope, and its sampling variance."""

from dataclasses import dataclass

import numpy as np
from scipy.special import fdtrc, ndtri, stdtr

from clusterwise._core.types import Floats, Mask
from clusterwise._core.weighted import sums_by
from clusterwise._data.rows import Rows
from clusterwise._effect.controls import centred
from clusterwise._effect.evidence import EffectScore
from clusterwise._effect.persistence import find_timeline, inflation

_NO_VARIATION = 1e-12  # of the treatment's mean square within groups; less is rounding
_LEAST_RESPONSE = 0.5  # of the information; a smaller denominator would give a short series an extreme slope
_NOTABLE_INFLATION = 1.2  # of the slopes' variance; serial correlation that gives less is not reported
_UNINFORMED = 1e12  # times the largest variance, for a group whose slope is not identified


@dataclass(frozen=True)
class Slopes:
    """By group. A group that is not `is_informed` has a constant treatment.

    Each of the `variances` has its degrees of freedom in `freedoms`, and their pooled value has `common_freedom`. The
    standard error of a mean of slopes is `mean_factor` times that of independent slopes. `time` is the column of any
    serial correlation.
    """

    values: Floats
    variances: Floats
    is_informed: Mask
    freedoms: Floats
    common_freedom: float
    mean_factor: float
    time: int | None

    @property
    def p_value(self) -> float:
        """Of a common effect: Cochran's Q, with each t statistic converted to the z of the same tail probability."""
        values, variances, freedoms = (each[self.is_informed] for each in (self.values, self.variances, self.freedoms))
        if len(values) < 2:
            return 1.0
        mean = np.average(values, weights=variances.min() / variances)
        t = np.abs(values - mean) / np.sqrt(variances * (freedoms - 2) / freedoms)
        statistic = (ndtri(np.maximum(stdtr(freedoms, -t), 1e-300)) ** 2).sum()
        return float(fdtrc(len(values) - 1, self.common_freedom, statistic / (len(values) - 1)))


def own_slopes(rows: Rows, evidence: EffectScore, moved: Floats, n_groups: int, numbers: list[int]) -> Slopes:
    """`moved` is the treatment less its group's mean. A column in `numbers` may be a time column."""
    assert rows.group is not None
    group, weight, driver = rows.group, rows.relative_weight, evidence.driver
    count = rows.counts
    target = evidence.residual + centred(evidence.pilot, rows) * driver

    def total(values: Floats) -> Floats:
        return sums_by(group, values, n_groups)

    movement = total(weight * moved**2)
    information = total(weight * driver**2)
    is_informed = (movement > _NO_VARIATION * movement.mean()) & (information > 0)
    information = np.where(is_informed, information, 1.0)
    # A group's departure from the pilot multiplies all of its driver's movement, and not only the residual.
    response = np.maximum(total(weight * driver * moved), _LEAST_RESPONSE * information)
    product = total(weight * driver * target) * is_informed
    values = total(weight * evidence.pilot) / (total(weight) + 1e-300) + product / response

    noise = target - (product / information)[group] * driver
    leverage = weight / count * (driver**2 / information[group] + 1 / total(weight)[group])
    freedoms = np.maximum(total(count) - 2, 0) * is_informed
    if freedoms.sum() < is_informed.sum() / 2:  # a pair of rows leaves no residual about its own slope
        noise = target - product.sum() / information[is_informed].sum() * driver
        leverage = weight / count / total(weight)[group]
        freedoms = np.maximum(total(count) - 1, 0) * is_informed
        numbers = []  # nor does it show serial correlation
    noise = noise * is_informed[group]

    timeline = find_timeline(rows.X, numbers, group, driver, noise)
    correlation = 0.0 if timeline is None else timeline.correlation
    squares = total(weight * noise**2) / (total(weight) + 1e-300) * total(count) / np.maximum(freedoms, 1)
    squares, own_freedoms = _moderated(squares, freedoms * (1 - correlation**2) / (1 + correlation**2))
    noise = noise / np.sqrt(squares)[group]
    influence = (weight * driver) ** 2 / count
    is_free = is_informed[group] & (leverage < 0.99)
    # The noise may be larger at unusual treatments, as in a promotion.
    heteroscedasticity = (
        (influence * noise**2)[is_free] @ (1 / (1 - leverage[is_free])) / (influence[is_free].sum() + 1e-300)
    )
    factors = np.ones(n_groups)
    if timeline is not None:
        order = timeline.order[is_informed[group[timeline.order]]]
        factors = inflation(group[order], driver[order], weight[order], noise[order], n_groups)
    variances = squares * total(influence) / response**2 * max(heteroscedasticity, 1) * factors
    mean_inflation = factors[is_informed].mean()
    return Slopes(
        values,
        np.where(is_informed, variances, _UNINFORMED * variances[is_informed].max()),
        is_informed,
        own_freedoms,
        common_freedom=max(freedoms.sum() / max(mean_inflation, 1), 1),
        mean_factor=max(float(response[is_informed].sum() / information[is_informed].sum()), 1),
        time=None if timeline is None or mean_inflation < _NOTABLE_INFLATION else timeline.column,
    )


def _moderated(squares: Floats, freedoms: Floats) -> tuple[Floats, Floats]:
    """The groups' variances, moderated by empirical Bayes (Smyth, 2004), and their degrees of freedom."""
    pooled = max(float(freedoms @ squares) / max(freedoms.sum(), 1e-9), 1e-100)
    excess = (freedoms * (squares / pooled - 1) ** 2 - 2)[freedoms > 0].sum() / (freedoms + 2)[freedoms > 0].sum(
        initial=1e-9
    )
    prior = 2 + 2 / max(excess, 1e-6)
    return (prior * pooled + freedoms * squares) / (prior + freedoms), prior + freedoms + 2
