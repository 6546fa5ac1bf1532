"""The specification of a clusterwise regression on blocks of columns."""

from dataclasses import dataclass, field, replace

import numpy as np

from clusterwise._core.types import Floats
from clusterwise._core.weighted import Scaling
from clusterwise._data.design import Design
from clusterwise._data.rows import Rows
from clusterwise._data.space import Space
from clusterwise._partition.components import Components
from clusterwise._partition.multiblock.path import BlockPath, WithImportances
from clusterwise._partition.specifications import OnComponents
from clusterwise._parts.local_model import LocalModel, Sample


@dataclass(frozen=True)
class Multiblock(OnComponents):
    """Every fold keeps the terms of `design`, which the blocks refer to, and fills gaps from its own rows."""

    path: BlockPath
    design: Design = field(kw_only=True)
    block_scaling: bool = True

    def space(self, rows: Rows) -> Space:
        raw = replace(self.design, fill=np.full(len(self.design), np.nan))(rows.X)
        fill = rows.weight @ np.nan_to_num(raw) / (rows.weight @ ~np.isnan(raw) + 1e-300)
        design = replace(self.design, fill=fill)
        scaling = Scaling.fit(design(rows.X), rows.weight)
        return Space(design, replace(scaling, factor=scaling.factor * self._block_weights(scaling.factor > 0)))

    def _block_weights(self, varies: np.ndarray) -> Floats:
        """With block scaling, all blocks have the same total variance. A term in no block gets nothing."""
        weights = np.zeros(len(varies))
        sizes = [max(int(varies[terms].sum()), 1) for terms in self.path.blocks]
        for terms, size in zip(self.path.blocks, sizes, strict=True):
            weights[terms] = np.sqrt(np.mean(sizes) / size) if self.block_scaling else 1
        return weights

    def models(self, sample: Sample, n_clusters: int, n_components: int | None) -> tuple[LocalModel, LocalModel]:
        searched = Components(self.name, self.path, n_components or 1)
        return searched, WithImportances(replace(searched, own_count=self.counts is None), self.path)
