"""Generated tables, and the estimators that the shared tests run over."""

import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone, is_regressor
from sklearn.linear_model import Ridge

from clusterwise import (
    AutoClusterwiseRegressor,
    BayesianClustering,
    ClusterwiseRegressor,
    FunctionalClusterwiseRegressor,
    IntervalClusterwiseRegressor,
    LatentClassRegressor,
    MultiblockClusterwiseRegressor,
    PartialLinearRegressor,
    PreclusteredRegressor,
    TypologicalPCA,
)

# CPLR and the blocks cross-validate within each fold, so they get few folds. CPLR's local model tries every metric
# where it stands alone.
REGRESSORS = [
    PartialLinearRegressor(),
    PreclusteredRegressor(local_model=PartialLinearRegressor(metric="standard"), cv=2),
    AutoClusterwiseRegressor(effort="quick"),
    ClusterwiseRegressor(range(1, 3), n_init=3, effort=0.01),
    LatentClassRegressor(range(1, 3), n_init=4),
    MultiblockClusterwiseRegressor(n_clusters=range(1, 3), search="batch", cv=2),
]
ESTIMATORS = [*REGRESSORS, BayesianClustering(), TypologicalPCA(range(1, 3), (0, 1), search="batch", n_init=3)]


EVERY_ESTIMATOR = [
    *ESTIMATORS,
    FunctionalClusterwiseRegressor(n_clusters=range(1, 3), search="batch"),
    IntervalClusterwiseRegressor(range(1, 3), search="batch"),
]


def table_for(estimator, n, seed):
    """Four columns that can also pass for a curve or for two intervals."""
    X, y, _ = two_regimes(n, seed)
    X = pd.DataFrame(
        {"a": X[:, 0], "b": X[:, 0] + X[:, 2] ** 2, "c": X[:, 1], "d": X[:, 1] + np.abs(np.sin(9 * X[:, 0]))}
    )
    return X, pd.DataFrame({"low": y, "high": y + X["b"] - X["a"]}) if "Interval" in name_of(estimator) else pd.Series(
        y
    )


def without_validation(estimator):
    """Six times quicker, for the tests that do not read the held-out error."""
    return clone(estimator).set_params(**{"validate": False} if "validate" in estimator.get_params() else {})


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


def crossing_lines(n=300, seed=0, noise=0.2):
    """Two lines over the same x, so that only the target tells a row's line."""
    rng = np.random.default_rng(seed)
    x, line = rng.uniform(-3, 3, size=(n, 1)), (rng.random(n) < 0.45).astype(int)
    return x, np.where(line == 0, 2, -2) * x[:, 0] + noise * rng.normal(size=n), line


def output(estimator, X):
    """The numbers that an estimator gives for X, whether it predicts or clusters."""
    return estimator.predict(X) if is_regressor(estimator) else estimator.predict_membership(X)


def reference_data(name):
    """A data set that cannot be distributed with the project, from the folder in CLUSTERWISE_DATA."""
    folder = Path(os.environ.get("CLUSTERWISE_DATA", Path(__file__).parents[2] / "shared" / "data"))
    found = list(folder.glob(f"*/{name}.csv*"))
    if not found:
        pytest.skip(f"{name} is not distributed with the project; set CLUSTERWISE_DATA to its folder")
    return pd.read_csv(found[0])


def awkward_table(n=240, seed=0):
    """Gaps, a date, a rare level, and names that are markup, quotes and dollars."""
    X, y = mixed_table(n, seed)
    levels = {"north": "it's <b>$5$</b>", "south": 'a "b", c -- 🙂', "east": "007"}
    X = X.replace({"site": levels}).rename(columns={"size": 'the "size" <i>$x$', "age": "age's\\"})
    X["when"] = pd.Timestamp("1999-12-20") + pd.to_timedelta(np.arange(n) * 30, "h")
    X.loc[::17, "site"] = None
    return X, (y + np.arange(n) / 100).rename("cost & <script>")


def fitted_examples():
    """A name, an estimator and its table for every method and every kind of allocation."""
    X, y = awkward_table()
    quick, numbers = {"search": "batch", "n_clusters": 2, "cv": 2}, X.iloc[:, :2].set_axis(["a", "b"], axis=1)
    curves = pd.DataFrame(
        numbers.to_numpy() @ np.cos(np.arange(40) / [[5], [9]]) + np.sin(np.arange(240)[:, None] * np.arange(40))
    ).add_prefix("t")
    boxes = pd.DataFrame({"a_lower": numbers["a"], "a_upper": numbers["a"] + numbers["b"].abs()})
    counts = np.round(np.abs(y))
    return {
        "auto": (AutoClusterwiseRegressor(effort="quick", correction=None), X, y),
        "cplr": (PreclusteredRegressor(BayesianClustering(6), Ridge(), cv=2), X, y),
        "logistic": (ClusterwiseRegressor(allocation="logistic", **quick), X, y),
        "density": (
            ClusterwiseRegressor(allocation="density", rule="hard", local_model="pls", **quick),
            X,
            pd.concat([y, -y.rename("loss")], axis=1),
        ),
        "latent": (LatentClassRegressor(range(1, 3), n_init=4, concomitant=[0]), X, y),
        "poisson": (
            LatentClassRegressor(2, family="poisson", n_init=4, formula="~ site:load + log(abs(load) + 1)"),
            X,
            counts,
        ),
        "binomial": (LatentClassRegressor(1, family="binomial", features=[1, 3]), X, y > 3),
        "functional": (FunctionalClusterwiseRegressor(allocation="components", **quick), curves, y),
        "interval": (IntervalClusterwiseRegressor(**quick), boxes, np.column_stack([y, y + numbers["b"].abs()])),
        "multiblock": (
            MultiblockClusterwiseRegressor({"<b>one": [0, 1], "$two$": [2, 3]}, allocation="centre", **quick),
            X,
            y,
        ),
        "bayesian": (BayesianClustering(range(1, 5)), X, None),
        "typological": (TypologicalPCA(2, 1, search="batch"), X, None),
    }
