"""The distributions behind the logit, probit and cloglog links, in logarithms so that their tails stay exact."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import special

from clusterwise._core.types import Floats
from clusterwise._latent.families.continuous import HALF_LOG_TAU
from clusterwise._parts.links import CLOGLOG, LOG, LOGIT, PROBIT


class Tolerance(NamedTuple):
    """The logs of the mass below and above a point and of the density there, and the slope of the last."""

    log_below: Callable[[Floats], Floats]
    log_above: Callable[[Floats], Floats]
    log_density: Callable[[Floats], Floats]
    log_density_slope: Callable[[Floats], Floats]


TOLERANCES = {
    LOGIT: Tolerance(
        special.log_expit,
        lambda x: special.log_expit(-x),
        lambda x: 2 * special.log_expit(x) - x,
        lambda x: -np.tanh(x / 2),
    ),
    PROBIT: Tolerance(
        special.log_ndtr,
        lambda x: special.log_ndtr(-x),
        lambda x: -0.5 * x**2 - HALF_LOG_TAU,
        np.negative,
    ),
    CLOGLOG: Tolerance(
        lambda x: np.log(-np.expm1(-LOG.inverse(x))),
        lambda x: -LOG.inverse(x),
        lambda x: x - LOG.inverse(x),
        lambda x: 1 - LOG.inverse(x),
    ),
}
