"""The search reaches the maximum on hard tables, and invents no class."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

from clusterwise import LatentClassRegressor, export
from clusterwise._data.rows import Rows
from clusterwise._latent.design.terms import Roles, fit_structure
from clusterwise._latent.families.joint import FAMILIES
from clusterwise._latent.fitting import search
from clusterwise._latent.fitting.louis import information
from clusterwise._latent.fitting.search import single_class

pytestmark = pytest.mark.filterwarnings("ignore::clusterwise.ClusterwiseWarning")


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def quick(n_clusters, **arguments):
    return LatentClassRegressor(n_clusters, **{"n_init": 8, "validate": False, "n_jobs": 1, **arguments})


def notes_of(model):
    return " ".join(model.summary()["notes"])


def two_lines(n, rng):
    """The likelihood, all the rows as a batch, a tenth of them, and their optimum."""
    X = rng.normal(size=(n, 2))
    y = np.where(rng.random(n) < 0.3, 1 - X[:, 0], X[:, 0]) + rng.normal(size=n)
    rows = Rows(X, y, rng.uniform(1, 2, n), np.zeros(2, int))
    structure = fit_structure(rows, Roles(FAMILIES["gaussian"], own=(0, 1)))
    likelihood = structure.likelihood
    batch = structure.batch(rows)
    sample = structure.batch(rows[: n // 10])
    runs = search.MixtureSearch(n_init=4).optima(likelihood, sample, single_class(likelihood, sample), 2, rng, 1)
    return likelihood, batch, sample, runs[0].parameters


def test_the_information_of_least_squares_is_that_of_any_component(rng):
    likelihood, batch, _, parameters = two_lines(1500, rng)
    quickly = information(batch, likelihood, parameters)
    slowly = information(batch, likelihood, parameters, with_spread=True)
    assert_allclose(quickly, slowly[:2], atol=1e-7)


def test_a_sample_shortens_the_climb_to_the_same_optimum(rng):
    likelihood, batch, sample, start = two_lines(20_000, rng)
    arguments = likelihood, batch, start, rng
    plain = search.MixtureSearch().climb(*arguments)
    stretched = search.MixtureSearch().climb(*arguments, sample=sample)
    assert stretched.converged
    assert stretched.objective == pytest.approx(plain.objective, abs=1e-3)
    assert len(stretched.history) < len(plain.history)


def test_a_step_that_fails_is_not_convergence(rng, monkeypatch):
    likelihood, batch, _, start = two_lines(1500, rng)
    monkeypatch.setattr(search, "accelerated_step", lambda problem, point, negligible: [point])
    assert not search.MixtureSearch().climb(likelihood, batch, start, rng).converged


def test_a_large_table_with_rare_levels_beats_its_true_parameters_in_memory_and_streamed(rng):
    n = 12_000
    level = rng.choice(9, n, p=[0.33] * 3 + [0.01 / 6] * 6)
    X = pd.DataFrame({"x": rng.normal(size=n), "g": np.array(list("abcdefghi"))[level]})
    means = np.exp(np.array([1.5 - 0.3 * X["x"], -0.7 + 0.3 * X["x"]]) + rng.normal(0, 0.3, 9)[level])
    y = rng.poisson(np.where(rng.random(n) < 0.4, *means))
    whole = quick(2, family="poisson").fit(X, y)
    streamed = quick(2, family="poisson").fit(X[:3000], y[:3000]).refine(X, y)
    assert (whole.converged_, streamed.converged_) == (True, True)
    assert whole.log_likelihood_ > np.log([0.4, 0.6] @ stats.poisson.pmf(y, means)).sum()
    assert streamed.log_likelihood_ == pytest.approx(whole.log_likelihood_, abs=1)


def test_more_classes_never_score_lower_on_a_large_table_of_groups(rng):
    person = np.repeat(np.arange(1200), 8)
    item = np.tile(np.arange(8), 1200)
    chances = np.array([[0.002, *[0.2] * 7], [0.02, *[0.6] * 7]])[person % 3 // 2, item]
    table = pd.DataFrame({"item": item, "id": person, "y": rng.random(9600) < chances})
    model = quick(range(1, 4), formula="y ~ factor(item) | id", family="binomial", n_init=2).fit(table)
    assert model.n_clusters_ == 2
    assert (np.diff(model.criteria_["log_likelihood"]) > -1e-3).all()


@pytest.mark.parametrize("column", ["x", "g"])
def test_gaps_invent_no_class_and_their_rows_are_still_predicted(column, rng):
    X = pd.DataFrame({"x": rng.normal(size=400), "g": rng.choice(list("abc"), 400)})
    y = 3 * X["x"] + X["g"].map({"a": 5, "b": -5, "c": 0}) + rng.normal(size=400)
    is_gap = rng.random(400) < 0.12
    X.loc[is_gap, column] = None
    model = quick(range(1, 3)).fit(X, y)
    complete = quick(1).fit(X[~is_gap], y[~is_gap])
    assert model.n_clusters_ == 1
    assert (model.log_likelihood_, model.bic_) == pytest.approx((complete.log_likelihood_, complete.bic_))
    assert f"leaves out {is_gap.sum()} rows" in notes_of(model)
    assert_allclose(model.predict(X), complete.predict(X), atol=0.2)
    namespace = {}
    exec(export(model, "python"), namespace)
    assert_allclose([namespace["score"](row)["prediction"] for row in X.to_dict("records")], model.predict(X))
    streamed = quick(1).fit(X[:200], y[:200]).refine(X, y)
    assert streamed.log_likelihood_ == pytest.approx(complete.log_likelihood_)


def test_the_gaps_of_a_column_of_ticks_are_a_level(rng):
    is_ticked = rng.random(100) < 0.5
    model = quick(1).fit(pd.DataFrame({"tick": np.where(is_ticked, "x", None)}), 5 * is_ticked + rng.normal(size=100))
    assert_allclose(model.predict(pd.DataFrame({"tick": ["x", None]})), [5, 0], atol=0.4)


@pytest.mark.parametrize("family", ["binomial", "multinomial", "ordinal", "poisson", "negative_binomial", "censored"])
def test_a_separated_level_stays_finite_and_is_named(family, rng):
    X = pd.DataFrame({"x": rng.normal(size=300), "g": np.resize(list("aaaabbbbc"), 300)})
    draws = {"binomial": rng.integers(2, size=300), "censored": np.maximum(X["x"] + rng.normal(size=300), 0)}
    model = quick(1, family=family).fit(X, draws.get(family, rng.integers(3, size=300)) * (X["g"] != "c"))
    assert model.converged_
    assert np.abs(model.coef_).max() < 30
    assert "separation by '[g = c]' in" in notes_of(model)


def test_separation_is_named_in_the_concomitant_model_and_only_where_it_is(rng):
    x = rng.normal(size=(300, 1))
    for noise, is_named in ((0, True), (1, False)):
        y = 10 * (x[:, 0] + noise * rng.normal(size=300) > 0) + rng.normal(size=300)
        assert ("in the concomitant model" in notes_of(quick(2, features=[], concomitant=[0]).fit(x, y))) == is_named


def test_long_whole_numbers_are_distinct_groups(rng):
    person = np.repeat(np.arange(40), 4)
    X = rng.normal(size=(160, 1))
    y = 3 * (person % 2) + rng.normal(size=160)
    short, long = (quick(2).fit(X, y, groups=person + start).log_likelihood_ for start in (0, 10**17))
    assert short == pytest.approx(long)


def test_classes_that_lie_apart_in_x_need_a_concomitant_to_be_counted(rng):
    is_second = rng.random(1500) < 0.4
    X = rng.normal(size=(1500, 2)) + np.outer(is_second - 0.5, [4, 0])
    y = np.where(is_second, X @ [1.0, 1], X @ [0.2, -0.3]) + 0.5 * rng.normal(size=1500)
    constant = quick(range(2, 4)).fit(X, y)
    assert constant.n_clusters_ == 3
    assert "compare a fit with concomitant columns" in notes_of(constant)
    assert quick(range(2, 4), concomitant=[0]).fit(X, y).n_clusters_ == 2


def test_the_lasso_that_held_rows_choose_finds_the_terms(rng):
    X = rng.normal(size=(400, 15))
    y = np.where(np.arange(400) % 3, 3 + 2 * X[:, 0], -3 + 2 * X[:, 1]) + rng.normal(size=400)
    model = quick(2, penalty="lasso", alpha="cv").fit(X, y)
    assert_allclose(model.coef_, 2 * np.eye(2, 15), atol=0.35)
    assert (model.coef_ == 0).mean() > 0.5


def test_held_answers_score_as_aic_expects_though_their_patterns_repeat(rng):
    odds = np.where(np.arange(800) % 3, -1.4, 1.4)[:, None]
    items = pd.DataFrame(rng.random((800, 5)) < special.expit(odds), columns=list("abcde"))
    model = quick(range(1, 3), formula="cbind(a, b, c, d, e) ~ 1", family="bernoulli", criterion="cv").fit(items)
    assert_allclose(model.criteria_["cv"], model.criteria_["aic"], rtol=0.01)


def test_several_columns_of_labels_are_several_targets(rng, cli):
    usual = np.where(np.arange(300) % 3, "u", "v")[:, None]
    items = np.where(rng.random((300, 3)) < 0.6, usual, rng.choice(list("uvw"), (300, 3)))
    table = pd.DataFrame(items, columns=list("abc"))
    one, each = (
        quick(2, formula="cbind(a, b, c) ~ 1", family=family).fit(table)
        for family in ("multinomial", ["multinomial"] * 3)
    )
    assert (one.log_likelihood_, one.n_parameters_) == (each.log_likelihood_, 13)
    assert_allclose(one.predict(table), each.predict(table))
    table.to_csv("t.csv", index=False)
    options = "--method latent --family multinomial --clusters 2 --starts 4"
    status, output, errors = cli("fit", "t.csv", "--formula", one.formula, *options.split())
    assert status == 0, errors
    assert f"{one.log_likelihood_:.2f}" in output
