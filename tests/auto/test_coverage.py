"""Intervals cover in every tenth of the predictions and of the exposure, and errors rest on enough events."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

from clusterwise import AutoClusterwiseClassifier, AutoClusterwiseRegressor

DRAWS = {
    "gaussian": lambda rng, mean: mean * 50 + rng.normal(size=len(mean)) * (5 + 10 * mean),
    "poisson": lambda rng, mean: rng.poisson(mean * rng.gamma(4, 1 / 4, len(mean))),
    "gamma": lambda rng, mean: rng.gamma(3, mean / 3),
    "tweedie": lambda rng, mean: rng.gamma(2 * rng.poisson(mean), 50),
}


def least_coverage(is_covered, values):
    return (
        pd.Series(is_covered).groupby(pd.qcut(pd.Series(values).rank(method="first"), 10), observed=True).mean().min()
    )


@pytest.mark.parametrize("family", DRAWS)
def test_intervals_cover_in_every_tenth(family):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(23_000, 2)).clip(-3, 3)
    years = rng.uniform(0.05, 2, len(X))
    has_exposure = family in ("poisson", "tweedie")
    y = DRAWS[family](rng, np.exp(0.9 * X[:, 0]) * (years if has_exposure else 1))
    old, new = ({"exposure": part} if has_exposure else {} for part in (years[:3000], years[3000:]))
    model = AutoClusterwiseRegressor(family=family, correction=None).fit(X[:3000], y[:3000], **old)
    low, high = model.predict_interval(X[3000:], 0.9, **new).T
    is_covered = (low <= y[3000:]) & (y[3000:] <= high)
    assert least_coverage(is_covered, model.predict(X[3000:], **new)) > 0.85
    assert least_coverage(is_covered, years[3000:]) > 0.85
    assert is_covered.mean() < 0.96
    if family == "poisson":
        assert not (low % 1).any() and not (high % 1).any()


def test_the_error_of_rare_events_rests_on_all_of_them():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(110_000, 2))
    y = rng.random(len(X)) < 1 / (1 + np.exp(6.3 - X[:, 0]))
    model = AutoClusterwiseClassifier(correction=None).fit(X[:10_000], y[:10_000])
    validation = model.summary()["validation"]
    low, high = validation["intervals"]["auc"]
    assert validation["n_rows"] == 10_000
    assert low < roc_auc_score(y[10_000:], model.predict_proba(X[10_000:])[:, 1]) < high < low + 0.25
