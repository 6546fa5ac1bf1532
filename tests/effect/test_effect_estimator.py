"""The estimator as its users meet it."""

import io
import json
import re
from functools import partial

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from databases import opened
from exported import in_json, in_onnx, in_python, in_sql
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.utils.estimator_checks import parametrize_with_checks

from clusterwise import ClusterwiseWarning, EffectClusterwiseRegressor, InputError, compare, load, report_html
from clusterwise._auto import fitting

Quick = partial(EffectClusterwiseRegressor, effort="quick", validate=False, n_jobs=1)


def shoppers(n=800):
    """The effect of price is -2 up to an age of 40, and else -1. One line through all the rows slopes upward."""
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"age": rng.integers(18, 80, n), "<b>wealth": rng.uniform(-2, 2, n)})
    X["price"] = X["<b>wealth"] ** 2 + rng.normal(size=n)
    y = 6 * X["<b>wealth"] ** 2 + np.where(X["age"] <= 40, -2, -1) * X["price"] + 0.5 * rng.normal(size=n)
    return X, y.rename("spend")


def shops(n_shops=15, n_weeks=20):
    """Every third shop has an elasticity of -3, and the others -1. Large shops are dear."""
    rng = np.random.default_rng(0)
    shop, week = np.indices((n_shops, n_weeks)).reshape(2, -1)
    level, change = rng.normal(size=n_shops)[shop], rng.normal(0, 0.2, len(shop)) + week / 100
    X = pd.DataFrame({"shop": shop + 1, "week": week, "price": np.exp(1 + level / 3 + change)})
    logs = 5 + level + week / 20 + np.where(shop % 3, -1, -3) * change + rng.normal(0, 0.1, len(shop))
    return X, pd.Series(np.exp(logs), name="units")


@pytest.fixture(scope="module")
def by_age():
    return Quick("price").fit(*shoppers())


@pytest.fixture(scope="module")
def by_shop():
    return Quick("price", elasticity=True, validate=True, cv=2).fit(*shops(), groups="shop")


@pytest.mark.filterwarnings("ignore::clusterwise.ClusterwiseWarning")
@parametrize_with_checks([Quick(0)])
def test_estimator_checks(estimator, check, monkeypatch):
    monkeypatch.setattr(fitting, "fit_correction", lambda *_: (None, []))  # most of the time, and tested elsewhere
    check(estimator)


def test_the_rules_are_those_of_the_effect_and_the_sentences_are_the_table(by_age):
    table = by_age.effect_table()
    assert [cluster["rule"]["text"] for cluster in by_age.summary()["clusters"]] == ["age > 40", "age <= 40"]
    assert_allclose(table["estimate"][:2], [-1, -2], atol=0.1)
    assert table.loc["all", "estimate"] == pytest.approx(by_age.predict_effect(shoppers()[0]).mean())
    assert by_age.p_value_ < 1e-6
    text = " ".join(str(by_age.summary()).split())
    said = re.search(r"Where age <= 40, each 1 more in price goes with (\S+) less spend \((\S+) to (\S+)\)", text)
    assert_allclose(np.array(said.groups(), float), -table.loc[1, ["estimate", "upper", "lower"]], atol=0.006)
    assert text.count("causal only if") == 1


def test_a_changed_driver_moves_the_prediction_by_the_effect(by_age, by_shop):
    X = shoppers()[0]
    assert_allclose(by_age.predict(X.assign(price=X["price"] + 1)) - by_age.predict(X), by_age.predict_effect(X))
    X, y = shops()
    dearer = by_shop.predict(X.assign(price=1.1 * X["price"]))
    assert_allclose(dearer / by_shop.predict(X), 1.1 ** by_shop.predict_effect(X))
    assert np.std(np.log(by_shop.predict(X) / y)) < 0.12


def test_groups_have_their_kinds_and_a_new_one_gets_the_mean_and_a_wider_interval(by_shop):
    X = shops()[0]
    table = by_shop.group_table()
    assert table.index.tolist() == list(range(1, 16))
    assert table["cluster"].tolist() == [1, 0, 0] * 5
    assert_allclose(table["estimate"], [-3, -1, -1] * 5, atol=0.2)
    assert_array_equal(by_shop.predict_effect(X), table["estimate"][X["shop"]])
    with pytest.warns(ClusterwiseWarning, match="'99' in 'shop'"):
        effect, new = by_shop.predict_effect(X.assign(shop=99)), by_shop.predict_interval(X.assign(shop=99))
    assert_allclose(effect, -5 / 3, atol=0.1)
    assert np.median(new[:, 1] / np.median(by_shop.predict(X))) > 3
    assert 1.1 < np.median(np.divide(*by_shop.predict_interval(X).T[::-1])) < 2


def test_groups_may_lie_outside_the_table_and_the_order_of_rows_changes_nothing(by_shop, tmp_path):
    X, y = shops()
    others = X[["week", "price"]]
    Quick("price", elasticity=True).fit(others[::-1], y[::-1], groups=X["shop"][::-1]).save(tmp_path / "m.cw")
    model = load(tmp_path / "m.cw")
    assert model.n_features_in_ == 2
    assert_allclose(model.predict_effect(others, groups=X["shop"]), by_shop.predict_effect(X), atol=0.1)
    assert_allclose(in_python(model, X)["effect"], model.predict_effect(others, groups=X["shop"]))
    assert np.ptp(model.predict_effect(others)) == 0
    in_order = Quick("price", elasticity=True, n_jobs=2).fit(others, y, groups=X["shop"])
    pd.testing.assert_frame_equal(in_order.group_table(), model.group_table())


