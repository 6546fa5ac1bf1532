"""Each group's own slope, and the groups' true effects as a normal mixture that is observed through those slopes."""

from dataclasses import dataclass

import numpy as np
import sklearn
from scipy.optimize import minimize
from scipy.special import exprel, fdtrc, log_softmax, logsumexp, ndtri, softmax, stdtr

from clusterwise._core.types import Floats, Integers, Mask
from clusterwise._core.weighted import sums_by
from clusterwise._data.rows import Rows
from clusterwise._effect.controls import centred
from clusterwise._effect.evidence import EffectScore
from clusterwise._effect.persistence import find_timeline, inflation
from clusterwise._parts.em import run_em

_NO_VARIATION = 1e-12  # of the treatment's mean square within groups; less is rounding
_LEAST_RESPONSE = 0.5  # of the information; a smaller denominator would give a short series an extreme slope
_NOTABLE_INFLATION = 1.2  # of the slopes' variance; serial correlation that gives less is not reported
_UNINFORMED = 1e12  # times the largest variance, for a group whose slope is not identified
_MOST_STEPS = 200
_LEAST_GAIN = 1e-3  # in log likelihood, far below what decides between two models
_PRIOR_GROUPS = 0.5  # a pseudo-count of each class under each rule, so that no probability is 0
_N_POINTS = 50  # of the quadrature over a skewed distribution
_MOST_SKEW = 1.0  # beyond it, a lognormal is a spike with outliers
_N_SPREADS = 120  # the grid for the posterior of the effects' standard deviation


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


@dataclass(frozen=True)
class Mixture:
    """The `means` (K,), the `variance` about them, and each kind's `shares` (rules, K) of the groups under a rule."""

    means: Floats
    variance: float
    shares: Floats


@dataclass(frozen=True)
class SlopeMixture:
    """`rule` is the one that each group meets. With `is_exact`, its rule is its segment."""

    slopes: Slopes
    rule: Integers
    is_exact: bool

    def expect(self, mixture: Mixture) -> tuple[float, tuple[Floats, float]]:
        variances = (self.slopes.variances + mixture.variance)[:, None]
        with np.errstate(divide="ignore"):
            log_shares = np.log(mixture.shares)[self.rule]
        joint = log_shares - ((self.slopes.values[:, None] - mixture.means) ** 2 / variances + np.log(variances)) / 2
        evidence = logsumexp(joint, axis=1)
        return float(self.slopes.is_informed @ evidence), (np.exp(joint - evidence[:, None]), mixture.variance)

    def maximise(self, statistics: tuple[Floats, float]) -> Mixture:
        """The variance takes a step of Fisher scoring, as the EM update converges very slowly near 0."""
        probabilities, variance = statistics
        slopes = self.slopes
        precision = (slopes.variances.min() + variance) / (slopes.variances + variance)
        mass = probabilities * slopes.is_informed[:, None] + 1e-200
        means = (precision * slopes.values) @ mass / (precision @ mass)
        excess = (slopes.values[:, None] - means) ** 2 - slopes.variances[:, None]
        variance = max(float((precision**2 @ (mass * excess)).sum() / (precision**2 @ mass).sum()), 0.0)
        if self.is_exact:
            return Mixture(means, variance, np.eye(len(means)))
        counts = np.eye(self.rule.max() + 1)[self.rule].T @ mass + _PRIOR_GROUPS
        return Mixture(means, variance, counts / counts.sum(axis=1, keepdims=True))

    def fit(self, probabilities: Floats) -> "FittedMixture":
        """Run EM from these class probabilities (groups, K)."""
        run = run_em(self, self.maximise((probabilities, 0.0)), _MOST_STEPS, _LEAST_GAIN)
        return FittedMixture(self, run.parameters, run.statistics[0], run.objective)


