"""Recommendations and their gains, in the library, the exports, `evaluate` and the command line."""

import io
import json
from functools import partial

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
from databases import opened
from exported import in_json, in_onnx, in_python, in_sql
from numpy.testing import assert_allclose, assert_array_equal

from clusterwise import EffectClusterwiseRegressor, InputError, evaluate, load, report_html
from clusterwise._effect.evidence import EffectScore
from clusterwise._effect.policy import Gains, Payoff

Quick = partial(EffectClusterwiseRegressor, "offer", effort="quick", validate=False, n_jobs=1)
COSTS = {"coupon": 0.5, "gift": 1.5}


def campaign(seed=0, gift=3.0):
    """A coupon adds 1 for all, and a gift adds 3 for the young."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({"young": rng.integers(2, size=1500), "x": rng.normal(size=1500).round(3)})
    X["offer"] = rng.choice(["none", "coupon", "gift"], 1500)
    y = X["x"] + (X["offer"] == "coupon") + gift * X["young"] * (X["offer"] == "gift") + rng.normal(size=1500)
    return X, y.rename("spend")


def gradual():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"a": rng.uniform(size=2000), "zone": rng.choice(list("NESW"), 2000)})
    X["offer"] = rng.integers(2, size=2000)
    effect = 3 * X["a"] * (1 + (X["zone"] == "N"))
    return X, effect * X["offer"] + rng.normal(size=2000), effect


def prices():
    """Stores have elasticities of -3 and -0.5, and prices near 3. The large pack costs twice as much."""
    rng = np.random.default_rng(0)
    store, is_large = np.repeat(np.arange(10), 40), np.arange(400) % 2
    change = rng.uniform(-0.3, 0.3, 400)
    X = pd.DataFrame({"store": store, "large": is_large, "offer": 3 * (1 + is_large) * np.exp(change)})
    return X, np.exp(4 + np.where(store < 5, -3, -0.5) * np.log(X["offer"]) + rng.normal(0, 0.05, 400))


@pytest.fixture(scope="module")
def by_arm():
    return Quick(control="none").fit(*campaign())


@pytest.fixture(scope="module")
def by_trend():
    return Quick().fit(*gradual()[:2])


@pytest.fixture(scope="module")
def by_price():
    return Quick(elasticity=True).fit(*prices(), groups="store")


def test_each_row_gets_its_best_arm_and_a_saved_model_knows_the_gain(by_arm, tmp_path):
    X = campaign()[0].drop(columns="offer")
    assert_array_equal(by_arm.recommend(X, COSTS), np.where(X["young"], "gift", "coupon"))
    assert_array_equal(by_arm.recommend(X, 2), np.where(X["young"], "gift", "none"))
    table = by_arm.policy_table(COSTS)
    assert table.index.tolist() == ["nobody", "coupon", "gift", "recommended"]
    assert_allclose(table["gain"], [0, 0.5, 0, 1], atol=0.2)
    by_arm.save(tmp_path / "m.cw")
    pd.testing.assert_frame_equal(load(tmp_path / "m.cw").policy_table(COSTS), table)
    for title in "The gain against the share treated", "Balance", "Overlap", "The effect in each segment":
        assert f'aria-label="{title}"' in report_html(load(tmp_path / "m.cw"))


def test_lowering_a_target_is_raising_its_negative(by_arm):
    X, y = campaign()
    model = Quick(control="none").fit(X, -y)
    assert_array_equal(model.recommend(X, COSTS, maximize=False), by_arm.recommend(X, COSTS))
    assert_allclose(model.policy_table(COSTS, maximize=False), by_arm.policy_table(COSTS), atol=0.02)


def test_a_gain_is_the_mean_of_the_rows_scores_with_its_error():
    rng = np.random.default_rng(0)
    predicted, ones = rng.integers(4, size=(500, 1)).astype(float), np.ones(500)
    scores = predicted[:, 0] + rng.uniform(-2, 2, 500)
    objective = Payoff(np.array([1.5]), 1)
    gains = Gains.of([EffectScore(ones, ones, scores, 0 * ones, ones, ones)], predicted)
    found = gains.gain(objective.best_arms(gains.effects), objective)
    by_row = (predicted[:, 0] > 1.5) * (scores - 1.5)
    assert_allclose([found.value, found.error], [by_row.mean(), by_row.std(ddof=1) / np.sqrt(500)])


def test_rules_that_fit_noise_promise_no_gain():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(600, 10))).add_prefix("x").assign(offer=np.arange(600) % 2)
    model = Quick(n_clusters=8).fit(X, rng.normal(size=600))
    assert np.maximum(model.predict_effect(X), 0).mean() > model.policy_table()["upper"]["recommended"]
    assert model.policy_table()["lower"]["recommended"] < 0


def test_a_gradual_effect_is_followed_within_the_segments(by_trend):
    X, _, effect = gradual()
    steps = by_trend.effect_table()["estimate"][by_trend.labels_].to_numpy()
    assert np.std(by_trend.predict_effect(X) - effect) < 0.6 * np.std(steps - effect)
    assert_array_equal(by_trend.recommend(X, 1), by_trend.predict_effect(X) > 1)


def test_the_best_price_stays_within_the_range_of_such_rows(by_price):
    best = pd.Series(by_price.recommend(prices()[0], 2)).groupby([np.arange(400) >= 200, np.arange(400) % 2]).mean()
    assert_allclose(best, [3, 6 * np.exp(-0.285), 3 * np.exp(0.285), 6 * np.exp(0.285)], rtol=0.04)


def test_refusals(by_arm, by_price):
    for call, message in [
        (lambda: by_arm.policy_table({"gift": 1}), "no entry for 'coupon'"),
        (lambda: by_arm.policy_table({"gifts": 1}), "no value 'gifts'"),
        (lambda: by_arm.policy_table(np.nan), "cost must be a number"),
        (by_price.policy_table, "is a number, and a policy table needs arms"),
        (lambda: by_price.recommend(prices()[0], maximize=False), "the margin is maximised"),
    ]:
        with pytest.raises(InputError, match=message):
            call()


@pytest.mark.filterwarnings("ignore::clusterwise.ClusterwiseWarning")
def test_the_exports_recommend_the_same(by_arm, by_trend, by_price):
    X, y = prices()
    by_line = Quick(segments={"large": "large > 0"}).fit(X, y, groups="store")
    people, weeks = gradual()[0][:40].copy(), prices()[0][::7].astype({"store": str}).reset_index(drop=True)
    people.loc[0, "a"], people.loc[1, "zone"], weeks.loc[0, "store"] = np.nan, "new", "new"
    cases = (by_arm, campaign()[0][:40], COSTS), (by_trend, people, 1), (by_price, weeks, 2), (by_line, weeks, -15)
    with opened("sqlite") as database:
        for model, X, cost in cases:
            expected = model.recommend(X, cost)
            for run in in_python, in_json, in_onnx, partial(in_sql, database):
                found = run(model, X, cost=cost)
                assert list(found["recommended"]) == pytest.approx(expected.tolist())
                effect = found["effect_gift" if model is by_arm else "effect"]
                assert_allclose(effect, model.predict_effect(X).reshape(len(X), -1)[:, -1])


def test_evaluate_measures_the_effects_and_the_gain_again(by_arm):
    same, gone = (evaluate(by_arm, *campaign(1, gift), cost=COSTS) for gift in (3, 0))
    assert same["alarms"] == []
    assert same["policy"]["recommended"]["lower"] < 1 < same["policy"]["recommended"]["upper"]
    (alarm,) = [each for each in gone["alarms"] if each["kind"] == "effect"]
    assert "effect of offer = gift has gone from" in alarm["text"]
    assert gone["policy"]["recommended"]["upper"] < 0
    X, y = campaign(1)
    assert "could not be measured again" in evaluate(by_arm, X.assign(offer=by_arm.recommend(X)), y)["notes"][0]


def test_evaluate_with_groups(by_price):
    X, y = prices()
    alarms = [[each["kind"] for each in evaluate(by_price, X, units)["alarms"]] for units in (y, y * X["offer"])]
    assert "effect" not in alarms[0]
    assert alarms[1].count("effect") == 2


def test_evaluate_in_a_rollout():
    rng = np.random.default_rng(0)
    store, week = np.indices((20, 10)).reshape(2, -1)
    X = pd.DataFrame({"store": store, "week": week, "offer": 1 * (week > store // 2)})
    y = store + week + rng.normal(0, 0.3, 200)
    (effect,) = evaluate(Quick().fit(X, y + X["offer"], groups="store"), X, y - X["offer"])["effects"]
    assert effect["at_fit"] - effect["estimate"] == pytest.approx(2)


def test_rows_of_other_libraries_need_no_driver(by_arm):
    X = campaign()[0].drop(columns="offer")
    expected = by_arm.recommend(X, COSTS)
    assert_array_equal(by_arm.recommend(pl.DataFrame(X), COSTS), expected)
    assert_array_equal(by_arm.recommend(dd.from_pandas(X, npartitions=2), COSTS).compute(), expected)


def test_the_command_line(cli):
    X, y = campaign()
    X.assign(spend=y).to_csv("d.csv", index=False)
    X.drop(columns="offer").to_csv("new.csv", index=False)
    fit = "fit d.csv --target spend --method effect --driver offer --control none --effort quick --cv 2 --out m.cw"
    assert "offer = gift rather than none" in " ".join(cli(*fit.split())[1].split())
    costs = ("--cost", "coupon=0.5", "--cost", "gift=1.5")
    for table in "d.csv", "new.csv":
        written = pd.read_csv(io.StringIO(cli("predict", "m.cw", table, *costs)[1]))
        assert_array_equal(written["recommended"], np.where(X["young"], "gift", "coupon"))
        assert_allclose(written["effect_gift"], 3 * X["young"], atol=0.3)
    policy = json.loads(cli("evaluate", "m.cw", "d.csv", "--json", *costs)[1])["policy"]
    assert policy["recommended"]["gain"] == pytest.approx(1, abs=0.15)
    assert "recommended" in cli("export", "m.cw", "--to", "sql", "--cost", 1)[1]
    assert "ARM=COST" in cli("predict", "m.cw", "d.csv", "--cost", "dear")[2]
