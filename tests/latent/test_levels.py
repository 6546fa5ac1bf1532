"""Columns of many levels have shrunken effects, and rare levels that earn none have no name."""

import zipfile

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special, stats

from clusterwise import ClusterwiseWarning, LatentClassRegressor, export, families, load


def quick(n_clusters=1, **arguments):
    return LatentClassRegressor(n_clusters, **{"n_init": 4, "validate": False, "n_jobs": 1, **arguments})


def shops(n=240, n_shops=60, spread=0.8, n_classes=1, seed=0):
    """X, the linear predictor and a generator. All tables share their shops' effects."""
    effects = spread * np.random.default_rng(99).normal(size=n_shops)
    rng = np.random.default_rng(seed)
    shop = rng.integers(n_shops, size=n)
    x = rng.normal(size=n)
    is_second = (rng.random(n) < 0.4) & (n_classes > 1)
    X = pd.DataFrame({"x": x, "shop": [f"Shop {each:03}" for each in shop]})
    return X, np.where(is_second, 4 - x, x) + effects[shop], rng


def gaussian_shops(**arguments):
    X, eta, rng = shops(**arguments)
    return X, eta + rng.normal(size=len(X))


def saved_text(model, path):
    model.save(path)
    with zipfile.ZipFile(path) as archive:
        return archive.read("model.json").decode()


def test_one_gaussian_class_is_a_linear_mixed_model():
    X, y = gaussian_shops()
    X["floor"] = X["shop"].str[-1].astype(float)  # follows from the shop, so plain effects would leave it open
    model = quick().fit(X, y)
    peer = sm.MixedLM(y, sm.add_constant(X[["x", "floor"]]), X["shop"]).fit(reml=False)
    assert model.log_likelihood_ == pytest.approx(peer.llf, abs=1e-3)
    assert model.n_parameters_ == 5
    assert model.sigma_[0] ** 2 == pytest.approx(peer.scale, rel=2e-3)
    assert_allclose(model.predict(X), peer.fittedvalues, atol=5e-3)
    slopes = [model.term_names_.index(name) for name in ("x", "floor")]
    assert_allclose(model.coef_se_[0, slopes], peer.bse_fe[1:], rtol=0.02)
    assert f"standard deviation of {peer.cov_re.iloc[0, 0] ** 0.5:.2f}"[:-1] in str(model.summary()["assurances"])


def test_the_likelihood_of_counts_is_a_close_lower_bound_and_the_total_is_kept():
    X, eta, rng = shops(n=400, n_shops=30)
    y = rng.poisson(np.exp(0.5 + eta / 2))
    model = quick(family="poisson").fit(X, y)
    (levels,) = model._model.structure.likelihood.shrunken
    codes = pd.factorize(X["shop"], sort=True)[0]
    fitted = np.log(model.predict(X)) - levels.mean_corrections[0, codes]
    fixed = fitted - levels.means(model._model.parameters[:, :-1])[0, codes]
    nodes, weights = special.roots_hermitenorm(60)
    by_row = stats.poisson.logpmf(y, np.exp(fixed + nodes[:, None] * levels.variances**0.5))
    exact = special.logsumexp(by_row @ np.eye(codes.max() + 1)[codes], axis=0, b=weights[:, None] / weights.sum()).sum()
    assert exact - 0.5 < model.log_likelihood_ < exact + 0.1
    assert model.predict(X).sum() == pytest.approx(y.sum(), rel=2e-3)


@pytest.mark.parametrize("n_classes", [1, 2])
def test_levels_of_a_few_rows_neither_add_a_class_nor_spoil_new_rows(n_classes):
    X, y = gaussian_shops(n=300, n_shops=90, n_classes=n_classes)
    new, truth = gaussian_shops(n=2000, n_shops=90, n_classes=n_classes, seed=1)
    model = quick(range(1, 4)).fit(X, y)
    plain = quick(n_classes, features=["x"], shared=["shop"]).fit(X, y)
    assert model.n_clusters_ == n_classes
    assert model.converged_
    assert model.summary()["allocation"] == "prior", "the shops say nothing of a row's class"
    assert (np.diff(model.criteria_["log_likelihood"]) > -0.01).all()
    assert plain.n_parameters_ > 80
    with pytest.warns(ClusterwiseWarning, match="average level"):
        gain = model.log_density(new, truth).mean() - plain.log_density(new, truth).mean()
        lower, upper = model.predict_interval(new).T
    assert gain > 0.15
    assert np.mean((lower < truth) & (truth < upper)) == pytest.approx(0.9, abs=0.035)


