"""A family of several targets as one family for each, so that a row may skip some of them."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from clusterwise._core.types import Floats, Mask
from clusterwise._latent.families.base import Derivatives, Family
from clusterwise._latent.families.categorical import Bernoulli, Binomial, Multinomial, Ordinal
from clusterwise._latent.families.continuous import Gaussian
from clusterwise._latent.families.joint import Joint, Part, parts_of
from clusterwise._latent.families.linked import Linked, unlinked


def items_of(family: Family) -> list[Part]:
    """One part for each target. The columns of one target's levels stay together."""
    return parts_of(Joint(_families(family)))


def _families(family: Family) -> tuple[Family, ...]:
    if isinstance(family, Linked):
        return tuple(replace(family, family=each) for each in _families(family.family))
    if isinstance(family, Gaussian | Bernoulli):
        return (family.for_targets(1),) * family.n_targets
    return family.parts


def is_categorical(item: Family) -> bool:
    """Whether an answer is one of a few levels."""
    return isinstance(unlinked(item), Bernoulli | Binomial | Multinomial | Ordinal)


def by_level(item: Family, columns: Floats) -> Floats:
    """A categorical item's answers or probabilities (columns, ...), with a row for "no" before one for "yes"."""
    return np.concatenate([1 - columns, columns]) if item.n_columns == 1 else columns


def without_skipped(family: Family, answered: Mask | None) -> Family:
    """For the rows of `answered` (columns, n) alone."""
    return family if answered is None else _Answered(_families(family), answered=answered)


@dataclass(frozen=True)
class _Answered(Joint):
    """Targets are independent within a class, so a skipped one integrates to 1 and drops out of the product."""

    answered: Any = field(default=None, compare=False)

    @property
    def extras(self) -> tuple[str, ...]:  # type: ignore[override]
        return tuple(extra for family in self.families for extra in family.extras)

    @property
    def _masks(self) -> list[Mask]:
        return [self.answered[part.columns.start] for part in self._parts]

    def log_density(self, y: Floats, *theta: Floats) -> Any:
        items = zip(self._ys(y), self._thetas(theta), self._masks, strict=True)
        return sum(np.where(mask, family.log_density(own, *at), 0.0) for (family, own), at, mask in items)

    def derivatives(self, y: Floats, *theta: Floats) -> Derivatives:
        masks = {place: mask for places, mask in zip(self._places, self._masks, strict=True) for place in places}
        first, second = super().derivatives(y, *theta)
        return (
            [np.where(masks[i], values, 0.0) for i, values in enumerate(first)],
            {(i, j): np.where(masks[i], values, 0.0) for (i, j), values in second.items()},
        )
