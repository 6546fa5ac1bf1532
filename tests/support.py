"""Generated tables, and the estimators that the shared tests run over."""

import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from clusterwise import AutoClusterwiseRegressor, BayesianClustering, PartialLinearRegressor, PreclusteredRegressor

REGRESSORS = [PartialLinearRegressor(), PreclusteredRegressor(), AutoClusterwiseRegressor(effort="quick")]
ESTIMATORS = [*REGRESSORS, BayesianClustering()]


def name_of(estimator):
    return type(estimator).__name__


def two_regimes(n=300, seed=0, noise=0.1):
    """Two clouds that lie apart in x0, each on its own plane. The larger one is regime 0."""
    rng = np.random.default_rng(seed)
    regime = (rng.random(n) < 0.35).astype(int)
    X = rng.normal(size=(n, 3))
    X[:, 0] += 8 * regime
    y = np.where(regime == 0, 1 + 2 * X[:, 1], 10 - 3 * X[:, 1] + X[:, 2]) + noise * rng.normal(size=n)
    return X, y, regime


def mixed_table(n=300, seed=0):
    """Two regimes with a nominal column that matters and a column with gaps."""
    X, y, _ = two_regimes(n, seed)
    rng = np.random.default_rng(seed + 1)
    frame = pd.DataFrame(X.round(4), columns=["size", "age", "load"])
    frame["site"] = rng.choice(["north", "south", "east"], n, p=[0.5, 0.3, 0.2])
    frame.loc[rng.random(n) < 0.05, "load"] = np.nan
    return frame, pd.Series((y + 2 * (frame["site"] == "south")).round(4), name="cost")


def output(estimator, X):
    """The numbers that an estimator gives for X, whether it predicts or clusters."""
    return estimator.predict(X) if hasattr(estimator, "coef_") else estimator.predict_membership(X)


def reference_data(name):
    """A data set that cannot be distributed with the project, from the folder in CLUSTERWISE_DATA."""
    folder = Path(os.environ.get("CLUSTERWISE_DATA", Path(__file__).parents[2] / "shared" / "data"))
    found = list(folder.glob(f"*/{name}.csv*"))
    if not found:
        pytest.skip(f"{name} is not distributed with the project; set CLUSTERWISE_DATA to its folder")
    return pd.read_csv(found[0])
