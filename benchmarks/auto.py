"""The default predictor beside CatBoost, Cubist and EBM, in one run on the same folds and cores."""

import time
from collections import defaultdict

import numpy as np
import pandas as pd
from business import KEPT_ASIDE, as_numbers, business_table
from catboost import CatBoostRegressor
from common import FOLDS, PAPER_SETS, WIDER_SETS, geometric_mean, print_header, print_row, read_set
from cubist import Cubist
from interpret.glassbox import ExplainableBoostingRegressor
from sklearn.metrics import log_loss, mean_tweedie_deviance

from clusterwise import AutoClusterwiseClassifier, AutoClusterwiseRegressor

QUIET = {"verbose": False, "allow_writing_files": False}
POWERS = {"poisson": 1, "tweedie": 1.5, "gamma": 2}


def tables_in_view(folder):
    return {name: read_set(folder, name) for name in PAPER_SETS + WIDER_SETS}


def tables_kept_aside():
    return {name: business_table(*source) for name, source in KEPT_ASIDE.items()}


def out_of_fold(X, y, answers):
    """`answers(train X, train y, test X)` gives named arrays, which are put back in the order of the rows."""
    gathered = defaultdict(lambda: np.zeros(len(y)))
    for train, test in FOLDS.split(X):
        for name, values in answers(X.take(train, axis=0), y.to_numpy()[train], X.take(test, axis=0)).items():
            gathered[name][test] = values
    return gathered


def mse(y, predictions):
    return float(np.mean((y - predictions) ** 2))


def readable_predictions(model, X):
    return model.predict_per_cluster(X)[np.arange(len(X)), model.predict_membership(X).argmax(axis=1)]


def printed_numbers(summary):
    """Thresholds and levels in the rules, coefficients, the curves' points and the tables' cells."""
    conditions = [each for cluster in summary["clusters"] for path in cluster["rule"]["any_of"] for each in path]
    counts = [np.size(condition.get("value", 0)) for condition in conditions]
    counts += [1 + len(cluster["equation"]["coefficients"]) for cluster in summary["clusters"]]
    counts += [2 * len(curve["x"]) for curve in summary["curves"] + summary.get("seasons", [])]
    return sum(counts) + sum(np.count_nonzero(table["effects"]) for table in summary.get("tables", []))


def ours(X, y, new):
    model = AutoClusterwiseRegressor().fit(X, y)
    lower, upper = model.predict_interval(new, 0.9).T
    return {
        "whole": model.predict(new),
        "readable": readable_predictions(model, new),
        "lower": lower,
        "upper": upper,
        "segments": model.n_clusters_,
        "stability": model.stability_,
        "numbers": printed_numbers(model.summary()),
    }


def peers(X, y, new):
    scale = y.std() / 1000  # Cubist rounds its coefficients
    rules = Cubist().fit(X, y / scale)
    return {
        "catboost": CatBoostRegressor(**QUIET).fit(X, y).predict(new),
        "cubist": rules.predict(new) * scale,
        "numbers": len(rules.splits_ if rules.splits_ is not None else ()) + rules.coeffs_.iloc[:, :-2].count().sum(),
    }


def accuracy(tables):
    rows = {}
    for name, (X, y) in tables.items():
        own = out_of_fold(X, y, ours)
        peer = out_of_fold(as_numbers(X), y, peers)
        rows[name] = {
            "rows": len(y),
            "whole over CatBoost": mse(y, own["whole"]) / mse(y, peer["catboost"]),
            "readable over CatBoost": mse(y, own["readable"]) / mse(y, peer["catboost"]),
            "readable over Cubist": mse(y, own["readable"]) / mse(y, peer["cubist"]),
            "segments": own["segments"].mean(),
            "stability": own["stability"].mean(),
            "numbers": own["numbers"].mean(),
            "Cubist's": peer["numbers"].mean(),
            "coverage": np.mean((own["lower"] <= y) & (y <= own["upper"])),
        }
    print_table(rows, averaged=["whole over CatBoost", "readable over CatBoost", "readable over Cubist"])


def print_table(rows, averaged):
    """The last row has geometric means of the `averaged` columns, and medians of the others."""
    table = pd.DataFrame(rows).T
    last = [geometric_mean(column) if name in averaged else column.median() for name, column in table.items()]
    print_header("data", *table)
    for name, row in [*table.iterrows(), ("**all**", last)]:
        print_row(name, *(f"{cell:,.0f}" if cell >= 100 else f"{cell:.3g}" for cell in row))


def aside(_):
    accuracy(tables_kept_aside())


def reference(folder):
    accuracy(tables_in_view(folder))