TARGETS = {
    "binomial": lambda eta, rng: rng.random(len(eta)) < special.expit(eta),
    "gamma": lambda eta, rng: rng.gamma(3, np.exp(eta / 2) / 3),
    "student_t": lambda eta, rng: eta + rng.standard_t(4, len(eta)),
    "zero_inflated_poisson": lambda eta, rng: rng.poisson(np.exp(1 + eta / 2)) * (rng.random(len(eta)) > 0.2),
    "ordinal": lambda eta, rng: np.digitize(eta + rng.logistic(size=len(eta)), [-1, 1]),
    "multinomial": lambda eta, rng: np.array(list("abc"))[np.digitize(eta + rng.normal(size=len(eta)), [-1, 1])],
    "gaussian": lambda eta, rng: np.column_stack([eta, 0 * eta]) + rng.normal(size=(len(eta), 2)),
}


@pytest.mark.parametrize("family", TARGETS)
def test_every_family_gains_on_new_rows(family):
    X, eta, rng = shops(n=2300, n_shops=40, spread=1.0, seed=2)
    y = TARGETS[family](eta, rng)
    models = [quick(family=family, features=features).fit(X[:300], y[:300]) for features in (None, ["x"], list(X))]
    shrunken, *others = (model.log_density(X[300:], y[300:]).mean() for model in models)
    assert models[0].converged_
    assert shrunken > max(others)
    assert "separation" not in str(models[0].summary()["notes"])


def test_intervals_of_counts_allow_for_what_is_unknown_of_a_level():
    X, eta, rng = shops(n=2300, n_shops=100)
    y = rng.poisson(np.exp(2 + eta / 2))
    model = quick(family="poisson").fit(X[:300], y[:300])
    with pytest.warns(ClusterwiseWarning, match="average level"):
        intervals = [model.predict_interval(new).T for new in (X[300:], X[300:].assign(shop="new"))]
    for lower, upper in intervals:
        assert 0.88 < np.mean((lower <= y[300:]) & (y[300:] <= upper)) < 0.95


def test_weights_count_rows_and_the_target_s_unit_does_not_matter():
    X, y = gaussian_shops()
    weight = 1 + np.arange(len(X)) % 2
    model = quick().fit(X, y, sample_weight=weight)
    copies = np.repeat(np.arange(len(X)), weight)
    peer = sm.MixedLM(y[copies], sm.add_constant(X["x"].to_numpy()[copies]), X["shop"].to_numpy()[copies])
    assert model.log_likelihood_ == pytest.approx(peer.fit(reml=False).llf, abs=0.01)
    assert_allclose(quick().fit(X, 1e6 * y, sample_weight=weight).predict(X) / 1e6, model.predict(X), atol=1e-4)


def test_a_slope_comes_from_within_the_levels_where_its_input_goes_with_their_effects():
    rng = np.random.default_rng(0)
    shop = rng.integers(50, size=300)
    effects = rng.normal(size=50)
    x = effects[shop] + 0.3 * rng.normal(size=300)
    y = 2 * effects[shop] - 2 * x + rng.normal(size=300)
    model = quick().fit(pd.DataFrame({"x": x, "shop": [f"s{each}" for each in shop]}), y)
    within = sm.OLS(y, np.column_stack([x, pd.get_dummies(shop).to_numpy(float)])).fit()
    assert model.coef_[0, 0] == pytest.approx(within.params[0], abs=0.01)
    assert model.coef_se_[0, 0] == pytest.approx(within.bse[0], rel=0.1)


