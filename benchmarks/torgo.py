"""Tables 3 to 7 of Torgo and Pinto da Costa. Each fold's errors are kept, so a run can be resumed."""

import json
import warnings

import numpy as np
import pandas as pd
from common import RESULTS, in_r, print_header, print_row, read_set
from cubist import Cubist
from joblib import Parallel, delayed
from scipy.stats import ttest_rel
from sklearn.ensemble import BaggingRegressor
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import RepeatedKFold
from sklearn.tree import DecisionTreeRegressor

from clusterwise import PartialLinearRegressor, PreclusteredRegressor
from clusterwise.datasets import make_three_groups

METHODS = (
    "CPLR",
    "partial linear",
    "clustered trees",
    "tree",
    "bagged partial linear",
    "bagged trees",
    "partial linear trees",
    "Cubist",
    "MARS",
)
PUBLISHED = {
    "housing": (13.04, 16.94, 25.42, 20.13, 17.12, 13.02, 17.28, 14.24, 18.32),
    "abalone": (2.28, 4.75, 5.55, 5.41, 4.68, 4.63, 5.31, 4.67, 4.54),
    "elevators": (5.61, 15.07, 9.73, 17.38, 15.11, 10.18, 9.94, 12.91, 6.04),
    "kinematics": (0.010, 0.012, 0.032, 0.039, 0.012, 0.024, 0.028, 0.027, 0.036),
    "computer": (24.38, 22.07, 8.21, 12.35, 22.05, 8.20, 8.21, 6.49, 10.22),
    "computer_small": (13.98, 13.93, 7.65, 14.36, 14.14, 9.75, 11.05, 9.71, 14.00),
    "telecomm": (89.86, 53.72, 76.71, 61.90, 54.56, 37.08, 44.77, 91.51, None),
}
TABLES = {
    "Table 3: clustered against all rows": [
        ("clustered linear", "linear"),
        ("CPLR", "partial linear"),
        ("clustered trees", "tree"),
    ],
    "Table 4: bagging": [("bagged partial linear", "partial linear"), ("bagged trees", "tree")],
    "Tables 5 and 6: CPLR against others": [
        ("CPLR", other) for other in ("partial linear trees", "Cubist", "MARS", "bagged trees")
    ],
}
PARTIAL_LINEAR_BAGS = 5


def partial_linear(X, y, new, weight=None):
    return PartialLinearRegressor(validate=False).fit(X, y, weight).predict(new)


def clustered(X, y, new, local_model=None):
    return PreclusteredRegressor(local_model=local_model, validate=False, n_jobs=1).fit(X, y).predict(new)


def partial_linear_trees(X, y, new):
    tree = DecisionTreeRegressor(max_leaf_nodes=8, min_samples_leaf=40, random_state=0).fit(X, y)
    predictions = np.empty(len(new))
    for leaf in np.unique(tree.apply(new)):
        own = tree.apply(X) == leaf
        asked = tree.apply(new) == leaf
        predictions[asked] = partial_linear(X[own], y[own], new[asked])
    return predictions


def mars(X, y, new):
    table = pd.DataFrame(np.vstack([X, new])).assign(y=np.append(y, np.full(len(new), np.nan)))
    return np.array(
        in_r(table, "m <- earth::earth(y ~ ., d[!is.na(d$y), ], degree = 2); result <- c(predict(m, d[is.na(d$y), ]))")
    )


def every_method(X, y, new):
    tree = DecisionTreeRegressor(min_samples_leaf=10, random_state=0)
    draws = np.random.default_rng(0)
    bags = draws.multinomial(len(y), np.full(len(y), 1 / len(y)), PARTIAL_LINEAR_BAGS)
    return {
        "linear": LinearRegression().fit(X, y).predict(new),
        "clustered linear": clustered(X, y, new, LinearRegression()),
        "partial linear": partial_linear(X, y, new),
        "CPLR": clustered(X, y, new),
        "tree": tree.fit(X, y).predict(new),
        "clustered trees": clustered(X, y, new, tree),
        "bagged partial linear": np.mean([partial_linear(X, y, new, counts) for counts in bags], axis=0),
        "bagged trees": BaggingRegressor(DecisionTreeRegressor(min_samples_leaf=3), 50, random_state=0)
        .fit(X, y)
        .predict(new),
        "partial linear trees": partial_linear_trees(X, y, new),
        "Cubist": Cubist().fit(X, y * 1000 / y.std()).predict(new) * y.std() / 1000,
        "MARS": mars(X, y, new),
    }


def two_methods(X, y, new):
    return {"CPLR": clustered(X, y, new), "partial linear": partial_linear(X, y, new)}


def errors_by_fold(name, X, y, methods):
    """Five repeats of ten folds for a small table, as in the paper, and one of five for a large one."""

    def fold(number, train, test):
        path = RESULTS / f"torgo-{name}-{number}.json"
        if not path.exists():
            with warnings.catch_warnings(action="ignore"):
                answers = methods(X[train], y[train], X[test])
            path.write_text(json.dumps({method: np.mean((each - y[test]) ** 2) for method, each in answers.items()}))
        return json.loads(path.read_text())

    folds = (
        RepeatedKFold(n_splits=10, n_repeats=5, random_state=0)
        if len(y) < 5000
        else RepeatedKFold(n_splits=5, n_repeats=1, random_state=0)
    )
    return pd.DataFrame(Parallel(-1)(delayed(fold)(number, *split) for number, split in enumerate(folds.split(X))))


def verdict(errors, first, second):
    """+ or - where the first is better or worse at the paper's 99%."""
    test = ttest_rel(errors[first], errors[second])
    return "" if test.pvalue > 0.01 else " **+**" if test.statistic < 0 else " **-**"


def real_tables(folder):
    errors = {}
    for name in PUBLISHED:
        X, y = read_set(folder, name)
        errors[name] = errors_by_fold(
            name,
            pd.get_dummies(X).to_numpy(float),
            y.to_numpy(float) * (1000 if name == "elevators" else 1),
            every_method,
        )
    for title, pairs in TABLES.items():
        print(f"\n### {title}")
        shown = list(dict.fromkeys(method for pair in pairs for method in pair))
        print_header("data", *shown)
        for name, own in errors.items():
            theirs = dict(zip(METHODS, PUBLISHED[name], strict=True))
            marks = {second: verdict(own, first, second) for first, second in pairs}
            print_row(
                name,
                *(
                    f"{own[each].mean():.4g}{f' ({theirs[each]})' if theirs.get(each) else ''}{marks.get(each, '')}"
                    for each in shown
                ),
            )


def artificial_tables(_):
    print_header("overlap", "CPLR", "partial linear", "clusters", "the paper's CPLR, partial linear and clusters")
    for overlap, theirs in {0.0: "3116.9, 4059.3, 3.4", 0.4: "1.63, 1.93, 3.2", 0.8: "15.34, 15.55, 7.5"}.items():
        X, y, _ = make_three_groups(overlap)
        errors = errors_by_fold(f"overlap-{overlap}", X, y, two_methods)
        K = PreclusteredRegressor(validate=False).fit(X, y).n_clusters_
        print_row(
            overlap,
            errors["CPLR"].mean(),
            f"{errors['partial linear'].mean():.4g}{verdict(errors, *errors)}",
            K,
            theirs,
        )
