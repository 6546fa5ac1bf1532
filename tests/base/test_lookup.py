import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import clusterwise._core.compiled  # noqa: F401 (the kernel is used only once numba is loaded)
from clusterwise._core.lookup import interpolated, positions_among


@pytest.mark.parametrize("n_points", [1, 2, 3, 7, 8, 64, 255])
def test_lookups_agree_with_numpy(n_points):
    rng = np.random.default_rng(n_points)
    points = np.sort(rng.normal(size=n_points)).round(1)  # some are equal
    values = np.concatenate([2 * rng.normal(size=2000), points, [-np.inf, np.inf, np.nan]])
    heights = rng.normal(size=n_points)
    assert_array_equal(positions_among(points, values), np.searchsorted(points, values))
    assert_allclose(interpolated(values, points, heights)[:-1], np.interp(values, points, heights)[:-1], atol=1e-12)
