"""The default predictor beside CatBoost, in one run on the same folds and cores."""

import time
from itertools import combinations, islice

import numpy as np
import pandas as pd
from business import DEVELOPMENT, HELD_OUT, as_numbers, business_table
from catboost import CatBoostRegressor
from common import FOLDS, PAPER_SETS, RESULTS, WIDER_SETS, geometric_mean, print_header, print_row, read_set
from sklearn.metrics import adjusted_rand_score, log_loss, mean_tweedie_deviance

from clusterwise import AutoClusterwiseClassifier, AutoClusterwiseRegressor

QUIET = {"verbose": False, "allow_writing_files": False}
POWERS = {"poisson": 1, "tweedie": 1.5, "gamma": 2}
FIELD_SETS = ("car_listings", "cheese", "fuel_use", "melbourne", "telco", "used_cars")
N_FOLDS = 2
SCORED_ROWS = 100_000
LEAST_SECONDS = 0.5  # a peer that is quicker counts as this for the worst table, as nobody would notice


def field_table(folder, name):
    X, y = read_set(folder, name)
    return X, (y == "Yes").astype(float) if name == "telco" else y


def groups_of_tables(folder):
    """Each with the way to read its tables, and whether CatBoost gets their nominal columns as such."""
    return {
        "held-out": (HELD_OUT, lambda name: business_table(*HELD_OUT[name]), False),
        "business, development": (DEVELOPMENT, lambda name: business_table(*DEVELOPMENT[name]), False),
        "standard, development": (PAPER_SETS + WIDER_SETS, lambda name: read_set(folder, name), False),
        "field, development": (FIELD_SETS, lambda name: field_table(folder, name), True),
    }


def with_nominal_columns(X):
    """As an analyst would prepare a table for CatBoost: units off the numbers, and a date in its parts."""
    X = X.copy()
    for name in X.select_dtypes(exclude="number"):
        numbers = pd.to_numeric(X[name].str.extract(r"^([0-9.]+) ?[A-Za-z/]*$")[0], errors="coerce")
        if name == "Date":
            dates = pd.to_datetime(X[name])
            X = X.assign(Date=(dates - dates.min()).dt.days, month=dates.dt.month, weekday=dates.dt.day_of_week)
        elif numbers.notna().mean() > 0.9:
            X[name] = numbers
        else:
            X[name] = X[name].astype(object).fillna("(missing)")
    return X


def readable_predictions(model, X):
    return model.predict_per_cluster(X)[np.arange(len(X)), model.predict_membership(X).argmax(axis=1)]


def seconds(action, *arguments):
    started = time.perf_counter()
    action(*arguments)
    return time.perf_counter() - started


def measure_table(X, y, is_native):
    for_peer = with_nominal_columns(X) if is_native else pd.DataFrame(as_numbers(X))
    nominal = list(for_peer.select_dtypes(exclude="number"))
    runs = []
    labels = []
    for train, test in islice(FOLDS.split(X), N_FOLDS):
        model = AutoClusterwiseRegressor()
        peer = CatBoostRegressor(cat_features=nominal, **QUIET)
        run = {
            "fit": seconds(model.fit, X.iloc[train], y.iloc[train]),
            "peer's fit": seconds(peer.fit, for_peer.iloc[train], y.iloc[train]),
        }
        new = X.iloc[test]
        actual = y.to_numpy()[test]
        answers = {"whole": model.predict(new), "readable": readable_predictions(model, new)}
        answers["peer"] = peer.predict(for_peer.iloc[test])
        run |= {name: np.mean((actual - own) ** 2) for name, own in answers.items()}
        lower, upper = model.predict_interval(new, 0.9).T
        run["coverage"] = np.mean((lower <= actual) & (actual <= upper))
        runs.append(run | {"reported": model.summary()["validation"]["mse"], "segments": model.n_clusters_})
        labels.append(model.predict_membership(X).argmax(axis=1))
    # Rows that repeat in one order would let the processor learn their branches.
    scored = np.random.default_rng(0).choice(test, SCORED_ROWS)
    unvalidated = AutoClusterwiseRegressor(validate=False)
    return pd.DataFrame(runs).mean().to_dict() | {
        "rows": len(y),
        "fit alone": seconds(unvalidated.fit, X.iloc[train], y.iloc[train]),
        "agreement": np.mean([adjusted_rand_score(*pair) for pair in combinations(labels, 2)]),
        "predict": seconds(model.predict, X.iloc[scored]),
        "peer's predict": seconds(peer.predict, for_peer.iloc[scored]),
    }