@dataclass(frozen=True)
class FittedMixture:
    problem: SlopeMixture
    mixture: Mixture
    probabilities: Floats
    log_likelihood: float

    @property
    def labels(self) -> Integers:
        return self.probabilities.argmax(axis=1)

    @property
    def bic(self) -> float:
        """Without a penalty for the rules' thresholds."""
        n_rules, n_kinds = self.mixture.shares.shape
        n_parameters = n_kinds + (0 if self.problem.is_exact else n_rules * (n_kinds - 1))
        return float(n_parameters * np.log(self.problem.slopes.is_informed.sum()) - 2 * self.log_likelihood)


def skewed_bic(fitted: FittedMixture) -> float:
    """The BIC of a shifted lognormal about each rule's mean, so that a long tail is not taken for a second class."""
    slopes = fitted.problem.slopes
    informed = slopes.is_informed
    departures = (slopes.values - fitted.mixture.means[fitted.labels])[informed, None]
    variances = slopes.variances[informed, None]
    unit = np.sqrt(fitted.mixture.variance + np.median(variances))
    deviates = np.linspace(-3.5, 3.5, _N_POINTS)
    log_masses = log_softmax(-(deviates**2) / 2)

    def deviance(parameters: Floats) -> float:
        shift, spread, skew = parameters
        effects = unit * (shift + spread * deviates * exprel(skew * deviates))
        total = variances + (np.gradient(effects) / 2) ** 2  # each point is smoothed over its interval
        return float(
            -2 * logsumexp(log_masses - ((departures - effects) ** 2 / total + np.log(total)) / 2, axis=1).sum()
        )

    least = minimize(deviance, [0.0, 0.8, 0.0], bounds=[(-3, 3), (0, 3), (-_MOST_SKEW, _MOST_SKEW)], tol=1e-6).fun
    return float(least + (len(fitted.mixture.means) + 1) * np.log(informed.sum()))


def k_means_labels(slopes: Slopes, variance: float, n_kinds: int, rng: np.random.Generator) -> Integers:
    """The least squares partition of the groups by their slopes, whose true values have this `variance`."""
    precision = 1 / (slopes.variances + variance)[slopes.is_informed]
    k_means = sklearn.cluster.KMeans(n_kinds, n_init=n_kinds, random_state=int(rng.integers(2**31)))
    k_means.fit(slopes.values[slopes.is_informed, None], sample_weight=precision / precision.mean())
    return np.asarray(k_means.predict(slopes.values[:, None]), np.int64)


def shrunken_effects(slopes: Slopes, probabilities: Floats) -> tuple[Floats, Floats, float]:
    """The posterior mean and variance of each group's effect, and the posterior median of their standard deviation.

    They allow for uncertainty about the class means and that standard deviation, which dominates with few groups. The
    priors are flat in the means and in the square root of the standard deviation.
    """
    values, variances = slopes.values[:, None], slopes.variances[:, None]
    informed = slopes.is_informed
    reach = np.sqrt(np.var(values[informed]) + np.median(variances[informed]))
    spreads = 3 * reach * ((np.arange(_N_SPREADS) + 0.5) / _N_SPREADS) ** 2
    log_density, firsts, seconds = [], [], []
    for spread in spreads:
        total = variances + spread**2
        precision = (probabilities / total).sum(axis=0) + 1 / (10 * reach) ** 2  # so that an empty kind has a mean
        centre = np.median(values[informed])
        means = centre + (probabilities * (values - centre) / total).sum(axis=0) / precision
        misfit = (probabilities * ((values - means) ** 2 / total + np.log(total))).sum() + np.log(precision).sum()
        log_density.append(-misfit / 2)
        reliability = spread**2 / total
        expected = means + reliability * (values - means)
        first = (probabilities * expected).sum(axis=1)
        variance_in_kind = (
            reliability * variances + (1 - reliability) ** 2 / precision + (expected - first[:, None]) ** 2
        )
        firsts.append(first)
        seconds.append((probabilities * variance_in_kind).sum(axis=1))
    chances = softmax(log_density)
    mean = chances @ np.array(firsts)
    variance = chances @ (np.array(seconds) + (np.array(firsts) - mean) ** 2)
    return mean, variance, float(spreads[np.searchsorted(np.cumsum(chances), 0.5)])
