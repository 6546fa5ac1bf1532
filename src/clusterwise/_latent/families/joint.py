"""Several targets that are independent within a class, each with its own family. A row may skip some of them."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

import numpy as np

from clusterwise._core.types import Floats, Mask
from clusterwise._latent.families.base import Derivatives, Family
from clusterwise._latent.families.categorical import Bernoulli, Binomial, Multinomial, Ordinal
from clusterwise._latent.families.continuous import Gaussian
from clusterwise._latent.families.linked import Linked, unlinked


class FamilyPart(NamedTuple):
    """One family, and where its columns, predictors and extras lie among those of all."""

    family: Family
    columns: slice
    predictors: slice
    extras: slice


def parts_of(family: Family) -> list[FamilyPart]:
    families = family.parts
    columns = _runs(each.n_columns for each in families)
    predictors = _runs(each.n_predictors for each in families)
    extras = _runs(len(each.extras) for each in families)
    return list(map(FamilyPart, families, columns, predictors, extras))


def _runs(lengths: Iterable[int]) -> list[slice]:
    return [slice(*ends) for ends in pairwise(accumulate(lengths, initial=0))]


@dataclass(frozen=True)
class Joint(Family):
    """`theta` holds all the families' predictors, and then all their extras. `targets` names each family's target."""

    families: tuple[Family, ...]
    targets: tuple[str, ...] = ()

    @property
    def name(self) -> str:
        return " + ".join(dict.fromkeys(family.name for family in self.families))

    @property
    def parts(self) -> tuple[Family, ...]:
        return self.families

    @property
    def extras(self) -> tuple[str, ...]:  # type: ignore[override]
        pairs = zip(self.families, self.targets, strict=True)
        return tuple(f"{extra} of {target}" for family, target in pairs for extra in family.extras)

    @property
    def is_discrete(self) -> bool:  # type: ignore[override]
        return all(family.is_discrete for family in self.families)

    @cached_property
    def n_columns(self) -> int:
        return sum(family.n_columns for family in self.families)

    @cached_property
    def n_predictors(self) -> int:
        return sum(family.n_predictors for family in self.families)

    @cached_property
    def _parts(self) -> list[FamilyPart]:
        return parts_of(self)

    @cached_property
    def _places(self) -> list[list[int]]:
        """In theta, of each family's parameters."""
        everything = list(range(self.n_predictors + len(self.extras)))
        return [everything[part.predictors] + everything[self.n_predictors :][part.extras] for part in self._parts]

    @cached_property
    def _response_rows(self) -> list[int | slice]:
        """Each family's share of `y`, in the shape that the family gives it."""
        shapes = [each.response(np.ones((1, each.n_columns)), np.ones(1)).shape for each in self.families]
        runs = _runs(shape[0] for shape in shapes)
        return [run if len(shape) == 2 else run.start for run, shape in zip(runs, shapes, strict=True)]

    def _thetas(self, theta: Sequence[Floats]) -> list[list[Floats]]:
        return [[theta[place] for place in places] for places in self._places]

    def _ys(self, y: Floats) -> list[tuple[Family, Floats]]:
        return [(family, y[rows]) for family, rows in zip(self.families, self._response_rows, strict=True)]

    def response(self, Y: Floats, trials: Floats) -> Floats:
        return np.vstack([part.family.response(Y[:, part.columns], trials) for part in self._parts])

    def link(self, y: Floats) -> Any:
        return np.vstack([family.link(own) for family, own in self._ys(y)])

    def first_extras(self, y: Floats) -> Floats:
        return np.concatenate([family.first_extras(own) for family, own in self._ys(y)])

    def has_density(self, y: Floats) -> Floats:
        return np.vstack([family.has_density(own) for family, own in self._ys(y)])

    def log_density(self, y: Floats, *theta: Floats) -> Any:
        pairs = zip(self._ys(y), self._thetas(theta), strict=True)
        return sum(family.log_density(own, *parameters) for (family, own), parameters in pairs)

    def derivatives(self, y: Floats, *theta: Floats) -> Derivatives:
        first: dict[int, Any] = {}
        second: dict[tuple[int, int], Any] = {}
        for (family, own), parameters, places in zip(self._ys(y), self._thetas(theta), self._places, strict=True):
            slopes, curvatures = family.derivatives(own, *parameters)
            first.update(zip(places, slopes, strict=True))
            second |= {(places[i], places[j]): values for (i, j), values in curvatures.items()}
        return [first[place] for place in range(len(theta))], second

    def mean(self, *theta: Floats) -> Any:
        pairs = zip(self.families, self._thetas(theta), strict=True)
        return _stacked([family.mean(*own) for family, own in pairs], theta)

    def cdf(self, y: Floats, theta: list[Floats], trials: Floats) -> Any:
        pairs = zip(self._parts, self._thetas(theta), strict=True)
        return _stacked([part.family.cdf(y[part.columns], own, trials) for part, own in pairs], theta)

    def sample(self, theta: list[Floats], trials: Floats, rng: np.random.Generator) -> Any:
        pairs = zip(self.families, self._thetas(theta), strict=True)
        return _stacked([family.sample(own, trials, rng) for family, own in pairs], theta)

    def log_spreads(self, extras: Floats) -> Floats | None:
        by_part = [part.family.log_spreads(extras[..., part.extras]) for part in self._parts]
        spreads = [each for each in by_part if each is not None]
        return np.concatenate(spreads, axis=-1) if spreads else None

    def shown(self, extras: Floats) -> dict[str, float]:
        values = [value for part in self._parts for value in part.family.shown(extras[part.extras]).values()]
        return dict(zip(self.extras, values, strict=True))

    def equation_names(self, targets: list[str]) -> list[str]:
        return [name for part in self._parts for name in part.family.equation_names(targets[part.columns])]

    def standardised(self, centre: Floats, factor: Floats) -> Family:
        families = [part.family.standardised(centre[part.columns], factor[part.columns]) for part in self._parts]
        return replace(self, families=tuple(families))


def _stacked(by_family: list[Floats], theta: Sequence[Floats]) -> Floats:
    """With the columns along the first axis."""
    return np.concatenate([np.reshape(values, (-1, *theta[0].shape)) for values in by_family])


def items_of(family: Family) -> list[FamilyPart]:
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
    """A family whose density leaves out the targets that are False in `answered` (columns, n)."""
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
