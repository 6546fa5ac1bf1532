"""Each design, against a known truth or the regression that a statistician would run."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from scipy.signal import lfilter

from clusterwise import ClusterwiseWarning, EffectClusterwiseRegressor, InputError, evaluate, load, report_html

Quick = partial(EffectClusterwiseRegressor, "offer", effort="quick", validate=False, n_jobs=1)


def overall(model, **options):
    return model.effect_table(**options).loc["all"]


def clustered(formula, data, groups):
    fit = smf.ols(formula, data).fit(cov_type="cluster", cov_kwds={"groups": groups})
    return fit.params["offer"], fit.bse["offer"]


@pytest.mark.parametrize(
    ("offer", "options", "control", "arms"),
    [
        (["Treatment", "control"], {}, "control", ["Treatment"]),
        (pd.Categorical(["old", "new"], ["old", "new"]), {}, "old", ["new"]),
        (["gift", "none", "coupon"], {"control": "None"}, "none", ["coupon", "gift"]),
        ([0.5, 1.5, 4], {"control": 1.5}, "1.5", [0.5, 4]),
        ([True, False], {"control": True}, "1", [0]),
    ],
)
def test_the_control(offer, options, control, arms):
    X = pd.DataFrame({"offer": pd.Series(offer).repeat(20).to_numpy() if isinstance(offer, list) else offer.repeat(20)})
    y = np.random.default_rng(0).normal(size=len(X))
    model = Quick(**options).fit(X, y)
    assert (model.summary()["control"], model.arms_.tolist()) == (control, arms)
    means = pd.Series(y).groupby(X["offer"].to_numpy()).mean().to_dict()
    of_control = sum(means.values()) - sum(means[arm] for arm in arms)
    assert_allclose(model.effect_table().loc[["all"], "estimate"], [means[arm] - of_control for arm in arms], atol=0.05)


def test_a_few_numbers_are_arms_unless_a_line_fits():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"offer": np.arange(600) % 3 + 1, "x": rng.normal(size=600)})
    noise = X["x"] + rng.normal(size=600)
    assert not hasattr(Quick().fit(X, X["offer"] + noise), "arms_")
    model = Quick().fit(X, (X["offer"] == 2) + noise)
    oracle = smf.ols("y ~ C(offer) + x", X.assign(y=(X["offer"] == 2) + noise)).fit().params
    assert_allclose(overall(model).set_index("arm")["estimate"][[2, 3]], oracle.iloc[1:3], atol=0.03)
    with pytest.warns(ClusterwiseWarning, match="other than its arms"):
        model.predict(X.assign(offer=2.5))


def test_confounded_arms_and_the_effect_on_each_ones_rows():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"rich": rng.integers(2, size=4000)})
    X["offer"] = np.where(X["rich"], *(rng.choice(list("abc"), 4000, p=p) for p in ([0.2, 0.6, 0.2], [0.4, 0.1, 0.5])))
    y = 5 * X["rich"] + 2 * X["rich"] * (X["offer"] != "a") + rng.normal(size=4000)
    model = Quick(n_clusters=1).fit(X, y)
    assert_allclose(overall(model)["estimate"], 1, atol=0.15)
    assert_allclose(overall(model, on="treated")["estimate"], [2 * 6 / 7, 2 * 2 / 7], atol=0.15)
    balance = model.summary()["balance"]
    assert balance["before"][0] > 0.8 > 0.1 > balance["after"][0]


def test_without_overlap_the_headline_says_whom_it_is_about():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"age": rng.integers(20, 80, 1200)})
    X["offer"] = rng.integers(2, size=1200) * (X["age"] < 50)
    model = Quick().fit(X, X["age"] / 10 + np.where(X["age"] < 50, 1, -9) * X["offer"] + rng.normal(size=1200))
    assert overall(model)["estimate"] == pytest.approx(1, abs=0.25)
    assert model.summary()["without_overlap"] == pytest.approx(0.5, abs=0.06)
    assert str(model.summary()).splitlines()[2].startswith("Among rows that could have had either")


def test_rules_divide_the_rows_of_a_group_which_keeps_its_own_effect():
    rng = np.random.default_rng(0)
    school = np.repeat(np.arange(20), 60)
    X = pd.DataFrame({"school": school, "poor": rng.integers(2, size=1200), "offer": rng.integers(2, size=1200)})
    effect = 2 * X["poor"] + rng.normal(0, 0.5, 20)[school]
    y = rng.normal(0, 3, 20)[school] + effect * X["offer"] + rng.normal(0, 0.5, 1200)
    model = Quick().fit(X, y, groups="school")
    assert model.n_clusters_ == 2
    assert np.std(model.predict_effect(X) - effect) < 0.2
    assert_allclose(model.group_table()["estimate"], pd.Series(model.predict_effect(X)).groupby(school).mean())


def test_whole_groups_have_the_error_of_their_means():
    rng = np.random.default_rng(0)
    store = np.repeat(np.arange(40), 10)
    X = pd.DataFrame({"store": store, "offer": store % 2, "x": rng.normal(size=400)})
    y = rng.normal(size=40)[store] + X["x"] + X["offer"] + rng.normal(size=400)
    model = Quick().fit(X, y, groups="store")
    estimate, error = clustered("y ~ offer + x", X.assign(y=y), store)
    assert overall(model)["estimate"] == pytest.approx(estimate, abs=error / 2)
    assert overall(model)["std_error"] == pytest.approx(error, rel=0.2)
    assert np.std(model.predict(X) - y) < 1.1
    with pytest.raises(InputError, match="no effect of its own"):
        model.group_table()


@pytest.mark.parametrize("labels", [("before", "later"), ("old", "new")])
def test_a_rollout_is_the_mean_of_the_imputed_effects(labels, tmp_path):
    rng = np.random.default_rng(0)
    store, week = np.indices((24, 12)).reshape(2, -1)
    lag = week - np.r_[0, 99, 99, 99, rng.integers(2, 11, 20)][store]
    X = pd.DataFrame({"store": store, "week": week, "x": rng.normal(size=288), "offer": np.where(lag < 0, *labels)})
    data = X.assign(y=np.maximum(lag + 1, 0) + store / 5 + np.sin(week) + X["x"] + rng.normal(0, 0.3, 288))
    Quick().fit(X, data["y"], groups="store").save(tmp_path / "m.cw")
    model = load(tmp_path / "m.cw")
    treated = data[(lag >= 0) & (store > 0)]
    imputed = treated["y"] - smf.ols("y ~ C(store) + C(week) + x", data[lag < 0]).fit().predict(treated)
    sign = 1 if labels[0] < labels[1] else -1
    assert overall(model)["estimate"] == pytest.approx(sign * imputed.mean())
    assert 0.03 < overall(model)["std_error"] < 0.2
    by_lag = pd.DataFrame(model.summary()["event_study"]).set_index("lag")["estimate"]
    assert_allclose(sign * by_lag[[-2, -1, 0, 1, 2]], [0, 0, 1, 2, 3], atol=0.3)
    assert "leaves out 12 rows" in report_html(model)


@pytest.mark.parametrize("groups", ["state", None])
def test_a_panel_has_the_clustered_error_with_or_without_its_groups(groups):
    rng = np.random.default_rng(0)
    state, year = np.indices((30, 20)).reshape(2, -1)
    driver, noise = lfilter([1], [1, -0.9], rng.normal(size=(2, 30, 20))).reshape(2, -1)
    X = pd.DataFrame({"state": [f"s{each}" for each in state], "year": year, "offer": driver + year})
    y = X["offer"] + year / 2 + noise
    error = clustered("y ~ offer + C(state) + year", X.assign(y=y), state)[1]
    assert overall(Quick().fit(X, y, groups=groups))["std_error"] == pytest.approx(error, rel=0.35)


def test_a_series_is_clustered_if_its_driver_persists():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"day": pd.date_range("2024-01-01", periods=500), "offer": rng.normal(size=50).repeat(10)})
    shocks = rng.normal(size=500)
    lasting, fresh = (Quick().fit(X, noise) for noise in (lfilter([0.6], [1, -0.8], shocks), shocks))
    assert "clustered by day" in lasting.summary()["design"][0]
    assert overall(fresh)["std_error"] == pytest.approx(500**-0.5, rel=0.35)
    assert overall(lasting)["std_error"] > 1.6 * overall(fresh)["std_error"]
    assert Quick().fit(X.assign(offer=rng.normal(size=500)), shocks).summary()["design"] == []


@pytest.mark.parametrize("amount", [1, 80])
def test_an_arm_without_events_is_no_proof(amount):
    """Fisher's exact test gives p = 0.6."""
    X = pd.DataFrame({"x": np.random.default_rng(0).normal(size=2000), "offer": 1 * (np.arange(2000) >= 200)})
    model = Quick(keep_wild=True).fit(X, amount * (np.arange(2000) >= 1990))
    assert overall(model)["lower"] < 0
    assert model.policy_table()["lower"]["everybody"] < 0


