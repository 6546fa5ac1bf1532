"""Units that are independent within a class: rows of a generalised linear model, choice sets, and answers to items."""

from collections.abc import Sequence
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from clusterwise._core.types import Floats, Integers, Mask
from clusterwise._latent.design.batch import Batch
from clusterwise._latent.families.base import Derivatives, Family
from clusterwise._latent.families.joint import by_level, is_categorical, items_of, without_skipped
from clusterwise._parts.grams import weighted_grams

IMPOSSIBLE = -1e100  # the log density of an impossible value; minus infinity would give NaN in sums


def theta_of(family: Family, A: Floats, offset: Floats | float, coef: Floats, extras: Floats) -> list[Floats]:
    """The family's parameters, each (K, n) or (K, 1), for the terms at the top of A."""
    predictors = coef.swapaxes(0, 1) @ A[: coef.shape[2]]
    if np.ndim(offset) or offset:
        predictors[: family.n_mean_predictors] += offset
    return [*predictors, *extras.T[: len(family.extras), :, None]]


def log_mixture_density(family: Family, y: Floats, points: Sequence[tuple[float, list[Floats]]]) -> Floats:
    """The log density (K, n) of a mixture over weighted values of the family's parameters."""
    with np.errstate(all="ignore"):
        parts = [np.log(weight) + np.fmax(family.log_density(y, *theta), IMPOSSIBLE) for weight, theta in points]
    return np.asarray(np.logaddexp.reduce(parts))


def _mean(arrays: Sequence[Any]) -> Any:
    return arrays[0] if len(arrays) == 1 else sum(arrays) / len(arrays)


class IndependentRows:
    """With `shifts` (points, predictors, n), a row's log density is its mean over those changes of the predictors."""

    def __init__(
        self, family: Family, batch: Batch, coef: Floats, extras: Floats, shifts: Floats | None = None
    ) -> None:
        self.family = without_skipped(family, batch.answered)
        self.batch = batch
        self.Z = batch.A[: coef.shape[2]]
        theta = theta_of(family, batch.A, batch.offset, coef, extras)
        self.points = [theta]
        if shifts is not None:
            self.points = [[*map(np.add, theta, shift), *theta[len(shift) :]] for shift in shifts]
        n_predictors, n_terms = coef.shape[1:]
        ends = np.cumsum([0, *[n_terms] * n_predictors, *[1] * extras.shape[1]]).tolist()
        self.places = list(map(slice, ends[:-1], ends[1:]))  # of each parameter in theta, among the derivatives

    @property
    def log_densities(self) -> Floats:
        with np.errstate(all="ignore"):
            by_point = [self.family.log_density(self.batch.y, *theta) for theta in self.points]
            return self.batch.of_units(np.fmax(_mean(by_point), IMPOSSIBLE))

    @cached_property
    def _by_theta(self) -> Derivatives:
        with np.errstate(all="ignore"):
            first, second = zip(*(self.family.derivatives(self.batch.y, *theta) for theta in self.points), strict=True)
            by_pair = {pair: _mean([each[pair] for each in second]) for pair in second[0]}
            return list(map(_mean, zip(*first, strict=True))), by_pair

    def slopes_by_row(self) -> Floats:
        """The score residuals (K, n): each row's derivative by the first predictor."""
        return np.asarray(self._by_theta[0][0])

    @staticmethod
    def _weighted(row_mass: Floats, values: Any) -> Floats:
        """A row without mass adds 0, even if its derivative is not finite."""
        return np.multiply(row_mass, values, out=np.zeros(row_mass.shape), where=row_mass > 0)

    def by_row(self, mass: Floats) -> Floats:
        """Each row's gradient and curvature (2, predictors, n), for a shift of a mean's predictor in all classes."""
        first, second = self._by_theta
        weighted = partial(self._weighted, self.batch.row_mass(mass))
        pairs = [(weighted(first[m]), weighted(-second[m, m])) for m in range(self.family.n_mean_predictors)]
        return np.sum(pairs, axis=2).swapaxes(0, 1)

    def derivatives(self, mass: Floats, exact: bool) -> tuple[Floats, Floats]:
        first, second = self._by_theta
        n_predictors = self.family.n_predictors
        weighted = partial(self._weighted, self.batch.row_mass(mass))

        def summed(values: Floats, i: int) -> Floats:
            return values @ self.Z.T if i < n_predictors else values.sum(axis=1, keepdims=True)

        with np.errstate(all="ignore"):
            gradient = np.hstack([summed(weighted(values), i) for i, values in enumerate(first)])
            curvature = np.zeros((*gradient.shape, gradient.shape[1]))
            for (i, j), values in second.items():
                curvatures = weighted(-values)
                if i == j < n_predictors and not exact:
                    # Negative curvature, as of a far outlier under Student's t, is set to 0.
                    np.maximum(curvatures, 0, out=curvatures)
                block = (
                    self.batch.grams(curvatures, len(self.Z)) if j < n_predictors else summed(curvatures, i)[:, :, None]
                )
                curvature[:, self.places[i], self.places[j]] = block
                curvature[:, self.places[j], self.places[i]] = block.swapaxes(1, 2)
        return gradient, curvature

    def scores(self, mass: Floats) -> Floats:
        counts = self.batch.of_rows(mass) > 0
        scores = np.empty((len(mass), self.places[-1].stop, mass.shape[1]))
        for i, values in enumerate(self._by_theta[0]):
            values = np.where(counts, values, 0.0)[:, None]
            scores[:, self.places[i]] = self.batch.of_units(values * self.Z if i < self.family.n_predictors else values)
        return scores


