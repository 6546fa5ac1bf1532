"""Curves, intervals and blocks, beside global models, Saporta's figures and R's ade4."""

import time

import numpy as np
import pandas as pd
from common import FOLDS, in_r, print_header, print_row
from sklearn.cross_decomposition import PLSRegression
from sklearn.decomposition import PCA
from sklearn.linear_model import LinearRegression
from sklearn.metrics import adjusted_rand_score, mean_squared_error
from sklearn.model_selection import GridSearchCV, KFold, cross_val_predict
from sklearn.pipeline import make_pipeline

from clusterwise import FunctionalClusterwiseRegressor, IntervalClusterwiseRegressor, MultiblockClusterwiseRegressor

# For each cluster: the intercept and slope of the centre, then of the half-range. Then the RMSEs of his Table 3.
SAPORTA = {
    1: ([[-98840.9, 79.2, -341.4, 60.9]], (96649, 143417)),
    2: ([[-63462.2, 59.6, -4560.1, 47.1], [-22836.5, 68.8, 34563.6, 68.6]], (90417, 135471)),
    3: (
        [[-77422.1, 82.0, 2229.7, 92.2], [-58484.1, 71.1, 101952.9, -546.7], [-73362.1, 62.0, -9755.9, 53.2]],
        (94994, 137826),
    ),
}


def tuned(model, name, most):
    return GridSearchCV(
        model, {name: range(1, most + 1)}, scoring="neg_mean_squared_error", cv=KFold(5, shuffle=True, random_state=1)
    )


def curves(folder):
    print_header("data", "global PLS, MSE", "global PCR", "ours", "ours over PLS", "K on all rows")
    sets = {"tecator": ("abs", "fat"), "gasoline": ("nm", "octane"), "canadian_weather": ("day", "log10_annual_precip")}
    for name, (prefix, target) in sets.items():
        table = pd.read_csv(folder / "classic" / f"{name}.csv")
        X = table.filter(regex=f"^{prefix}").to_numpy()
        y = table[target].to_numpy()
        ours = FunctionalClusterwiseRegressor(validate=False)
        models = [
            tuned(PLSRegression(scale=False), "n_components", 20),
            tuned(make_pipeline(PCA(), LinearRegression()), "pca__n_components", 20),
            ours,
        ]
        errors = [mean_squared_error(y, cross_val_predict(model, X, y, cv=FOLDS)) for model in models]
        print_row(name, *errors, round(errors[2] / errors[0], 2), ours.fit(X, y).n_clusters_)


def shares(n, p, rng):
    """Simulated growth indices that fall, soar, or rise steadily and then crash."""
    t = np.linspace(0, 1, p)
    regime = rng.choice(3, n, p=[0.4, 0.35, 0.25])
    drift = np.array([-0.6 * t, 2 * t, 0.7 * t - 14 * np.maximum(t - 0.92, 0)])[regime] * rng.uniform(0.8, 1.2, (n, 1))
    return drift + 0.25 * rng.normal(size=(n, p)).cumsum(axis=1) / np.sqrt(p), regime


def crash(_):
    print_header("simulated shares", "global PLS, SSE of the last 5 points", "ours", "falls foreseen: PLS", "ours")
    rng = np.random.default_rng(0)
    train, _ = shares(84, 60, rng)
    test, regime = shares(1000, 60, rng)
    peer = tuned(PLSRegression(scale=False), "n_components", 8).fit(train[:, :55], train[:, 55:])
    forecasts = (
        peer.predict(test[:, :55]),
        FunctionalClusterwiseRegressor(horizon=5, n_clusters=range(1, 6)).fit(train).predict(test),
    )
    for label, own in (("all", regime >= 0), ("those that crash", regime == 2)):
        errors = [float(((each - test[:, 55:])[own] ** 2).sum(axis=1).mean()) for each in forecasts]
        print_row(label, *errors, *(f"{(each[own, -1] < test[own, 54] - 0.6).mean():.0%}" for each in forecasts))
    X = shares(2000, 1100, rng)[0]
    started = time.perf_counter()
    model = FunctionalClusterwiseRegressor(n_clusters=range(1, 5)).fit(X[:, :1000], X[:, -1])
    print(f"\n2,000 curves of 1,000 points: K = {model.n_clusters_} in {time.perf_counter() - started:.0f} s")


def cars(folder):
    print_header("K", "criterion over that of Saporta's equations", "RMSE, lower and upper", "his Table 3")
    table = pd.read_csv(folder / "classic" / "cars_interval.csv")
    X = table.filter(like="engine_cc").to_numpy()
    y = table.filter(like="price").to_numpy()
    for K, (equations, published) in SAPORTA.items():
        a, b, c, d = np.array(equations).T[:, :, None]
        his = (
            (
                (y.mean(axis=1) - a - b * X.mean(axis=1)) ** 2
                + ((np.ptp(y, axis=1) - 2 * c - d * np.ptp(X, axis=1)) / 2) ** 2
            )
            .min(axis=0)
            .sum()
        )
        model = IntervalClusterwiseRegressor(K, validate=False)
        errors = [
            cross_val_predict(model, X, y, cv=KFold(10, shuffle=True, random_state=seed)) - y for seed in range(3)
        ]
        rmse = np.sqrt(np.mean(np.square(errors), axis=(0, 1)))
        print_row(
            K, f"{model.fit(X, y).sse_ / his:.3f}", "{:,.0f}; {:,.0f}".format(*rmse), "{:,}; {:,}".format(*published)
        )


def blocks(folder):
    print_header(
        "method",
        "largest gap to ade4: predictions",
        "block importance",
        "variable importance",
        "adjusted Rand index on simdata_red",
    )
    table = pd.read_csv(folder / "classic" / "chickenk.csv")
    simulated = pd.read_csv(folder / "classic" / "simdata_red.csv")
    X = table.iloc[:, :20]
    Y = table.iloc[:, 20:]
    named = {name: list(columns) for name, columns in X.columns.groupby(X.columns.str.split(".").str[0]).items()}
    named = dict(sorted(named.items(), key=lambda block: X.columns.get_loc(block[1][0])))
    for method in ("mbpls", "mbpcaiv"):
        peer = in_r(
            table,
            "library(ade4); k <- ktab.data.frame(d[1:20], c(5, 4, 6, 5)); "
            f"m <- {method}(dudi.pca(d[21:24], scannf = FALSE), k, scannf = FALSE, nf = 3); "
            "result <- list(unname(2 * fitted(lm(as.matrix(m$tabY) ~ m$lX[, 1:3]))), m$bipc[, 3], m$vipc[, 3])",
        )
        model = MultiblockClusterwiseRegressor(named, method, 1, 3, validate=False).fit(X, Y)
        ours = (
            (model.predict(X) - Y.mean().to_numpy()) / Y.std(ddof=0).to_numpy(),
            model.block_importance_[0],
            model.variable_importance_[0],
        )
        model = MultiblockClusterwiseRegressor({"a": range(5), "b": range(5, 10)}, method, 2, validate=False)
        found = model.fit(simulated.iloc[:, :10], simulated.iloc[:, 10:]).labels_
        gaps = (f"{np.abs(own - other).max():.0e}" for own, other in zip(ours, peer, strict=True))
        print_row(method, *gaps, adjusted_rand_score(found, np.arange(40) < 20))
