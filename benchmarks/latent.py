"""LatentClassRegressor beside R's flexmix, which must be installed with jsonlite.

`speed` and `growth` time both on one thread, and `optima` compares eleven classic models. The others need no R.
"""

import time

import numpy as np
import pandas as pd
from common import in_r, print_header, print_row
from scipy.special import softmax
from sklearn.base import clone

from clusterwise import LatentClassRegressor

POISSON = "family = 'poisson'"
BINOMIAL = "family = 'binomial'"
# The table, K, flexmix's formula and further arguments, then whatever differs in ours.
CLASSICS = [
    ("npreg", 2, "yn ~ x + I(x^2)", "", {}),
    ("npreg", 2, "yn ~ x + I(x^2) | id2", "", {}),
    ("npreg", 2, "yp ~ x", f"model = FLXMRglm({POISSON})", {"family": "poisson"}),
    ("npreg", 2, "cbind(yb, 1 - yb) ~ x | id2", f"model = FLXMRglm({BINOMIAL})", {"family": "binomial"}),
    ("tonedata", 2, "tuned ~ stretchratio", "", {}),
    ("co2data", 2, "CO2 ~ GNP", "", {}),
    ("nodata", 2, "Equivalence ~ NO", "", {}),
    (
        "patent",
        3,
        "Patents ~ lgRD",
        f"model = FLXMRglm({POISSON}), concomitant = FLXPmultinom(~ RDS)",
        {"family": "poisson", "concomitant": "RDS"},
    ),
    (
        "fabricfault",
        2,
        "Faults ~ 1",
        f"model = FLXMRglmfix({POISSON}, fixed = ~ log(Length))",
        {"family": "poisson", "shared": "log(Length)"},
    ),
    (
        "betablocker",
        3,
        "cbind(Deaths, Total - Deaths) ~ 1 | Center",
        f"model = FLXMRglmfix({BINOMIAL}, fixed = ~ Treatment)",
        {"family": "binomial", "shared": "Treatment"},
    ),
    (
        "seizure",
        2,
        "Seizures ~ Treatment * log(Day)",
        f"model = FLXMRglm({POISSON}, offset = log(d$Hours))",
        {"family": "poisson", "formula": "Seizures ~ Treatment * log(Day) + offset(log(Hours))"},
    ),
]
CATSUP = "selected ~ display + feature + price + brand | id"
CHOICES = {"family": "conditional_logit"}, {"choice_sets": "experiment"}
NESTED = {"shared": ["x2"], "concomitant": ["w"], "constraints": {"x1": ["a", "a", 0]}}
ZEROS = {"family": "zero_inflated_poisson"}
# The table, K, the formula, the arguments of the estimator and of fit, then the best logLik and the df of flexmix
# 2.3-18, with FLXMCmvbinary, FLXMRcondlogit, FLXMRlmm, FLXMRglmfix(nested = ), FLXMRziglm and FLXMRglm.
FURTHER = [
    ("whiskey", 3, "cbind(items) ~ 1", {"family": "bernoulli"}, {}, -13170.713, 65),
    ("Catsup_long", 1, CATSUP, *CHOICES, -747.8352, 6),
    ("Catsup_long", 2, CATSUP, *CHOICES, -656.2361, 13),
    ("sleepstudy", 2, "Reaction ~ Days + (1 | Subject)", {}, {}, -875.0595, 9),
    ("growth", 1, "y ~ t + (1 | id)", {}, {}, -1169.916, 4),
    ("growth", 2, "y ~ t + (1 | id)", {}, {}, -1060.4282, 9),
    ("growth", 3, "y ~ t + (1 | id)", {}, {}, -1058.5509, 14),
    ("NregFix", 3, "y ~ x1", NESTED, {}, -401.137, 12),
    ("bioChemists", 1, "art ~ fem + kid5 + ment", ZEROS | {"zero_features": ["ment"]}, {}, -1607.8592, 6),
    ("bioChemists", 2, "art ~ fem + kid5 + ment", ZEROS | {"equal_variances": True}, {}, -1565.5699, 10),
    ("trypanosome", 2, "Dead ~ log(Dose)", {"family": "binomial"}, {}, -176.2712, 5),
]


