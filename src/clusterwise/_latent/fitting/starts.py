"""Where the runs of EM begin."""

from dataclasses import replace

import numpy as np
from scipy.special import softmax

from clusterwise._core.types import Floats, Integers
from clusterwise._latent.components.random_effects import triangle
from clusterwise._latent.design.batch import Batch
from clusterwise._latent.families.categorical import ConditionalLogit
from clusterwise._latent.fitting.likelihood import Likelihood
from clusterwise._latent.fitting.problem import Expectation, LatentProblem, rising_step
from clusterwise._parts.em import run_em

_SINGLE_CLASS_STEPS = 60  # Newton's method needs ten, but a separated coefficient grows by only 1 a step
_TARGET_START = 4  # after one start of each random kind
_K_MEANS_STEPS = 10
_IN_EVERY_CLASS = 0.01  # this share of each unit, which keeps the first fits from being extreme


def one_class(likelihood: Likelihood) -> Likelihood:
    """The likelihood without constraints between classes or fixed weights."""
    layout = replace(likelihood.layout, constraints=(), dropped=(), has_fixed_weights=False)
    return replace(likelihood, layout=layout, proportions=None)


def single_class(likelihood: Likelihood, batch: Batch) -> Floats:
    """The parameters of one class, by Newton's method from least squares on the scale of the link."""
    likelihood = one_class(likelihood)
    layout = likelihood.layout
    Z = batch.A[: layout.n_terms]
    working = _working_targets(likelihood, batch)
    gram = Z * batch.weight @ Z.T + 1e-6 * batch.total_weight * np.eye(len(Z))
    coef = np.linalg.solve(gram, Z * batch.weight @ working.T).T
    extras = likelihood.family.first_extras(batch.y)
    if likelihood.n_random:
        extras = _first_variances(batch, working[0] - coef[0] @ Z, likelihood.n_random)
    start = layout.projected(np.concatenate([coef.ravel(), extras, np.zeros(layout.n_gate)], dtype=float)[None])
    batch = batch.without_known_classes()
    problem = LatentProblem(likelihood, batch)
    if layout.has_intercept and not likelihood.family.is_location_scale:
        # Under the identity or the inverse link, those slopes may give some rows an impossible mean.
        flat = start.copy()
        flat[0, : layout.n_coef][layout.is_slope] = 0
        start = max(start, flat, key=lambda parameters: likelihood.log_likelihood(batch, parameters))
    return run_em(problem, start, _SINGLE_CLASS_STEPS, 1e-7 * batch.total_weight, rising_step).parameters


def _working_targets(likelihood: Likelihood, batch: Batch) -> Floats:
    """(predictors, n): the targets on the scale of the link, minus the offset."""
    working = np.array(likelihood.family.link(batch.y), dtype=float).reshape(-1, len(batch))
    working[: likelihood.family.n_mean_predictors] -= batch.offset
    return working


def _first_variances(batch: Batch, residuals: Floats, n_random: int) -> Floats:
    """Log sigma and L, from the spreads within and between the groups. Neither starts near 0."""
    means = batch.of_rows(batch.of_units(residuals) / batch.of_units(np.ones(len(batch))))
    least = 0.01 * residuals.std() + 1e-6
    within = max((residuals - means).std(), least)
    factor = np.eye(n_random) * max(means.std() / within, 0.5)
    return np.append(np.log(within), factor[triangle(n_random)])


def with_class_split(parameters: Floats, likelihood: Likelihood, k: int, nudge: Floats | float = 0.0) -> Floats:
    """The same mixture with class k as two halves, whose coefficients differ by twice the `nudge`."""
    halves = np.tile(parameters[k], (2, 1))
    halves[:, -1] -= np.log(2)
    halves[:, : likelihood.layout.n_coef] += np.outer([1, -1], nudge)
    return likelihood.layout.projected(np.vstack([np.delete(parameters, k, axis=0), halves]))