def growing_rollout():
    """The table, the target and the true mean effect on the treated rows."""
    rng = np.random.default_rng(0)
    store, week = np.indices((24, 12)).reshape(2, -1)
    effect = np.maximum(week - np.r_[[99] * 4, rng.integers(2, 11, 20)][store] + 1, 0)
    X = pd.DataFrame({"store": store, "week": week, "offer": 1 * (effect > 0)})
    return X, effect + store / 5 + week / 2 + rng.normal(0, 0.3, 288), effect[effect > 0].mean()


@pytest.mark.parametrize(
    "untidy",
    [
        lambda X: X.assign(week=X["week"].mask(X.index == 5)),
        lambda X: X.assign(week=np.array(list("qwertzuiopas"))[X["week"]]),
        lambda X: X.assign(offer=10 * X["offer"]),
        lambda X: X.assign(week=X["week"] // 2),
    ],
    ids=["a missing date", "dates as names", "coded 0 and 10", "starts within a period"],
)
def test_an_untidy_rollout_is_still_one(untidy):
    X, y, truth = growing_rollout()
    model = Quick().fit(untidy(X), y, groups="store")
    assert model.summary()["event_study"] is not None
    assert overall(model)["estimate"] == pytest.approx(truth, abs=0.4)


@pytest.mark.parametrize("chances", [(0, 0.03), (0.1, 0.9), (0.2, 0.4, 0.6, 0.8)])
def test_a_trait_that_moves_the_chance_of_treatment_is_no_date(chances):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"store": np.arange(600) % 30, "plan": rng.integers(len(chances), size=600)})
    X["offer"] = 1 * (rng.random(600) < np.take(chances, X["plan"]))
    model = Quick().fit(X.assign(plan="p" + X["plan"].astype(str)), rng.normal(size=600), groups="store")
    assert model.summary()["event_study"] is None