def test_a_table_of_counts_gives_the_stratified_difference_and_its_error():
    """The offer went mostly to the north, which buys more anyway. It adds 0.05 in both regions."""
    X = pd.DataFrame({"region": np.repeat(["north", "south"], 4), "offer": ["mail", "mail", "ignore", "ignore"] * 2})
    counts = [36_000, 44_000, 8_000, 12_000, 3_000, 17_000, 8_000, 72_000]
    model = Quick("offer").fit(X, pd.Series(["yes", "no"] * 4, name="bought"), sample_weight=counts)
    error = np.sqrt(0.45 * 0.55 / 80e3 + 0.4 * 0.6 / 20e3 + 0.15 * 0.85 / 20e3 + 0.1 * 0.9 / 80e3) / 2
    assert model.n_clusters_ == 1
    assert_allclose(model.effect_table().loc["all", ["estimate", "std_error"]], [0.05, error], rtol=0.02)
    assert "mail rather than ignore goes with a rise of 5.0" in model.summary()["effect"]["text"]
    assert any("counts, of 200,000 observations" in note for note in model.summary()["notes"])
    assert "the chance that bought is yes" in model.summary()["effect"]["text"]


@pytest.mark.parametrize(("share_new", "weights"), [(0.45, [1]), (1, [0.5, 1.5])])
def test_customers_who_look_alike_are_separate_observations(share_new, weights):
    rng = np.random.default_rng(0)
    offer, weight = rng.integers(2, size=2000), rng.choice(weights, 2000)
    X = pd.DataFrame({"offer": offer, "spent": rng.lognormal(size=2000) * (rng.random(2000) > share_new)})
    y = 1.0 * (rng.random(2000) < 0.2 + 0.1 * offer)
    found = Quick("offer").fit(X, y, sample_weight=weight).effect_table().loc["all"]
    oracle = sm.WLS(y, sm.add_constant(offer), weight).fit(cov_type="HC2")
    assert found["std_error"] == pytest.approx(oracle.bse[1], rel=0.05)
    assert found["estimate"] == pytest.approx(oracle.params[1], abs=0.005)


def test_own_segments_keep_their_names_and_named_gaps_take_no_part():
    X, y = shoppers(300)
    X.loc[:19, "price"] = -7
    summary = Quick("price", segments={"young": "age <= 40"}, missing={"price": [-7]}).fit(X, y).summary()
    effects = {cluster["name"]: cluster["effect"]["estimate"] for cluster in summary["clusters"]}
    assert effects == pytest.approx({"young": -2, "other rows": -1}, abs=0.15)
    assert summary["notes"] == ["20 rows without a value of 'price' took no part in the effects."]


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        ({"cost": lambda X: X["price"] / 2}, {}, "cannot be separated from theirs"),
        ({"price": 3.0}, {}, "never varies, so"),
        ({"price": lambda X: 1 * (X["shop"] == 1)}, {}, "'1' in only 1 group"),
        ({"price": lambda X: X["price"].mask(X.index == 4, 0)}, {"elasticity": True}, "'price' is 0 in row 5"),
        ({"price": lambda X: "p" + X["week"].astype(str)}, {}, "a number or have up to 12 values"),
        ({}, {"control": 3}, "A control is for up to 12 arms"),
        ({"price": lambda X: X["week"] % 3}, {"control": 3}, "no value 3; its values are"),
        ({}, {"rule_columns": ["price"]}, "A rule needs a control"),
        ({}, {"driver": None}, "driver must be one column"),
    ],
)
def test_refusals(change, options, message):
    X, y = shops(4, 15)
    with pytest.raises(InputError, match=message):
        Quick(**{"driver": "price"} | options).fit(X.assign(**change), y, groups="shop")


@pytest.mark.filterwarnings("ignore::clusterwise.ClusterwiseWarning")
def test_the_exports_give_the_effects_and_clusters(by_age, by_shop):
    people, weeks = shoppers()[0][:40], shops()[0][::10].astype({"shop": str}).reset_index(drop=True)
    people.loc[0, "age"], weeks.loc[0, "shop"] = np.nan, "new"
    with opened("sqlite") as database:
        for model, X in (by_age, people), (by_shop, weeks):
            for run in in_python, in_json, in_onnx, partial(in_sql, database):
                exported = run(model, X)
                assert_allclose(exported["effect"], model.predict_effect(X))
                assert_array_equal(exported["cluster"], model.predict_membership(X).argmax(axis=1))


def test_the_report_has_the_sentences_as_text(by_age):
    page = report_html(by_age)
    assert "Where age &lt;= 40, each 1 more in price" in page
    assert 'aria-label="The effect in each segment"' in page
    assert "cluster 0" not in page


def test_compare_takes_it_as_a_predictor():
    result = compare(*shoppers(200), {"effect": Quick("price"), "linear": "linear"}, n_folds=2, n_repeats=1)
    assert result.table.index[0] == "effect"


def test_the_command_line(cli):
    X, y = shops(6, 15)
    X.assign(units=y.mask(y.index == 3), sold=np.where(y > y.median(), "yes", "no")).to_csv("d.csv", index=False)
    options = ("fit", "d.csv", "--method", "effect", "--effort", "quick", "--cv", 2, "--driver", "Price", "--json")
    status, screen, _ = cli(
        *options, *(["--target", "units", "--drop", "sold", "--elasticity", "--group", "shop", "--out", "m.cw"])
    )
    assert (status, json.loads(screen)["groups"]["n_groups"]) == (0, 6)
    written = pd.read_csv(io.StringIO(cli("predict", "m.cw", "d.csv")[1]))
    assert_allclose(written["effect"], np.where(X["shop"] % 3 == 1, -3, -1), atol=0.4)
    assert "sold is yes" in json.loads(cli(*options, "--target", "sold", "--drop", "units,shop")[1])["measure"]
    assert "needs --driver" in cli(*options[:4], "--target", "units")[2]
