"""Scikit-learn's selectors judge the columns by all that the model does with them."""

import numpy as np
import pandas as pd
import pytest
from sklearn.feature_selection import RFE, SelectFromModel

from clusterwise import AutoClusterwiseRegressor

MODEL = AutoClusterwiseRegressor(correction=None, effort="quick", validate=False)


@pytest.mark.parametrize(
    "selector", [RFE(MODEL, n_features_to_select=2), SelectFromModel(MODEL, threshold=-np.inf, max_features=2)]
)
def test_the_column_that_picks_the_segment_is_kept(selector):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"a": rng.normal(size=200), "b": rng.normal(size=200), "kind": rng.integers(2, size=200)})
    y = np.where(X["kind"], 10 + X["b"], -X["b"]) + 0.1 * X["a"] + rng.normal(0, 0.1, 200)
    assert list(selector.fit(X, y).get_feature_names_out()) == ["b", "kind"]
    assert selector.estimator_.coef_.ndim == 2
