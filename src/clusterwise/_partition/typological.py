"""Typological PCA (Diday): the partition search, with an affine principal subspace as its local model."""

from dataclasses import dataclass, replace
from functools import partial
from itertools import product
from typing import Any

import numpy as np
from scipy.special import logsumexp
from sklearn.base import TransformerMixin
from sklearn.utils.validation import check_is_fitted

from clusterwise._base import arguments
from clusterwise._base.clusterer import TableClusterer
from clusterwise._base.dask import predicts_dask
from clusterwise._core.notes import Note
from clusterwise._core.parallel import parallel_map
from clusterwise._core.types import Floats
from clusterwise._core.weighted import Scaling, sums_by
from clusterwise._data.design import Design
from clusterwise._data.rows import Rows
from clusterwise._data.space import Space
from clusterwise._partition.plan import SELECTION_ROWS
from clusterwise._partition.search.criterion import Criterion
from clusterwise._partition.search.heuristics import HEURISTICS, PartitionSearch
from clusterwise._parts.components import principal_axes
from clusterwise._parts.local_model import Sample
from clusterwise._summary.equations import term_names

_AUTO_CLUSTERS = 6
_AUTO_COMPONENTS = (0, 1, 2, 3)
_EFFORT = 0.5


@dataclass(frozen=True)
class SubspaceFit:
    """Unit `axes` (d, a), with the variance along each and the variance that they leave."""

    centre: Floats
    axes: Floats
    variances: Floats
    leftover: float
    name = "subspace"
    equation = None

    def scores(self, Z: Floats) -> Floats:
        return (Z - self.centre) @ self.axes

    def predict(self, Z: Floats) -> Floats:
        return self.centre + self.scores(Z) @ self.axes.T

    def squared_distances(self, Z: Floats) -> Floats:
        return ((Z - self.predict(Z)) ** 2).sum(axis=1)

    def log_density(self, Z: Floats) -> Floats:
        """The log density of a normal with these variances, and the `leftover` spread evenly over other directions."""
        n_others = Z.shape[1] - len(self.variances)
        noise = self.leftover / max(n_others, 1) + 1e-6
        along = np.maximum(self.variances, noise)
        squares = self.scores(Z) ** 2 @ (1 / along) + self.squared_distances(Z) / noise
        return -0.5 * (squares + np.log(2 * np.pi * along).sum() + n_others * np.log(2 * np.pi * noise))


@dataclass(frozen=True)
class Subspace:
    n_components: int

    def fit(self, sample: Sample, rng: np.random.Generator) -> SubspaceFit:
        A, _, centre, _ = sample.centred()
        axes, squares = principal_axes(A, self.n_components)
        total = sample.weight.sum()
        return SubspaceFit(centre, axes, squares / total, max(float(np.vdot(A, A) - squares.sum()), 0) / total)


@dataclass(frozen=True)
class Typology:
    """`inertias` holds each cluster's weighted sum of squared distances from its subspace."""

    space: Space
    subspaces: tuple[SubspaceFit, ...]
    inertias: Floats
    curve: list[dict[str, float]]

    def squared_distances(self, X: Floats) -> Floats:
        Z = self.space(X)
        return np.column_stack([subspace.squared_distances(Z) for subspace in self.subspaces])

    @property
    def design(self) -> Design:
        return self.space.design

    def notes(self) -> list[Note]:
        return []

    def membership(self, X: Floats) -> Floats:
        return np.eye(len(self.subspaces))[self.squared_distances(X).argmin(axis=1)]


