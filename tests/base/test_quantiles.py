"""Quantiles, and their agreement with intervals."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from clusterwise import AutoClusterwiseRegressor, ClusterwiseRegressor, InputError, LatentClassRegressor, load

LEVELS = np.array([0.1, 0.5, 0.9])
X = pd.DataFrame({"x": np.random.default_rng(0).uniform(0, 2, 3000)})


@pytest.mark.parametrize(
    ("estimator", "truth"),
    [
        (AutoClusterwiseRegressor(correction=None, link="identity"), stats.expon(10 + 3 * X["x"])),
        (AutoClusterwiseRegressor(correction=None, family="gamma"), stats.gamma(2, scale=np.exp(X["x"]))),
        (AutoClusterwiseRegressor(correction=None, family="poisson"), stats.poisson(np.exp(3 + X["x"]))),
        (ClusterwiseRegressor(1), stats.expon(3 * X["x"])),
        (LatentClassRegressor(1), stats.norm(3 * X["x"])),
    ],
)
def test_quantiles_are_near_the_true_ones_and_agree_with_intervals(estimator, truth):
    model = estimator.fit(X, truth.rvs(random_state=1))
    found = model.predict_quantile(X, LEVELS)
    assert_allclose(truth.cdf(found.T).mean(axis=1), LEVELS, atol=0.05)
    assert (np.diff(model.predict_quantile(X, np.linspace(0.02, 0.98, 25))) >= 0).all()
    assert_allclose(model.predict_quantile(X, 0.9), found[:, 2])
    # An interval of counts gives its upper tail what the lower one leaves unused.
    assert_allclose(model.predict_interval(X, 0.8), found[:, [0, 2]], atol=1 if hasattr(truth.dist, "pmf") else 0)


def test_quantiles_of_later_dates_widen_and_do_not_cross():
    rng = np.random.default_rng(0)
    days = pd.DataFrame({"day": pd.date_range("2020-01-01", periods=700)})
    model = AutoClusterwiseRegressor(correction=None).fit(days[:600], np.cumsum(rng.normal(size=600)))
    found = model.predict_quantile(days, [0.05, 0.3, 0.5, 0.7, 0.95])
    assert (np.diff(found) >= 0).all() and np.ptp(found[-1]) > 2 * np.ptp(found[300])
    assert_allclose(model.predict_interval(days, 0.9), found[:, [0, -1]])


def test_the_command_line_and_bad_levels(cli):
    X[:200].assign(y=X["x"][:200] + np.sin(np.arange(200))).to_csv("data.csv", index=False)
    cli("fit", "data.csv", "--target", "y", "--correction", "none", "--out", "model.cw")
    cli("predict", "model.cw", "data.csv", "--quantile", "0.1", "--quantile", "0.9", "--out", "out.csv")
    model = load("model.cw")
    assert_allclose(
        pd.read_csv("out.csv")[["quantile_0.1", "quantile_0.9"]], model.predict_quantile(X[:200], [0.1, 0.9])
    )
    for bad in 90, [0.5, 1], [], "median":
        with pytest.raises(InputError, match="q must lie between 0 and 1"):
            model.predict_quantile(X, bad)
