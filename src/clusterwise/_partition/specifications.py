"""What a kind of local model brings to a partition search: its coordinates, its sizes and its fits."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from clusterwise._core.types import Floats
from clusterwise._core.weighted import Scaling
from clusterwise._data.rows import Rows
from clusterwise._data.space import Space
from clusterwise._parts.components import pls_path, principal_axes
from clusterwise._parts.linear import Linear, best_penalty
from clusterwise._parts.local_model import ROWS_PER_COEFFICIENT, Guarded, LeastSquares, LinearFit, LocalModel, Sample
from clusterwise._parts.splits import splits

Path = Callable[[Floats, Floats, int], tuple[Floats, Floats]]
_AS_WELL = 1.02  # fewer components are preferred if their error is within this factor of the best
LEAST_ROWS = 3  # any two rows lie on a line
MOST_COMPONENTS = 20


def pcr_path(A: Floats, B: Floats, most: int) -> tuple[Floats, Floats]:
    axes, squares = principal_axes(A, most)
    return axes, axes.T @ (A.T @ B) / squares[:, None]


def cross_validated_errors(path: Path, sample: Sample, most: int, rng: np.random.Generator) -> Floats:
    """The error (most,) of each number of components."""
    errors = np.full(most, 1e-12)  # so that exact fits have ratios too
    for fold in splits(sample, np.inf, rng):
        A, B, centre, level = sample[fold.train].centred()
        axes, loadings = path(A, B, most)
        held = sample[fold.test]
        residuals = held.y - level
        scores = (held.Z - centre) @ axes
        for a in range(most):
            if a < len(loadings):
                residuals = residuals - np.outer(scores[:, a], loadings[a])
            errors[a] += held.weight @ (residuals**2).sum(axis=1)
    return errors


def taper(path: Path, sample: Sample, most: int, rng: np.random.Generator) -> Floats:
    """The weight of each component, from averaging the numbers of components with similar cross-validated errors."""
    errors = cross_validated_errors(path, sample, most, rng)
    weights = (errors / errors.min()) ** (-len(sample.y) / 10) * 0.7 ** np.arange(most)
    axes, loadings = path(*sample.centred()[:2], most)
    sizes = [np.linalg.norm(axes[:, : a + 1] @ loadings[: a + 1]) for a in range(most)]
    # A component along a direction that the rows barely span would bring huge opposite coefficients.
    # On few rows it can win by chance, so it must win by more than the standard error of a mean square.
    is_close = errors <= (1 + np.sqrt(2 / len(sample))) * errors.min()
    unstable = np.array(sizes) > 10 * sizes[np.argmax(is_close)]
    weights[unstable | (weights < 0.02 * weights[~unstable].max())] = 0
    return np.trim_zeros(np.cumsum(weights[::-1])[::-1] / weights.sum())


@dataclass(frozen=True)
class Components:
    """With `own_count`, each cluster takes up to `n_components` by cross-validation on its own rows."""

    name: str
    path: Path
    n_components: int
    own_count: bool = False

    def fit(self, sample: Sample, rng: np.random.Generator) -> LinearFit:
        kept = taper(self.path, sample, self.n_components, rng) if self.own_count else np.ones(self.n_components)
        A, B, centre, level = sample.centred()
        # Exact zeros, so that a column that is constant here gets no coefficient.
        A[:, np.einsum("ij,ij->j", A, A) <= 1e-24 * sample.weight.sum() * centre**2] = 0
        axes, loadings = self.path(A, B, len(kept))
        coef = axes * kept[: len(loadings)] @ loadings
        return LinearFit(self.name, Linear(coef, level - centre @ coef), axes)


class Specification:
    """`n_components` is None for a model that has none."""

    def space(self, rows: Rows) -> Space:
        return Space.fit(rows)

    def target_scaling(self, rows: Rows) -> Scaling:
        """Each target counts alike, whatever its unit."""
        scaling = Scaling.fit(rows.Y, rows.weight)
        return Scaling(scaling.centre, np.where(scaling.factor > 0, scaling.factor, 1))

    def component_counts(self, sample: Sample, rng: np.random.Generator) -> Sequence[int | None]:
        return [None]

    def single_counts(self, counts: Sequence[int | None]) -> Sequence[int | None]:
        """The numbers of components to try with one cluster."""
        return counts

    def locations(self, sample: Sample, view: Floats, n_components: int | None) -> Floats:
        """Where the rows lie for the locality term, with about unit variance in each direction."""
        return sample.Z @ view

    def shared_axes(self, sample: Sample, n_components: int | None) -> Floats | None:
        """Components that all clusters regress on, if any."""
        return None

    def models(self, sample: Sample, n_clusters: int, n_components: int | None) -> tuple[LocalModel, LocalModel]:
        """The local model during the search, and the one that is fitted to its result."""
        return LeastSquares(), LeastSquares()

    def least_rows(self, n_terms: int) -> int:
        """The fewest rows that a cluster can be fitted to."""
        return LEAST_ROWS

    def usual_rows(self, n_terms: int, n_components: int | None) -> int:
        """The fewest rows that a cluster should have, where there are enough."""
        return (n_terms if n_components is None else n_components) + 2


@dataclass(frozen=True)
class Fixed(Specification):
    model: LocalModel

    def models(self, sample: Sample, n_clusters: int, n_components: int | None) -> tuple[LocalModel, LocalModel]:
        return self.model, self.model

    def usual_rows(self, n_terms: int, n_components: int | None) -> int:
        return max(n_terms + 2, 10)


class Ordinary(Specification):
    def least_rows(self, n_terms: int) -> int:
        return n_terms + 1

    def usual_rows(self, n_terms: int, n_components: int | None) -> int:
        return n_terms + 1


@dataclass(frozen=True)
class Ridge(Specification):
    """Without a `penalty`, it takes the one that suits a single model of all the rows."""

    penalty: float | None = None

    def space(self, rows: Rows) -> Space:
        return Space.fit(rows).dual(rows.X)

    def models(self, sample: Sample, n_clusters: int, n_components: int | None) -> tuple[LocalModel, LocalModel]:
        penalty = best_penalty(sample.Z, sample.y, sample.weight) if self.penalty is None else self.penalty
        return LeastSquares(penalty), LeastSquares(penalty)


class Automatic(Ridge):
    """Least squares where the clusters have rows enough for it, and ridge where they have not."""

    def models(self, sample: Sample, n_clusters: int, n_components: int | None) -> tuple[LocalModel, LocalModel]:
        n, d = sample.Z.shape
        if n >= n_clusters * ROWS_PER_COEFFICIENT * (d + 1):
            return LeastSquares(), Guarded()
        return LeastSquares(max(best_penalty(sample.Z, sample.y, sample.weight), 0.1)), Guarded()


@dataclass(frozen=True)
class OnComponents(Specification):
    """With no `counts`, the search tries the number that suits one model and another; each cluster then picks."""

    name: str
    path: Path
    counts: Sequence[int] | None
    shared: bool = False

    def space(self, rows: Rows) -> Space:
        return Space.fit(rows).dual(rows.X)

    def component_counts(self, sample: Sample, rng: np.random.Generator) -> Sequence[int | None]:
        if self.counts is not None:
            return self.counts
        d = sample.Z.shape[1]
        errors = cross_validated_errors(self.path_for(sample), sample, min(MOST_COMPONENTS, d), rng)
        best = 1 + int(np.argmax(errors <= _AS_WELL * errors.min()))
        return sorted({max(2 * best // 3, 1), min(max(best, 2), d)})

    def single_counts(self, counts: Sequence[int | None]) -> Sequence[int | None]:
        """A lone cluster picks its own number too, and may go a little further."""
        return counts if self.counts or self.shared else [(counts[-1] or 0) + 3]

    def path_for(self, sample: Sample) -> Path:
        return self.path

    def shared_axes(self, sample: Sample, n_components: int | None) -> Floats | None:
        if not self.shared or n_components is None:
            return None
        A, B, _, _ = sample.centred()
        axes = self.path_for(sample)(A, B, n_components)[0]
        return axes / np.sqrt(((A @ axes) ** 2).mean(axis=0)) if axes.size else None

    def models(self, sample: Sample, n_clusters: int, n_components: int | None) -> tuple[LocalModel, LocalModel]:
        if self.shared or n_components is None:
            return LeastSquares(), LeastSquares()
        model = partial(Components, self.name, self.path_for(sample), n_components)
        return model(), model(own_count=self.counts is None)


@dataclass(frozen=True)
class Sparse(OnComponents):
    """Each weight vector keeps `n_nonzero` columns or, without it, the share that suits a single model."""

    n_nonzero: int | None = None

    def space(self, rows: Rows) -> Space:
        return Space.fit(rows)

    def path_for(self, sample: Sample) -> Path:
        d = sample.Z.shape[1]
        sizes = [self.n_nonzero] if self.n_nonzero else sorted({-(-d // share) for share in (20, 8, 4, 2)})
        paths: list[Path] = [partial(self.path, n_nonzero=size) for size in sizes]  # type: ignore[call-arg]
        if len(paths) == 1:
            return paths[0]
        most = max(self.counts) if self.counts else min(10, d)
        return min(paths, key=lambda path: cross_validated_errors(path, sample, most, np.random.default_rng(0)).min())


PATHS: dict[str, Callable[..., tuple[Floats, Floats]]] = {"pcr": pcr_path, "pls": pls_path, "sparse_pls": pls_path}
