"""The distributions of `LatentClassRegressor`, and the class that a new one derives from."""

from clusterwise._latent.families import (
    Binomial,
    Gamma,
    Gaussian,
    Multinomial,
    NegativeBinomial,
    Poisson,
    StudentT,
    ZeroInflatedPoisson,
)
from clusterwise._latent.family import Family

__all__ = [
    "Binomial",
    "Family",
    "Gamma",
    "Gaussian",
    "Multinomial",
    "NegativeBinomial",
    "Poisson",
    "StudentT",
    "ZeroInflatedPoisson",
]
