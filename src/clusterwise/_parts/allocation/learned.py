"""Learning memberships from Z alone, for clusters that were found with the target, and how well that succeeds."""

from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy.special import softmax

from clusterwise._core.arrays import with_ones
from clusterwise._core.notes import Note
from clusterwise._core.types import Floats
from clusterwise._parts.allocation.logit import Logit, fit_logit
from clusterwise._parts.allocation.memberships import Allocation, Nearness, Prior, Vote
from clusterwise._parts.components import pls_path, principal_axes
from clusterwise._parts.local_model import Sample

_MOST_DIMENSIONS = 30
_REDUCED_DIMENSIONS = 8
_GATE_PENALTY = 0.2
_GATE_ROUNDS = 3
_RECOGNISABLE = 0.4  # the share of the blind guess's mistakes that X must remove


def view_of(sample: Sample) -> Floats:
    """Axes (d, r) to compare rows in: all the columns or, of many, the scaled PLS scores for the target."""
    d = sample.Z.shape[1]
    if d <= min(_MOST_DIMENSIONS, max(len(sample.y) // 4, _REDUCED_DIMENSIONS)):
        return np.eye(d)
    return _unit_scores(sample, _REDUCED_DIMENSIONS)


def _unit_scores(sample: Sample, most: int) -> Floats:
    A, B, _, _ = sample.centred()
    axes = pls_path(A, B, most)[0]
    if not axes.size:
        return np.zeros((A.shape[1], 1))
    return axes / np.sqrt(((A @ axes) ** 2).sum(axis=0) / sample.weight.sum())


@dataclass(frozen=True)
class Evidence:
    """Rows Z with their `shares` (n, K) in the clusters, and how well each cluster explains each row's target.

    `own_axes` holds each cluster's components, or None where its model has none.
    """

    Z: Floats
    weight: Floats
    shares: Floats
    log_likelihoods: Floats
    view: Floats
    own_axes: Sequence[Floats | None]

    @cached_property
    def mass(self) -> Floats:
        return (self.shares + 1e-12) * (self.weight / self.weight.mean())[:, None]

    @cached_property
    def sizes(self) -> Floats:
        return self.mass.sum(axis=0)

    @cached_property
    def centres(self) -> Floats:
        return self.mass.T @ self.Z / self.sizes[:, None]

    def covariances(self, axes: Floats) -> Floats:
        """(K, r, r), of the scores on these axes."""
        scores = self.Z @ axes
        deviations = [scores - centre for centre in self.centres @ axes]
        return np.array(
            [
                deviation.T * mass @ deviation / mass.sum()
                for deviation, mass in zip(deviations, self.mass.T, strict=True)
            ]
        )

    def pooled(self, axes: Floats) -> Floats:
        return np.average(self.covariances(axes), axis=0, weights=self.sizes) + 1e-6 * np.eye(axes.shape[1])


def _prior(evidence: Evidence) -> Allocation:
    return Prior(evidence.sizes / evidence.sizes.sum())


def _logistic(evidence: Evidence) -> Allocation:
    """Where two clusters fit a row alike, its label is luck. So the gate is refitted to its own posteriors."""
    G = with_ones(evidence.Z @ evidence.view)
    weight = evidence.mass.sum(axis=1, keepdims=True)
    weights = fit_logit(G, evidence.mass, _GATE_PENALTY)
    for _ in range(_GATE_ROUNDS):
        weights = fit_logit(
            G, softmax(G @ weights + evidence.log_likelihoods, axis=1) * weight, _GATE_PENALTY, weights, 3
        )
    return Logit(np.vstack([evidence.view @ weights[:-1], weights[-1]]))


def _centre(evidence: Evidence) -> Allocation:
    axes = evidence.view / np.sqrt(2 * evidence.pooled(evidence.view).diagonal().mean())
    K = len(evidence.sizes)
    return Nearness(evidence.centres, (axes,) * K, np.zeros(K))


def _normal(evidence: Evidence, view: Floats, covariances: Floats) -> Allocation:
    factors = np.linalg.cholesky(covariances)
    axes = tuple(view @ np.linalg.inv(factor).T / np.sqrt(2) for factor in factors)
    return Nearness(
        evidence.centres, axes, np.log(evidence.sizes) - np.log(factors.diagonal(axis1=1, axis2=2)).sum(axis=1)
    )


def _density(evidence: Evidence) -> Allocation:
    """Each cluster's covariance is drawn toward the pooled one by as many rows as there are columns."""
    view = evidence.view
    sizes = evidence.sizes[:, None, None]
    r = view.shape[1] + 2
    pooled = evidence.pooled(view) + 0.01 * np.eye(view.shape[1])
    return _normal(evidence, view, (sizes * evidence.covariances(view) + r * pooled) / (sizes + r))


def _plsda(evidence: Evidence) -> Allocation:
    """Linear discriminant analysis on the PLS components that tell the clusters apart."""
    view = _unit_scores(Sample.whole(evidence.Z, evidence.shares, evidence.weight), len(evidence.sizes) + 1)
    return _normal(evidence, view, np.array([evidence.pooled(view)] * len(evidence.sizes)))


def _components(evidence: Evidence) -> Allocation:
    """Saporta's rule: size times exp(-d²), where d is the distance from the centre in the cluster's components."""
    bases = []
    for axes, centre, mass in zip(evidence.own_axes, evidence.centres, evidence.mass.T, strict=True):
        if axes is None:
            axes = principal_axes((evidence.Z - centre) * np.sqrt(mass)[:, None], _REDUCED_DIMENSIONS)[0]
        bases.append(np.linalg.qr(axes)[0])
    return Nearness(evidence.centres, tuple(bases), np.log(evidence.sizes))


def _neighbours(evidence: Evidence) -> Allocation:
    return Vote(evidence.view, evidence.Z @ evidence.view, evidence.mass, int(np.clip(len(evidence.Z) ** 0.5, 3, 30)))


# From the simplest to the least simple.
LEARNERS: dict[str, Callable[[Evidence], Allocation]] = {
    "prior": _prior,
    "logistic": _logistic,
    "centre": _centre,
    "plsda": _plsda,
    "density": _density,
    "components": _components,
    "neighbours": _neighbours,
}


@dataclass(frozen=True)
class Recognition:
    """How often X alone gives the cluster that the target gives, beside always guessing the largest."""

    accuracy: float
    blind_accuracy: float

    @classmethod
    def of(cls, membership: Floats, truth: Floats, weight: Floats) -> "Recognition":
        """`truth` holds each row's shares in the clusters, given its target."""
        share = weight / weight.sum()
        guessed = truth[np.arange(len(truth)), membership.argmax(axis=1)]
        return cls(float(share @ guessed), float((share @ truth).max()))

    @property
    def recognisable(self) -> bool:
        return self.accuracy - self.blind_accuracy >= _RECOGNISABLE * (1 - self.blind_accuracy)

    def as_data(self) -> dict[str, Any]:
        return {**asdict(self), "recognisable": self.recognisable}

    def notes(self) -> list[Note]:
        if self.recognisable:
            return []
        text = (
            f"The clusters cannot be recognised from X: it tells them apart for {self.accuracy:.0%} of rows, and "
            f"always guessing the largest gets {self.blind_accuracy:.0%}. One prediction may then fit no cluster; "
            "predict_per_cluster (predict --per-cluster) gives each cluster's answer."
        )
        return [Note(text)]
