"""One class beside R's nlme, MASS, survival and glm, and mixtures beside flexmix and a plain optimiser.

fixtures/write_latent_oracles.R has the calls.
"""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import optimize, special, stats
from statsmodels.tools.numdiff import approx_fprime, approx_hess

from clusterwise import LatentClassRegressor, families

FIXTURES = Path(__file__).parents[1] / "fixtures"
TABLE = pd.read_csv(FIXTURES / "latent-oracles.csv")
IN_R = json.loads((FIXTURES / "latent-oracles.json").read_text())
# The formula, the estimator's arguments and those of fit.
MODELS = {
    "intercepts": ("growth ~ t + x + (1 | id)", {}, {}),
    "slopes": ("growth ~ t + x", {"random": ["t"]}, {"groups": "id"}),
    "slopes_alone": ("growth ~ t + x", {"random": "0 + t | id"}, {}),
    "probit": ("yes ~ x + t", {"family": "binomial", "link": "probit"}, {}),
    "cloglog": ("yes ~ x + t", {"family": "bernoulli", "link": "cloglog"}, {}),
    "identity": ("count ~ x + t", {"family": "poisson", "link": "identity"}, {}),
    "log": ("amount ~ x + t", {"link": "log"}, {}),
    "inverse": ("amount ~ x + t", {"family": "gamma", "link": "inverse"}, {}),
    "negative_binomial": ("wide ~ x + t", {"family": "negative_binomial"}, {}),
    "ordinal_logit": ("grade ~ x + t", {"family": "ordinal"}, {}),
    "ordinal_probit": ("grade ~ x + t", {"family": "ordinal", "link": "probit"}, {}),
    "ordinal_cloglog": ("grade ~ x + t", {"family": "ordinal", "link": "cloglog"}, {}),
    "limits": ("score ~ x + t", {"family": "censored"}, {}),
    "censoring": ("time ~ x + t", {"family": "censored"}, {"censoring": "lost"}),
    "choices": ("chosen ~ x + t", {"family": "conditional_logit"}, {"choice_sets": "set"}),
}
# R gives the expected information for these, which differs from the observed by chance.
EXPECTED_INFORMATION = {"probit", "cloglog", "identity", "log", "negative_binomial", "intercepts", "slopes"}


def fitted(name, n_clusters=1, **more):
    formula, arguments, data = MODELS[name]
    model = LatentClassRegressor(n_clusters, formula=formula, validate=False, tol=1e-12, **arguments, **more)
    return model.fit(TABLE, **data)


@pytest.mark.parametrize("name", MODELS)
def test_one_class_agrees_with_r(name):
    model = fitted(name)
    peer = IN_R[name]
    table = model.coefficient_table()
    table = table.iloc[np.argsort([model.formula.find(f" {term}") for term in table["term"]])]  # into R's order
    assert model.converged_
    assert model.log_likelihood_ == pytest.approx(peer["log_likelihood"], abs=1e-5)
    assert model.n_parameters_ == peer["df"]
    assert_allclose((table["estimate"] - peer["coef"]) / peer["se"], 0, atol=2e-3)
    assert_allclose(table["std_error"], peer["se"], rtol=0.1 if name in EXPECTED_INFORMATION else 5e-3)
    if "sigma" in peer:
        assert model.sigma_ == pytest.approx([peer["sigma"]], rel=1e-4)
    if "sigma_se" in peer:
        assert model.sigma_se_ == pytest.approx([peer["sigma_se"]], rel=1e-4)


@pytest.mark.parametrize("name", ["intercepts", "slopes", "slopes_alone"])
def test_random_effects_and_their_predictions_agree_with_nlme(name):
    model = fitted(name)
    assert_allclose(model.random_covariance_[0], IN_R[name]["covariance"], rtol=1e-3)
    assert_allclose(model.predict(TABLE, groups="id"), IN_R[name]["fitted"], atol=1e-3)


@pytest.mark.parametrize("name", ["ordinal_logit", "ordinal_probit", "ordinal_cloglog"])
def test_the_probabilities_of_grades_agree_with_polr(name):
    assert_allclose(fitted(name).predict(TABLE[:5]), IN_R[name]["fitted"], atol=1e-4)


def test_a_growth_mixture_agrees_with_flexmix():
    model = LatentClassRegressor(2, formula="two ~ t + (1 | id)", n_init=8, validate=False).fit(TABLE)
    assert model.log_likelihood_ == pytest.approx(IN_R["growth_mixture"]["log_likelihood"], abs=1e-3)
    assert model.n_parameters_ == IN_R["growth_mixture"]["df"]


