"""The experiments of section 6 of Saporta's survey."""

import numpy as np
import pandas as pd
from common import PICTURES, print_header, print_row, read_set
from matplotlib.figure import Figure
from simulation import two_planes
from sklearn.metrics import adjusted_rand_score
from sklearn.model_selection import KFold

from clusterwise import ClusterwiseRegressor, LatentClassRegressor, MultiblockClusterwiseRegressor

TEN_FOLDS = KFold(10, shuffle=True, random_state=0)
QUICK = {"validate": False, "effort": 0.1, "n_jobs": 1}


def rmse(model, X, y, answer=lambda model, X, y: model.predict(X)):
    errors = [answer(model.fit(X[train], y[train]), X[test], y[test]) - y[test] for train, test in TEN_FOLDS.split(X)]
    return float(np.sqrt(np.mean(np.concatenate(errors) ** 2)))


def with_the_target(model, X, y):
    """The leak that makes mixtures look good: the row's own target picks its class."""
    return (model.posterior(X, y) * model.predict_per_cluster(X)).sum(axis=1)


def arrays(folder, name):
    return tuple(each.to_numpy(float) for each in read_set(folder, name))


def two_examples(folder):
    print_header("two clusters by", "Späth: adjusted Rand", "RMSE", "DeSarbo: adjusted Rand", "RMSE")
    spath = arrays(folder, "spath")
    desarbo = arrays(folder, "desarbo2005")
    truths = ClusterwiseRegressor(2, search="exact", validate=False).fit(*spath).labels_, np.arange(35) < 25
    models = {"one linear model": ClusterwiseRegressor(1, **QUICK), "least squares": ClusterwiseRegressor(2, **QUICK)}
    models |= {f"PLS({a})": ClusterwiseRegressor(2, local_model="pls", n_components=a, **QUICK) for a in (1, 2, 3)}
    models |= {"redundancy analysis": MultiblockClusterwiseRegressor(None, "mbpcaiv", 2, 1, **QUICK)}
    models |= dict.fromkeys(["latent classes", "the same, seeing the target"], LatentClassRegressor(2, validate=False))
    for label, model in models.items():
        cells = []
        for (X, y), truth in zip((spath, desarbo), truths, strict=True):
            error = rmse(model, X, y, with_the_target) if "seeing" in label else rmse(model, X, y)
            cells += [f"{adjusted_rand_score(model.fit(X, y).labels_, truth):.2f}", f"{error:.3g}"]
        print_row(label, *cells)


def components_and_rules(folder):
    print_header("ten-fold RMSE, two clusters", "DeSarbo", "housing", "simulated, apart in X")
    tables = arrays(folder, "desarbo2005"), arrays(folder, "housing"), two_planes(n=300, p=8, separation=3)[:2]
    pls = {"local_model": "pls", "n_components": 2, "search": "batch"}
    variants = {
        "local components": {**pls, "allocation": "components"},
        "global components": {**pls, "components": "global", "allocation": "plsda"},
    }
    variants |= {
        f"{rule} rule": {"rule": rule, "allocation": "logistic", "search": "exchange"}
        for rule in ("soft", "hard", "random")
    }
    for label, arguments in variants.items():
        print_row(label, *(f"{rmse(ClusterwiseRegressor(2, **arguments, **QUICK), *table):.3g}" for table in tables))
    latent = LatentClassRegressor(2, validate=False)
    print_row("latent classes", *(f"{rmse(latent, *table):.3g}" for table in tables))
    print_row("the same, seeing the target", *(f"{rmse(latent, *table, with_the_target):.3g}" for table in tables))


def passes(folder):
    X, y = arrays(folder, "housing")
    rows = {}
    for n_passes in (0, 1, 2, 3, 5, 10, 30):
        model = ClusterwiseRegressor(4, search="batch", max_passes=n_passes, allocation="logistic", n_init=2, **QUICK)
        rows[n_passes] = {"held-out rows": rmse(model, X, y), "training fit": (model.fit(X, y).sse_ / len(y)) ** 0.5}
    figure = Figure((5.5, 3.2), layout="constrained")
    pd.DataFrame(rows).T.rename(index=str).plot(
        ax=figure.subplots(), xlabel="passes", ylabel="RMSE", style=["o-", "s-"], color=["#0072B2", "#E69F00"]
    )
    figure.savefig(PICTURES / "passes.png", dpi=100, metadata={"Software": None})
    print("![More passes fit the training rows of housing better, but not the held-out ones](pictures/passes.png)")
