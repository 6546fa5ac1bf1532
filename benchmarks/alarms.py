"""How often `evaluate` raises an alarm on rows like the training rows, and on rows that were changed."""

import sys
from collections import defaultdict
from pathlib import Path

import numpy as np
import pandas as pd
from common import print_header, print_row, read_set

import clusterwise

_MEASUREMENTS = "abalone computer_small kinematics bike_hourly california house_8l power_plant wine_white"
_FIELD_TABLES = "car_listings cheese fuel_use melbourne used_cars"
_OTHERS = (
    "binomial-churn binomial-credit gamma-saratoga poisson-doctor_visits poisson-hospital_days tweedie-medical_costs"
)
SETS = dict.fromkeys(f"{_MEASUREMENTS} {_FIELD_TABLES}".split(), "gaussian")
SETS |= {name: name.partition("-")[0] for name in _OTHERS.split()}
N_FITS = 3
TRAINING_ROWS = 2000
BATCHES = {"100": (100, 10), "1,000": (1000, 3), "all the rest, up to 20,000": (20_000, 1)}  # rows, and how many
KINDS = ("error", "skill", "coverage", "bias", "shift")


def estimator_for(family):
    if family == "binomial":
        return clusterwise.AutoClusterwiseClassifier(correction=None, effort="quick")
    return clusterwise.AutoClusterwiseRegressor(correction=None, effort="quick", family=family)


def kinds_of(model, X, y):
    return {alarm["kind"] for alarm in clusterwise.evaluate(model, X, y)["alarms"]}


def rates(folder, sets=SETS):
    false = defaultdict(list)
    found = defaultdict(lambda: defaultdict(list))
    for name, family in sets.items():
        X, y = read_set(folder, name)
        for seed in range(N_FITS):
            rng = np.random.default_rng(seed)
            train, rest = np.split(rng.permutation(len(X)), [min(TRAINING_ROWS, len(X) // 2)])
            model = estimator_for(family).fit(X.iloc[train], y.iloc[train])
            column = max(X.select_dtypes("float"), key=lambda column: X[column].nunique(), default=None)
            for label, (size, most) in BATCHES.items():
                starts = range(0, len(rest) - size + 1, size) if most > 1 else [0]
                for number, start in enumerate(starts[:most]):
                    new, actual = X.iloc[rest[start : start + size]], y.iloc[rest[start : start + size]]
                    false[label].append(kinds_of(model, new, actual))
                    if number == 0 and column is not None:
                        moved = new.assign(**{column: new[column] + X[column].std() / 2})
                        found[label]["input"].append(column in clusterwise.evaluate(model, moved)["shifted"])
                    if number == 0 and family == "gaussian":
                        rise = np.sqrt(model.summary()["validation"]["mse"]) / 2
                        found[label]["target"].append(bool(kinds_of(model, new, actual + rise) - {"shift"}))
    print_header("new rows", "batches", "any false alarm", *KINDS, "found: an input moved", "found: the target moved")
    for label, batches in false.items():
        shares = [np.mean(list(map(bool, batches))), *(np.mean([kind in each for each in batches]) for kind in KINDS)]
        powers = (f"{np.mean(found[label][kind]):.0%}" for kind in ("input", "target"))
        print_row(label, len(batches), *(f"{share:.1%}" for share in shares), *powers)


def stores(rng, n_stores, fault=False):
    """Stores differ in their area, their usual price and their level of sales. The fault doubles the sales."""
    store = np.repeat(np.arange(n_stores), 40)
    area, usual, level = rng.normal(size=(3, n_stores))[:, store]
    X = pd.DataFrame({"area": area, "price": 10 + 0.5 * usual + rng.normal(size=len(store))})
    y = 50 + 2 * area - 2 * X["price"] + level + rng.normal(size=len(store))
    return {"X": X, "y": y * (1 + fault), "groups": store + rng.integers(10**9)}


def defaults(rng, n, fault=False):
    """One loan in 40 defaults, with an AUC of 0.72. After the fault the inputs tell nothing."""
    X = pd.DataFrame(rng.normal(size=(n, 3)), columns=["debt", "age", "income"])
    y = rng.random(n) < 1 / (1 + np.exp(4 - 0.7 * X["debt"] + 0.45 * X["income"]))
    return {"X": X, "y": rng.permutation(y) if fault else y}


def claims(rng, n, fault=False):
    """There are 0.08 claims for each policy. The fault reverses the tariff."""
    X = pd.DataFrame({"age": rng.uniform(18, 80, n), "urban": rng.integers(2, size=n)})
    risk = 0.4 * (X["urban"] - 0.5) - 0.015 * (X["age"] - 49)
    return {"X": X, "y": rng.poisson(0.08 * np.exp(-risk if fault else risk))}


def counted(rng, n, fault=False):
    """A table of counts, in which the fault moves a plan from 50% of the customers to 70%."""
    rows = pd.DataFrame({"plus": rng.random(n) < 0.5 + 0.2 * fault, "region": rng.choice(list("NSEW"), n)})
    table = rows.assign(left=rng.random(n) < np.where(rows["plus"], 0.1, 0.3)).value_counts().reset_index()
    return {"X": table[rows.columns], "y": table["left"], "sample_weight": table["count"]}


# The table, its family, and its size in training and in a batch.
DESIGNS = {
    "12 stores, then 12 new ones; sales double": (stores, "gaussian", 12, 12),
    "100 stores, then 5 new ones; sales double": (stores, "gaussian", 100, 5),
    "100 stores, then 30 new ones; sales double": (stores, "gaussian", 100, 30),
    "3,000 loans, 2.5% in default; the AUC falls from 0.72 to 0.50": (defaults, "binomial", 10_000, 3000),
    "5,000 policies; the tariff is reversed": (claims, "poisson", 20_000, 5000),
    "1,000 customers as a table of counts; a plan goes from 50% to 70%": (counted, "binomial", 5000, 1000),
}


def faults(folder=None, n_fits=50, n_batches=10):
    print_header("new rows, and the fault", "batches", "false alarms", "faults found")
    for label, (draw, family, n_training, n_new) in DESIGNS.items():
        alarms = defaultdict(list)
        for seed in range(n_fits):
            rng = np.random.default_rng(seed)
            model = estimator_for(family).fit(**draw(rng, n_training))
            for fault in [False, True] * n_batches:
                alarms[fault].append(bool(clusterwise.evaluate(model, **draw(rng, n_new, fault))["alarms"]))
        print_row(label, len(alarms[False]), f"{np.mean(alarms[False]):.1%}", f"{np.mean(alarms[True]):.0%}")


if __name__ == "__main__":
    rates(Path(sys.argv[1]))
    faults()