def check_against(model, log_likelihoods, estimates, errors):
    """The estimates maximise the sum of these units' log-likelihoods, and its Hessian gives their errors."""

    def loss(values):
        return -log_likelihoods(values).sum()

    assert model.log_likelihood_ == pytest.approx(-loss(estimates), abs=1e-6)
    assert model.n_parameters_ == len(estimates)
    assert loss(estimates) - optimize.minimize(loss, estimates, options={"maxiter": 3}).fun < 1e-4
    covariance = np.linalg.inv(approx_hess(estimates, loss))
    if model.standard_errors == "sandwich":
        scores = approx_fprime(estimates, log_likelihoods, centered=True)
        covariance = covariance @ scores.T @ scores @ covariance
    assert_allclose(errors, np.sqrt(covariance.diagonal()), rtol=5e-3)
    return covariance


def free_estimates(model):
    """The coefficients, then each class's parameters without the first class's weight."""
    table = pd.concat([model.coefficient_table(), model.parameter_table()[1:]])
    return table["estimate"].to_numpy(), table["std_error"].to_numpy()


@pytest.mark.parametrize("standard_errors", ["observed", "sandwich"])
def test_a_mixture_with_random_slopes_beside_the_plain_likelihood(standard_errors):
    rng = np.random.default_rng(0)
    t = np.arange(5.0)
    W = np.column_stack([np.ones(5), t])
    Y = (rng.normal(size=(120, 2)) * [2, 0.5] + np.where(np.arange(120)[:, None] % 3, [5, 2], [9, -1])) @ W.T
    Y += rng.standard_t(8, size=Y.shape)
    model = LatentClassRegressor(2, random="x0", n_init=8, tol=1e-12, validate=False, standard_errors=standard_errors)
    model.fit(np.tile(t, 120)[:, None], Y.ravel(), groups=np.repeat(np.arange(120), 5))

    def of_class(line, sigma, level, slope, correlation):
        effects = np.outer([level, slope], [level, slope]) * [[1, correlation], [correlation, 1]]
        return stats.multivariate_normal(W @ line, W @ effects @ W.T + sigma**2 * np.eye(5)).logpdf(Y)

    def log_likelihoods(p):
        return np.logaddexp(np.log(1 - p[8]) + of_class(p[:2], *p[4:8]), np.log(p[8]) + of_class(p[2:4], *p[9:]))

    estimates, errors = free_estimates(model)
    covariance = check_against(model, log_likelihoods, estimates, errors)
    kept = np.delete(np.arange(14), 4)
    scale = np.outer(errors, errors)
    assert_allclose(model.covariance_.to_numpy()[np.ix_(kept, kept)] / scale, covariance / scale, atol=0.01)
    contrast = np.eye(13)[1] - np.eye(13)[3]
    statistic = (contrast @ estimates) ** 2 / (contrast @ covariance @ contrast)
    assert model.wald_test("x0") == pytest.approx({"statistic": statistic, "df": 1, "p_value": 0}, rel=0.01, abs=1e-9)


def test_targets_of_different_families_beside_the_plain_likelihood():
    rng = np.random.default_rng(0)
    x = rng.normal(size=400)
    sign = np.where(np.arange(400) % 3, 1, -1)
    Y = pd.DataFrame(
        {
            "spend": 100 + 20 * sign + 5 * x + 10 * rng.normal(size=400),
            "visits": rng.poisson(np.exp(1 + 0.5 * sign * x)),
            "shop": np.array(list("abc"))[(np.outer(sign, [0, 0.5, -0.5]) + rng.gumbel(size=(400, 3))).argmax(axis=1)],
        }
    )
    model = LatentClassRegressor(2, family=["gaussian", "poisson", "multinomial"], n_init=8, tol=1e-12, validate=False)
    model.fit(x[:, None], Y)
    shop = Y["shop"].map(list("abc").index)

    def of_class(coef, sigma):
        spend, visits, *odds = coef.reshape(4, 2) @ [np.ones(400), x]
        by_shop = special.log_softmax([0 * x, *odds], axis=0)[shop, np.arange(400)]
        return stats.norm.logpdf(Y["spend"], spend, sigma) + stats.poisson.logpmf(Y["visits"], np.exp(visits)) + by_shop

    def log_likelihoods(p):
        return np.logaddexp(np.log(1 - p[17]) + of_class(p[:8], p[16]), np.log(p[17]) + of_class(p[8:16], p[18]))

    check_against(model, log_likelihoods, *free_estimates(model))
    assert model.levels_ == ["spend", "visits", "shop = a", "shop = b", "shop = c"]
    assert_allclose(model.predict(x[:, None])[:, 2:].sum(axis=1), 1)


