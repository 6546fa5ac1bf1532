"""A reader who has only the summary, and tables whose truth is known."""

import operator

import numpy as np
import pandas as pd
from scipy.special import expit

COMPARISONS = {"<=": operator.le, "<": operator.lt, ">": operator.gt, ">=": operator.ge}


def holds(condition, X):
    cells = X[condition["column"]]
    test = condition["operator"]
    if test.endswith("missing"):
        return cells.isna() == (test == "missing")
    if test in COMPARISONS:
        return COMPARISONS[test](cells, condition["value"]).where(cells.notna(), condition["takes_gaps"])
    return cells.fillna("").isin(condition["value"]) == (test == "in")


def rule_hits(summary, X):
    """(n, K): whether each row meets each printed rule."""

    def meets(path):
        return np.all([np.ones(len(X), bool), *(holds(condition, X).astype(bool) for condition in path)], axis=0)

    rules = [cluster["rule"]["any_of"] for cluster in summary["clusters"]]
    return np.column_stack([np.any([meets(path) for path in paths], axis=0) for paths in rules])


def days(cells):
    return (cells - pd.Timestamp(0)) / pd.Timedelta(days=1) if cells.dtype.kind == "M" else cells


def term_values(term, X, columns):
    if term.startswith("["):
        name, level = term[1:-1].split(" = ")
        return X[name].fillna("(missing)") == level
    if term.startswith("log("):
        column = columns[term[4:-1]]
        return np.log(X[column["name"]].clip(lower=column["log_floor"])).fillna(column["log_fill"])
    name = term.removeprefix("days(").removesuffix(")")
    return days(X[name]).fillna(columns[name]["fill"])


def without_far_values(summary, X):
    X = X.copy()
    for column in summary["columns"]:
        if far := column.get("far_values"):
            cells = X[column["name"]]
            low, high = (np.nan if far[side] is None else far[side] for side in ("below", "above"))
            X[column["name"]] = cells.mask(cells.isin(far["codes"]) | (cells < low) | (cells > high))
    return X


def table_cells(axis, X):
    cells = X[axis["column"]]
    if axis["part"] == "is_missing":
        cells = cells.isna()
    elif axis["part"] != "value":
        cells = cells.dt.day_of_week if axis["part"] == "weekday" else cells.dt.hour
    if "values" in axis:
        return np.array([axis["values"].index(cell) if cell in axis["values"] else -1 for cell in cells])
    return np.where(cells.isna(), -1, np.searchsorted(axis["upper_ends"], days(cells)))


def effects_by_hand(part, X):
    """The curves, seasons and tables of a summary, or those of one of its segments or interactions."""
    score = np.zeros(len(X))
    for curve in part["curves"]:
        score += np.nan_to_num(np.interp(days(X[curve["column"]]), curve["x"], curve["y"]))
    for season in part.get("seasons", ()):
        score += np.nan_to_num(np.interp(days(X[season["column"]]) % 365.25, season["x"], season["y"]))
    for table in part.get("tables", ()):
        score += np.array(table["effects"])[tuple(table_cells(axis, X) for axis in table["axes"])]
    return score


def by_hand(summary, X):
    """For rows whose levels were all seen in training."""
    columns = {column["name"]: column for column in summary["columns"]}
    usual = without_far_values(summary, X)
    score = effects_by_hand(summary, usual)
    pieces = [*summary["clusters"], *summary["interactions"]]
    for cluster, inside in zip(pieces, rule_hits({"clusters": pieces}, X).T, strict=True):
        read = X if cluster.get("of_far_values") else usual
        score += inside * (cluster["equation"]["intercept"] + effects_by_hand(cluster, read))
        for term, coef in cluster["equation"]["coefficients"].items():
            score += inside * coef * term_values(term, read, columns).to_numpy(float)
    low, high = summary["bounds"]
    mean = {"identity": np.asarray, "log": np.exp, "logit": expit}[summary["link"]](score)
    return np.clip(mean, -np.inf if low is None else low, np.inf if high is None else high)


def shops(n, seed=0):
    """Sales with every kind of effect, and a slope of price that differs between the coast and the rest."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(
        {
            "price": rng.uniform(5, 15, n),
            "staff": rng.uniform(0, 6, n),
            "region": rng.choice(["coast", "hills", "plain", "town"], n),
            "day": pd.Timestamp("2021-01-01") + pd.to_timedelta(rng.integers(0, 1100, n), "D"),
            "rain": np.where(rng.random(n) < 0.1, np.nan, rng.normal(size=n)),
        }
    )
    sales = np.where(X.region == "coast", 90 - 4 * X.price, 60 - X.price) + 5 * np.sin(X.staff)
    sales += 4 * np.cos(2 * np.pi * X.day.dt.day_of_year / 365.25) + 3 * (X.day.dt.day_of_week >= 5)
    sales += 2 * (X.day - pd.Timestamp("2021-01-01")).dt.days / 365.25 + X.rain.fillna(3)
    return X, (sales + rng.normal(size=n)).rename("sales")


def policies(n, seed=0):
    """Inputs, and each policy's years, true rate of claims, claims, and a claim's size."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(
        {"age": rng.integers(18, 80, n), "power": rng.uniform(40, 200, n), "zone": rng.choice(["a", "b"], n)}
    )
    rate = np.exp(-1.5 + np.exp((18 - X.age) / 8) + 0.008 * (X.power - 100) + 0.4 * (X.zone == "b"))
    years = rng.uniform(0.05, 2, n)
    size = rng.gamma(2, 4 * X.power)
    return X, pd.DataFrame({"years": years, "rate": rate, "claims": rng.poisson(rate * years), "size": size})


def flights(n, seed=0):
    """Delays that grow as a power of a skewed count."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({"flights": rng.lognormal(4, 1.3, n).round() + 1, "hub": rng.choice(["no", "yes"], n)})
    return X, rng.poisson(0.5 * X["flights"] ** 0.7 * np.where(X["hub"] == "yes", 1.5, 1))


def doses(n, seed=0):
    """Ordinary doses, a few far larger ones, and two codes. Returns the mean of the target."""
    rng = np.random.default_rng(seed)
    kind = rng.choice(4, n, p=[0.86, 0.04, 0.05, 0.05])
    dose = np.choose(kind, [rng.uniform(0, 10, n), rng.uniform(500, 800, n), 9998, 9999]).round(2)
    return pd.DataFrame({"dose": dose}), np.choose(kind, [0.3 * dose, 9 - 0.01 * dose, 6, -4])


def two_curves(n, seed=0):
    """A valley in one group and a ramp in the other. Returns the mean of the target."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({"x": rng.uniform(-3, 3, n).round(3), "kind": rng.choice(["p", "q"], n)})
    return X, np.where(X["kind"] == "p", 2 * X["x"].abs(), 3 * X["x"].clip(-1, 1))


def trips(n, seed=0):
    """Price moves the choice of a car only in town. The true probabilities come last."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({"place": rng.choice(["town", "country"], n), "price": rng.normal(size=n)})
    X["age"] = rng.uniform(18, 80, n)
    odds = np.exp(np.column_stack([np.zeros(n), -1.8 * (X["place"] == "town") * X["price"], 2 - 0.05 * X["age"]]))
    truth = odds / odds.sum(axis=1, keepdims=True)
    chosen = (rng.random((n, 1)) > truth.cumsum(axis=1)).sum(axis=1)
    return X, pd.Series(np.array(["bus", "car", "walk"])[chosen], name="mode"), truth
