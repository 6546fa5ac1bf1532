"""LatentClassRegressor beside R's flexmix, which must be installed with jsonlite.

`speed` times both on one thread, `optima` compares eleven classic models, and `coverage` needs no R.
"""

import time

import numpy as np
import pandas as pd
from common import in_r, print_header, print_row
from scipy.special import softmax

from clusterwise import LatentClassRegressor
from clusterwise._latent.kernels import gaussian_pass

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


def optima(folder):
    print_header(
        "model",
        "ours less flexmix's best",
        "df, ours and its",
        "seeds of 20 at the best: ours",
        "flexmix",
        "standard errors over `refit`'s",
    )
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
        print_row(
            f"{name}: `{formula.replace('|', chr(92) + '|')}`",
            f"{ours[0] - peer['best'][0]:+.3f}",
            f"{models[0].n_parameters_}, {peer['df'][0]}",
            *hits,
            f"{ratios.min():.3f} to {ratios.max():.3f}",
        )


def simulated(kind, n=100_000, p=10, K=4, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, p))
    slopes = rng.normal(size=(K, p))
    odds = X[:, :2] @ rng.normal(size=(2, K)) if kind == "concomitant" else np.log(np.arange(2, K + 2))
    classes = (odds + rng.gumbel(size=(n, K))).argmax(axis=1)
    eta = (X * slopes[classes]).sum(axis=1) + rng.normal(size=K)[classes]
    y = rng.poisson(np.exp(1.5 + 0.25 * eta)) if kind == "poisson" else eta + rng.normal(size=n)
    return pd.DataFrame(X).add_prefix("x"), y


def speed(_):
    print_header(
        "model", "flexmix, s (iterations)", "ours, s", "ratio", "log-likelihood, ours less its", "two threads, s"
    )
    cases = {
        "gaussian": ("", {}),
        "poisson": (f", model = FLXMRglm({POISSON})", {"family": "poisson"}),
        "concomitant": (", concomitant = FLXPmultinom(~ x0 + x1)", {"concomitant": ["x0", "x1"]}),
    }
    for kind, (extra, arguments) in cases.items():
        X, y = simulated(kind)
        peer = in_r(
            X.assign(y=y),
            "library(flexmix); set.seed(1); "
            f"t <- system.time(m <- flexmix(y ~ ., data = d, k = 4{extra}))[3]; "
            "result <- c(t, m@iter, logLik(m))",
        )
        seconds = {}
        for n_jobs in (1, 2):
            for seed in range(6):  # the first also loads the kernels
                started = time.perf_counter()
                model = LatentClassRegressor(4, n_init=1, n_jobs=n_jobs, random_state=seed, **arguments).fit(X, y)
                seconds.setdefault(n_jobs, []).append((time.perf_counter() - started, model.log_likelihood_ - peer[2]))
        (one, gain), (two, _) = (np.median(runs[1:], axis=0) for runs in seconds.values())
        print_row(
            kind, f"{peer[0]:.1f} ({peer[1]})", round(one, 3), round(peer[0] / one, 1), f"{gain:+.2f}", round(two, 3)
        )
    A = np.random.default_rng(0).normal(size=(25, 12, 4000))
    started = time.perf_counter()
    for block in np.tile(np.arange(25), 40):
        gaussian_pass(A[block], np.ones(4000), A[0, :4, :12].copy() / 3, np.zeros(4))
    print(f"\nOne Gaussian iteration: {(time.perf_counter() - started) / 40 * 1000:.1f} ms")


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
