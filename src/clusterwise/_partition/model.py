"""Clusterwise regression by least squares: a partition, its local models and allocation, and the report on them."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np
from scipy.special import gammaln

from clusterwise._core.notes import Note
from clusterwise._core.types import Floats, Integers
from clusterwise._core.weighted import Scaling, mean_square, sums_by
from clusterwise._data.design import Design
from clusterwise._data.rows import Rows
from clusterwise._data.space import Space
from clusterwise._parts.allocation.learned import Recognition
from clusterwise._parts.allocation.memberships import Allocation, Rule
from clusterwise._parts.bounds import Bounds
from clusterwise._parts.level_effects import level_codes
from clusterwise._parts.linear import Linear
from clusterwise._parts.local_model import LinearFit, LocalFit
from clusterwise._parts.model import Model
from clusterwise._parts.shared_terms import SharedTerms
from clusterwise._summary.words import PARTLY_STABLE, STABLE

_PRIOR_ROWS = np.logspace(-1, 5, 19)[:, None, None]
_LEAST_EVIDENCE = 3.0  # as the log of a Bayes factor


@dataclass(frozen=True)
class Setting:
    """One candidate of the selection."""

    n_clusters: int
    n_components: int | None = None
    max_passes: int | None = None
    locality: float = 0.0


@dataclass(frozen=True)
class SettingErrors:
    """A setting's error on held-out rows under each allocation, and the allocation that it would take."""

    setting: Setting
    allocation: str
    by_allocation: dict[str, float]

    def as_data(self) -> dict[str, Any]:
        errors = {"mse": self.by_allocation[self.allocation], "by_allocation": dict(self.by_allocation)}
        return asdict(self.setting) | {"allocation": self.allocation} | errors


@dataclass(frozen=True)
class TrainingFit:
    """The fit of each row by its own cluster, which was chosen with the row's target: `sse` (K,) and `r2` (K, q)."""

    sse: Floats
    r2: Floats
    mse: float

    @property
    def total_sse(self) -> float:
        return float(sum(self.sse.tolist()))

    def reordered(self, order: Integers) -> "TrainingFit":
        return replace(self, sse=self.sse[order], r2=self.r2[order])


@dataclass(frozen=True)
class ProofResult:
    lower_bound: float
    is_complete: bool


@dataclass(frozen=True)
class PartitionReport:
    """`stability` holds each resample's adjusted Rand index. `flat_reason` is set for a target that does not vary."""

    setting: Setting
    search: str
    allocation: str
    training: TrainingFit
    selection: tuple[SettingErrors, ...] = ()
    stability: tuple[float, ...] = ()
    recognition: Recognition | None = None
    proof: ProofResult | None = None
    flat_reason: Note | None = None

    def as_data(self) -> dict[str, Any]:
        data = {
            **asdict(self.setting),
            "search": self.search,
            "allocation": self.allocation,
            "training": {"sse": self.training.total_sse, "mse": self.training.mse},
            "selection": [errors.as_data() for errors in self.selection],
            "stability": None,
            "recognition": self.recognition and self.recognition.as_data(),
        }
        if self.stability:
            data["stability"] = {"adjusted_rand": float(np.mean(self.stability)), "resamples": list(self.stability)}
        if self.proof is not None:
            data |= {"lower_bound": self.proof.lower_bound, "proved": self.proof.is_complete}
        return data

    def notes(self) -> list[Note]:
        if self.flat_reason is not None:
            return [self.flat_reason]
        notes = [] if self.recognition is None else self.recognition.notes()
        if self.setting.n_clusters == 1 and any(errors.setting.n_clusters > 1 for errors in self.selection):
            text = (
                "No partition predicted better from X alone than one model. To see groups that only the target "
                "reveals, give the number of clusters, or fit latent classes."
            )
            notes.append(Note(text))
        if self.stability:
            notes.append(_stability_note(float(np.mean(self.stability))))
        sse = f"{self.training.total_sse:.8g}"
        if self.proof and self.proof.is_complete:
            notes.append(Note(f"It is proved that no partition has a sum of squared errors under {sse}.", "assurance"))
        elif self.proof:
            bound = f"{self.proof.lower_bound:.8g}"
            notes.append(Note(f"The search ended without a proof: the least squared error lies from {bound} to {sse}."))
        return notes


def _stability_note(agreement: float) -> Note:
    figure = f"(adjusted Rand index {agreement:.2f} under resampling)"
    if agreement >= STABLE:
        return Note(f"The partition is stable {figure}.", "assurance")
    if agreement >= PARTLY_STABLE:
        return Note(f"The partition is only partly stable {figure}.")
    return Note(f"The partition is unstable: other rows would give other clusters {figure}.")


@dataclass(frozen=True)
class Lifts:
    """What a column with many levels adds to the allocation: a factor (levels + 1, K) on each membership.

    The last row is for an unknown level, and holds ones.
    """

    column: int
    factors: Floats

    def reordered(self, order: Integers) -> "Lifts":
        return replace(self, factors=self.factors[:, order])


def lifted(membership: Floats, lifts: Sequence[Lifts], X: Floats) -> Floats:
    for each in lifts:
        membership = membership * each.factors[level_codes(X[:, each.column], len(each.factors) - 1)]
        membership /= membership.sum(axis=1, keepdims=True)
    return membership


