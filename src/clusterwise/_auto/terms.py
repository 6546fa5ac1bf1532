"""Few enough terms for equations to stay short, however wide the table or many its levels."""

from dataclasses import dataclass, replace

import numpy as np

from clusterwise._core.types import Floats, Integers
from clusterwise._core.weighted import Scaling
from clusterwise._data.design import Design
from clusterwise._data.rows import Rows
from clusterwise._parts.level_effects import additive_effects, level_codes
from clusterwise._parts.linear import Linear

MOST_LEVELS_AS_TERMS = 12
_MOST_TERMS = 48
_REACH = 6.0  # standard deviations
_SAMPLE_CELLS = 10_000_000


@dataclass(frozen=True)
class Terms:
    """The `chosen` terms of a design, standardised.

    A column with many levels has no terms. It adds its table of `effects`, which all clusters share.
    """

    design: Design
    chosen: Integers
    scaling: Scaling
    effects: dict[int, Floats]

    @classmethod
    def fit(cls, rows: Rows, rng: np.random.Generator) -> "Terms":
        design = Design.fit(rows)
        chosen = np.flatnonzero(rows.n_levels[design.column] <= MOST_LEVELS_AS_TERMS)
        if len(chosen) > _MOST_TERMS:
            sample = rows.sample(max(_SAMPLE_CELLS // len(chosen), 2000), rng)
            Z = design[chosen](sample.X)
            chosen = chosen[_forward_selection(Scaling.fit(Z, sample.weight)(Z), sample.y, sample.relative_weight)]
        Z = design[chosen](rows.X)
        scaling = Scaling.fit(Z, rows.weight)
        # A column with rare, huge values is scaled down further, so that penalties restrain its slopes.
        scaling = replace(scaling, factor=scaling.factor / np.maximum(np.abs(scaling(Z)).max(axis=0) / _REACH, 1))
        return cls(design, chosen, scaling, {}).with_effects(rows)

    def with_effects(self, rows: Rows) -> "Terms":
        many = np.flatnonzero(rows.n_levels > MOST_LEVELS_AS_TERMS).tolist()
        if not many:
            return self
        sizes = rows.n_levels[many].tolist()
        codes = [level_codes(rows.X[:, j], size) for j, size in zip(many, sizes, strict=True)]
        tables = additive_effects(codes, sizes, self(rows.X), rows.y, rows.relative_weight)
        # Centred, so that the 0 of an unknown level is the average over the rows.
        centred = [
            table - np.average(table[code], weights=rows.weight) for table, code in zip(tables, codes, strict=True)
        ]
        seen = [np.bincount(code, minlength=size + 1)[:-1] > 0 for code, size in zip(codes, sizes, strict=True)]
        kept = {j: np.append(table[:-1] * known, 0) for j, table, known in zip(many, centred, seen, strict=True)}
        return replace(self, effects={j: table for j, table in kept.items() if table.any()})

    def __call__(self, X: Floats) -> Floats:
        return self.scaling(self.design[self.chosen](X))

    def offset(self, X: Floats) -> Floats:
        tables = self.effects.items()
        return sum((table[level_codes(X[:, j], len(table) - 1)] for j, table in tables), np.zeros(len(X)))

    def on_design(self, equation: Linear) -> Linear:
        """An equation on these terms, plus the effects, as one equation on all the raw terms."""
        raw = equation.unscaled(self.scaling)
        coef = np.zeros(len(self.design))
        coef[self.chosen] = raw.coef
        intercept = raw.intercept
        for j, table in self.effects.items():
            of_reference = table[self.design.reference[j]]
            terms = self.design.column == j
            coef[terms] = table[self.design.level[terms]] - of_reference
            intercept += of_reference
        return Linear(coef, intercept)


def _forward_selection(Z: Floats, y: Floats, weight: Floats) -> Integers:
    root = np.sqrt(weight)
    Z = Z * root[:, None]
    residuals = (y - np.average(y, weights=weight)) * root
    sizes = (Z**2).sum(axis=0)
    pulls = residuals @ Z
    basis = np.zeros((0, len(y)))
    chosen: list[int] = []
    for _ in range(min(_MOST_TERMS, max(len(y) // 3, 1))):
        gains = pulls**2 / (sizes + 1e-6 * len(y))
        gains[chosen] = -1
        best = int(np.argmax(gains >= gains.max() * (1 - 1e-9)))
        direction = Z[:, best] - (basis @ Z[:, best]) @ basis
        direction /= np.linalg.norm(direction) + 1e-9
        loadings = direction @ Z
        sizes = np.maximum(sizes - loadings**2, 0)
        pulls = pulls - (direction @ residuals) * loadings
        basis = np.vstack([basis, direction])
        chosen = [*chosen, best]
    return np.sort(chosen)