def test_a_rollout_refuses_what_it_cannot_measure():
    X, y, _ = growing_rollout()
    with pytest.raises(InputError, match="as a column of X"):
        Quick().fit(X.drop(columns="week"), y, groups="store", times=X["week"])
    Quick().fit(X, y, groups="store", times=X["week"])
    with pytest.raises(InputError, match="'small' has no rows after a start"):
        Quick(segments={"small": "size < 4"}).fit(X.assign(size=X["store"]), y, groups="store")


def test_a_drift_before_the_start_is_reported():
    X, y, _ = growing_rollout()
    drift = 0.3 * X["week"] * (X["store"] >= 4)
    assert "drifting apart" in str(Quick().fit(X, y + drift, groups="store").summary())
    assert "drifting apart" not in str(Quick().fit(X, y, groups="store").summary())


def test_evaluate_measures_the_slope_again_where_the_new_rows_bend():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"offer": np.arange(600) % 3, "x": rng.normal(size=600)})
    model = Quick().fit(X, X["offer"] + rng.normal(size=600))
    check = evaluate(model, X, 2 * (X["offer"] == 1) + rng.normal(size=600))
    assert check["effects"][0]["estimate"] == pytest.approx(0, abs=0.2)
    assert "effect" in [alarm["kind"] for alarm in check["alarms"]]


def test_an_unlikely_control_is_questioned():
    X = pd.DataFrame({"offer": ["mail", "no mail"] * 20})
    with pytest.warns(ClusterwiseWarning, match="If 'no mail' means no treatment"):
        Quick().fit(X, np.random.default_rng(0).normal(size=40))
