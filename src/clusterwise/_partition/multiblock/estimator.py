"""MultiblockClusterwiseRegressor."""

from collections import Counter
from collections.abc import Mapping
from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from clusterwise._base import arguments
from clusterwise._base.fitting import TrainingTable
from clusterwise._core.types import Floats
from clusterwise._data.design import Design
from clusterwise._data.frames import Frame
from clusterwise._data.rows import Rows
from clusterwise._data.schema import Schema
from clusterwise._partition.base import PartitionRegressor
from clusterwise._partition.multiblock.path import BlockPath
from clusterwise._partition.multiblock.specification import Multiblock
from clusterwise._partition.specifications import Specification
from clusterwise.exceptions import InputError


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
        locality: Any = 0.0,
        allocation: str = "auto",
        rule: str = "soft",
        min_cluster_size: int | None = None,
        time_limit: float | None = None,
        effort: float | str = 1.0,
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
        self.locality = locality
        self.allocation = allocation
        self.rule = rule
        self.min_cluster_size = min_cluster_size
        self.time_limit = time_limit
        self.effort = effort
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
        return Multiblock(
            self.method, path, arguments.component_counts(self.n_components), block_scaling=scaled, design=design
        )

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
