"""Latent class regression: mathematical facts, oracles and hard inputs."""

import json

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special, stats
from statsmodels.tools.numdiff import approx_hess
from support import crossing_lines, reference_data, two_regimes

from clusterwise import ClusterwiseWarning, InputError, LatentClassRegressor, families, load
from clusterwise._data.rows import Rows
from clusterwise._latent.design.terms import Roles, fit_structure
from clusterwise._latent.families.joint import FAMILIES
from clusterwise._latent.fitting.search import MixtureSearch, single_class


def quick(n_clusters=2, **arguments):
    return LatentClassRegressor(n_clusters, **{"n_init": 12, "validate": False, **arguments})


def two_classes(family, n=900, seed=0):
    """Classes whose linear predictors are 2 + 0.8 x and 0.3 - 0.8 x, with a second column that does nothing."""
    rng = np.random.default_rng(seed)
    X, second = rng.uniform(-1.5, 1.5, size=(n, 2)), rng.random(n) < 0.35
    eta = np.where(second, 0.3 - 0.8 * X[:, 0], 2 + 0.8 * X[:, 0])
    draws = {
        "gaussian": eta + 0.3 * rng.normal(size=n),
        "student_t": eta + 0.2 * rng.standard_t(4, n),
        "gamma": rng.gamma(20, np.exp(eta) / 20),
        "poisson": rng.poisson(np.exp(eta)),
        "negative_binomial": rng.negative_binomial(15, 15 / (15 + np.exp(eta))),
        "zero_inflated_poisson": rng.poisson(np.exp(eta)) * (rng.random(n) > 0.15),
        "binomial": rng.binomial(40, special.expit(eta)),
    }
    return X, draws[family], {"trials": 40} if family == "binomial" else {}


SINGLE = ["gaussian", "student_t", "gamma", "poisson", "negative_binomial", "zero_inflated_poisson", "binomial"]


@pytest.mark.parametrize(
    "family",
    [families.Gaussian(2), families.StudentT(), families.Gamma(), families.NegativeBinomial(), families.Multinomial(3)],
    ids=repr,
)
def test_derivatives_agree_with_differences(family):
    rng = np.random.default_rng(0)
    y = family.response(
        rng.integers(1, 6, size=(9, getattr(family, "n_levels", family.n_predictors))) * 1.0, np.ones(9)
    )
    theta = list(0.5 * rng.normal(size=(family.n_predictors + len(family.extras), 2, 9)))
    (first, second), (slow_first, slow_second) = (
        family.derivatives(y, *theta),
        families.Family.derivatives(family, y, *theta),
    )
    assert_allclose(first, slow_first, rtol=1e-5, atol=1e-5)
    for pair, values in slow_second.items():
        assert_allclose(second.get(pair, 0) + 0 * values, values, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("family", SINGLE)
def test_each_family_recovers_its_classes_and_covers(family, tmp_path):
    X, y, extras = two_classes(family)
    quick(family=family, features=[0]).fit(X, y, **extras).save(tmp_path / "m.cw")
    model = load(tmp_path / "m.cw")
    assert_allclose(np.column_stack([model.intercept_, model.coef_]), [[2, 0.8, 0], [0.3, -0.8, 0]], atol=0.2)
    assert model.log_density(X, y, **extras).sum() == pytest.approx(model.log_likelihood_, abs=8)
    drawn, classes = model.simulate(np.tile(X, (4, 1)), random_state=0, **extras)
    assert (classes == 0).mean() == pytest.approx(model.weights_[0], abs=0.03)
    assert drawn.mean() == pytest.approx(model.predict(X, **extras).mean(), rel=0.05)
    lower, upper = model.predict_interval(X, 0.8, **extras).T
    assert ((lower < y) & (y < upper)).mean() - 0.03 < 0.8 < ((lower <= y) & (y <= upper)).mean() + 0.03


@pytest.mark.parametrize(
    ("family", "oracle"),
    [
        (
            "gaussian",
            lambda y, X: sm.OLS(y, X).fit(cov_type="fixed scale", cov_kwds={"scale": np.var(sm.OLS(y, X).fit().resid)}),
        ),
        ("poisson", lambda y, X: sm.Poisson(y, X).fit(disp=0)),
        ("negative_binomial", lambda y, X: sm.NegativeBinomial(y, X).fit(disp=0, gtol=1e-9, maxiter=500)),
        ("zero_inflated_poisson", lambda y, X: sm.ZeroInflatedPoisson(y, X).fit(disp=0, gtol=1e-9, maxiter=500)),
        ("binomial", lambda y, X: sm.GLM(np.column_stack([y, 40 - y]), X, sm.families.Binomial()).fit()),
    ],
)
@pytest.mark.filterwarnings("ignore")
def test_one_class_agrees_with_statsmodels(family, oracle):
    X, y, extras = two_classes(family, 300)
    model, peer = quick(1, family=family, tol=1e-12).fit(X, y, **extras), oracle(y, sm.add_constant(X))
    table, own = model.coefficient_table(), slice(1, 4) if family.startswith("zero") else slice(3)
    assert model.log_likelihood_ == pytest.approx(peer.llf, abs=1e-4)
    assert_allclose(table["estimate"], peer.params[own], atol=1e-4)
    assert_allclose(table["std_error"], peer.bse[own], rtol=0.02 if family.startswith("zero") else 1e-3)


def test_multinomial_agrees_with_statsmodels():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(300, 2))
    y = np.array(["a", "b", "c"])[(X @ rng.normal(size=(2, 3)) + rng.gumbel(size=(300, 3))).argmax(axis=1)]
    model, peer = quick(1, family="multinomial").fit(X, y), sm.MNLogit(y, sm.add_constant(X)).fit(disp=0)
    assert model.log_likelihood_ == pytest.approx(peer.llf)
    assert_allclose(model.predict(X), peer.predict(), atol=1e-5)
    assert_allclose(model.coef_se_[0], peer.bse[1:].T, rtol=1e-3)


