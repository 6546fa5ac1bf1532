"""The searches for a least squares partition: error against time, the cost of a pass, and the reach of proofs."""

import time

import numpy as np
from common import print_header, print_row, read_set

from clusterwise import ClusterwiseRegressor

# What a plain one-thread VNS reached in 15 seconds.
REFERENCE = {
    ("housing", 2): 3231.70,
    ("housing", 3): 1360.43,
    ("housing", 5): 348.78,
    ("abalone", 2): 7147.06,
    ("abalone", 3): 3555.16,
    ("abalone", 5): 1470.90,
}


def fitted(X, y, n_clusters, **arguments):
    started = time.perf_counter()
    model = ClusterwiseRegressor(n_clusters, local_model="ols", validate=False, **arguments).fit(X, y)
    return model, time.perf_counter() - started


def error_against_time(folder):
    fitted(*read_set(folder, "spath"), 2)  # compiles the kernels
    print_header("search", "seconds", "mean SSE over the reference", "worst")
    runs = [(search, {"n_init": n}) for search in ("batch", "exchange") for n in (10, 100)]
    runs += [(search, {"time_limit": seconds}) for search in ("annealing", "vns") for seconds in (1, 5)]
    for search, budget in [*runs, ("vns", {})]:
        ratios = []
        seconds = []
        for (name, K), reference in REFERENCE.items():
            X, y = read_set(folder, name)
            model, spent = fitted(X.select_dtypes("number"), y, K, search=search, **budget)
            ratios.append(model.sse_ / reference)
            seconds.append(spent)
        label = ", ".join([search, *(f"`{name}={value}`" for name, value in budget.items())])
        print_row(label, f"{np.mean(seconds):.1f}", *(f"{ratio:.4f}" for ratio in (np.mean(ratios), max(ratios))))


def reach_of_proofs(_, seconds=30):
    """Two columns. Pure noise is the hardest case, and the planted planes have noise of 0.3."""
    print_header("K", "table", f"most rows proved in {seconds} s", "seconds", "next size", "its bound over its error")
    for K, planted in [(K, planted) for K in (2, 3, 4) for planted in (False, True)]:
        proved = "none", ""
        for n in {2: (40, 60, 80, 120, 200, 400), 3: (30, 45, 60, 90, 140), 4: (30, 40, 55, 80)}[K]:
            rng = np.random.default_rng(0)
            X = rng.normal(size=(n, 2))
            planes = planted * 2 * rng.normal(size=(K, 3))[np.arange(n) % K]
            y = (X * planes[:, :2]).sum(axis=1) + planes[:, 2] + 0.3 * rng.normal(size=n)
            model, spent = fitted(X, y, K, search="exact", time_limit=seconds)
            beyond = ("", "") if model.summary()["proved"] else (n, round(model.lower_bound_ / model.sse_, 2))
            if beyond[0]:
                break
            proved = n, round(spent, 1)
        print_row(K, "planes" if planted else "noise", *proved, *beyond)