def log_shares_in_sets(utilities: Floats, starts: Integers) -> Floats:
    """The log softmax of the utilities (K, n) within each run of rows."""
    sizes = np.diff(starts, append=utilities.shape[1])
    below_best = utilities - np.repeat(np.maximum.reduceat(utilities, starts, axis=1), sizes, axis=1)
    return below_best - np.repeat(np.log(np.add.reduceat(np.exp(below_best), starts, axis=1)), sizes, axis=1)


class Choices:
    """The conditional logit. All the rows of a choice set have one weight."""

    def __init__(self, batch: Batch, coef: Floats) -> None:
        assert batch.set_starts is not None
        self.batch = batch
        self.starts = batch.set_starts
        self.log_shares = log_shares_in_sets(coef[:, 0] @ batch.A + batch.offset, self.starts)
        self.n_chosen = np.add.reduceat(batch.y, self.starts)

    @property
    def log_densities(self) -> Floats:
        return self.batch.of_units(self.batch.y * self.log_shares)

    def _expected_choices(self, shares: Floats) -> Floats:
        return shares * np.repeat(self.n_chosen, np.diff(self.starts, append=len(self.batch)))

    def derivatives(self, mass: Floats, exact: bool) -> tuple[Floats, Floats]:
        Z = self.batch.A
        mass = self.batch.row_mass(mass)
        shares = np.exp(self.log_shares)
        expected = self._expected_choices(shares)
        set_means = np.add.reduceat(shares[:, None] * Z, self.starts, axis=2)
        set_mass = mass[:, None, self.starts] * self.n_chosen
        curvature = weighted_grams(Z, mass * expected) - (set_means * set_mass) @ set_means.swapaxes(1, 2)
        return (mass * (self.batch.y - expected)) @ Z.T, curvature

    def scores(self, mass: Floats) -> Floats:
        residuals = self.batch.y - self._expected_choices(np.exp(self.log_shares))
        return self.batch.of_units(residuals[:, None] * self.batch.A)


class ItemStack(NamedTuple):
    """Items of one `family`. `levels` has a row for each possible answer.

    For each item, `places` are those of its parameters, and `columns` those of its answers among the targets.
    """

    family: Family
    levels: Batch
    places: Integers
    columns: Integers


def stacks_of(family: Family) -> tuple[ItemStack, ...]:
    """Empty unless there are several items, all categorical."""
    items = items_of(family)
    if len(items) < 2 or not all(is_categorical(item.family) for item in items):
        return ()
    stacks = []
    for kind in dict.fromkeys(item.family for item in items):
        own = [item for item in items if item.family == kind]
        places = [np.r_[item.predictors, family.n_predictors + np.r_[item.extras]] for item in own]
        Y = np.eye(kind.n_columns) if kind.n_columns > 1 else np.array([[0.0], [1.0]])
        ones = np.ones(len(Y))
        levels = Batch(ones[None], kind.response(Y, ones), 0.0, ones, ones[:, None], ones)
        stacks.append(ItemStack(kind, levels, np.array(places), np.array([np.r_[item.columns] for item in own])))
    return tuple(stacks)


def answer_flags(stacks: tuple[ItemStack, ...], Y: Floats, answered: Mask | None) -> Floats:
    """(all items' levels, n): 1 where a row gave that answer."""
    present = np.ones((Y.shape[1], 1)) if answered is None else answered
    items = ((stack.family, columns) for stack in stacks for columns in stack.columns)
    return np.ascontiguousarray(np.vstack([by_level(kind, Y.T[at]) * present[at[0]] for kind, at in items]))


class Answers:
    """Categorical items without inputs, as in plain latent class analysis.

    Each answer's probability is computed once, and the rows enter through products with an indicator matrix. Items of
    one family are stacked, as if they were further classes.
    """

    def __init__(self, stacks: tuple[ItemStack, ...], batch: Batch, values: Floats) -> None:
        """`values` (K, w) are the intercepts and the extras."""
        assert batch.answers is not None
        self.answers = batch.answers
        self.shape = values.shape
        self.tables = []
        start = 0
        for stack in stacks:
            own = values[:, stack.places].reshape(-1, stack.places.shape[1])
            n_predictors = stack.family.n_predictors
            table = IndependentRows(stack.family, stack.levels, own[:, :n_predictors, None], own[:, n_predictors:])
            stop = start + len(stack.places) * len(stack.levels)
            self.tables.append((table, stack.places, slice(start, stop)))
            start = stop

    @property
    def log_densities(self) -> Floats:
        by_answer = [table.log_densities.reshape(self.shape[0], -1) for table, _, _ in self.tables]
        return np.hstack(by_answer) @ self.answers

    def derivatives(self, mass: Floats, exact: bool) -> tuple[Floats, Floats]:
        K, width = self.shape
        counts = mass @ self.answers.T
        gradient = np.zeros((K, width))
        curvature = np.zeros((K, width, width))
        for table, places, levels in self.tables:
            slopes, curvatures = table.derivatives(counts[:, levels].reshape(K * len(places), -1), exact)
            gradient[:, places] = slopes.reshape(K, *places.shape)
            curvature[:, places[:, :, None], places[:, None]] = curvatures.reshape(K, *places.shape, -1)
        return gradient, curvature

    def scores(self, mass: Floats) -> Floats:
        K = self.shape[0]
        scores = np.empty((*self.shape, mass.shape[1]))
        for table, places, levels in self.tables:
            by_answer = table.scores(np.ones((K * len(places), len(table.batch)))).reshape(K, *places.shape, -1)
            scores[:, places] = by_answer @ self.answers[levels].reshape(len(places), len(table.batch), -1)
        return scores