def fit_lifts(rows: Rows, columns: Sequence[int], labels: Integers, membership: Floats) -> tuple[Lifts, ...]:
    """Shrink each level's shares of the clusters toward the expected ones, by Dirichlet empirical Bayes."""
    weight = rows.weight_in_observations
    found: list[Lifts] = []
    for j in columns:
        codes = level_codes(rows.X[:, j], rows.n_levels[j])
        observed, expected = (
            np.column_stack([sums_by(codes, weight * share, rows.n_levels[j] + 1) for share in shares.T])
            for shares in (np.eye(membership.shape[1])[labels], lifted(membership, found, rows.X))
        )
        sizes = observed.sum(axis=1, keepdims=True)
        priors = _PRIOR_ROWS * (expected + 1e-6) / (expected + 1e-6).sum(axis=1, keepdims=True)
        evidences = (gammaln(priors + observed) - gammaln(priors)).sum(axis=(1, 2))
        evidences -= (gammaln(_PRIOR_ROWS + sizes) - gammaln(_PRIOR_ROWS)).sum(axis=(1, 2))
        if evidences.max() > evidences[-1] + _LEAST_EVIDENCE:
            prior = priors[np.argmax(evidences)]
            factors = (observed + prior) / (expected + prior)
            factors[-1] = 1
            found.append(Lifts(j, factors))
    return tuple(found)


@dataclass(frozen=True)
class Partitioned(Model):
    """The `fits` predict scaled targets minus the `shared` terms. `labels` is the partition of the training rows."""

    space: Space
    target_scaling: Scaling
    target_shape: tuple[int, ...]
    fits: tuple[LocalFit, ...]
    allocation: Allocation
    rule: Rule
    labels: Integers
    report: PartitionReport = None  # type: ignore[assignment]  # only a trial on a fold goes without
    bounds: Bounds = Bounds()
    shared: SharedTerms | None = None
    lifts: tuple[Lifts, ...] = ()

    @property
    def design(self) -> Design:  # type: ignore[override]
        return self.shared.after(self.space.design) if self.shared else self.space.design

    def membership(self, X: Floats) -> Floats:
        return lifted(self.allocation.membership(self.space.with_missing_flags(X)), self.lifts, X)

    def blend(self, X: Floats) -> Floats:
        return self.rule(self.membership(X), X)

    def per_cluster(self, X: Floats) -> Floats:
        Z = self.space(X)
        answers = np.stack([fit.predict(Z) for fit in self.fits], axis=1)
        answers = answers / self.target_scaling.factor + self.target_scaling.centre
        if self.shared:
            answers += self.shared(X)[:, None]
        return answers.reshape(len(X), -1, *self.target_shape)

    def own_targets(self, rows: Rows) -> Floats:
        """What the `fits` are to predict."""
        return self.target_scaling(rows.Y - self.shared(rows.X) if self.shared else rows.Y)

    @property
    def equations(self) -> list[Linear | None]:
        return [fit.equation and self._in_raw_units(fit.equation.on_raw_terms(self.space)) for fit in self.fits]

    def _in_raw_units(self, equation: Linear) -> Linear:
        centre = self.target_scaling.centre
        factor = self.target_scaling.factor
        raw = Linear(equation.coef / factor, equation.intercept / factor + centre)
        raw = self.shared.added_to(raw) if self.shared else raw
        return raw if self.target_shape else raw.by_target()[0]

    def training_labels(self) -> Integers:
        return self.labels

    def labels_of(self, rows: Rows) -> Integers:
        Z = self.space(rows.X)
        Y = self.own_targets(rows)
        residuals = (Y - fit.predict(Z) for fit in self.fits)
        return np.argmin([np.einsum("ij,ij->i", each, each) for each in residuals], axis=0)

    def reordered(self, order: Integers) -> "Partitioned":
        return replace(
            self,
            fits=tuple(self.fits[k] for k in order),
            allocation=self.allocation.reordered(order),
            lifts=tuple(each.reordered(order) for each in self.lifts),
            labels=np.argsort(order)[self.labels],
            report=replace(self.report, training=self.report.training.reordered(order)),
        )

    def cluster_details(self, cluster: int) -> dict[str, Any]:
        fit = self.fits[cluster]
        training = self.report.training
        r2 = training.r2[cluster].tolist()
        details = {"model": fit.name, "sse": float(training.sse[cluster]), "training_r2": r2 if len(r2) > 1 else r2[0]}
        if isinstance(fit, LinearFit):
            details |= fit.extras
            if fit.axes is not None:
                details["n_components"] = fit.axes.shape[1]
        return details

    def details(self) -> dict[str, Any]:
        return self.report.as_data() | {"rule": self.rule.name}

    def notes(self) -> list[Note]:
        return self.report.notes()

    @property
    def is_recognisable(self) -> bool:
        return self.report.recognition is None or self.report.recognition.recognisable


def training_fit(model: Partitioned, rows: Rows) -> TrainingFit:
    residuals = np.empty(rows.Y.shape)
    targets = model.own_targets(rows)
    sse = np.empty(len(model.fits))
    r2 = np.empty((len(model.fits), rows.Y.shape[1]))
    for k, fit in enumerate(model.fits):
        own = model.labels == k
        Y = rows.Y[own]
        weight = rows.weight[own]
        residuals[own] = (targets[own] - fit.predict(model.space(rows.X[own]))) / model.target_scaling.factor
        errors = weight @ residuals[own] ** 2
        total = weight @ (Y - np.average(Y, axis=0, weights=weight)) ** 2
        sse[k] = errors.sum()
        r2[k] = np.where(total > 0, 1 - errors / np.where(total > 0, total, 1), 1.0)
    return TrainingFit(sse, r2, mean_square(residuals, rows.weight))
