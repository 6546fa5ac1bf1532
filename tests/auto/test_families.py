"""Counts, amounts, and yes or no."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from reader import policies, shops
from sklearn.linear_model import LogisticRegression, TweedieRegressor
from sklearn.metrics import mean_poisson_deviance

from clusterwise import AutoClusterwiseClassifier, AutoClusterwiseRegressor, InputError, compare, load


@pytest.fixture(scope="module")
def tariff():
    X, facts = policies(8000)
    return AutoClusterwiseRegressor(family="poisson").fit(X, facts.claims, exposure=facts.years)


@pytest.mark.parametrize(("family", "power"), [("poisson", 1), ("tweedie", 1.5), ("gamma", 2), ("binomial", None)])
def test_a_straight_law_gives_the_generalised_linear_model(family, power):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(6000, 2))
    score = 0.3 + X @ [0.6, -0.4]
    arguments = {"n_clusters": 1, "correction": None, "curves": False, "validate": False}
    if family == "binomial":
        y = rng.logistic(size=6000) < score
        model, oracle = AutoClusterwiseClassifier(**arguments), LogisticRegression(C=1e9)
    else:
        y = rng.gamma(2, np.exp(score) / 2) if family == "gamma" else rng.poisson(np.exp(score))
        model = AutoClusterwiseRegressor(family=family, **arguments)
        oracle = TweedieRegressor(power=power, link="log", alpha=0, solver="newton-cholesky")
    assert_allclose(model.fit(X, y).coef_.ravel(), oracle.fit(X, y).coef_.ravel(), atol=0.005)


def test_rates_are_found_and_totals_balance(tariff):
    X, facts = policies(8000)
    new, truth = policies(2000, 1)
    assert tariff.predict(X, exposure=facts.years).sum() == pytest.approx(facts.claims.sum(), rel=1e-4)
    assert mean_poisson_deviance(truth.rate, tariff.predict(new)) < 0.004
    assert_allclose(tariff.predict(new, exposure=2), 2 * tariff.predict(new))


def test_a_tariff_prints_multipliers_and_its_own_measures(tariff):
    summary = tariff.summary()
    equation = summary["clusters"][0]["equation"]
    assert equation["text"].startswith("log(claims / years) = ")
    assert equation["multipliers"]["power"] == pytest.approx(np.exp(0.008), abs=0.001)
    errors = summary["validation"]
    assert errors["deviance"] < errors["null_deviance"]
    assert errors["lift"] > 1.5
    assert sum(band["share"] for band in errors["calibration"]) == pytest.approx(1)


def test_intervals_are_for_the_count_and_never_negative(tariff):
    X, facts = policies(5000, 1)
    lower, upper = tariff.predict_interval(X, exposure=facts.years).T
    assert lower.min() >= 0
    assert 0.87 < np.mean((lower <= facts.claims) & (facts.claims <= upper)) < 0.97  # whole counts cover more


def test_exposure_survives_refining_and_saving(tariff, tmp_path):
    X, facts = policies(30_000, 2)
    tariff.save(tmp_path / "tariff.cw")
    model = load(tmp_path / "tariff.cw")
    with pytest.raises(InputError, match="exposure"):
        model.refine(X, facts.claims)
    model.refine(X, facts.claims, exposure=facts.years)
    assert model.predict(X, exposure=facts.years).sum() == pytest.approx(facts.claims.sum(), rel=1e-4)


def test_a_target_that_is_never_negative_gets_nothing_negative():
    X, facts = policies(2000)
    model = AutoClusterwiseRegressor(effort="quick").fit(X, facts.claims * facts["size"])
    assert model.predict_interval(X.assign(power=0.5 * X.power)).min() >= 0


def test_an_exact_line_runs_on_below_zero():
    x = np.linspace(1, 10, 200)[:, None]
    assert AutoClusterwiseRegressor(validate=False).fit(x, 2 * x[:, 0] - 1).predict([[-1]]) == pytest.approx(-3)


def test_the_log_link_is_taken_where_effects_multiply():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(2000, 4))
    noise = 0.1 * rng.normal(size=2000)
    model = AutoClusterwiseRegressor(correction=None, validate=False)
    assert model.fit(X, np.exp(0.3 * X.sum(axis=1) + noise)).summary()["link"] == "log"
    assert model.fit(X, 10 + X.sum(axis=1) + noise).summary()["link"] == "identity"


@pytest.mark.filterwarnings("ignore:Far outside")
@pytest.mark.parametrize("sign", [1, -1])
def test_a_monotone_constraint_holds_for_the_whole_model_at_any_value(sign):
    X, y = shops(2000)
    y = y + sign * 6 * X.staff * (1 + np.sin(2 * X.price))
    model = AutoClusterwiseRegressor(monotone={"staff": sign}, effort="quick", validate=False).fit(X, y)
    new = X[:60].assign(price=np.linspace(0, 25, 60))
    along = np.array([model.predict(new.assign(staff=staff)) for staff in np.linspace(-10, 20, 121)])
    assert model.summary()["correction"]
    assert (sign * np.diff(along, axis=0)).min() >= -1e-9
    assert np.ptp(along, axis=0).min() > 1


@pytest.mark.parametrize(
    ("arguments", "data", "message"),
    [
        ({"family": "poisson"}, {"y": [1, -2]}, "'y' is -2 in row 2"),
        ({"family": "gamma"}, {"y": [1, 0]}, "above 0.*tweedie"),
        ({"link": "log"}, {"y": [-1, 1]}, "log link"),
        ({"family": "tweedie", "power": 2.5}, {}, "between 1"),
        ({"family": "poisson", "link": "identity"}, {}, "log link"),
        ({"family": "poisson"}, {"exposure": [1, -1]}, "row 2 is negative"),
        ({"family": "poisson"}, {"exposure": [1, 0]}, "Row 2 has an exposure of 0"),
    ],
)
def test_what_a_family_cannot_take_is_named(arguments, data, message):
    data = {name: np.resize(values, 40) for name, values in ({"y": [1, 2]} | data).items()}
    with pytest.raises(InputError, match=message):
        AutoClusterwiseRegressor(**arguments).fit(np.arange(40.0)[:, None], **data)


def leavers(n, seed):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({"plan": rng.choice(["monthly", "yearly"], n), "bill": rng.normal(size=n)})
    chance = 1 / (1 + np.exp(1 - np.where(X.plan == "monthly", 2, -1) * X.bill))
    return X, pd.Series(np.where(rng.random(n) < chance, "left", "kept"), name="fate"), chance


def test_a_classifier_finds_the_segments_and_the_true_probabilities(tmp_path):
    X, y, _ = leavers(4000, 0)
    new, _, chance = leavers(1000, 1)
    AutoClusterwiseClassifier().fit(X, y).save(tmp_path / "fate.cw")
    model = load(tmp_path / "fate.cw")
    probabilities = model.predict_proba(new)
    assert list(model.classes_) == ["kept", "left"]
    assert model.n_clusters_ == 2
    assert np.abs(probabilities[:, 1] - chance).mean() < 0.02
    assert model.predict_proba(X)[:, 1].mean() == pytest.approx((y == "left").mean(), abs=1e-4)
    assert_array_equal(model.predict(new) == "left", model.decision_function(new) > 0)
    errors = model.summary()["validation"]
    assert errors["auc"] > errors["baseline_auc"] + 0.1
    assert "takes the chance of fate = left from" in model.summary()["clusters"][0]["effects"][0]


def test_methods_are_compared_by_the_measures_of_the_family():
    X, y, _ = leavers(1000, 0)
    table = compare(X, y, ["linear", "equations"], family="binomial", n_folds=3, n_repeats=1).table
    assert list(table.index) == ["equations", "linear"]
    assert table["auc"].is_monotonic_decreasing
    X, facts = policies(2000)
    table = compare(X, facts.claims, ["linear", "tree"], family="poisson", exposure=facts.years, n_repeats=1).table
    assert_allclose(table["actual_over_expected"], 1, atol=0.05)


def test_a_few_events_earn_no_correction():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(4000, 2))
    model = AutoClusterwiseClassifier(validate=False).fit(X, rng.logistic(size=4000) < X[:, 0] - 6)
    assert model.summary()["correction"] == {}