def test_standard_errors_come_from_the_hessian_of_the_plain_likelihood():
    rng = np.random.default_rng(0)
    subject, (x, s), c = np.repeat(np.arange(80), 3), rng.normal(3, 2, size=(2, 240)), rng.normal(1, 1, size=80)
    second = (rng.random(80) < special.expit(c - 1.5))[subject]
    y = np.where(second, 2 - x, x) + 0.5 * s + 3 * rng.normal(size=240)
    model = quick(shared=[1], concomitant=[2], features=[0], equal_variances=True, tol=1e-13)
    model.fit(np.column_stack([x, s, c[subject]]), y, groups=subject)

    def log_likelihood(p):
        own = [stats.norm.logpdf(y, a + b * x + p[4] * s, p[7]).reshape(80, 3).sum(axis=1) for a, b in (p[:2], p[2:4])]
        odds = p[5] + p[6] * c
        return np.logaddexp(own[0] + special.log_expit(-odds), own[1] + special.log_expit(odds)).sum()

    table = model.coefficient_table()
    at = np.append(table["estimate"], model.sigma_[0])
    assert (model.log_likelihood_, model.n_parameters_) == (pytest.approx(log_likelihood(at)), 8)
    assert_allclose(
        table["std_error"], np.linalg.inv(-approx_hess(at, log_likelihood)).diagonal()[:7] ** 0.5, rtol=1e-3
    )


@pytest.mark.parametrize("family", ["gaussian", "poisson", "student_t"])
def test_the_likelihood_never_falls(family):
    X, y, _ = two_classes(family, 200)
    rows, rng = Rows(X, y * 1.0, np.ones(200), np.zeros(2, int)), np.random.default_rng(0)
    structure = fit_structure(rows, Roles(FAMILIES[family], own=(0,), concomitant=(1,)))
    batch, likelihood = structure.batch(rows), structure.likelihood
    start = single_class(likelihood, batch) + 0.5 * rng.normal(size=(3, 1))
    history = MixtureSearch(tol=0, max_iter=90).climb(likelihood, batch, start, rng).history
    assert np.all(np.diff(history) > -1e-9)
    assert history[-1] > history[1] + 10


@pytest.mark.parametrize("algorithm", ["cem", "sem"])
def test_the_other_algorithms_come_close(algorithm):
    X, y, _ = two_classes("gaussian")
    best = quick().fit(X, y).log_likelihood_
    assert best - 5 < quick(algorithm=algorithm).fit(X, y).log_likelihood_ < best


