"""Multiblock PLS, redundancy analysis and the continuum between them (Bougeard and others)."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from clusterwise._base import arguments
from clusterwise._base.fitting import TrainingTable
from clusterwise._core.types import Floats, Integers
from clusterwise._core.weighted import Scaling
from clusterwise._data.design import Design
from clusterwise._data.frames import Frame
from clusterwise._data.rows import Rows
from clusterwise._data.schema import Schema
from clusterwise._data.space import Space
from clusterwise._partition.base import PartitionRegressor
from clusterwise._partition.specifications import Components, OnComponents, Specification
from clusterwise._parts.components import soft_threshold
from clusterwise._parts.local_model import LinearFit, LocalModel, Sample
from clusterwise.exceptions import InputError


@dataclass(frozen=True)
class BlockPath:
    """`blocks` lists each block's terms. `n_nonzero` soft-thresholds a weight vector to keep that many.

    Block b has the operator P_b = X_b [(1 - γ) X_b'X_b / n + γ I]⁺ X_b'. With v the leading eigenvector of the sum of
    Y'P_bY, a component is the sum of P_bYv, and X is then deflated on it.
    """

    blocks: tuple[Integers, ...]
    gamma: float
    n_nonzero: int | None = None

    def _weights(self, block: Floats, B: Floats, floor: float) -> Floats:
        """The weights W with X_b W = P_b Y, computed from the smaller of the block's two cross-product matrices."""
        if self.gamma == 1:
            return block.T @ B
        wide = block.shape[1] > len(block)
        squares, vectors = np.linalg.eigh(block @ block.T if wide else block.T @ block)
        filters = (squares > floor) / ((1 - self.gamma) * np.maximum(squares, floor) / len(block) + self.gamma)
        if wide:
            return block.T @ (vectors * filters @ (vectors.T @ B))
        return vectors * filters @ (vectors.T @ (block.T @ B))

    def steps(self, A: Floats, B: Floats, most: int) -> Iterator[tuple[Floats, Floats, Floats]]:
        """Each component's axis, its loadings on the targets, and each block's part of its eigenvalue."""
        floors = [1e-11 * np.square(A[:, terms]).sum() + 1e-100 for terms in self.blocks]
        turn = np.empty((0, 2, A.shape[1]))
        least = 0.0
        for _ in range(min(most, *A.shape)):
            weights = np.zeros((A.shape[1], B.shape[1]))
            for terms, floor in zip(self.blocks, floors, strict=True):
                weights[terms] = self._weights(A[:, terms], B, floor)
            cross = A.T @ B
            values, vectors = np.linalg.eigh(cross.T @ weights)
            least = least or 1e-16 * values[-1]
            direction = weights @ vectors[:, -1]
            if self.n_nonzero and self.n_nonzero < len(direction):
                soft_threshold(direction, self.n_nonzero)
            scores = A @ direction
            if values[-1] <= least or scores @ scores <= 1e-3 * min(floors) * (direction @ direction):
                return
            axis = direction - (turn[:, 1] @ direction) @ turn[:, 0]
            removed = scores @ A / (scores @ scores)
            parts = direction * (cross @ vectors[:, -1])
            yield axis, scores @ B / (scores @ scores), np.array([parts[terms].sum() for terms in self.blocks])
            A = A - np.outer(scores, removed)
            turn = np.concatenate([turn, [[axis, removed]]])

    def __call__(self, A: Floats, B: Floats, most: int) -> tuple[Floats, Floats]:
        steps = list(self.steps(A, B, most))
        axes = np.reshape([axis for axis, _, _ in steps], (-1, A.shape[1]))
        return axes.T, np.reshape([loadings for _, loadings, _ in steps], (-1, B.shape[1]))

    def importances(self, A: Floats, B: Floats, count: int) -> tuple[Floats, Floats]:
        """The shares of the blocks and of the terms, averaged over the components by their eigenvalues.

        Within a component, a term counts by its squared weight times its block's share.
        """
        of_blocks = np.zeros(len(self.blocks))
        of_terms = np.zeros(A.shape[1])
        for axis, _, parts in self.steps(A, B, count):
            own = np.zeros(len(axis))
            for terms, part in zip(self.blocks, parts, strict=True):
                own[terms] = axis[terms] ** 2 * part
            of_blocks = of_blocks + parts
            of_terms = of_terms + parts.sum() * own / own.sum()
        return of_blocks / (of_blocks.sum() or 1), of_terms / (of_terms.sum() or 1)


@dataclass(frozen=True)
class WithImportances:
    model: Components
    path: BlockPath

    def fit(self, sample: Sample, rng: np.random.Generator) -> LinearFit:
        fit = self.model.fit(sample, rng)
        blocks, terms = self.path.importances(*sample.centred()[:2], 0 if fit.axes is None else fit.axes.shape[1])
        return replace(fit, extras={"block_importance": blocks.tolist(), "variable_importance": terms.tolist()})


@dataclass(frozen=True)
class Multiblock(OnComponents):
    """Every fold keeps the terms of `design`, which the blocks refer to, and imputes from its own rows."""

    path: BlockPath
    design: Design = field(kw_only=True)
    block_scaling: bool = True

    def space(self, rows: Rows) -> Space:
        raw = replace(self.design, fill=np.full(len(self.design), np.nan))(rows.X)
        fill = rows.weight @ np.nan_to_num(raw) / (rows.weight @ ~np.isnan(raw) + 1e-300)
        design = replace(self.design, fill=fill)
        scaling = Scaling.fit(design(rows.X), rows.weight)
        # With block scaling, all blocks have the same total variance. A term in no block gets nothing.
        weights = np.zeros(len(design))
        sizes = [max(int(np.count_nonzero(scaling.factor[terms])), 1) for terms in self.path.blocks]
        for terms, size in zip(self.path.blocks, sizes, strict=True):
            weights[terms] = np.sqrt(np.mean(sizes) / size) if self.block_scaling else 1
        return Space(design, replace(scaling, factor=scaling.factor * weights))

    def models(self, sample: Sample, n_clusters: int, n_components: int | None) -> tuple[LocalModel, LocalModel]:
        searched = Components(self.name, self.path, n_components or 1)
        return searched, WithImportances(replace(searched, own_count=self.counts is None), self.path)


class MultiblockClusterwiseRegressor(PartitionRegressor):
    """Clusters of rows whose columns come in blocks, each with a multiblock regression (Bougeard, Niang, Saporta).

    Parameters
    ----------
    blocks : dict, optional
        Each block's name, and its columns by name or position. A column in no block is not used. By default all
        the columns are one block.
    method : {"mbpls", "mbpcaiv", "mbregular"}, default="mbpls"
        Multiblock PLS, multiblock redundancy analysis, or the compromise that `gamma` sets.
    n_clusters : "auto", int or range, default="auto"
        "auto" is 1 to 5, as far as there are 15 rows for each.
    n_components : "auto", int or range, default="auto"
        With "auto", each cluster has its own number.
    gamma : float, default=0.5
        For "mbregular": 0 is "mbpcaiv", and 1 is "mbpls".
    block_scaling : bool, default=True
        Give all blocks the same total variance, so that a block does not count by its number of columns.
    n_nonzero : int, optional
        The sparse variant: each component keeps this many terms.
    search, locality, allocation, rule, min_cluster_size, time_limit, effort, tol, choose_start, cv, validate, \
missing, keep_wild, weighting, random_state, n_jobs
        As in `ClusterwiseRegressor`, without the exact search.

    Attributes
    ----------
    block_importance_, variable_importance_ : arrays of shapes (K, blocks) and (K, terms)
        Shares that sum to 1 in each cluster, in the order of `blocks` and `term_names_`.
    n_clusters_, labels_, coef_, intercept_, n_components_, sse_, allocation_, cv_results_, stability_

    References
    ----------
    G. Saporta. Clusterwise methods: past and present.

    Examples
    --------
    >>> import numpy as np
    >>> from clusterwise import MultiblockClusterwiseRegressor
    >>> rng = np.random.default_rng(0)
    >>> X = rng.normal(size=(200, 4))
    >>> model = MultiblockClusterwiseRegressor({"soil": [0, 1], "weather": [2, 3]}, n_clusters=1, validate=False)
    >>> model.fit(X, X[:, 0] + X[:, 1]).block_importance_.round().tolist()
    [[1.0, 0.0]]
    """

    _name = "multiblock"
    _title = "Multiblock clusterwise regression"
    _rows_for_a_cluster = 15
    _shows_spare_columns = True

    def __init__(
        self,
        blocks: Any = None,
        method: str = "mbpls",
        n_clusters: Any = "auto",
        n_components: Any = "auto",
        *,
        gamma: float = 0.5,
        block_scaling: bool = True,
        n_nonzero: int | None = None,
        search: str = "vns",
        effort: float | str = 1.0,
        time_limit: float | None = None,
        min_cluster_size: int | None = None,
        locality: Any = 0.0,
        allocation: str = "auto",
        rule: str = "soft",
        tol: float = 0.0,
        choose_start: str = "sse",
        cv: Any = None,
        validate: bool = True,
        missing: Any = None,
        keep_wild: bool = False,
        weighting: str = "auto",
        random_state: Any = 0,
        n_jobs: int | None = -1,
    ) -> None:
        self.blocks = blocks
        self.method = method
        self.n_clusters = n_clusters
        self.n_components = n_components
        self.gamma = gamma
        self.block_scaling = block_scaling
        self.n_nonzero = n_nonzero
        self.search = search
        self.effort = effort
        self.time_limit = time_limit
        self.min_cluster_size = min_cluster_size
        self.locality = locality
        self.allocation = allocation
        self.rule = rule
        self.tol = tol
        self.choose_start = choose_start
        self.cv = cv
        self.validate = validate
        self.missing = missing
        self.keep_wild = keep_wild
        self.weighting = weighting
        self.random_state = random_state
        self.n_jobs = n_jobs

    def _read(
        self, X: Any, y: Any, sample_weight: Any, groups: Any, times: Any, kinds: Mapping[str, str] | None = None
    ) -> TrainingTable:
        names = Frame(X).labels
        self._blocks = self._columns_by_block(names)
        unused = dict.fromkeys(set(names).difference(*self._blocks.values()), "unused")
        return super()._read(X, y, sample_weight, groups, times, unused)

    def _columns_by_block(self, names: list[str]) -> dict[str, list[str]]:
        if self.blocks is None:
            return {"all": names}
        if not isinstance(self.blocks, Mapping) or not self.blocks:
            raise InputError(f"blocks must be a dictionary from each block's name to its columns, not {self.blocks!r}.")
        blocks = {str(name): arguments.columns(f"Block {name!r}", given, names) for name, given in self.blocks.items()}
        listed = [name for columns in blocks.values() for name in columns]
        if twice := [name for name, times in Counter(listed).items() if times > 1]:
            raise InputError(f"Column {twice[0]!r} is in two blocks; keep it in one.")
        return blocks

    def _specification(self, schema: Schema, rows: Rows) -> Specification:
        gammas = {"mbpls": 1.0, "mbpcaiv": 0.0, "mbregular": arguments.nonnegative("gamma", self.gamma)}
        if self.gamma > 1:
            raise InputError(f"gamma must lie from 0 to 1, not {self.gamma!r}.")
        design = Design.fit(rows)
        blocks = []
        owners = np.array([column.name for column in schema.used])[design.column]
        for name, columns in self._blocks.items():
            blocks.append(np.flatnonzero(np.isin(owners, columns)))
            if not len(blocks[-1]):
                raise InputError(f"Block {name!r} has no column that can serve as an input; remove it.")
        n_nonzero = None if self.n_nonzero is None else arguments.whole("n_nonzero", self.n_nonzero, 1)
        path = BlockPath(tuple(blocks), gammas[arguments.one_of("method", self.method, gammas)], n_nonzero)
        scaled = arguments.one_of("block_scaling", self.block_scaling, (True, False))
        counts = arguments.component_counts(self.n_components)
        return Multiblock(self.method, path, counts, block_scaling=scaled, design=design)

    def _summarise(self) -> dict[str, Any]:
        summary = super()._summarise()
        for cluster in summary["clusters"]:
            cluster["block_importance"] = dict(zip(self._blocks, cluster["block_importance"], strict=True))
            cluster["variable_importance"] = dict(zip(self._terms, cluster["variable_importance"], strict=True))
        return summary | {"blocks": self._blocks}

    @property
    def block_importance_(self) -> Floats:
        check_is_fitted(self)
        return np.array([fit.extras["block_importance"] for fit in self._model.fits])

    @property
    def variable_importance_(self) -> Floats:
        check_is_fitted(self)
        return self._by_input(np.array([fit.extras["variable_importance"] for fit in self._model.fits]))
