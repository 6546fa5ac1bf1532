"""R's bs(), ns() and poly() as piecewise polynomials, with their knots and moments taken from weighted rows."""

import numpy as np
from numpy.polynomial import Polynomial
from scipy.interpolate import BSpline
from scipy.special import factorial

from clusterwise._core.types import Floats
from clusterwise._data.trees import Tree


def quantile_knots(x: Floats, weight: Floats, n_knots: int) -> Floats:
    """Evenly spaced quantiles, interpolated as R's are. A weight of 2 is the row twice."""
    order = np.argsort(x)
    last_ranks = np.cumsum(weight[order]) - 1
    wanted = np.arange(1, n_knots + 1) / (n_knots + 1) * last_ranks[-1]

    def at(ranks: Floats) -> Floats:
        return x[order][np.minimum(np.searchsorted(last_ranks, ranks - 1e-9), len(x) - 1)]

    below = np.floor(wanted)
    return at(below) + (wanted - below) * (at(below + 1) - at(below))


def b_splines(operand: Tree, knots: Floats, ends: Floats, degree: int, intercept: bool) -> list[Tree]:
    """Beyond the boundary knots, the outer polynomials are extrapolated."""
    splines = _all_splines(knots, ends, degree)
    breaks = np.unique([ends[0], *knots[knots < ends[1]]])
    polynomials = _taylor(splines, breaks)
    return _trees(operand, breaks, polynomials if intercept else polynomials[:, :, 1:])


def natural_splines(operand: Tree, knots: Floats, ends: Floats, intercept: bool) -> list[Tree]:
    """Cubic splines whose second derivative is 0 at the boundary knots, and which are linear beyond them."""
    splines = _all_splines(knots, ends, 3)
    kept = slice(0 if intercept else 1, None)
    curvatures = splines(ends, nu=2)[:, kept]
    null_space = np.linalg.qr(curvatures.T, mode="complete")[0][:, 2:]
    width = ends[1] - ends[0]
    breaks = np.unique([ends[0] - width, *ends, *knots])
    polynomials = _taylor(splines, np.clip(breaks, *ends))[:, :, kept] @ null_space
    polynomials[[0, -1], :2] = 0
    polynomials[0, 3] -= width * polynomials[0, 2]
    return _trees(operand, breaks, polynomials)


def orthogonal_polynomials(operand: Tree, x: Floats, weight: Floats, degree: int) -> list[Tree]:
    """Of length 1 over the rows, and orthogonal to each other and to a constant, by the three-term recurrence."""
    centre = float(np.average(x, weights=weight))
    x = x - centre
    identity = Polynomial([0.0, 1.0])
    earlier = Polynomial([0.0])
    latest = Polynomial([weight.sum() ** -0.5])
    length = 0.0
    trees = []
    for _ in range(degree):
        following = (identity - weight @ (x * latest(x) ** 2)) * latest - length * earlier
        length = float(np.sqrt(weight @ following(x) ** 2))
        earlier = latest
        latest = following / length
        trees += _trees(operand, np.array([centre]), latest.coef.astype(float)[None, ::-1, None])
    return trees


def _all_splines(knots: Floats, ends: Floats, degree: int) -> BSpline:
    padded = np.sort([*np.repeat(ends, degree + 1), *knots])
    return BSpline(padded, np.eye(len(padded) - degree - 1), degree)


def _taylor(splines: BSpline, breaks: Floats) -> Floats:
    """(pieces, powers from the highest, splines)."""
    return np.stack([splines(breaks, nu=power) / factorial(power) for power in range(splines.k, -1, -1)], axis=1)


def _trees(operand: Tree, breaks: Floats, polynomials: Floats) -> list[Tree]:
    return [
        ("pieces", tuple(breaks.tolist()), tuple(map(tuple, own.tolist())), operand)
        for own in np.moveaxis(polynomials, 2, 0)
    ]
