"""The families by name, and several targets that each have their own. A row may skip some of those."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import accumulate, pairwise, zip_longest
from typing import Any, NamedTuple

import numpy as np

from clusterwise._base import arguments
from clusterwise._core.types import Floats, Mask
from clusterwise._latent.families.base import Derivatives, Family
from clusterwise._latent.families.categorical import Bernoulli, Binomial, ConditionalLogit, Multinomial, Ordinal
from clusterwise._latent.families.continuous import Censored, Gamma, Gaussian, StudentT
from clusterwise._latent.families.counts import (
    NegativeBinomial,
    Poisson,
    ZeroInflatedNegativeBinomial,
    ZeroInflatedPoisson,
)
from clusterwise._latent.families.linked import Linked, unlinked
from clusterwise.exceptions import InputError

FAMILIES: dict[str, Family] = {
    family.name: family
    for family in (
        Gaussian(),
        StudentT(),
        Censored(),
        Gamma(),
        Poisson(),
        NegativeBinomial(),
        ZeroInflatedPoisson(),
        ZeroInflatedNegativeBinomial(),
        Binomial(),
        Bernoulli(),
        Multinomial(),
        Ordinal(),
        ConditionalLogit(),
    )
}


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
    def name(self) -> str:  # type: ignore[override]
        return " + ".join(dict.fromkeys(family.name for family in self.families))

    @property
    def parts(self) -> tuple[Family, ...]:
        return self.families

    @cached_property
    def extras(self) -> tuple[str, ...]:  # type: ignore[override]
        pairs = zip_longest(self.families, self.targets)
        return tuple(f"{extra} of {target}" for family, target in pairs for extra in family.extras)

    @property
    def is_discrete(self) -> bool:  # type: ignore[override]
        return all(family.is_discrete for family in self.families)

    @cached_property
    def n_columns(self) -> int:  # type: ignore[override]
        return sum(family.n_columns for family in self.families)

    @cached_property
    def n_predictors(self) -> int:  # type: ignore[override]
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

    def _counted(self, part: FamilyPart, values: Any) -> Any:
        """What a target's log densities, or their derivatives, add to those of the rows."""
        return values

    def log_density(self, y: Floats, *theta: Floats) -> Any:
        items = zip(self._parts, self._ys(y), self._thetas(theta), strict=True)
        return sum(self._counted(part, family.log_density(own, *at)) for part, (family, own), at in items)

    def derivatives(self, y: Floats, *theta: Floats) -> Derivatives:
        first: dict[int, Any] = {}
        second: dict[tuple[int, int], Any] = {}
        for part, (family, own), places in zip(self._parts, self._ys(y), self._places, strict=True):
            slopes, curvatures = family.derivatives(own, *(theta[place] for place in places))
            first |= {place: self._counted(part, each) for place, each in zip(places, slopes, strict=True)}
            second |= {(places[i], places[j]): self._counted(part, each) for (i, j), each in curvatures.items()}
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

    def _counted(self, part: FamilyPart, values: Any) -> Any:
        return np.where(self.answered[part.columns.start], values, 0.0)


def family_named(given: Any) -> Family:
    """From a name, an instance, or a list with one of those for each target."""
    families = tuple(
        each if isinstance(each, Family) else FAMILIES[arguments.one_of("family", each, FAMILIES)]
        for each in (given if isinstance(given, list | tuple) else [given])
    )
    if len(families) == 1:
        return families[0]
    if not families or any(isinstance(family, ConditionalLogit) for family in families):
        raise InputError("A list of families needs one for each target, and cannot hold 'conditional_logit'.")
    return Joint(families)


def takes_several_targets(given: Any) -> bool:
    several = (Gaussian, Bernoulli, Multinomial)
    return isinstance(given, list | tuple) or type(FAMILIES.get(given) if isinstance(given, str) else given) in several
