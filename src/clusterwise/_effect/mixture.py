"""The groups' true effects as a normal mixture with one variance, observed through their noisy slopes."""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize
from scipy.special import exprel, log_softmax, logsumexp, softmax

from clusterwise._core.types import Floats, Integers
from clusterwise._effect.slopes import Slopes
from clusterwise._partition.search.criterion import Criterion
from clusterwise._partition.search.heuristics import PartitionSearch
from clusterwise._parts.em import run_em
from clusterwise._parts.local_model import LeastSquares, Sample

_MOST_STEPS = 200
_LEAST_GAIN = 1e-3  # in log likelihood, far below what decides between two models
_PRIOR_GROUPS = 0.5  # a pseudo-count of each class under each rule, so that no probability is 0
_N_POINTS = 50  # of the quadrature over a skewed distribution
_MOST_SKEW = 1.0  # beyond it, a lognormal is a spike with outliers
_N_SPREADS = 120  # the grid for the posterior of the effects' standard deviation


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


def exchanged_labels(slopes: Slopes, variance: float, n_kinds: int, rng: np.random.Generator) -> Integers:
    """The least squares partition of the groups by their slopes, whose true values have this `variance`."""
    precision = 1 / (slopes.variances + variance)[slopes.is_informed]
    values = slopes.values[slopes.is_informed]
    standard = ((values - np.average(values, weights=precision)) * np.sqrt(precision.mean()))[:, None]
    sample = Sample.whole(np.zeros((len(values), 1)), standard, precision / precision.mean())
    criterion = Criterion(sample, LeastSquares(), n_kinds, least=1, locations=np.zeros((len(values), 0)))
    labels = np.zeros(len(slopes.values), np.int64)
    labels[slopes.is_informed] = PartitionSearch("exchange").run(criterion, rng, n_jobs=1).labels
    return labels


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
