"""Choosing among models from their errors on held-out rows."""

import numpy as np
from scipy.special import ndtri

from clusterwise._core.types import Floats

_AS_WELL = 0.01  # a smaller relative difference in error does not matter


def advantage(losses: Floats, rival_losses: Floats, weight: Floats) -> float:
    """By how many standard errors the mean of `losses` lies under the rival's, on the same rows."""
    share = weight / weight.sum()
    gains = rival_losses - losses
    mean = share @ gains
    return float(mean / (np.linalg.norm(share * (gains - mean)) + 1e-300))


def simplest_that_does_as_well(losses: Floats, weight: Floats) -> int:
    """The first column of `losses` (n, models) that the best one does not really beat.

    The best of several looks better than it is, so it takes more to displace the simplest model of all.
    """
    means = weight @ losses / weight.sum()
    best = int(np.argmin(means))
    clear = 1.5 if len(means) <= 8 else float(ndtri(1 - 0.5 / len(means))) + 0.2
    for model in range(best):
        close = means[model] <= (1 + _AS_WELL) * means[best] + 1e-9
        if close or advantage(losses[:, best], losses[:, model], weight) < (clear if model == 0 else 0.7):
            return model
    return best
