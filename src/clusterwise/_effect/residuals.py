"""From the residuals of the treatment and the target to each arm's estimating equation."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from clusterwise._auto.correction.fit import Effort
from clusterwise._core.types import Floats, Integers
from clusterwise._core.weighted import mean_square, sums_by
from clusterwise._data.rows import Rows
from clusterwise._effect.controls import N_PARTS, Controls, NuisanceModel, centred
from clusterwise._effect.evidence import TINY, EffectScore, Study
from clusterwise._effect.question import Question

_LEAST_OVERLAP = 0.2  # a row's information, relative to a randomised trial. For equal arms it is a propensity of 5%
_NOTABLE_SHARE = 0.1  # of rows with less overlap; any strong confounder leaves a few in its tails
_LEAST_SIGNAL = 30  # n R² of the treatment; with less, as in a trial, it needs no cross-fitting
_LEAST_PROPENSITY = 1e-6
_N_BINS = 20  # of the histogram of propensities
_MOST_BALANCED = 12  # columns in the balance plot


@dataclass(frozen=True)
class Balance:
    """The standardised differences of some `columns` between an arm and the control, `before` and `after` weighting.

    A column has its largest difference over the arms and its levels. `propensities` (2, bins) has the shares of the
    control's rows and of the others by their chance of being treated.
    """

    columns: tuple[int, ...]
    before: Floats
    after: Floats
    propensities: Floats


@dataclass(frozen=True)
class PartialledOut:
    """The residuals of each of the `driver_columns`, and of the target less the `pilot` effects, given the `controls`.

    `explained` is the controls' part of that target. The `surfaces` are the readable models of the treatment.
    """

    controls: Controls
    question: Question
    driver: Floats
    target: Floats
    pilot: Floats
    explained: Floats
    surfaces: list[NuisanceModel]

    @classmethod
    def rough(cls, controls: Controls, question: Question, rng: np.random.Generator) -> "PartialledOut":
        """In-sample residuals of the readable model, with a constant effect for each arm."""
        rows = controls.rows
        columns = *driver_columns(question, rows.X).T, rows.y
        surfaces = [controls.rough_surface(values, rng) for values in columns]
        fitted = np.column_stack([surface(rows.X) for surface in surfaces])
        left = np.column_stack([controls.residuals(*pair, rng) for pair in zip(columns, fitted.T, strict=True)])
        arms = slice(-1 - question.driver(rows.X).shape[1], -1)
        root = np.sqrt(rows.weight)
        slopes = np.linalg.lstsq(left[:, arms] * root[:, None], left[:, -1] * root, rcond=None)[0]
        target, explained = (each[:, -1] - each[:, arms] @ slopes for each in (left, fitted))
        return cls(controls, question, left[:, :-1], target, np.tile(slopes, (len(rows), 1)), explained, surfaces[:-1])

    def cross_fitted(
        self, pilot: Floats, effort: Effort, rng: np.random.Generator, n_jobs: int | None
    ) -> "PartialledOut":
        """Errors in predicting the treatment bias a slope toward 0, or toward a `pilot` that is subtracted."""
        controls, rows = self.controls, self.controls.rows
        columns = driver_columns(self.question, rows.X).T
        fitted = np.array([surface(rows.X) for surface in self.surfaces])
        target = rows.y - (pilot * centred(self.question.driver(rows.X), controls.compared_rows)).sum(axis=1)
        predictable = np.flatnonzero(rows.counts.sum() * fitted.var(axis=1) > _LEAST_SIGNAL * columns.var(axis=1))
        pairs = [(target, self.explained), *((columns[at], fitted[at]) for at in predictable)]
        targets = [controls.without_levels(*pair) for pair in pairs]
        explained, *predictions = controls.cross_fitted(targets, effort, rng, n_jobs)
        for at, prediction in zip(predictable, predictions, strict=True):
            fitted[at] = prediction
        driver = np.column_stack([controls.residuals(*pair, rng) for pair in zip(columns, fitted, strict=True)])
        target = controls.residuals(target, explained, rng)
        return replace(self, driver=driver, target=target, pilot=pilot, explained=explained)

    @cached_property
    def indicators(self) -> Floats:
        """(n, states), with the control first."""
        arms = self.question.driver(self.controls.rows.X)
        return np.column_stack([1 - arms.sum(axis=1), arms])

    @cached_property
    def propensities(self) -> Floats:
        """(n, states). A linear model within groups can give values beyond 0 and 1."""
        residuals = self.driver if self.driver.shape[1] > 1 else self.driver * [-1, 1]
        return self.indicators - residuals

    @cached_property
    def overlap(self) -> Floats:
        """Each row's information in its weakest arm, over what it would have at the overall shares of the arms."""
        shares = np.average(self.indicators, axis=0, weights=self.controls.rows.weight)
        return np.min(_variances(self.propensities) / _variances(shares[None]), axis=1)

    @property
    def without_overlap(self) -> float:
        """The share of rows whose propensity for some arm is near 0, or 0 if they are few."""
        if not self.question.driver.states:
            return 0.0
        share = float(np.average(self.overlap < _LEAST_OVERLAP, weights=self.controls.rows.weight))
        return share if share > _NOTABLE_SHARE else 0.0

    def study(self, rng: np.random.Generator) -> Study:
        """Where overlap is poor, `everyone` has the overlap weights of Li, Morgan and Zaslavsky (2018)."""
        rows, cluster = self.controls.compared_rows, self.controls.cluster
        part = self.controls.part if cluster is None else parts_of_clusters(cluster, rng)
        weight = rows.relative_weight

        def evidence(arm: int, driver: Floats, factor: Floats | float, population: Floats) -> EffectScore:
            arrays = weight * factor * driver, driver, self.target, self.pilot[:, arm], weight * population
            return EffectScore(*arrays, rows.counts, cluster, self.question.is_probability)

        if not self.question.driver.states:
            driver = self.driver[:, 0]
            arms = [evidence(0, driver, 1 / (mean_square(driver, weight) + TINY), np.ones(len(rows)))]
            return Study(rows, part, arms, arms, [])
        tilt = self.overlap if self.without_overlap else np.minimum(self.overlap / _LEAST_OVERLAP, 1)
        precise, everyone, treated = [], [], []
        for arm, variance in enumerate(_variances(self.propensities).T):
            # An arm is compared with the control alone, by its propensity among the rows of those two.
            pair = self.indicators[:, [0, arm + 1]]
            chances = self.propensities[:, [0, arm + 1]]
            propensity = chances[:, 1] / np.maximum(chances.sum(axis=1), _LEAST_PROPENSITY)
            driver = pair.sum(axis=1) * (pair[:, 1] - propensity)
            least_untreated = _LEAST_OVERLAP / 2 * (weight @ pair[:, 0]) / (weight @ pair.sum(axis=1) + TINY)
            precise.append(evidence(arm, driver, 1.0, variance))
            everyone.append(evidence(arm, driver, tilt / variance, tilt))
            treated.append(evidence(arm, driver, 1 / np.maximum(1 - propensity, least_untreated + TINY), pair[:, 1]))
        return Study(rows, part, precise, everyone, treated)

    def balance(self, study: Study) -> Balance:
        rows = study.rows
        is_control = self.indicators[:, 0]
        differences = np.zeros((2, len(self.question.controls)))
        for arm, evidence in enumerate(study.everyone):
            is_arm = self.indicators[:, arm + 1]
            for row, weight in zip(differences, (rows.weight, np.abs(evidence.instrument)), strict=True):
                contrast = weight * (is_arm / (weight @ is_arm + TINY) - is_control / (weight @ is_control + TINY))
                row[:] = np.maximum(row, [_standardised(contrast, rows, j) for j in self.question.controls])
        shown = np.argsort(-differences[0], kind="stable")[:_MOST_BALANCED]
        bins = np.clip((1 - self.propensities[:, 0]) * _N_BINS, 0, _N_BINS - 1).astype(np.int64)
        counts = np.array([sums_by(bins, rows.weight * side, _N_BINS) for side in (is_control, 1 - is_control)])
        columns = tuple(self.question.controls[at] for at in shown)
        return Balance(columns, differences[0, shown], differences[1, shown], counts / counts.sum(axis=1)[:, None])

    def unexplained(self, weight: Floats) -> float:
        """The share of the treatment's variance that the controls leave under these weights, in its worst arm."""
        rows = self.controls.compared_rows
        moved = centred(driver_columns(self.question, rows.X), rows)
        pairs = zip(self.driver.T, moved.T, strict=True)
        return min(mean_square(left, weight) / (mean_square(whole, rows.weight) + TINY) for left, whole in pairs)


