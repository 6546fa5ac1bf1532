"""Where a cut is placed between two values."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from clusterwise._parts.conditions import Condition
from clusterwise._parts.cuts import best_threshold


@pytest.mark.parametrize("step", [0.1, 0.01, 0.05, 1, 1e-5, 110.1])
def test_single_precision_moves_no_value_across_a_threshold(step):
    values = np.round(step * np.arange(-30, 30), 8)
    finer = np.round(step * np.arange(-3000, 3000) / 100, 10)
    for training in (values, values.astype("float32").astype(float)):
        for n_below in range(1, len(values)):
            excess = np.where(np.arange(len(values)) < n_below, -1.0, 1.0)
            limit = best_threshold(Condition(0, "<="), training, excess, 1, 0.0).threshold
            assert (values <= limit).sum() == n_below
            assert_array_equal(finer.astype("float32").astype(float) <= limit, finer <= limit)
