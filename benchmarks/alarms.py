"""How often `evaluate` raises an alarm on rows like the training rows, and on rows that were changed."""

import sys
from collections import defaultdict
from pathlib import Path

import numpy as np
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
KINDS = ("error", "coverage", "bias", "shift")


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


if __name__ == "__main__":
    rates(Path(sys.argv[1]))