def test_crossing_lines_for_every_seed():
    x, y, _ = crossing_lines()
    reached = [
        LatentClassRegressor(2, validate=False, random_state=seed).fit(x, y).log_likelihood_ for seed in range(6)
    ]
    assert np.ptp(reached) < 1e-3
    model = LatentClassRegressor().fit(x, y)
    assert model.n_clusters_ == model.criteria_["bic"].idxmin() == 2
    assert model.criteria_["cv"][2] < model.criteria_["cv"][1]
    assert "cannot be recognised from X" in " ".join(model.summary()["notes"][:2])
    assert_allclose(model.predict_membership(x[:1])[0], model.weights_)
    ((lower, upper),) = model.predict_interval([[2.0]])
    assert lower < -4 < 4 < upper
    assert_array_equal(model.posterior(x, y).argmax(axis=1), model.labels_)


def test_many_exact_zeros_meet_the_floor():
    rng = np.random.default_rng(0)
    x = rng.uniform(1, 3, size=(400, 1))
    model = quick().fit(x, np.where(np.arange(400) < 160, 0, 2 * x[:, 0] + 0.3 * rng.normal(size=400)))
    assert_allclose(model.weights_, [0.6, 0.4], atol=1e-3)
    assert np.isfinite(model.log_likelihood_)
    assert "at the variance floor" in " ".join(model.summary()["notes"])


def test_a_small_class_is_kept():
    rng = np.random.default_rng(0)
    x, odd = rng.uniform(size=(1000, 1)), np.arange(1000) < 30
    y = np.where(odd, 5 - 2 * x[:, 0], x[:, 0]) + 0.1 * rng.normal(size=1000)
    assert_array_equal(LatentClassRegressor(validate=False).fit(x, y).labels_, odd)


def test_a_flag_that_is_constant_in_one_class():
    X, y, regime = two_regimes()
    flag = np.where(regime == 0, np.arange(len(y)) % 2, 0)
    model = quick().fit(np.column_stack([X[:, 1:], flag]), y + 3 * flag + 50 * regime)
    assert model.coef_[:, 2] == pytest.approx([3, 0], abs=0.1)
    assert model.coef_[1, 2] == 0


def test_known_rows_fixed_proportions_and_penalties():
    X, y, _ = two_classes("gaussian")
    free = quick().fit(X, y)
    flipped = quick().fit(X, y, known=np.where(np.arange(900) < 60, 1 - free.labels_, -1))
    assert_allclose(flipped.coef_, free.coef_[::-1], atol=0.02)
    fixed = quick("auto", proportions=[0.5, 0.5]).fit(X, y)
    assert (fixed.weights_.tolist(), fixed.n_parameters_) == ([0.5, 0.5], free.n_parameters_ - 1)
    sparse = quick(penalty="lasso", alpha=150).fit(X, y)
    assert_array_equal(sparse.coef_ != 0, [[True, False]] * 2)
    assert np.abs(quick(penalty="ridge", alpha=500).fit(X, y).coef_[:, 0]).sum() < 0.95 * np.abs(free.coef_[:, 0]).sum()


def test_several_targets():
    X, y, _ = two_classes("gaussian")
    model = quick().fit(X, np.column_stack([y, 100 * X[:, 1] + np.random.default_rng(1).normal(size=900)]))
    assert_allclose(model.sigma_, [[0.3, 1]] * 2, rtol=0.15)
    assert (model.coef_.shape, model.predict_interval(X).shape) == ((2, 2, 2), (900, 2, 2))


def test_an_offset_and_a_seen_group():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"x": rng.normal(size=300), "hours": rng.uniform(1, 9, 300), "who": np.arange(300) // 5})
    y = rng.poisson(table["hours"] * np.exp(np.where(table["who"] % 3, 0.5, 2) + 0.3 * table["x"]))
    by_name = quick(family="poisson").fit(table, y, groups="who", offset="log(hours)")
    by_value = quick(family="poisson").fit(table[["x"]], y, groups=table["who"], offset=np.log(table["hours"]))
    assert_allclose(by_name.predict(table), by_value.predict(table, offset=np.log(table["hours"])), rtol=1e-4)
    assert np.var(y - by_name.predict(table, groups="who")) < 0.2 * np.var(y - by_name.predict(table))
    with pytest.raises(InputError, match="fitted with an offset"):
        by_value.predict(table)