def slower_peers(_):
    """On the first fold of each table that was kept aside."""
    rows = {}
    for name, (X, y) in tables_kept_aside().items():
        train, test = next(FOLDS.split(X))
        nominal = list(X.select_dtypes(exclude="number"))
        plain = X.astype(dict.fromkeys(nominal, object)).fillna(dict.fromkeys(nominal, "(missing)"))
        model = AutoClusterwiseRegressor(validate=False).fit(X.iloc[train], y.iloc[train])
        native = CatBoostRegressor(cat_features=nominal, **QUIET).fit(plain.iloc[train], y.iloc[train])
        ebm = ExplainableBoostingRegressor(outer_bags=2).fit(plain.iloc[train], y.iloc[train])
        errors = [mse(y.iloc[test], peer.predict(plain.iloc[test])) for peer in (native, ebm)]
        rows[name] = {
            "whole over CatBoost with nominal columns": mse(y.iloc[test], model.predict(X.iloc[test])) / errors[0],
            "readable over EBM": mse(y.iloc[test], readable_predictions(model, X.iloc[test])) / errors[1],
            "numbers": printed_numbers(model.summary()),
            "EBM's": sum(len(np.unique(scores)) for scores in ebm.term_scores_),
        }
    print_table(rows, averaged=["whole over CatBoost with nominal columns", "readable over EBM"])


def families(folder):
    """`reference/families.csv`, beside the data folder, has four peers' deviances on the same folds."""
    best = pd.read_csv(folder.parent / "reference" / "families.csv").sort_values("deviance").groupby("data").first()
    rows = {}
    for name, (peer, least) in best.iterrows():
        family = name.split("-")[0]
        X, y = read_set(folder, name)

        def answers(X, y, new, family=family):
            if family == "binomial":
                model = AutoClusterwiseClassifier(validate=False).fit(X, y)
                return {"whole": model.predict_proba(new)[:, 1], "readable": readable_predictions(model, new)}
            model = AutoClusterwiseRegressor(family=family, validate=False).fit(X, y)
            return {"whole": model.predict(new), "readable": readable_predictions(model, new)}

        rows[f"{name} ({peer})"] = {
            f"{form} over the best peer": deviance(family, y, means) / least
            for form, means in out_of_fold(X, y, answers).items()
        }
    print_table(rows, averaged=["whole over the best peer", "readable over the best peer"])


def deviance(family, y, means):
    return 2 * log_loss(y, means) if family == "binomial" else mean_tweedie_deviance(y, means, power=POWERS[family])


def seconds(model, X, y):
    started = time.perf_counter()
    model.fit(X, y)
    return time.perf_counter() - started


def fit_seconds(X, y):
    return {
        "whole": seconds(AutoClusterwiseRegressor(), X, y),
        "readable": seconds(AutoClusterwiseRegressor(correction=None), X, y),
        "CatBoost": seconds(CatBoostRegressor(**QUIET), as_numbers(X), y),
    }


def times(folder):
    """On the first fold, validation included."""
    groups = {"kept aside": tables_kept_aside(), "in view": tables_in_view(folder)}
    fit_seconds(*groups["in view"]["housing"])  # so that imports are not timed
    measured = {}
    for group, tables in groups.items():
        for name, (X, y) in tables.items():
            train = next(FOLDS.split(X))[0]
            measured[group, name] = fit_seconds(X.iloc[train], y.iloc[train]) | {"rows": len(train)}
    table = pd.DataFrame(measured).T
    parts = {f"{len(groups[group])} tables {group}": table.loc[group] for group in groups}
    parts["of those, all with under 2,000 rows"] = table[table["rows"] < 2000]
    print_header("total time over CatBoost's", "whole", "readable", "the slowest whole", "CatBoost's mean seconds")
    for label, part in parts.items():
        ratios = part.sum() / part["CatBoost"].sum()
        worst = (part["whole"] / part["CatBoost"]).max()
        print_row(
            label, *(f"{cell:.2f}" for cell in (ratios["whole"], ratios["readable"], worst, part["CatBoost"].mean()))
        )


def simulated(n_rows, n_columns):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n_rows, n_columns))
    slopes = rng.normal(size=(2, n_columns)) * (rng.random((2, n_columns)) < [[1], [5 / n_columns]])
    y = X @ slopes[0] + (X[:, 0] > 0) * (X @ slopes[1]) + 2 * np.sin(2 * X[:, 1]) + X[:, 2] * X[:, 3]
    return pd.DataFrame(X).add_prefix("x"), y + rng.normal(size=n_rows)


def sizes(_):
    print_header("simulated rows and columns", "whole, s", "readable, s", "CatBoost, s")
    for n_rows, n_columns in [(10_000, 20), (100_000, 20), (100_000, 100)]:
        print_row(
            f"{n_rows:,} × {n_columns}",
            *(f"{cell:.1f}" for cell in fit_seconds(*simulated(n_rows, n_columns)).values()),
        )