class Starts:
    """Starts from four kinds of partition in turn: random, around small fits, residual bands and neighbourhoods."""

    def __init__(self, likelihood: Likelihood, batch: Batch, single: Floats, n_classes: int) -> None:
        self.likelihood = likelihood
        self.batch = batch
        self.n_classes = n_classes
        self.copies = likelihood.layout.projected(np.tile(single, (n_classes, 1)))
        self.Z = batch.A[: likelihood.layout.n_terms]
        self.targets = _working_targets(likelihood, batch)
        self.residuals = self.targets - likelihood.layout.unpack(single)[0][0] @ self.Z

    def parameters(self, number: int, rng: np.random.Generator) -> Floats:
        kinds = (self._by_chance, self._around_small_fits, self._in_bands, self._by_neighbourhood)
        labels = self._by_target() if number == _TARGET_START else kinds[number % len(kinds)](number, rng)
        if not self.likelihood.is_exchangeable:
            labels = rng.permutation(self.n_classes)[labels]
        return self._fitted(labels)

    def _by_chance(self, number: int, rng: np.random.Generator) -> Integers:
        return rng.permutation(len(self.batch.G)) % self.n_classes

    def _around_small_fits(self, number: int, rng: np.random.Generator) -> Integers:
        d, n = self.Z.shape
        few = [rng.permutation(n)[: d + 1 + rng.integers(3)] for _ in range(self.n_classes)]
        losses = []
        for own in few:
            Z = self.Z[:, own]
            line = np.linalg.solve(Z @ Z.T + 1e-3 * np.eye(d), Z @ self.residuals[:, own].T)
            losses.append(((self.residuals - line.T @ self.Z) ** 2).sum(axis=0))
        return self._least(losses)

    def _in_bands(self, number: int, rng: np.random.Generator) -> Integers:
        K = self.n_classes
        residuals = rng.normal(size=len(self.residuals)) @ self.residuals
        # Where a unit's level is random or cancels out, only its slopes can identify its class.
        if self.likelihood.n_random or isinstance(self.likelihood.family, ConditionalLogit):
            residuals = residuals * (rng.normal(size=len(self.Z)) @ (self.Z - self.Z.mean(axis=1, keepdims=True)))
        scores = self.batch.of_units(residuals)
        cuts = np.quantile(scores, np.sort(rng.random(K - 1)) if number > 2 else np.arange(1, K) / K)
        return np.searchsorted(cuts + 1e-9, scores)

    def _by_target(self) -> Integers:
        """K-means on the targets. It finds classes in different parts of X, whose difference one line would absorb."""
        points = self.batch.of_units(self.targets) / self.batch.of_units(np.ones(len(self.batch)))
        centres = np.quantile(points, (np.arange(self.n_classes) + 0.5) / self.n_classes, axis=1)
        for _ in range(_K_MEANS_STEPS):
            labels = np.round(((points - centres[:, :, None]) ** 2).sum(axis=1), 9).argmin(axis=0)
            for k in np.unique(labels):
                centres[k] = points[:, labels == k].mean(axis=1)
        return labels

    def _by_neighbourhood(self, number: int, rng: np.random.Generator) -> Integers:
        points = np.vstack(
            [self.Z, self.batch.of_rows(self.batch.G.T), self.residuals / (self.residuals.std() + 1e-12)]
        )
        seeds = rng.permutation(len(self.batch))[np.arange(self.n_classes) % len(self.batch)]
        return self._least([((points - points[:, [seed]]) ** 2).sum(axis=0) for seed in seeds])

    def _least(self, losses: list[Floats]) -> Integers:
        """Each unit's class of least loss. Rounding keeps a change of units from breaking a tie."""
        return self.batch.of_units(np.round(losses, 9)).argmin(axis=0)

    def rearranged(self, parameters: Floats, rng: np.random.Generator) -> Floats:
        """A split-and-merge move: remove the class that adds least likelihood, and split the one that fits worst."""
        joint = self.likelihood.log_joint(self.batch, parameters)
        weight = self.batch.unit_weight
        shares = softmax(joint, axis=0)
        priors = np.exp(self.likelihood.log_priors(self.batch.G, parameters))
        freed = np.argmax((np.log(1 + 1e-12 - shares) - np.log(1 + 1e-12 - priors)) @ weight)
        misfit = (np.log(priors + 1e-300) - joint) * shares @ weight / (shares @ weight + 1e-9)
        joint[freed] = misfit[freed] = -np.inf
        labels = (joint + rng.gumbel(size=joint.shape)).argmax(axis=0)
        return self._fitted(np.where((labels == np.argmax(misfit)) & (rng.random(len(labels)) < 0.5), freed, labels))

    def exchanged(self, parameters: Floats, first: int, second: int) -> Floats:
        """The same classes, with two of them under each other's constraints."""
        order = np.arange(self.n_classes)
        order[[first, second]] = second, first
        return self._fitted(order[self.likelihood.log_joint(self.batch, parameters).argmax(axis=0)])

    def _fitted(self, labels: Integers) -> Floats:
        if self.batch.known is not None:
            labels = np.where(self.batch.known >= 0, self.batch.known, labels)
        shares = np.eye(self.n_classes)[:, labels] + _IN_EVERY_CLASS / self.n_classes
        problem = LatentProblem(self.likelihood, self.batch)
        parameters = self.copies
        for _ in range(1 if self.likelihood.is_least_squares else 2):
            parameters = problem.maximise(Expectation(parameters, self.likelihood.sums(self.batch, parameters, shares)))
        return parameters
