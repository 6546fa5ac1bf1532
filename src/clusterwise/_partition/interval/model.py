"""Centre and range regression of interval-valued data (de Carvalho, Saporta and Queiroz)."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from clusterwise._core.notes import Note
from clusterwise._core.types import Floats, Integers
from clusterwise._core.weighted import Scaling, mean_square
from clusterwise._data.derived import Derived
from clusterwise._data.design import Design
from clusterwise._data.rows import Rows
from clusterwise._data.space import Space
from clusterwise._partition.model import Partitioned
from clusterwise._partition.report import PartitionReport
from clusterwise._partition.specifications import Specification
from clusterwise._parts.bounds import Bounds
from clusterwise._parts.linear import Linear, best_penalty
from clusterwise._parts.local_model import ROWS_PER_COEFFICIENT, LeastSquares, LinearFit, LocalModel, Sample
from clusterwise._parts.model import Model

TO_CENTRE_AND_RANGE = np.array([[0.5, -0.5], [0.5, 0.5]])


@dataclass(frozen=True)
class CentreAndRange:
    """The terms and the targets alternate between centres and half-ranges, and each kind explains its own."""

    penalties: tuple[float, ...]

    def fit(self, sample: Sample, rng: np.random.Generator) -> LinearFit:
        coef = np.zeros((sample.Z.shape[1], 2))
        intercept = np.zeros(2)
        for kind, penalty in enumerate(self.penalties):
            own = Sample.whole(sample.Z[:, kind::2], sample.y[:, [kind]], sample.weight)
            line = LeastSquares(penalty).fit(own, rng).equation
            coef[kind::2, kind] = line.coef[:, 0]
            intercept[kind] = line.intercept[0]
        return LinearFit("centre and range", Linear(coef, intercept))


@dataclass(frozen=True)
class IntervalSpecification(Specification):
    names: list[str]

    def space(self, rows: Rows) -> Space:
        derived = [
            Derived(f"{kind}({name})", ("/", (sign, ("name", 2 * j + 1), ("name", 2 * j)), ("number", 2.0)))
            for j, name in enumerate(self.names)
            for kind, sign in (("centre", "+"), ("half_range", "-"))
        ]
        design = Design.fit(rows, tuple(derived))[np.arange(len(derived), 2 * len(derived))]
        raw = design(rows.X)
        scaling = Scaling.fit(raw, rows.weight)
        # Intervals of one width have half-ranges that differ by the rounding of their bounds alone.
        real = np.ptp(raw, axis=0) > 1e-12 * np.abs(raw[:, ::2]).max(axis=0).repeat(2)
        return Space(design, Scaling(scaling.centre, scaling.factor * real))

    def target_scaling(self, rows: Rows) -> Scaling:
        """One unit for both, as their squared residuals are added."""
        centre = np.average(rows.y, axis=0, weights=rows.weight)
        return Scaling(centre, np.full(2, 1 / (np.sqrt(mean_square(rows.y - centre, rows.weight)) or 1.0)))

    def models(self, sample: Sample, n_clusters: int, n_components: int | None) -> tuple[LocalModel, LocalModel]:
        crowded = len(sample.y) < n_clusters * ROWS_PER_COEFFICIENT * (len(self.names) + 1)
        penalties = (
            best_penalty(sample.Z[:, k::2], sample.y[:, [k]], sample.weight) if crowded else 0.0 for k in range(2)
        )
        model = CentreAndRange(tuple(penalties))
        return model, model

    def usual_rows(self, n_terms: int, n_components: int | None) -> int:
        return len(self.names) + 2


@dataclass(frozen=True)
class IntervalModel(Model):
    """`inner` predicts centres and half-ranges, and this the bounds."""

    inner: Partitioned
    target: str
    bounds: Bounds = Bounds()

    @property
    def design(self) -> Design:  # type: ignore[override]
        return self.inner.design

    @property
    def equations(self) -> list[Linear | None]:
        return self.inner.equations

    def equation_names(self, targets: list[str]) -> list[str]:
        return [f"centre({self.target})", f"half_range({self.target})"]

    def membership(self, X: Floats) -> Floats:
        return self.inner.membership(X)

    def blend(self, X: Floats) -> Floats:
        return self.inner.blend(X)

    def per_cluster(self, X: Floats) -> Floats:
        answers = self.inner.per_cluster(X)
        return answers[..., :1] + np.maximum(answers[..., 1:], 0) * [-1, 1]

    def training_labels(self) -> Integers:
        return self.inner.labels

    def cluster_details(self, cluster: int) -> dict[str, Any]:
        centre_r2, range_r2 = self.report.training.r2[cluster].tolist()
        return self.inner.cluster_details(cluster) | {"centre_r2": centre_r2, "range_r2": range_r2}

    def details(self) -> dict[str, Any]:
        return self.inner.details()

    def notes(self) -> list[Note]:
        return self.inner.notes()

    @property
    def is_recognisable(self) -> bool:
        return self.inner.is_recognisable

    @property
    def report(self) -> PartitionReport:
        return self.inner.report