def _subspaces(
    sample: Sample, size: tuple[int, int], search: PartitionSearch, rng: np.random.Generator, n_jobs: int | None
) -> tuple[list[Any], Floats]:
    """The subspaces and the weights of their clusters."""
    n_clusters, n_components = size
    least = max(min(2 * n_components + 2, len(sample.y) // (2 * n_clusters)), 1)
    criterion = Criterion(sample, Subspace(n_components), n_clusters, least, np.empty((len(sample.y), 0)))
    labels = search.run(criterion, rng, n_jobs).labels
    return criterion.fits(labels, rng), sums_by(labels, sample.weight, n_clusters)


def _bic(sample: Sample, fits: list[SubspaceFit], sizes: Floats) -> float:
    """The BIC of the normal mixture that the subspaces describe. Inertia would fall with every cluster and axis."""
    n, d = sample.Z.shape
    joint = np.column_stack([fit.log_density(sample.Z) for fit in fits]) + np.log(sizes / sizes.sum())
    n_parameters = sum(d + 2 + a * (d - (a - 1) / 2) for a in (len(fit.variances) for fit in fits)) - 1
    return float(n_parameters * np.log(n) - 2 * sample.weight @ logsumexp(joint, axis=1))


class TypologicalPCA(TransformerMixin, TableClusterer):
    """Clusters that each lie near their own line, plane or higher subspace (Diday).

    Parameters
    ----------
    n_clusters : "auto", int or range, default="auto"
        From a range, BIC chooses. "auto" is 1 to 6.
    n_components : "auto", int or range, default="auto"
        The dimension of the subspaces; 0 is k-means. "auto" is 0 to 3. It stops at a cluster's rank and, with
        several clusters, one short of the number of terms.
    search : {"vns", "batch", "exchange", "annealing"}, default="vns"
        "batch" refits the axes after a pass over the rows, and "exchange" after each move.
    n_init : int, default=10
    scale : bool, default=True
        Give each column unit variance first. Turn it off where all columns share a unit.
    missing, keep_wild, weighting, random_state, n_jobs
        As in `ClusterwiseRegressor`.

    Attributes
    ----------
    n_clusters_ : int
    labels_ : array of shape (n,)
        The nearest subspace. Clusters are numbered by falling size.
    inertia_ : float
        The weighted sum of the squared distances of the scaled rows from their subspaces.
    n_components_ : list of int
    cluster_centers_ : array of shape (K, terms)
        In raw units.
    components_, explained_variance_ : arrays of shapes (K, a, terms) and (K, a)
        Each cluster's unit axes in the scaled columns, and the variances along them. Unused axes are zeros.

    References
    ----------
    G. Saporta. Clusterwise methods: past and present.

    Examples
    --------
    >>> import numpy as np
    >>> from clusterwise import TypologicalPCA
    >>> rng = np.random.default_rng(0)
    >>> t = rng.uniform(1, 5, 90)
    >>> X = np.column_stack([t, np.where(np.arange(90) < 60, t, -t)])
    >>> np.bincount(TypologicalPCA(2, 1).fit(X).labels_).tolist()
    [60, 30]
    """

    _name = "typological"
    _title = "Typological PCA"

    def __init__(
        self,
        n_clusters: Any = "auto",
        n_components: Any = "auto",
        *,
        search: str = "vns",
        n_init: int = 10,
        scale: bool = True,
        missing: Any = None,
        keep_wild: bool = False,
        weighting: str = "auto",
        random_state: Any = 0,
        n_jobs: int | None = -1,
    ) -> None:
        self.n_clusters = n_clusters
        self.n_components = n_components
        self.search = search
        self.n_init = n_init
        self.scale = scale
        self.missing = missing
        self.keep_wild = keep_wild
        self.weighting = weighting
        self.random_state = random_state
        self.n_jobs = n_jobs

    def _fit_rows(self, rows: Rows, rng: np.random.Generator) -> Typology:
        counts = arguments.candidates(
            self.n_components, _AUTO_COMPONENTS, partial(arguments.whole, "n_components", least=0)
        )
        rows_each = min(*counts, rows.X.shape[1]) + 2
        sizes = arguments.cluster_counts(self.n_clusters, _AUTO_CLUSTERS, len(rows), rows_each)
        method = arguments.one_of("search", self.search, HEURISTICS)
        search = PartitionSearch(method, arguments.whole("n_init", self.n_init, 1), _EFFORT)
        space = Space.fit(rows)
        if not arguments.one_of("scale", self.scale, (True, False)):
            space = replace(space, scaling=Scaling(space.scaling.centre, np.ones(len(space.design))))
        Z = space(rows.X)
        # One unit for all columns leaves the partition alone, and lets the search's tolerances hold.
        unit = float(np.sqrt(np.mean(Z**2))) or 1.0
        sample = Sample.whole(Z / unit, Z / unit, rows.relative_weight)
        # A subspace of full dimension holds every row, so it cannot separate clusters.
        settings = sorted({(K, min(a, Z.shape[1] - (K > 1))) for K, a in product(sizes, counts)})
        chosen = settings[0]
        curve = []
        if len(settings) > 1:
            part = sample[np.sort(rng.permutation(len(rows))[:SELECTION_ROWS])]
            quick = replace(search, effort=search.effort / 100)
            jobs = zip(settings, rng.spawn(len(settings)), strict=True)
            scores = parallel_map(
                lambda job: _bic(part, *_subspaces(part, job[0], quick, job[1], 1)), jobs, self.n_jobs
            )
            chosen = settings[int(np.argmin(np.round(scores, 5)))]
            curve = [
                {"n_clusters": K, "n_components": a, "bic": bic} for (K, a), bic in zip(settings, scores, strict=True)
            ]
        fits = [
            SubspaceFit(fit.centre * unit, fit.axes, fit.variances * unit**2, fit.leftover * unit**2)
            for fit in _subspaces(sample, chosen, search, rng, self.n_jobs)[0]
        ]
        squares = np.column_stack([fit.squared_distances(Z) for fit in fits])
        labels = squares.argmin(axis=1)
        order = np.argsort(-sums_by(labels, rows.weight, len(fits)), kind="stable")
        inertias = sums_by(labels, rows.weight * squares.min(axis=1), len(fits))
        return Typology(space, tuple(fits[k] for k in order), inertias[order], curve)

    def _summarise(self) -> dict[str, Any]:
        summary = super()._summarise()
        names = self.term_names_
        parts = zip(summary["clusters"], self._model.subspaces, self._model.inertias.tolist(), strict=True)
        for cluster, subspace, inertia in parts:
            shares = subspace.variances / (subspace.variances.sum() + subspace.leftover + 1e-300)
            cluster["inertia"] = inertia
            cluster["axes"] = [
                {"share": share, "loadings": dict(zip(names, axis, strict=True))}
                for share, axis in zip(shares.tolist(), subspace.axes.T.tolist(), strict=True)
            ]
        return summary | {"inertia": self.inertia_, "selection": self._model.curve}

    @predicts_dask
    def transform(self, X: Any) -> Floats:
        """Each row's scores (n, a) on the axes of its own cluster. With no axes at all, one column of zeros."""

        def scores(encoded: Floats) -> Floats:
            labels = self._model.squared_distances(encoded).argmin(axis=1)
            Z = self._model.space(encoded)
            result = np.zeros((len(Z), self._width))
            for k, subspace in enumerate(self._model.subspaces):
                result[labels == k, : len(subspace.variances)] = subspace.scores(Z[labels == k])
            return result

        return self._in_blocks(scores, self._encode(X))

    def score(self, X: Any, y: Any = None) -> float:
        """The negative of these rows' inertia."""
        encoded = self._encode(X)
        return -float(self._in_blocks(self._model.squared_distances, encoded).min(axis=1).sum())

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        return np.array([f"score_{axis}" for axis in range(self._width)], dtype=object)

    @property
    def _width(self) -> int:
        return max(1, *self.n_components_)

    @property
    def n_components_(self) -> list[int]:
        check_is_fitted(self)
        return [len(subspace.variances) for subspace in self._model.subspaces]

    @property
    def term_names_(self) -> list[str]:
        check_is_fitted(self)
        return term_names(self._model.space.design, self._schema.used)

    @property
    def inertia_(self) -> float:
        check_is_fitted(self)
        return float(self._model.inertias.sum())

    @property
    def cluster_centers_(self) -> Floats:
        check_is_fitted(self)
        scaling = self._model.space.scaling
        centres = np.array([each.centre for each in self._model.subspaces])
        return scaling.centre + centres / np.where(scaling.factor > 0, scaling.factor, 1)

    @property
    def components_(self) -> Floats:
        width = self._width
        return np.array(
            [np.pad(each.axes.T, [(0, width - len(each.variances)), (0, 0)]) for each in self._model.subspaces]
        )

    @property
    def explained_variance_(self) -> Floats:
        width = self._width
        return np.array([np.pad(each.variances, (0, width - len(each.variances))) for each in self._model.subspaces])
