"""Latent class analysis beside StepMix, which must be installed, and simulations of surveys and panels."""

import time
import timeit

import numpy as np
import pandas as pd
from common import print_header, print_row

from clusterwise import LatentClassRegressor


def latent(n_clusters, **arguments):
    return LatentClassRegressor(n_clusters, **{"n_init": 8, "validate": False, "n_jobs": 1} | arguments)


def formula_of(table):
    return f"cbind({', '.join(table)}) ~ 1"


def answers(n_levels, gaps, n=2500, n_items=15):
    """Four classes, each with its own random probabilities."""
    rng = np.random.default_rng(0)
    shares = rng.dirichlet([1.5] * n_levels, (4, n_items))[rng.choice(4, n, p=[0.4, 0.3, 0.2, 0.1])]
    table = pd.DataFrame((np.log(shares) + rng.gumbel(size=shares.shape)).argmax(axis=2)).add_prefix("q")
    return table.mask(rng.random(table.shape) < gaps)


def seconds(fit, *data):
    """The least of three runs, as other work on the machine can only add."""
    return min(timeit.repeat(lambda: fit(*data), timer=time.process_time, number=1, repeat=3))


def speed(_, n_starts=10):
    from stepmix import StepMix
    from threadpoolctl import threadpool_limits

    print_header(
        "items",
        "StepMix, s",
        "ours, s",
        "ratio",
        "log-likelihood, ours less its",
        "largest difference in an outcome's means",
    )
    for n_levels, gaps in ((2, 0), (2, 0.1), (4, 0)):
        table = answers(n_levels, gaps)
        family = "bernoulli" if n_levels == 2 else ["multinomial"] * table.shape[1]
        model = LatentClassRegressor(4, formula=formula_of(table), family=family, n_init=n_starts, n_jobs=1)
        model.fit(table)  # loads the kernels
        measurement = ("binary" if n_levels == 2 else "categorical") + ("_nan" if gaps else "")
        peer = StepMix(
            4,
            measurement=measurement,
            structural="gaussian_unit",
            n_steps=3,
            assignment="modal",
            correction="BCH",
            n_init=n_starts,
            abs_tol=model.tol,
            random_state=0,
            verbose=0,
            progress_bar=0,
        )
        outcome = model.labels_ + np.random.default_rng(1).normal(size=len(table))
        with threadpool_limits(1):
            peer_seconds = seconds(peer.fit, table, outcome[:, None])
        own_seconds = seconds(
            lambda model=model, table=table, z=outcome: model.fit(table).outcome_table(table, outcome=z)
        )
        means = np.sort(model.outcome_table(table, outcome=outcome)["estimate"])
        peer_means = np.sort(peer.get_parameters()["structural"]["means"].ravel())
        print_row(
            f"{n_levels} levels, {gaps:.0%} skipped",
            round(peer_seconds, 2),
            round(own_seconds, 2),
            round(peer_seconds / own_seconds, 1),
            f"{model.log_likelihood_ - peer.score(table) * len(table):+.3f}",
            f"{np.abs(means - peer_means).max():.3f}",
        )


def covers(table, truth):
    return ((table["lower"] < truth) & (truth < table["upper"])).mean()


def weighted_survey(seed, n=1000):
    """Of the items' probabilities and the outcome's means, and whether a test finds a difference that is not there."""
    rng = np.random.default_rng(seed)
    kind = (rng.random(n) < 0.35).astype(int)
    table = pd.DataFrame(1.0 * (rng.random((n, 6)) < np.array([0.25, 0.75])[kind, None])).add_prefix("q")
    table = table.mask(rng.random(table.shape) < 0.1)
    data = {"sample_weight": rng.lognormal(0, 0.8, n)}
    model = latent(2, formula=formula_of(table), family="bernoulli", n_init=4).fit(table, **data)
    shares = model.item_table().query("level == '1'")
    means, noise = (model.outcome_table(table, outcome=z + rng.normal(size=n), **data) for z in (2 * kind, 0))
    return (
        covers(shares, 0.25 + 0.5 * shares["cluster"]),
        covers(means, 2 * means["cluster"]),
        noise["p_value"][0] < 0.05,
    )


def invents_class(seed, n=500):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(n, 1))
    return latent(range(1, 3)).fit(x, x[:, 0] + rng.normal(size=n), rng.lognormal(0, 1, n)).n_clusters_ > 1


def growth(seed, n=150, **arguments):
    """Two classes whose mean slopes lie three of their standard deviations apart."""
    rng = np.random.default_rng(seed)
    person = np.repeat(np.arange(n), 5)
    t = np.tile(np.arange(5.0), n)
    slopes = 1.5 * (rng.random(n) < 0.4) + 0.5 * rng.normal(size=n)
    y = 2 * rng.normal(size=n)[person] + slopes[person] * t + 0.5 * rng.normal(size=5 * n)
    model = latent(formula="y ~ t + (1 + t | id)", **arguments).fit(pd.DataFrame({"id": person, "t": t, "y": y}))
    found = model.coefficient_table().query("term == 't'").sort_values("estimate")
    return model.n_clusters_ == 2, covers(found, np.array([0, 1.5])) if len(found) == 2 else np.nan


def correlated_levels(seed, n=800, n_shops=100):
    """The error of two classes' slopes, of -1 and -3, where the price goes with the shop's effect."""
    rng = np.random.default_rng(seed)
    shop = rng.integers(n_shops, size=n)
    effects = rng.normal(size=n_shops)[shop]
    price = 0.5 * effects + 0.3 * rng.normal(size=n)
    y = np.where(rng.random(n) < 0.6, -price, 4 - 3 * price) + effects + 0.7 * rng.normal(size=n)
    model = latent(2, n_init=4).fit(pd.DataFrame({"price": price, "shop": [f"s{each}" for each in shop]}), y)
    found = model.coefficient_table().query("term == 'price'")
    return found["estimate"].mean() + 2, covers(found, np.array([-1, -3]))


def simulations(_):
    print_header("simulation", "tables", "figure", "result")
    items, means, rejected = np.mean([weighted_survey(seed) for seed in range(200)], axis=0)
    setting = "1,000 people, 6 items, 10% skipped, uneven weights"
    print_row(setting, 200, "95% intervals cover the items' probabilities", f"{items:.1%}")
    print_row("", "", "and an outcome's means", f"{means:.1%}")
    print_row("", "", "a test at 5% rejects equal means", f"{rejected:.1%}")
    invented = np.mean([invents_class(seed) for seed in range(100)])
    print_row("one line, 500 rows, lognormal weights", 100, "BIC takes two classes", f"{invented:.0%}")
    for name, equal_variances in (("the default", None), ("`equal_variances=False`", False)):
        found, covered = np.nanmean(
            [growth(seed, n_clusters=range(1, 3), equal_variances=equal_variances) for seed in range(100)], axis=0
        )
        print_row(
            f"growth of 150 people, slopes 3 sd apart, {name}",
            100,
            "BIC finds both classes; then slopes are covered",
            f"{found:.0%}; {covered:.0%}",
        )
    errors, covered = np.transpose([correlated_levels(seed) for seed in range(30)])
    bias = f"{errors.mean():+.3f} ± {errors.std(ddof=1) / np.sqrt(len(errors)):.3f}"
    print_row(
        "100 shops whose prices go with their effects",
        30,
        "the slopes' bias; their coverage",
        f"{bias}; {covered.mean():.0%}",
    )
