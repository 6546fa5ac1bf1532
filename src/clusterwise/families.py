"""The distributions of `LatentClassRegressor`, and the class that a new one derives from."""

from clusterwise._latent.families.base import Family
from clusterwise._latent.families.categorical import Bernoulli, Binomial, ConditionalLogit, Multinomial, Ordinal
from clusterwise._latent.families.continuous import Censored, Gamma, Gaussian, StudentT
from clusterwise._latent.families.counts import (
    NegativeBinomial,
    Poisson,
    ZeroInflatedNegativeBinomial,
    ZeroInflatedPoisson,
)

__all__ = [
    "Bernoulli",
    "Binomial",
    "Censored",
    "ConditionalLogit",
    "Family",
    "Gamma",
    "Gaussian",
    "Multinomial",
    "NegativeBinomial",
    "Ordinal",
    "Poisson",
    "StudentT",
    "ZeroInflatedNegativeBinomial",
    "ZeroInflatedPoisson",
]
