"""The families that `family` can name."""

from typing import Any

from clusterwise._base import arguments
from clusterwise._latent.families.base import Family
from clusterwise._latent.families.categorical import Bernoulli, Binomial, ConditionalLogit, Multinomial, Ordinal
from clusterwise._latent.families.continuous import Censored, Gamma, Gaussian, StudentT
from clusterwise._latent.families.counts import (
    NegativeBinomial,
    Poisson,
    ZeroInflatedNegativeBinomial,
    ZeroInflatedPoisson,
)
from clusterwise._latent.families.joint import Joint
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


def family_named(given: Any) -> Family:
    """From a name, an instance, or a list with one of those for each target."""
    if not isinstance(given, list | tuple):
        return _single(given)
    families = tuple(map(_single, given))
    if len(families) == 1:
        return families[0]
    if not families or any(isinstance(family, ConditionalLogit) for family in families):
        raise InputError("A list of families needs one for each target, and cannot hold 'conditional_logit'.")
    return Joint(families)


def takes_several_targets(given: Any) -> bool:
    several = (Gaussian, Bernoulli, Multinomial)
    return isinstance(given, list | tuple) or type(FAMILIES.get(given) if isinstance(given, str) else given) in several


def _single(given: Any) -> Family:
    return given if isinstance(given, Family) else FAMILIES[arguments.one_of("family", given, FAMILIES)]
