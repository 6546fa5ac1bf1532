"""A fitted latent class regression: its report, predictions from X alone, posteriors and simulation."""

from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any

import numpy as np
from scipy.special import logsumexp

from clusterwise._core.notes import Note
from clusterwise._core.types import Floats, Integers, Mask
from clusterwise._data.design import Design
from clusterwise._data.rows import Rows
from clusterwise._latent.components.independent import log_mixture_density, log_shares_in_sets, theta_of
from clusterwise._latent.components.random_effects import RandomEffects, factors_of
from clusterwise._latent.design import units
from clusterwise._latent.design.batch import Batch
from clusterwise._latent.design.structure import Structure, answered
from clusterwise._latent.families.categorical import ConditionalLogit, Ordinal
from clusterwise._latent.families.joint import without_skipped
from clusterwise._latent.reading.missing import complete_rows, is_complete
from clusterwise._parts.allocation.learned import Recognition
from clusterwise._parts.allocation.memberships import Allocation, Rule
from clusterwise._parts.bounds import Bounds
from clusterwise._parts.linear import Linear
from clusterwise._parts.model import HeldOutPredictions, Model
from clusterwise.exceptions import InputError

_HALVINGS = 45  # steps of the bisection for a quantile, which give 13 digits


@dataclass(frozen=True)
class Criteria:
    """The criteria of one number of classes, with the weights divided by `weight_unit`. `sound` means not degenerate.

    Of `n_starts` runs, `n_finished` continued to convergence, and `n_at_best` of those reached this optimum. A model
    from an older file lacks the figures after `cv`.
    """

    n_clusters: int
    log_likelihood: float
    n_parameters: int
    aic: float
    bic: float
    icl: float
    weight_unit: float
    sound: bool
    cv: float | None = None
    adjusted_bic: float | None = None
    entropy: float | None = None
    equal_variances: bool | None = None
    n_starts: int | None = None
    n_finished: int | None = None
    n_at_best: int | None = None
    g2: float | None = None
    g2_df: int | None = None
    g2_p_value: float | None = None


@dataclass(frozen=True)
class ClassFacts:
    """`parameters` are those besides the equations, such as sigma. `posterior_counts` is a histogram.

    `mean_posterior` is that of the units for which the class is the likeliest, and `separation` is their share of
    all the units that might belong to it.
    """

    weight: float
    parameters: dict[str, float]
    mean_posterior: float
    separation: float
    posterior_counts: list[float]


@dataclass(frozen=True)
class StandardErrors:
    """Errors of the raw coefficients, the raw gate, and each class's weight and parameters, or NaN if there is none.

    The `covariance` follows the order of `estimates.places`. `root` times its transpose is that of the scaled
    parameters.
    """

    coefficients: Floats
    gate: Floats
    parameters: Floats
    covariance: Floats | None
    root: Floats | None


@dataclass(frozen=True)
class LatentReport:
    """`selection` has the criteria of each number of classes that was tried, and `entropy` is relative.

    `classification` (K, K) has each class's weight by the class that its units are assigned to. The
    `bivariate_residuals` (items, items) are NaN for a pair that has none.
    """

    criteria: Criteria
    classes: tuple[ClassFacts, ...]
    entropy: float
    errors: StandardErrors
    is_sandwich: bool
    allocation: str
    recognition: Recognition | None
    n_iter: int
    converged: bool
    selection: tuple[Criteria, ...] = ()
    criterion: str = "bic"
    notes: tuple[Note, ...] = ()
    classification: Floats | None = None
    bivariate_residuals: Floats | None = None


@dataclass(frozen=True)
class Groups:
    """The posteriors of each training group, by its code. They are 0 for a group with no complete row.

    `effects` (groups, K, q) and `covariances` are the posterior mean and covariance of the scaled random effects, given
    each class.
    """

    posteriors: Floats
    effects: Floats | None = None
    covariances: Floats | None = None

    def seen(self, rows: Rows) -> Mask:
        if rows.group is None:
            return np.zeros(len(rows), dtype=bool)
        return (rows.group >= 0) & self.posteriors[rows.group].any(axis=1)


