"""A prediction taken apart."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from clusterwise._core.types import Floats
from clusterwise._data.design import Design
from clusterwise._parts.linear import Linear
from clusterwise._parts.links import IDENTITY, Link


class Explanation(NamedTuple):
    """For each row, `baseline` + the sum of its `contributions` + `correction` = `prediction`.

    Attributes
    ----------
    memberships : array of shape (n, K)
    baseline : array of shape (n,)
        What the row's blend of equations gives for a row whose every input is average.
    contributions : data frame with one column per input
        What that blend adds because the input is not average.
    correction : array of shape (n,)
        All that is not in the equations: smoothers and bounds.
    prediction : array of shape (n,)
    """

    memberships: Floats
    baseline: Floats
    contributions: pd.DataFrame
    correction: Floats
    prediction: Floats


def column_contributions(X: Floats, membership: Floats, design: Design, equations: list[Linear]) -> Floats:
    """(n, 1 + p): the baseline, then each column's contribution."""
    coef = np.array([equation.coef for equation in equations])
    parts = np.zeros((1 + len(design.reference), len(X)))
    parts[0] = membership @ [equation.predict(design.fill) for equation in equations]
    np.add.at(parts, 1 + design.column, ((membership @ coef) * (design(X) - design.fill)).T)
    return parts.T


def in_target_units(parts: Floats, link: Link) -> Floats:
    """A baseline and contributions (n, 1 + p) on the link's scale, as ones that add up to the mean."""
    if link == IDENTITY:
        return parts
    baseline = parts[:, 0]
    distance = parts[:, 1:].sum(axis=1)
    rise = link.inverse(baseline + distance) - link.inverse(baseline)
    stretch = np.divide(rise, distance, out=link.slope(baseline), where=np.abs(distance) > 1e-9)
    return np.column_stack([link.inverse(baseline), stretch[:, None] * parts[:, 1:]])
