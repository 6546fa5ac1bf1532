"""The ends of intervals are paired by name."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import clusterwise
from clusterwise import InputError, IntervalClusterwiseRegressor
from clusterwise._partition.interval import in_pairs


@pytest.mark.parametrize(
    ("names", "order"),
    [
        ("a_lower b_lower a_upper b_upper", [0, 2, 1, 3]),
        ("MaxHeat MinHeat p q", [1, 0, 2, 3]),
        ("min_t_lo max_t_lo min_t_hi max_t_hi", [0, 2, 1, 3]),
        ("x0 x1 x2 x3", [0, 1, 2, 3]),
    ],
)
def test_pairs(names, order):
    assert in_pairs(names.split()) == order


def test_ends_without_partners_are_refused():
    with pytest.raises(InputError, match="other end of 'a_lower'"):
        in_pairs(["a_lower", "b_lower", "c_upper", "d_upper"])


def test_the_order_of_named_columns_changes_no_prediction(tmp_path):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(np.sort(rng.normal(size=(60, 2, 2))).reshape(60, 4), columns=["a_min", "a_max", "b_min", "b_max"])
    y = 3 * X.to_numpy()[:, :2] + X.to_numpy()[:, 2:] + rng.normal(size=(60, 1))
    mixed = X[["a_max", "b_min", "b_max", "a_min"]]
    expected = IntervalClusterwiseRegressor(1, validate=False).fit(X, y).predict(X)
    IntervalClusterwiseRegressor(1, validate=False).fit(mixed, y).save(tmp_path / "m.cw")
    model = clusterwise.load(tmp_path / "m.cw")
    assert list(model.feature_names_in_) == list(mixed)
    for new in (X, mixed, mixed.to_numpy()):
        assert_allclose(model.predict(new), expected)