@dataclass(frozen=True)
class Latent(Model):
    """`allocation` takes the scaled terms. A fit to a validation fold has no `labels`, `groups` or `report`."""

    structure: Structure
    parameters: Floats
    allocation: Allocation
    rule: Rule
    target_shape: tuple[int, ...]
    labels: Integers = field(default_factory=lambda: np.zeros(0, np.int64))
    groups: Groups | None = None
    report: LatentReport | None = None
    bounds: Bounds = Bounds()

    @property
    def design(self) -> Design:  # type: ignore[override]
        return self.structure.design

    @property
    def reported(self) -> LatentReport:
        assert self.report is not None
        return self.report

    @property
    def is_choice(self) -> bool:
        return isinstance(self.structure.likelihood.family, ConditionalLogit)

    def by_equation(self, values: Floats) -> Floats:
        """Drop the second axis of (K, predictors, ...) if the model has just one equation."""
        family = self.structure.likelihood.family
        is_single = family.n_predictors == 1 and (not self.target_shape or isinstance(family, Ordinal))
        return values[:, 0] if is_single else values

    @property
    def equations(self) -> list[Linear]:
        coefficients = self.by_equation(self.structure.raw_coefficients(self.parameters))
        return [Linear(raw[..., :-1].T, raw[..., -1][()]) for raw in coefficients]

    def equation_names(self, targets: list[str]) -> list[str]:
        return self.structure.likelihood.family.equation_names(targets)

    def offset_names(self, equation: int) -> list[str]:
        if equation >= self.structure.likelihood.family.n_mean_predictors:
            return []
        names = [each.name for each in self.structure.offsets]
        return [*names, "offset"] if self.structure.takes_offset else names

    def training_labels(self) -> Integers:
        return self.labels

    def labels_of(self, rows: Rows) -> Integers:
        return self.posteriors(rows).argmax(axis=1)

    def cluster_details(self, cluster: int) -> dict[str, Any]:
        return asdict(self.reported.classes[cluster])

    def details(self) -> dict[str, Any]:
        report = self.reported
        likelihood = self.structure.likelihood
        return {
            "family": likelihood.family.name,
            **{key: value for key, value in asdict(report.criteria).items() if key not in ("weight_unit", "cv")},
            "entropy": report.entropy,
            "criterion": report.criterion,
            "selection": list(map(asdict, report.selection)),
            "alpha": likelihood.ridge or likelihood.lasso,
            "standard_errors": "sandwich" if report.is_sandwich else "observed",
            "allocation": report.allocation,
            "rule": self.rule.name,
            "recognition": report.recognition and report.recognition.as_data(),
            "n_iter": report.n_iter,
            "converged": report.converged,
            "classification": None if report.classification is None else report.classification.tolist(),
        }

    def notes(self) -> list[Note]:
        return list(self.reported.notes)

    @property
    def is_recognisable(self) -> bool:
        return self.reported.recognition is None or self.reported.recognition.recognisable

    def membership(self, X: Floats) -> Floats:
        return self.allocation.membership(self.structure.scaling(self.design(X)))

    def blend(self, X: Floats) -> Floats:
        return self.rule(self.membership(X), X)

    def per_cluster(self, X: Floats) -> Floats:
        return self.means(Rows.of_inputs(X))

    def predict_held_out(self, rows: Rows) -> HeldOutPredictions:
        """Counts out of trials are predicted as shares. Censored rows are scored later, by this model's likelihood."""
        predictions = self.predictions(replace(rows, group=None, trials=None))
        return HeldOutPredictions(predictions, None, trials=() if rows.censoring is None else (self,))

    def shares(self, rows: Rows) -> Floats:
        """Memberships, in which a row of a training group (a code of 0 or more) takes that group's posterior."""
        membership = self.membership(rows.X)
        if self.is_choice:  # all alternatives of a set belong to one chooser
            sets = units.sets_of(rows)
            totals = np.column_stack([np.bincount(sets, column) for column in membership.T])
            membership = (totals / totals.sum(axis=1, keepdims=True))[sets]
        if self.groups is not None and rows.group is not None:
            seen = self.groups.seen(rows)
            membership[seen] = self.groups.posteriors[rows.group[seen]]
        return membership

    def _fixed_theta(self, rows: Rows) -> tuple[list[Floats], Floats | None]:
        """The family's parameters in each class without random effects, and the terms that have random effects."""
        likelihood = self.structure.likelihood
        A, _, W, offset = self.structure.inputs(rows)
        coef, extras, _ = likelihood.layout.unpack(self.parameters)
        theta = theta_of(likelihood.family, A, offset, coef, extras)
        if self.is_choice:
            sets = units.sets_of(rows)
            order = np.argsort(sets, kind="stable")
            theta[0][:, order] = log_shares_in_sets(theta[0][:, order], units.run_starts(sets[order]))
        return theta, W

    def _effect_roots(self) -> Floats:
        """(K, q, q): a square root of each class's covariance of the scaled random effects."""
        likelihood = self.structure.likelihood
        extras = likelihood.layout.unpack(self.parameters)[1]
        return factors_of(extras, likelihood.n_random) * np.exp(extras[:, :1, None])

    def _theta(self, rows: Rows) -> list[Floats]:
        """The family's parameters for each row on its own.

        Random effects add to its variance. In a training group, their posterior mean also shifts its mean.
        """
        theta, W = self._fixed_theta(rows)
        if W is None:
            return theta
        variances = ((self._effect_roots().swapaxes(1, 2) @ W) ** 2).sum(axis=1)
        groups = self.groups
        if groups and groups.effects is not None and groups.covariances is not None and rows.group is not None:
            seen = groups.seen(rows)
            codes = rows.group[seen]
            theta[0][:, seen] += np.einsum("nka,an->kn", groups.effects[codes], W[:, seen])
            variances[:, seen] = np.einsum("nkab,an,bn->kn", groups.covariances[codes], W[:, seen], W[:, seen])
        return [theta[0], 0.5 * np.log(np.exp(2 * theta[1]) + variances)]

    def _predictive(self, rows: Rows) -> list[tuple[float, list[Floats]]]:
        likelihood = self.structure.likelihood
        return likelihood.predictive(self._theta(rows), likelihood.cells(rows.X))

    def _in_raw_units(self, values: Floats) -> Floats:
        """From (q, ..., n) to (n, ..., q), less the last axis for a single target."""
        raw = values.T / self.structure.target_scaling.factor + self.structure.target_scaling.centre
        return raw.reshape(*raw.shape[:-1], *self.target_shape)

    def means(self, rows: Rows) -> Floats:
        means = self.structure.likelihood.family.mean(*self._theta(rows)) * units.trials_of(rows)
        return self._in_raw_units(means.reshape(-1, len(self.parameters), len(rows)))

    def predictions(self, rows: Rows) -> Floats:
        key = units.sets_of(rows)[:, None].astype(float) if self.is_choice else rows.X  # seeds the random rule's draw
        return np.einsum("nk,nk...->n...", self.rule(self.shares(rows), key), self.means(rows))

    def posteriors(self, rows: Rows, batches: Iterable[Batch] | None = None) -> Floats:
        """A row with a missing input takes its group's posterior, or else its membership from X.

        `batches`, if given, hold the complete rows.
        """
        likelihood = self.structure.likelihood
        self._check_grouped(rows)
        complete = is_complete(rows, self.structure.required)
        if not complete.any():
            return self.membership(rows.X)
        fitted = rows if complete.all() else rows[complete]
        batches = batches or self.structure.batches(fitted)
        by_batch = [batch.of_rows(likelihood.posteriors(batch, self.parameters)) for batch in batches]
        found = np.hstack(by_batch).T[units.arranged(fitted)[1]]
        if complete.all():
            return found
        posteriors = self.membership(rows.X)
        posteriors[complete] = found
        if rows.group is not None and fitted.group is not None:
            by_code = _by_code(found, fitted.group, rows.group.max() + 1)
            informed = by_code[rows.group].any(axis=1)
            posteriors[informed] = by_code[rows.group[informed]]
        if rows.known is not None:
            known = rows.known.astype(np.int64)
            posteriors[known >= 0] = np.eye(len(self.parameters))[known[known >= 0]]
        return posteriors

    def _check_grouped(self, rows: Rows) -> None:
        if self.structure.likelihood.n_random and rows.group is None:
            raise InputError("The model has random effects, so it needs the rows' groups; give them.")

    def with_training_units(self, rows: Rows, batches: Sequence[Batch]) -> "Latent":
        """Add the training rows' labels and their groups' posteriors. `batches` hold the complete rows."""
        posteriors = self.posteriors(rows, batches)
        model = replace(self, labels=posteriors.argmax(axis=1))
        if rows.group is None or rows.set_is_unit:
            return model
        n_codes = rows.group.max() + 1
        codes = np.unique(np.asarray(complete_rows(rows, self.structure.required).group))
        groups = Groups(_by_code(_by_code(posteriors, rows.group, n_codes)[codes], codes, n_codes))
        if self.structure.likelihood.n_random:
            coef, extras, _ = self.structure.likelihood.layout.unpack(self.parameters)
            parts = [RandomEffects(batch, coef, extras) for batch in batches]
            effects = np.concatenate([np.moveaxis(part.effects, -1, 0) for part in parts])
            covariances = np.concatenate([np.moveaxis(part.effect_covariances, -1, 0) for part in parts])
            groups = Groups(groups.posteriors, _by_code(effects, codes, n_codes), _by_code(covariances, codes, n_codes))
        return replace(model, groups=groups)

    def log_density(self, rows: Rows) -> Floats:
        """The log density of each row's target, under the mixture that its inputs predict."""
        rows = replace(rows, group=None)
        y = self.structure.response(rows)
        family = without_skipped(self.structure.likelihood.family, answered(rows))
        densities = log_mixture_density(family, y, self._predictive(rows))
        return logsumexp(densities.T, axis=1, b=self.shares(rows)) - self.structure.log_jacobians(y, answered(rows))

    def quantile(self, rows: Rows, level: float) -> Floats:
        """The least value of each target at which the predicted mixture's distribution function reaches `level`."""
        family = self.structure.likelihood.family
        points = self._predictive(rows)
        shares = self.shares(rows).T
        trials = units.trials_of(rows)

        def reaches(values: Floats) -> Mask:
            by_class = sum(weight * family.cdf(values[:, None], theta, trials) for weight, theta in points)
            return (by_class * shares).sum(axis=1) >= level

        centre = (np.reshape(family.mean(*self._theta(rows)), (-1, *shares.shape)) * shares).sum(axis=1) * trials
        low = centre - 1e-3
        high = centre + 1e-3
        width = 1e-3 + 1e-3 * np.abs(centre)
        for _ in range(_HALVINGS):
            above = reaches(low)
            below = ~reaches(high)
            if not (above | below).any():
                break
            low = low - width * above
            high = high + width * below
            width = width * 8
        for _ in range(_HALVINGS):
            middle = (low + high) / 2
            reached = reaches(middle)
            low = np.where(reached, low, middle)
            high = np.where(reached, middle, high)
        is_discrete = np.concatenate([[part.is_discrete] * part.n_columns for part in family.parts])
        return self._in_raw_units(np.where(is_discrete[:, None], np.round(high) + 0.0, high))

    def simulate(self, rows: Rows, rng: np.random.Generator) -> tuple[Floats, Integers]:
        """Targets, and the classes that they were drawn from. The rows of a group share a class and its effects."""
        likelihood = self.structure.likelihood
        self._check_grouped(rows)
        everyone = np.arange(len(rows))
        noise = rng.gumbel(size=(len(self.parameters), len(rows)))
        leader = everyone
        if rows.group is not None:
            _, first, unit = np.unique(rows.group, return_index=True, return_inverse=True)
            leader = first[unit]
        classes = (likelihood.log_priors(self.structure.inputs(rows).G, self.parameters) + noise).argmax(axis=0)[leader]
        by_class, W = self._fixed_theta(rows)
        theta = [np.broadcast_to(each, noise.shape)[classes, everyone] for each in by_class]
        if W is not None:
            draws = rng.normal(size=W.shape)[:, leader]
            theta[0] = theta[0] + np.einsum("an,nab,bn->n", W, self._effect_roots()[classes], draws)
        if self.is_choice:
            return self._in_raw_units(_drawn_choices(theta[0], units.sets_of(rows), rng)[None]), classes
        drawn = likelihood.family.sample(theta, units.trials_of(rows), rng)
        return self._in_raw_units(np.reshape(drawn, (-1, len(rows))).astype(float)), classes


def _by_code(values: Floats, codes: Integers, n_codes: int) -> Floats:
    table = np.zeros((n_codes, *values.shape[1:]))
    table[codes] = values
    return table


def _drawn_choices(log_shares: Floats, sets: Integers, rng: np.random.Generator) -> Floats:
    utilities = log_shares + rng.gumbel(size=len(sets))
    best = np.full(sets.max() + 1, -np.inf)
    np.maximum.at(best, sets, utilities)
    return (utilities == best[sets]).astype(float)
