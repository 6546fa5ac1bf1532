"""The scale on which a model adds up its terms."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import expit, logit, ndtr, ndtri

from clusterwise._core.types import Floats

LOG_RANGE = (-300.0, 100.0)  # a mean within it has a square that neither overflows nor vanishes


class _Functions(NamedTuple):
    forward: Callable[[Floats], Floats]
    inverse: Callable[[Floats], Floats]
    slope: Callable[[Floats], Floats]


def _exp(score: Floats) -> Floats:
    return np.exp(np.clip(score, *LOG_RANGE))


_FUNCTIONS = {
    "identity": _Functions(np.asarray, np.asarray, np.ones_like),
    "log": _Functions(np.log, _exp, _exp),
    "logit": _Functions(logit, expit, lambda score: expit(score) * expit(-score)),
    "probit": _Functions(ndtri, ndtr, lambda score: np.exp(-0.5 * score**2) / np.sqrt(2 * np.pi)),
    "cloglog": _Functions(
        lambda mean: np.log(-np.log1p(-mean)),
        lambda score: -np.expm1(-_exp(score)),
        lambda score: _exp(score - _exp(score)),
    ),
    "inverse": _Functions(np.reciprocal, np.reciprocal, lambda score: -(score**-2.0)),
}


@dataclass(frozen=True)
class Link:
    """Turns a mean into a score, the sum of a model's terms."""

    name: str

    def __call__(self, mean: Floats) -> Floats:
        return _FUNCTIONS[self.name].forward(mean)

    def inverse(self, score: Floats) -> Floats:
        return _FUNCTIONS[self.name].inverse(score)

    def slope(self, score: Floats) -> Floats:
        """Of the mean, by the score."""
        return _FUNCTIONS[self.name].slope(score)


IDENTITY = Link("identity")
LOG = Link("log")
LOGIT = Link("logit")
PROBIT = Link("probit")
CLOGLOG = Link("cloglog")
INVERSE = Link("inverse")


def in_target_units(parts: Floats, link: Link) -> Floats:
    """A baseline and contributions (n, 1 + p) on the link's scale, as ones that add up to the mean."""
    if link == IDENTITY:
        return parts
    baseline = parts[:, 0]
    distance = parts[:, 1:].sum(axis=1)
    rise = link.inverse(baseline + distance) - link.inverse(baseline)
    stretch = np.divide(rise, distance, out=link.slope(baseline), where=np.abs(distance) > 1e-9)
    return np.column_stack([link.inverse(baseline), stretch[:, None] * parts[:, 1:]])
