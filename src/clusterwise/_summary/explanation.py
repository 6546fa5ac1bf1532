"""A prediction taken apart."""

from typing import NamedTuple

import pandas as pd

from clusterwise._core.types import Floats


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