def measurements(folder):
    """A row for each table. They are kept on disk, as several parts of the page need them."""
    path = RESULTS / "auto.csv"
    found = pd.read_csv(path).to_dict("records") if path.exists() else []
    measure_table(*read_set(folder, "housing"), False)  # so that imports are not timed
    for group, (names, read, is_native) in groups_of_tables(folder).items():
        for name in names:
            if not any(each["data"] == name for each in found):
                found.append({"group": group, "data": name, **measure_table(*read(name), is_native)})
                pd.DataFrame(found).to_csv(path, index=False)
    return pd.DataFrame(found)


def headline(folder):
    table = measurements(folder)
    parts = dict(list(table.groupby("group", sort=False)))
    parts["all under 2,000 rows"] = table[table["rows"] < 2000]
    errors = "whole model's MSE (worst)", "readable model's (worst)"
    speeds = "fit time (worst)", "without validation", "rows a second"
    print_header("tables", *errors, *speeds, "agreement (worst)", "reported over true MSE", "coverage")
    for label, part in parts.items():
        ratios = [part[form] / part["peer"] for form in ("whole", "readable")]
        times = part["fit"], part["peer's fit"]
        print_row(
            f"{label} ({len(part)})",
            *(f"{geometric_mean(each):.2f} ({each.max():.2f})" for each in ratios),
            f"{times[0].sum() / times[1].sum():.2f} ({(times[0] / times[1].clip(lower=LEAST_SECONDS)).max():.1f})",
            format(part["fit alone"].sum() / times[1].sum(), ".2f"),
            format(part["peer's predict"].sum() / part["predict"].sum(), ".2f"),
            f"{part['agreement'].mean():.2f} ({part['agreement'].min():.2f})",
            f"{geometric_mean(part['reported'] / part['whole']):.2f}",
            f"{part['coverage'].mean():.1%}",
        )


def by_table(folder):
    table = measurements(folder)
    print_header("data", "rows", "whole model's MSE", "readable model's", "fit time", "segments", "agreement")
    for row in table[table["group"] == "held-out"].to_dict("records"):
        ratios = row["whole"] / row["peer"], row["readable"] / row["peer"], row["fit"] / row["peer's fit"]
        cells = (f"{cell:.2f}" for cell in ratios)
        print_row(row["data"], f"{row['rows']:,}", *cells, row["segments"], f"{row['agreement']:.2f}")


def families(folder):
    """`reference/families.csv`, beside the data folder, has four peers' deviances on all five folds."""
    best = pd.read_csv(folder.parent / "reference" / "families.csv").sort_values("deviance").groupby("data").first()
    print_header("data", "best peer", "whole over it", "readable over it")
    for name, (peer, least) in best.iterrows():
        family = name.split("-")[0]
        X, y = read_set(folder, name)
        means = np.zeros((2, len(y)))
        for train, test in FOLDS.split(X):
            new = X.iloc[test]
            if family == "binomial":
                model = AutoClusterwiseClassifier(validate=False).fit(X.iloc[train], y.iloc[train])
                means[:, test] = model.predict_proba(new)[:, 1], readable_predictions(model, new)
            else:
                model = AutoClusterwiseRegressor(family=family, validate=False).fit(X.iloc[train], y.iloc[train])
                means[:, test] = model.predict(new), readable_predictions(model, new)
        print_row(name, peer, *(f"{deviance(family, y, own) / least:.3f}" for own in means))


def deviance(family, y, means):
    return 2 * log_loss(y, means) if family == "binomial" else mean_tweedie_deviance(y, means, power=POWERS[family])


def simulated(n_rows, n_columns):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n_rows, n_columns))
    slopes = rng.normal(size=(2, n_columns)) * (rng.random((2, n_columns)) < [[1], [5 / n_columns]])
    y = X @ slopes[0] + (X[:, 0] > 0) * (X @ slopes[1]) + 2 * np.sin(2 * X[:, 1]) + X[:, 2] * X[:, 3]
    return pd.DataFrame(X).add_prefix("x"), y + rng.normal(size=n_rows)


def sizes(_):
    print_header("simulated rows and columns", "whole, s", "readable, s", "CatBoost, s")
    for n_rows, n_columns in [(10_000, 20), (100_000, 20), (100_000, 100)]:
        table = simulated(n_rows, n_columns)
        models = AutoClusterwiseRegressor(), AutoClusterwiseRegressor(correction=None), CatBoostRegressor(**QUIET)
        print_row(f"{n_rows:,} × {n_columns}", *(f"{seconds(model.fit, *table):.1f}" for model in models))