def test_the_bootstrap_matches_classes_and_the_test_has_power():
    rng = np.random.default_rng(0)
    x = rng.uniform(-3, 3, size=(200, 1))
    y = np.where(np.arange(200) % 2, 2, -2) * x[:, 0] + 0.5 * rng.normal(size=200)
    model = quick().fit(x, y)
    assert_allclose(model.bootstrap(x, y, 60)["std_error"], model.coefficient_table()["std_error"], rtol=0.4)
    assert quick(1).fit(x, y).likelihood_ratio_test(x, y, 19)["p_value"] == 0.05
    tests = [quick(1).fit(x, noise).likelihood_ratio_test(x, noise, 9) for noise in rng.normal(size=(5, 200))]
    assert np.mean([test["p_value"] for test in tests]) > 0.25


def test_few_distinct_points_get_hennigs_warning():
    rng = np.random.default_rng(0)
    with pytest.warns(ClusterwiseWarning, match="Hennig"):
        quick().fit(np.arange(100)[:, None] % 2, 4 * rng.integers(2, size=100) + rng.normal(size=100))


@pytest.mark.parametrize(
    ("family", "message"), [("poisson", "row 1"), ("binomial", "give the trials"), ("gauss", "'gaussian'")]
)
def test_an_impossible_target_is_named(family, message):
    with pytest.raises(InputError, match=message):
        quick(family=family).fit(*crossing_lines()[:2])


@pytest.fixture
def table():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(
        {
            "a": rng.uniform(1, 3, 90),
            "b.c": rng.normal(size=90),
            "g": np.resize(list("vuw"), 90),
            "k": np.arange(90) % 2,
        }
    )
    return table.assign(y=rng.uniform(1, 2, 90))


@pytest.mark.parametrize(
    ("ours", "patsy"),
    [
        ("y ~ .", "y ~ a + Q('b.c') + g + k"),
        ("log(y) ~ a * g - a:g + I(-a^2 / 2)", "np.log(y) ~ a + g + I(a**2)"),
        ("y ~ g * log(a) + factor(k):`b.c`", "y ~ g * np.log(a) + C(k):Q('b.c')"),
        ("y ~ (a + b.c + k)^2 - 1", "y ~ (a + Q('b.c') + k)**2 - 1"),
        ("y ~ poly(a, 3, raw = TRUE) + offset(b.c)", "I(y - Q('b.c')) ~ a + I(a**2) + I(a**3)"),
        ("y ~ 1", "y ~ 1"),
    ],
)
def test_formulas_mean_what_they_do_in_r(table, ours, patsy, tmp_path):
    quick(1, formula=ours).fit(table).save(tmp_path / "m.cw")
    model, peer = load(tmp_path / "m.cw"), sm.OLS.from_formula(patsy, table).fit()
    assert (model.log_likelihood_, model.n_parameters_) == (pytest.approx(peer.llf), len(peer.params) + 1)
    assert_allclose(
        model.predict(table.drop(columns="y")) - ("offset" in ours) * table["b.c"], peer.fittedvalues, atol=1e-5
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("y ~ aa", "did you mean 'a'"),
        ("y ~ a +", "its end"),
        ("y ~ open(a)", "cannot compute"),
        ("y ~ log(b.c)", "undefined"),
        ("y ~ y", "both sides"),
    ],
)
def test_a_bad_formula_gets_its_cause(table, text, message):
    with pytest.raises(InputError, match=message):
        quick(1, formula=text).fit(table)


def test_the_command_line(cli, table):
    table.assign(n=9, hits=np.arange(90) % 7, who=np.arange(90) // 3, y=table["y"].mask(table.index == 3)).to_csv(
        "t.csv", index=False
    )
    fit = ["fit", "t.csv", "--method", "latent", "--clusters", "2", "--starts", "4", "--json", "--out", "m.cw"]
    summary = json.loads(cli(*fit, "--formula", "y ~ log(a) | who", "--shared", "g", "--concomitant", "K")[1])
    assert (summary["n_rows"], summary["n_parameters"]) == (89, 10)
    assert (
        cli("predict", "m.cw", "t.csv", "--interval", "0.9", "--seen-groups")[1]
        .splitlines()[0]
        .endswith("cluster,lower,upper")
    )
    summary = json.loads(
        cli(*fit, *["--target", "hits", "--family", "binomial", "--trials", "n", "--features", "a", "--offset", "b.c"])[
            1
        ]
    )
    assert summary["clusters"][0]["equation"]["text"].startswith("logit(hits) = ")
    assert cli(*fit, *["--target", "g", "--family", "multinomial", "--features", "a", "--group", "who"])[0] == 0
    assert "prediction_u,prediction_v,prediction_w" in cli("predict", "m.cw", "t.csv")[1]