def driver_columns(question: Question, X: Floats) -> Floats:
    """What is predicted from the controls: the one column of the driver, or the indicator of each of several states."""
    arms = question.driver(X)
    return arms if arms.shape[1] == 1 else np.column_stack([1 - arms.sum(axis=1), arms])


def parts_of_clusters(cluster: Integers, rng: np.random.Generator) -> Integers:
    position = np.unique(cluster, return_inverse=True)[1]
    return rng.permutation(position.max() + 1)[position] % N_PARTS


def _variances(propensities: Floats) -> Floats:
    """(n, arms): the expected square of each arm's residual against the control."""
    chances = np.clip(propensities, _LEAST_PROPENSITY, 1)
    return chances[:, 1:] * chances[:, :1] / (chances[:, 1:] + chances[:, :1])


def _standardised(contrast: Floats, rows: Rows, j: int) -> float:
    """A contrast of a column's values, or the largest of its levels' indicators, in standard deviations."""
    values = rows.X[:, j]
    if not rows.n_levels[j]:
        values = np.nan_to_num(values - np.nansum(values) / max(np.isfinite(values).sum(), 1))
        return float(abs(contrast @ values) / (np.sqrt(mean_square(values, rows.weight)) + 1e-150))
    codes = np.nan_to_num(values, nan=rows.n_levels[j]).astype(np.int64)
    shares = sums_by(codes, rows.weight) / rows.weight.sum()
    return float(np.max(np.abs(sums_by(codes, contrast)) / np.sqrt(shares * (1 - shares) + 1e-12)))
