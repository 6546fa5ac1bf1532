"""A fitted latent class regression: predictions from X alone, posteriors with the target, and simulation."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from scipy.special import logsumexp

from clusterwise._core.notes import Note
from clusterwise._core.types import Floats, Integers
from clusterwise._data.design import Design
from clusterwise._data.rows import Rows
from clusterwise._latent.likelihood import Batch
from clusterwise._latent.structure import Structure, by_group, trials_of
from clusterwise._parts.allocation.protocol import Allocation
from clusterwise._parts.allocation.rule import Rule
from clusterwise._parts.bounds import Bounds
from clusterwise._parts.linear import Linear
from clusterwise._parts.model import HeldPredictions, Model

_HALVINGS = 45


@dataclass(frozen=True)
class Latent(Model):
    """`allocation` sees the scaled terms. `group_posteriors` has a row for each training group's code."""

    structure: Structure
    parameters: Floats
    allocation: Allocation
    rule: Rule
    target_shape: tuple[int, ...]
    labels: Integers
    group_posteriors: Floats | None
    report: dict[str, Any] = field(default_factory=dict)
    bounds: Bounds = Bounds()

    @property
    def design(self) -> Design:  # type: ignore[override]
        return self.structure.design

    @property
    def equations(self) -> list[Linear]:
        return self.structure.equations(self.parameters, flat=not self.target_shape)

    def equation_names(self, targets: list[str]) -> list[str]:
        return self.structure.likelihood.family.equation_names(targets)

    def offset_names(self) -> list[str]:
        return [each.name for each in self.structure.offsets] + ["offset"] * self.structure.takes_offset

    def training_labels(self) -> Integers:
        return self.labels

    def labels_of(self, rows: Rows) -> Integers:
        return self.posteriors(rows).argmax(axis=1)

    def cluster_details(self, cluster: int) -> dict[str, Any]:
        return self.report["clusters"][cluster]

    def details(self) -> dict[str, Any]:
        details = {key: value for key, value in self.report.items() if key not in ("clusters", "notes")}
        return details | {"recognition": self.report["recognition"] and self.report["recognition"].as_data()}

    def notes(self) -> list[Note]:
        return self.report["notes"]

    @property
    def is_recognisable(self) -> bool:
        return self.report["recognition"] is None or self.report["recognition"].recognisable

    def membership(self, X: Floats) -> Floats:
        return self.allocation.membership(self.structure.scaling(self.design(X)))

    def blend(self, X: Floats) -> Floats:
        return self.rule(self.membership(X), X)

    def per_cluster(self, X: Floats) -> Floats:
        return self.means(Rows.of_inputs(X))

    def predict_held(self, rows: Rows) -> HeldPredictions:
        return HeldPredictions(
            self.predictions(replace(rows, group=None, extras={k: v for k, v in rows.extras.items() if k == "offset"})),
            None,
        )

    def shares(self, rows: Rows) -> Floats:
        """Memberships, in which a row of a training group (a code of 0 or more) takes that group's posterior."""
        membership = self.membership(rows.X)
        if rows.group is not None and self.group_posteriors is not None:
            seen = (rows.group >= 0) & self.group_posteriors[rows.group].any(axis=1)
            membership[seen] = self.group_posteriors[rows.group[seen]]
        return membership

    def _theta(self, rows: Rows) -> list[Floats]:
        A, _, offset = self.structure.inputs(rows)
        return self.structure.likelihood.theta(A, offset, self.parameters)

    def _in_raw_units(self, values: Floats) -> Floats:
        """From (q, ..., n) to (n, ..., q), less the last axis for a single target."""
        raw = values.T / self.structure.target_scaling.factor + self.structure.target_scaling.centre
        return raw.reshape(*raw.shape[:-1], *self.target_shape)

    def means(self, rows: Rows) -> Floats:
        means = self.structure.likelihood.family.mean(*self._theta(rows)) * trials_of(rows)
        return self._in_raw_units(means.reshape(-1, len(self.parameters), len(rows)))

    def predictions(self, rows: Rows) -> Floats:
        return np.einsum("nk,nk...->n...", self.rule(self.shares(rows), rows.X), self.means(rows))

    def posteriors(self, rows: Rows, batches: Iterable[Batch] | None = None) -> Floats:
        """`batches` are those of the rows, if they are at hand."""
        likelihood = self.structure.likelihood
        batches = batches or self.structure.batches(rows)
        by_batch = [batch.of_rows(likelihood.posteriors(batch, self.parameters)) for batch in batches]
        return np.hstack(by_batch).T[slice(None) if rows.group is None else np.argsort(by_group(rows))]

    def log_density(self, rows: Rows) -> Floats:
        """Of each row's target, under the mixture that its inputs predict."""
        batch = self.structure.batch(replace(rows, group=None))
        likelihood = self.structure.likelihood
        densities = likelihood.log_densities(batch, likelihood.theta(batch.A, batch.offset, self.parameters))
        return logsumexp(densities.T, axis=1, b=self.shares(rows)) - self.structure.log_stretch

    def quantile(self, rows: Rows, level: float) -> Floats:
        """The least value of each target at which the predicted mixture's distribution function reaches `level`."""
        family = self.structure.likelihood.family
        theta = self._theta(rows)
        shares = self.shares(rows).T
        trials = trials_of(rows)

        def reaches(values: Floats) -> np.ndarray:
            return (family.cdf(values[:, None], theta, trials) * shares).sum(axis=1) >= level

        centre = (np.reshape(family.mean(*theta), (-1, *shares.shape)) * shares).sum(axis=1) * trials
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
        return self._in_raw_units(np.round(high) + 0.0 if family.is_discrete else high)

    def simulate(self, rows: Rows, rng: np.random.Generator) -> tuple[Floats, Integers]:
        """Targets, and the classes that they were drawn from. The rows of a group share a class."""
        likelihood = self.structure.likelihood
        everyone = np.arange(len(rows))
        A, G, offset = self.structure.inputs(rows)
        noise = rng.gumbel(size=(len(self.parameters), len(rows)))
        classes = (likelihood.log_priors(G, self.parameters) + noise).argmax(axis=0)
        if rows.group is not None:
            _, first, unit = np.unique(rows.group, return_index=True, return_inverse=True)
            classes = classes[first][unit]
        theta = [
            np.broadcast_to(each, noise.shape)[classes, everyone]
            for each in likelihood.theta(A, offset, self.parameters)
        ]
        drawn = likelihood.family.sample(theta, trials_of(rows), rng)
        return self._in_raw_units(np.reshape(drawn, (-1, len(rows))).astype(float)), classes