def test_an_offset_is_printed_and_the_target_cannot_come_in_by_the_back_door(table):
    model = quick(1, formula="y ~ a + offset(log(a))").fit(table)
    assert model.summary()["clusters"][0]["equation"]["text"].endswith("* a + log(a)")
    with pytest.raises(InputError, match="both sides"):
        quick(formula="cbind(y, a) ~ k", concomitant=["y"]).fit(table)
    with pytest.raises(InputError, match="left side"):
        model.fit(table, table["a"])


def test_weights_that_are_shares_choose_as_counts_do():
    x, y, _ = crossing_lines()
    counts = quick(range(1, 4), standard_errors="sandwich").fit(x, y)
    shares = quick(range(1, 4)).fit(x, y, np.full(300, 1 / 300))
    assert (shares.n_clusters_, shares.bic_) == (2, pytest.approx(counts.bic_))
    assert_allclose(shares.coef_se_, counts.coef_se_, rtol=1e-3)


def test_labels_of_classes_levels_and_successes(table):
    x, y, line = crossing_lines()
    assert_array_equal(quick("auto").fit(x, y, known=line + 1).labels_, line)
    assert quick(1, family="multinomial").fit(x, np.resize([10, 1, 2], 300)).levels_ == ["1", "2", "10"]
    by_label, by_flag = (quick(1, family="binomial").fit(x, each) for each in (np.where(line, "yes", "no"), line))
    assert_allclose(by_label.predict(x), by_flag.predict(x))
    only_a = quick(1, features=["a"]).fit(table[["k", "a"]], table["y"])
    assert (only_a.term_names_, only_a.coef_[0, 0], len(only_a.predict(table[["a"]]))) == (["k", "a"], 0, 90)


def test_a_class_of_ten_rows_and_six_coefficients_is_not_degenerate():
    table = reference_data("desarbo2005")
    assert_array_equal(quick(n_init=40).fit(table.iloc[:, :-1], table.iloc[:, -1]).labels_, np.arange(35) >= 25)


@pytest.mark.filterwarnings("ignore:Far outside")
@pytest.mark.parametrize("seed", range(4))
def test_a_small_table_learns_its_allocation_even_with_too_many_classes(seed):
    X, y, _ = two_regimes(1050, seed, noise=1.0)
    assert quick(4).fit(X[:50], y[:50]).score(X[50:], y[50:]) > 0.7


def test_duplicated_rows_count_in_the_criteria_and_get_a_note():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(100, 1))
    y = x[:, 0] + rng.normal(size=100)
    once, thrice = (LatentClassRegressor(1, validate=False).fit(np.tile(x, (n, 1)), np.tile(y, n)) for n in (1, 3))
    assert thrice.bic_ == pytest.approx(-6 * once.log_likelihood_ + 3 * np.log(300))
    assert "occurs 3 times" in thrice.summary().to_text()
    assert "occurs" not in once.summary().to_text()


@pytest.mark.parametrize(("pattern", "allocation"), [("none", "prior"), ("linear", "logistic"), ("product", "density")])
def test_the_allocation_follows_how_the_inputs_predict_the_class(pattern, allocation):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(3000, 3))
    is_second = {"none": rng.normal(size=3000), "linear": X[:, 0], "product": X[:, 0] * X[:, 1]}[pattern] > 0
    y = X[:, 2] + 8 * is_second + rng.normal(size=3000)
    # One line absorbs a step in X, so the fifth start, from k-means on the target, is needed to find those classes.
    model = LatentClassRegressor(2, n_init=5, validate=False).fit(X, y)
    assert np.sort(model.intercept_) == pytest.approx([0, 8], abs=0.7)
    assert model.summary()["allocation"] == allocation