@pytest.mark.parametrize("has_equation", [False, True])
def test_the_zero_inflated_negative_binomial_beside_the_plain_likelihood(has_equation):
    rng = np.random.default_rng(0)
    x, z = rng.normal(3, 1, size=(2, 600))
    y = rng.negative_binomial(3, 3 / (3 + np.exp(0.5 * x))) * (rng.random(600) > special.expit(z - 4))
    model = LatentClassRegressor(1, family="zero_inflated_negative_binomial", features=[0], tol=1e-12, validate=False)
    model.set_params(zero_features=[1] if has_equation else None).fit(np.column_stack([x, z]), y)

    def log_likelihoods(p):
        share = special.expit(p[2] + p[3] * z) if has_equation else p[2]
        counted = stats.nbinom.pmf(y, p[-1], p[-1] / (p[-1] + np.exp(p[0] + p[1] * x)))
        return np.log(share * (y == 0) + (1 - share) * counted)

    check_against(model, log_likelihoods, *free_estimates(model))


def test_constraints_beside_the_plain_likelihood():
    rng = np.random.default_rng(0)
    x = rng.normal(2, 1, size=450)
    y = np.choose(np.arange(450) % 3, [3 * x, 8 + 3 * x, 0 * x]) + rng.normal(size=450)
    model = LatentClassRegressor(constraints={"x0": ["a", "a", 0], "(intercept)": [1, 2, 1]}, tol=1e-12, validate=False)
    model.set_params(equal_variances=True, n_init=12).fit(x[:, None], y)
    assert (model.coef_[0, 0], model.coef_[2, 0], model.intercept_[0]) == (model.coef_[1, 0], 0, model.intercept_[2])

    def log_likelihoods(p):
        means = np.array([p[0] + p[2] * x, p[1] + p[2] * x, p[0] + 0 * x])
        return np.log([1 - p[4] - p[5], p[4], p[5]] @ stats.norm.pdf(y, means, p[3]))

    estimates = np.r_[model.intercept_[:2], model.coef_[0], model.sigma_[0], model.weights_[1:]]
    errors = np.r_[model.intercept_se_[:2], model.coef_se_[0], model.sigma_se_[0], model.weights_se_[1:]]
    check_against(model, log_likelihoods, estimates, errors)
    assert_allclose(estimates[:3], [0, 8, 3], atol=0.3)
    assert model.wald_test("x0")["df"] == 1


def test_sandwich_errors_of_groups_agree_with_statsmodels():
    model = LatentClassRegressor(1, formula="wide ~ x | id", family="poisson", standard_errors="sandwich")
    peer = sm.Poisson.from_formula("wide ~ x", TABLE).fit(
        disp=0, cov_type="cluster", cov_kwds={"groups": TABLE["id"], "use_correction": False}
    )
    assert_allclose(model.fit(TABLE).coefficient_table()["std_error"], peer.bse, rtol=1e-4)


def test_a_censored_prediction_is_the_mean_of_what_is_recorded():
    model = LatentClassRegressor(1, formula="score ~ x", family=families.Censored(45, 85), validate=False).fit(TABLE)
    value = stats.norm(model.intercept_[0] + model.coef_[0, 0] * TABLE["x"][0], model.sigma_[0])
    assert model.predict(TABLE[:1])[0] == pytest.approx(value.expect(lambda y: np.clip(y, 45, 85)), rel=1e-5)


@pytest.mark.parametrize(
    ("level", "pace", "random", "boundary"),
    [
        (0, 0, "1", ("sd of random (intercept)", 0)),
        (1, 0.5, "1 + t", ("correlation of random (intercept) and t", 1)),
        (1, -0.5, "1 + t", ("correlation of random (intercept) and t", -1)),
        (0, 0, "0 + t", ("sd of random t", 0)),
        (1, 0, "1", None),
    ],
)
def test_a_singular_fit_is_noted_and_shows_its_boundary(level, pace, random, boundary):
    rng = np.random.default_rng(0)
    t = np.arange(5.0)
    line = np.vander(t, 2)
    noise = rng.normal(size=(40, 5)) @ (np.eye(5) - line @ np.linalg.pinv(line))  # it gives no one a line of their own
    y = rng.normal(size=(40, 1)) * (level + pace * t) + t + noise
    table = pd.DataFrame({"id": np.repeat(np.arange(40), 5), "t": np.tile(t, 40), "y": y.ravel()})
    model = LatentClassRegressor(1, formula=f"y ~ t + ({random} | id)", validate=False).fit(table)
    assert ("singular" in " ".join(model.summary()["notes"])) == bool(boundary)
    if boundary:
        name, value = boundary
        assert model.summary()["clusters"][0]["parameters"][name] == pytest.approx(value, abs=0.01)
