"""A family under a link other than its own."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from clusterwise._core.types import Floats
from clusterwise._latent.families.base import Derivatives, Family
from clusterwise._latent.families.categorical import TOLERANCES, Ordinal
from clusterwise._parts.links import IDENTITY, INVERSE, LOG, LOGIT, Link
from clusterwise.exceptions import InputError

# By a family's name, its own link first.
_LINKS = {
    **dict.fromkeys(("binomial", "bernoulli", "ordinal"), tuple(TOLERANCES)),
    **dict.fromkeys(("poisson", "negative_binomial", "gamma"), (LOG, IDENTITY, INVERSE)),
    **dict.fromkeys(("gaussian", "student_t"), (IDENTITY, LOG)),
    **dict.fromkeys(("zero_inflated_poisson", "zero_inflated_negative_binomial"), (LOG,)),
    **dict.fromkeys(("multinomial", "conditional_logit"), (LOGIT,)),
    "censored": (IDENTITY,),
}
_LEAST_MEAN = 1e-6  # relative to the average target; practically 0, but with a finite logarithm
_MOST_MEAN = 10.0  # times the largest target; beyond it the inverse link is near its pole


def with_link(family: Family, name: Any, Y: Floats, weight: Floats) -> Family:
    """The family under the link of that name, for the targets Y (n, q)."""
    if name is None:
        return family
    links = {link.name: link for link in _LINKS.get(family.name, ()) if len(family.parts) == 1}
    if not isinstance(name, str) or name not in links:
        offer = f"choose {' or '.join(map(repr, links))}" if links else "leave link out"
        raise InputError(f"The family {family.name} cannot take the link {name!r}; {offer}.")
    link = links[name]
    if isinstance(family, Ordinal):
        return replace(family, noise=link)
    if link == _LINKS[family.name][0]:
        return family
    if link in TOLERANCES:
        return Linked(family, link)
    average = float(np.average(Y[:, 0], weights=weight))
    if Y.shape[1] > 1 or average <= 0:
        raise InputError(f"The link {name!r} needs one target, with a mean above 0; leave link out.")
    if link == IDENTITY:
        return Linked(family, link, average, _LEAST_MEAN)
    if link == INVERSE:
        return Linked(family, link, 1 / average, average / (_MOST_MEAN * float(Y.max())))
    return Linked(family, link)


@dataclass(frozen=True)
class Linked(Family):
    """Converts each predictor to the scale of the `family`'s own link.

    Under the identity or inverse link, predictors are multiples of `unit`, and predictions clip them at `floor`.
    """

    family: Family
    chosen_link: Link
    unit: float = 1.0
    floor: float = -np.inf

    def __post_init__(self) -> None:
        traits = ("name", "extras", "n_columns", "n_predictors", "is_discrete", "has_trials")
        for unchanged in (*traits, "allows", "response", "log_spreads", "shown"):
            object.__setattr__(self, unchanged, getattr(self.family, unchanged))
        object.__setattr__(self, "mean_link", self.chosen_link)
        object.__setattr__(self, "has_unitless_predictors", self.chosen_link not in (IDENTITY, INVERSE))
        written = {IDENTITY: "mean", INVERSE: "1/mean", LOG: "log mean"}
        object.__setattr__(self, "link_name", written.get(self.chosen_link, self.chosen_link.name))

    def _own_predictor(self, eta: Floats) -> tuple[Floats, Floats, Floats]:
        """The family's own predictor, and its first two derivatives by this one."""
        if self.chosen_link in TOLERANCES:
            noise = TOLERANCES[self.chosen_link]
            below = noise.log_below(eta)
            above = noise.log_above(eta)
            slope = LOG.inverse(noise.log_density(eta) - below - above)
            return below - above, slope, slope * (noise.log_density_slope(eta) - slope * (1 - 2 * np.exp(below)))
        if self.chosen_link == LOG:
            mean = LOG.inverse(eta)
            return mean, mean, mean
        # Below the floor the logarithm is replaced by its tangent, so that the gradient leads back to valid means.
        sign = 1 if self.chosen_link == IDENTITY else -1
        clipped = np.maximum(eta, self.floor)
        logarithm = np.log(clipped * self.unit) + (eta - clipped) / clipped
        return sign * logarithm, sign / clipped, np.where(eta < clipped, 0, -sign / clipped**2)

    def _own(self, theta: Any, floor: float = -np.inf) -> list[Floats]:
        predictors = [self._own_predictor(np.maximum(eta, floor))[0] for eta in theta[: self.n_predictors]]
        return [*predictors, *theta[self.n_predictors :]]

    def link(self, y: Floats) -> Any:
        if self.chosen_link in TOLERANCES:
            return self.chosen_link(LOGIT.inverse(self.family.link(y)))
        # Halfway to the average, so that a zero or a tiny value gets a moderate predictor.
        positive = np.maximum(y, 0)
        return self.chosen_link((positive + (positive.mean() or 1.0)) / 2) / self.unit

    def log_density(self, y: Floats, *theta: Floats) -> Any:
        return self.family.log_density(y, *self._own(theta))

    def derivatives(self, y: Floats, *theta: Floats) -> Derivatives:
        own, slopes, curvatures = zip(*map(self._own_predictor, theta[: self.n_predictors]), strict=True)
        first, second = self.family.derivatives(y, *own, *theta[self.n_predictors :])
        factors = [*slopes, *[1.0] * len(self.extras)]
        second = {(i, j): values * factors[i] * factors[j] for (i, j), values in second.items()}
        for i, bend in enumerate(curvatures):
            second[i, i] = second[i, i] + first[i] * bend
        return [slope * factor for slope, factor in zip(first, factors, strict=True)], second

    def mean(self, *theta: Floats) -> Any:
        return self.family.mean(*self._own(theta, self.floor))

    def cdf(self, y: Floats, theta: list[Floats], trials: Floats) -> Any:
        return self.family.cdf(y, self._own(theta, self.floor), trials)

    def sample(self, theta: list[Floats], trials: Floats, rng: np.random.Generator) -> Any:
        return self.family.sample(self._own(theta, self.floor), trials, rng)

    def first_extras(self, y: Floats) -> Floats:
        """Under another link the target keeps its own unit, and so does sigma."""
        return np.log([y.std() or 1.0]) if self.family.is_location_scale else self.family.first_extras(y)


def unlinked(family: Family) -> Family:
    return family.family if isinstance(family, Linked) else family
