"""Which method when: two planes, with one thing changed at a time."""

import warnings
from functools import partial

import numpy as np
import pandas as pd
from common import PICTURES, print_header, print_row
from joblib import Parallel, delayed
from matplotlib.figure import Figure
from scipy.special import expit
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.linear_model import LinearRegression
from sklearn.metrics import adjusted_rand_score

from clusterwise import AutoClusterwiseRegressor, ClusterwiseRegressor, LatentClassRegressor, PreclusteredRegressor

OURS = {
    "auto": AutoClusterwiseRegressor,
    "cplr": PreclusteredRegressor,
    "clusterwise": ClusterwiseRegressor,
    "with locality": partial(ClusterwiseRegressor, locality="auto"),
    "latent": LatentClassRegressor,
    "with a concomitant": partial(LatentClassRegressor, concomitant=[0]),
}
PLOTTED = {"auto": "#0072B2", "cplr": "#E69F00", "clusterwise": "#009E73", "latent": "#CC79A7"}
CHANGES = [("separation", (0, 1, 2, 4, 8)), ("noise", (0.1, 2)), ("minority", (0.1,)), ("p", (20,)), ("n", (100, 3000))]
SEEDS = range(4)
TEST_ROWS = 4000


def two_planes(n=500, p=4, separation=4.0, noise=0.5, minority=0.4, seed=0):
    """X, y, each row's plane, and the best possible prediction from X. The clouds lie `separation` apart."""
    rng = np.random.default_rng(seed)
    planes = rng.normal(size=(2, p)) * 2 / np.sqrt(p)
    second = rng.random(n) < minority
    X = rng.normal(size=(n, p))
    X[:, 0] += separation * (second - 0.5)
    answers = X @ planes.T
    odds = separation * X[:, 0] + np.log(minority / (1 - minority))
    y = np.where(second, answers[:, 1], answers[:, 0]) + noise * rng.normal(size=n)
    return X, y, second, (answers * expit(np.outer(odds, [-1, 1]))).sum(axis=1)


def trial(seed, n=500, **changes):
    X, y, second, best = two_planes(n + TEST_ROWS, seed=seed, **changes)
    models = {"linear": LinearRegression(), "boosting": HistGradientBoostingRegressor(random_state=0)}
    models |= {name: each(validate=False, n_jobs=1) for name, each in OURS.items()}
    with warnings.catch_warnings(action="ignore"):
        errors = {
            name: np.mean((model.fit(X[:n], y[:n]).predict(X[n:]) - y[n:]) ** 2) for name, model in models.items()
        }
    ratios = pd.Series(errors) / np.mean((best[n:] - y[n:]) ** 2)
    return pd.concat(
        {
            "error": ratios,
            "found": pd.Series({name: adjusted_rand_score(models[name].labels_, second[:n]) for name in OURS}),
        }
    )


def which_method(_):
    cases = [(name, value) for name, values in CHANGES for value in values]
    trials = iter(Parallel(-1)(delayed(trial)(seed, **{name: value}) for name, value in cases for seed in SEEDS))
    means = pd.DataFrame({case: pd.concat([next(trials) for _ in SEEDS], axis=1).mean(axis=1) for case in cases}).T
    for key, title in (("error", "MSE over the best possible"), ("found", "adjusted Rand index")):
        print_header(title, *means[key])
        for (name, value), row in means[key].iterrows():
            print_row(f"{name} = {value:g}", *(f"{cell:.2f}" for cell in row))
    figure = Figure((9, 3.3), layout="constrained")
    for ax, key, label in zip(
        figure.subplots(1, 2), ("error", "found"), ("MSE over the best possible", "adjusted Rand index"), strict=True
    ):
        means[key].loc["separation", list(PLOTTED)].plot(
            ax=ax, xlabel="separation in X", ylabel=label, style=["o-", "s-", "^-", "D-"], color=PLOTTED, legend=False
        )
    figure.legend(ax.lines, PLOTTED, loc="outside right center", frameon=False)
    figure.savefig(PICTURES / "simulation.png", dpi=100, metadata={"Software": None})
