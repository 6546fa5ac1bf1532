"""Every choice that a fit makes on held-out rows keeps groups whole, and the future out."""

import sys

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.linear_model import LinearRegression, Ridge
from support import two_regimes

from clusterwise import (
    AutoClusterwiseRegressor,
    BayesianClustering,
    ClusterwiseRegressor,
    LatentClassRegressor,
    PreclusteredRegressor,
)
from clusterwise._parts.splits import splits

X, y, REGIME = two_regimes(150)
GIVEN = {"groups": 2 * (np.arange(150) % 15) + REGIME, "times": np.random.default_rng(0).permutation(150) // 3}
# Each estimator, and the modules that must cross-validate within its fit.
CHOICES = {
    "partition": (
        ClusterwiseRegressor([1, 2], local_model="pls", search="batch", n_init=1),
        {"_partition.plan", "_partition.specifications"},
    ),
    "starts": (ClusterwiseRegressor(2, search="batch", n_init=2, choose_start="cv"), {"_partition.plan"}),
    "stacking": (ClusterwiseRegressor(2, search="batch", n_init=1, allocation="stacking"), {"_partition.training_set"}),
    "cplr": (PreclusteredRegressor(BayesianClustering(2), [LinearRegression(), Ridge()]), {"_cplr.model"}),
    "covariance": (PreclusteredRegressor(local_model=Ridge()), {"_cplr.model"}),
    "latent": (
        LatentClassRegressor([1, 2], criterion="cv", n_init=2),
        {"_latent.fitting.optimum", "_latent.allocation"},
    ),
    "default": (AutoClusterwiseRegressor(effort="quick"), {"_auto.correction.fit"}),
}


@pytest.fixture
def calls(monkeypatch):
    """By module: the rows that it divided, and the folds that it got."""
    recorded = {}

    def spy_for(name):
        def spy(rows, *arguments, **keywords):
            folds = splits(rows, *arguments, **keywords)
            recorded.setdefault(name.removeprefix("clusterwise."), []).append((rows, folds))
            return folds

        return spy

    for name, module in list(sys.modules.items()):
        if name.startswith("clusterwise.") and vars(module).get("splits") is splits:
            monkeypatch.setattr(module, "splits", spy_for(name))
    return recorded


@pytest.mark.parametrize("role", GIVEN)
@pytest.mark.parametrize("case", CHOICES)
def test_inner_folds_respect(role, case, calls):
    estimator, modules = CHOICES[case]
    clone(estimator).set_params(validate=False, n_jobs=1).fit(X, y, **{role: GIVEN[role]})
    for module in modules:
        assert any(folds for _, folds in calls[module])
        for rows, folds in calls[module]:
            for fold in folds:
                if role == "groups":
                    assert len(set(rows.group)) <= 30
                    assert set(rows.group[fold.train]).isdisjoint(rows.group[fold.test])
                else:
                    assert rows.time[fold.train].max() < rows.time[fold.test].min()