def optima(folder):
    found = []
    for name, K, formula, extra, arguments in CLASSICS:
        table = pd.read_csv(folder / "classic" / f"{name}.csv")
        call = ", ".join(filter(None, [formula, f"data = d, k = {K}", extra]))
        peer = in_r(
            table,
            "library(flexmix); usual <- sapply(1:20, function(s) {set.seed(s); "
            f"tryCatch(logLik(flexmix({call})), error = function(e) -1e9)}}); "
            f"set.seed(1); m <- stepFlexmix({call}, nrep = 20, verbose = FALSE, "
            "control = list(tolerance = 1e-10, minprior = 0, iter.max = 2000)); "
            "r <- refit(m); kept <- !grepl('sigma|concomitant', names(r@coef)); "
            "result <- list(usual = usual, best = logLik(m)[1], df = m@df, "
            "coef = unname(r@coef[kept]), se = unname(sqrt(diag(r@vcov))[kept]))",
        )
        models = [
            LatentClassRegressor(K, **{"formula": formula, **arguments}, validate=False, random_state=seed).fit(table)
            for seed in range(20)
        ]
        ours = np.array([model.log_likelihood_ for model in models])
        estimates = models[0].coefficient_table()
        nearest = np.abs(np.subtract.outer(peer["coef"], estimates["estimate"].to_numpy())).argmin(axis=1)
        ratios = estimates["std_error"].to_numpy()[nearest] / peer["se"]
        # flexmix stops early and inflates its variances a little, so its runs get more leeway than ours.
        hits = (
            (ours > max(ours.max(), *peer["best"]) - 0.01).sum(),
            (np.array(peer["usual"]) > peer["best"][0] - 0.1).sum(),
        )
        same_df = models[0].n_parameters_ == peer["df"][0]
        found.append((ours[0] - peer["best"][0], same_df, *hits, np.abs(ratios - 1).max()))
    gains, same_df, hits, peer_hits, errors = np.array(found).T
    further_gains, further_df = np.array(list(further_optima(folder))).T
    seeds = f"runs of {20 * len(found)} at the best optimum, ours and flexmix's"
    print_header("models", "log-likelihood, ours less flexmix's best", "same df", seeds, "standard errors agree to")
    runs = f"{hits.sum():.0f}, {peer_hits.sum():.0f}"
    print_row(f"{len(found)} classic", span(gains), int(same_df.sum()), runs, f"{errors.max():.1%}")
    print_row(f"{len(FURTHER)} further", span(further_gains), int(further_df.sum()), "", "")


def span(values):
    return f"{values.min():+.3f} to {values.max():+.3f}"


def simulated(kind, n=100_000, p=10, K=4, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, p))
    slopes = rng.normal(size=(K, p))
    odds = X[:, :2] @ rng.normal(size=(2, K)) if kind == "concomitant" else np.log(np.arange(2, K + 2))
    classes = (odds + rng.gumbel(size=(n, K))).argmax(axis=1)
    eta = (X * slopes[classes]).sum(axis=1) + rng.normal(size=K)[classes]
    y = rng.poisson(np.exp(1.5 + 0.25 * eta)) if kind == "poisson" else eta + rng.normal(size=n)
    return pd.DataFrame(X).add_prefix("x"), y


def timed(model, *data):
    """The processor time of one start on one thread, and its model, for the median of five seeds."""
    runs = []
    for seed in range(6):  # the first also loads the kernels
        fresh = clone(model).set_params(n_init=1, n_jobs=1, random_state=seed)
        started = time.process_time()
        fresh.fit(*data)
        runs.append((time.process_time() - started, fresh))
    return sorted(runs[1:], key=lambda run: run[0])[2]


def speed(_):
    print_header(
        "model",
        "flexmix, s (iterations)",
        "ours, s",
        "ratio",
        "ratio with `validate=False`",
        "log-likelihood, ours less its",
    )
    cases = {
        "gaussian": ("", {}),
        "poisson": (f", model = FLXMRglm({POISSON})", {"family": "poisson"}),
        "concomitant": (", concomitant = FLXPmultinom(~ x0 + x1)", {"concomitant": ["x0", "x1"]}),
    }
    for kind, (extra, arguments) in cases.items():
        X, y = simulated(kind)
        peer_seconds, n_iter, log_likelihood = in_r(
            X.assign(y=y),
            "library(flexmix); set.seed(1); "
            f"t <- system.time(m <- flexmix(y ~ ., data = d, k = 4{extra})); "
            "result <- c(t[1] + t[2], m@iter, logLik(m))",
        )
        seconds, model = timed(LatentClassRegressor(4, **arguments), X, y)
        unvalidated = timed(LatentClassRegressor(4, validate=False, **arguments), X, y)[0]
        print_row(
            kind,
            f"{peer_seconds:.1f} ({n_iter})",
            round(seconds, 3),
            round(peer_seconds / seconds, 1),
            round(peer_seconds / unvalidated, 1),
            f"{model.log_likelihood_ - log_likelihood:+.2f}",
        )


def coverage(_, n_tables=400):
    print_header("family", "coverage of 95% intervals: least, mean and most over the coefficients")
    truth = np.array([2, 0.8, 0.3, -0.8, -0.7, 1.0])
    for family in ("gaussian", "poisson"):
        covered = []
        for seed in range(n_tables):
            rng = np.random.default_rng(seed)
            x, c = rng.uniform(-1.5, 1.5, size=(2, 600))
            second = rng.random(600) < softmax([0 * c, truth[4] + truth[5] * c], axis=0)[1]
            eta = np.where(second, truth[2] + truth[3] * x, truth[0] + truth[1] * x)
            y = rng.poisson(np.exp(eta)) if family == "poisson" else eta + 0.5 * rng.normal(size=600)
            model = LatentClassRegressor(2, family=family, features=[0], concomitant=[1], n_init=8, validate=False)
            table = model.fit(np.column_stack([x, c]), y).coefficient_table()
            covered.append((table["lower"] < truth) & (truth < table["upper"]))
        shares = np.mean(covered, axis=0)
        print_row(family, f"{shares.min():.1%}, {shares.mean():.1%}, {shares.max():.1%}")


