"""Multiblock PLS, redundancy analysis and the continuum between them (Bougeard and others).

Block b has the operator P_b = X_b [(1 - γ) X_b'X_b / n + γ I]⁺ X_b'. With v the leading eigenvector of the sum
of Y'P_bY, a component is the sum of P_bYv, and X is then deflated on it.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from clusterwise._core.types import Floats, Integers
from clusterwise._partition.components import Components
from clusterwise._parts.components import soft_threshold
from clusterwise._parts.local_model import LinearFit, Sample


@dataclass(frozen=True)
class BlockPath:
    """`blocks` lists each block's terms. `n_nonzero` soft-thresholds a weight vector to keep that many."""

    blocks: tuple[Integers, ...]
    gamma: float
    n_nonzero: int | None = None

    def _weights(self, block: Floats, B: Floats, floor: float) -> Floats:
        """What turns the block into P_b Y, through the smaller of its two cross-product matrices."""
        if self.gamma == 1:
            return block.T @ B
        wide = block.shape[1] > len(block)
        squares, vectors = np.linalg.eigh(block @ block.T if wide else block.T @ block)
        filters = (squares > floor) / ((1 - self.gamma) * np.maximum(squares, floor) / len(block) + self.gamma)
        return (
            block.T @ (vectors * filters @ (vectors.T @ B)) if wide else vectors * filters @ (vectors.T @ (block.T @ B))
        )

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
        return np.reshape([step[0] for step in steps], (-1, A.shape[1])).T, np.reshape(
            [step[1] for step in steps], (-1, B.shape[1])
        )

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
