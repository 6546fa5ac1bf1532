"""Exports follow a logarithm, far values with terms of their own, and a curve for each segment."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from reader import doses, flights, two_curves

from clusterwise import AutoClusterwiseRegressor

pytestmark = pytest.mark.filterwarnings("ignore::clusterwise.ClusterwiseWarning")


@pytest.fixture(scope="module", params=[flights, doses, two_curves])
def fitted(request):
    X, y = request.param(1500)
    model = AutoClusterwiseRegressor(correction=None, validate=False)
    if request.param is flights:
        model.set_params(family="poisson").fit(X, y)
    else:
        model.fit(X, y + np.random.default_rng(1).normal(0, 0.5, len(y)))
    new = X[:120].copy()
    new.iloc[:5, 0] = [np.nan, 0, -50, 100, 1e6]
    return model, new


def test_every_export_follows(fitted, run):
    model, new = fitted
    assert_allclose(run(model, new)["prediction"].astype(float), model.predict(new), rtol=1e-9, atol=1e-9)