def test_the_other_tools_take_shrunken_effects(tmp_path):
    X, y = gaussian_shops(n=400, n_shops=30, n_classes=2)
    model = quick(range(1, 3), criterion="cv", standard_errors="sandwich").fit(X, y)
    assert model.n_clusters_ == 2
    assert_array_equal(model.posterior(X, y).argmax(axis=1), model.labels_)
    model.save(tmp_path / "m.cw")
    assert_array_equal(load(tmp_path / "m.cw").log_density(X, y), model.log_density(X, y))
    errors = model.bootstrap(X, y, n_resamples=12).query("term == 'x'")["std_error"]
    assert_allclose(errors, model.coef_se_[:, 0], rtol=0.6)
    test = quick().fit(X, y).likelihood_ratio_test(X, y, n_resamples=2)
    assert test["statistic"] == pytest.approx(2 * np.diff(model.criteria_["log_likelihood"])[0], abs=0.1)
    refined = quick(2).fit(X[:250], y[:250]).refine(X, y)
    assert refined.log_likelihood_ == pytest.approx(model.log_likelihood_, abs=0.01)


def test_counts_under_the_identity_link():
    X, eta, rng = shops(n=400, n_shops=40)
    y = rng.poisson(8 + 2 * eta)
    model = quick(family=families.Poisson(), link="identity").fit(X, y)
    assert model.converged_
    assert np.mean((model.predict(X) - 8 - 2 * eta) ** 2) < 1.2


def test_names_that_explain_nothing_are_pooled_unless_their_term_was_asked_for(tmp_path):
    X, y = gaussian_shops(spread=0, n_classes=2)
    X["shop"] = [f"Buyer {number // 3}" for number in range(len(X))]
    model = quick(2).fit(X, y)
    assert "Buyer" not in saved_text(model, tmp_path / "m.cw") + export(model, "json") + export(model, "sql")
    assert model.log_likelihood_ == pytest.approx(quick(2).fit(X[["x"]], y).log_likelihood_, abs=1e-3)
    for arguments in ({"features": list(X)}, {"formula": "~ x + shop"}, {"shared": ["shop"]}):
        model = quick(**arguments).fit(X, y)
        assert not model._fit.cleaning.rare_levels
        assert "Buyer" not in saved_text(model, tmp_path / "m.cw")


def test_a_rare_level_is_exported_only_with_a_clear_effect(tmp_path):
    X, y = gaussian_shops(n=400, n_shops=3, n_classes=2)
    X.loc[:1, "shop"] = "A Lonely Farm"  # first in order, so the reference
    X.loc[2:4, "shop"] = "Gold Mine"
    y[:2] = X["x"][:2]
    y[2:5] += 12
    model = quick(2).fit(X, y)
    assert not any(name in saved_text(model, tmp_path / "m.cw") for name in ("Gold Mine", "Lonely"))
    with pytest.warns(ClusterwiseWarning, match="names 1 level of 'shop'"):
        assert "Gold Mine" in export(model, "python")
    assert "Lonely" not in export(model, "python")
    with pytest.warns(ClusterwiseWarning, match="average level"):
        assert_array_equal(load(tmp_path / "m.cw").predict(X), model.predict(X))
    module = {}
    exec(export(model, "python"), module)
    assert_allclose([module["predict"](row) for _, row in X[:8].iterrows()], model.predict(X[:8]))
    assert "Lonely" not in saved_text(model.refine(X, y), tmp_path / "m.cw")


def test_more_rows_can_earn_a_forgotten_level_its_effect():
    X, y = gaussian_shops(n=600, n_shops=3, spread=0)
    is_late = (np.arange(600) >= 400) | (np.arange(600) < 2)
    X.loc[is_late, "shop"] = "Late"
    y[400:] += 2
    model = quick().fit(X[:400], y[:400])
    assert "Late" not in str(model.term_names_)
    assert (y - model.refine(X, y).predict(X))[400:].mean() == pytest.approx(0, abs=0.1)


@pytest.mark.parametrize("seed", [0, 14, 17])
def test_the_classes_are_not_bent_through_the_one_row_of_a_level(seed):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=600)
    is_high = rng.random(600) < 0.5
    shop = rng.choice(list("bcd"), 600).astype(object)
    shop[0] = "zz"
    y = np.where(is_high, 5 + 2 * x, -3 - x) + 0.5 * rng.normal(size=600) + 2 * (shop == "c")
    X = pd.DataFrame({"x": x, "shop": shop})
    model = LatentClassRegressor(2, validate=False).fit(X, y)
    assert np.abs(model.coef_).max() < 2.5
    assert not any("Too few rows" in note for note in model.refine(X, y).summary()["notes"])