def shops_table(family, n_classes, spread, seed, n=4800, n_shops=200):
    rng = np.random.default_rng(seed)
    shop = rng.integers(n_shops, size=n)
    x, z = rng.normal(size=(2, n))
    is_second = (rng.random(n) < 0.4) & (n_classes > 1)
    eta = np.where(is_second, 2 - 1.5 * x, 1.5 * x) + 0.5 * z + spread * rng.normal(size=n_shops)[shop]
    y = rng.poisson(np.exp(0.5 + eta / 2)) if family == "poisson" else eta + rng.normal(size=n)
    return pd.DataFrame({"x": x, "z": z, "shop": [f"s{each}" for each in shop]}), y


def levels(_, n_tables=3, n_rows=800):
    """200 levels of four rows each. Each cell has the default's figure, and then that of `shared=["shop"]`."""
    print_header("family, classes, sd of effects", "BIC's choices", "MSE of new rows", "their mean log density", "s")
    cases = [("gaussian", 1, 0), ("gaussian", 1, 0.7), ("gaussian", 2, 0.7), ("gaussian", 2, 2), ("poisson", 2, 0.7)]
    for family, n_classes, spread in cases:
        choices, figures = [], []
        for shared in (None, ["shop"]):
            found = []
            for seed in range(n_tables):
                X, y = shops_table(family, n_classes, spread, seed)
                model = LatentClassRegressor(range(1, 4), family=family, shared=shared, n_init=8, validate=False)
                started = time.process_time()
                model.set_params(n_jobs=1).fit(X[:n_rows], y[:n_rows])
                seconds = time.process_time() - started
                error = np.mean((model.predict(X[n_rows:]) - y[n_rows:]) ** 2)
                found.append((model.n_clusters_, error, model.log_density(X[n_rows:], y[n_rows:]).mean(), seconds))
            choices.append(" ".join(str(each[0]) for each in found))
            figures.append([f"{mean:.2f}" for mean in np.mean(found, axis=0)[1:]])
        print_row(f"{family}, {n_classes}, {spread}", "; ".join(choices), *map("; ".join, zip(*figures, strict=True)))


def growth_table(n_groups, seed=0):
    """Three classes of straight lines over six visits, each person with a level and a slope of their own."""
    rng = np.random.default_rng(seed)
    person = np.repeat(np.arange(n_groups), 6)
    t = np.tile(np.arange(6.0), n_groups)
    slopes = rng.choice([1.5, 0, -1.5], n_groups, p=[0.5, 0.3, 0.2]) + 0.25 * rng.normal(size=n_groups)
    levels = 10 + 2 * rng.normal(size=n_groups)
    return pd.DataFrame({"id": person, "t": t, "y": levels[person] + slopes[person] * t + rng.normal(size=len(t))})


def growth(_):
    print_header(
        "random effects",
        "people",
        "flexmix, s (iterations)",
        "ours, s",
        "ratio",
        "log-likelihood, ours less its",
        "df, ours and its",
    )
    for effects, n_groups in (("1", 500), ("1 + t", 500)):
        table = growth_table(n_groups)
        peer_seconds, n_iter, log_likelihood, df = in_r(
            table,
            "library(flexmix); set.seed(1); t <- system.time(m <- flexmix(. ~ . | id, data = d, k = 3, "
            f"model = FLXMRlmm(y ~ t, random = ~ {effects}))); result <- c(t[1] + t[2], m@iter, logLik(m), m@df)",
        )
        seconds, model = timed(LatentClassRegressor(3, formula=f"y ~ t + ({effects} | id)"), table)
        print_row(
            f"`{effects}`",
            n_groups,
            f"{peer_seconds:.1f} ({n_iter})",
            round(seconds, 3),
            round(peer_seconds / seconds, 1),
            f"{model.log_likelihood_ - log_likelihood:+.2f}",
            f"{model.n_parameters_}, {df}",
        )


def further_optima(folder):
    for name, K, formula, arguments, data, log_likelihood, df in FURTHER:
        table = pd.read_csv(folder / "mixtures" / f"{name}.csv")
        items = ", ".join(f"`{column}`" for column in table if column != "Freq")
        data = data | {"sample_weight": table.get("Freq")}
        model = LatentClassRegressor(K, formula=formula.replace("items", items), validate=False, **arguments)
        model.fit(table, **data)
        yield model.log_likelihood_ - log_likelihood, model.n_parameters_ == df
