"""The readable model is what it prints."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from reader import by_hand, policies, rule_hits, shops
from sklearn.linear_model import LinearRegression, RidgeCV

from clusterwise import AutoClusterwiseClassifier, AutoClusterwiseRegressor, ClusterwiseWarning


def readable(**arguments):
    return AutoClusterwiseRegressor(**{"correction": None, "validate": False, **arguments})


def mse(model, X, y):
    return np.mean((model.predict(X) - y) ** 2)


@pytest.fixture(scope="module")
def shop_model():
    return readable(validate=True).fit(*shops(3000))


def test_a_reader_gets_the_prediction(shop_model):
    X, y = shops(500, 1)
    assert_allclose(by_hand(shop_model.summary(), X), shop_model.predict(X))
    assert mse(shop_model, X, y) < 1.15


def test_a_reader_gets_a_rate_and_a_probability():
    X, facts = policies(4000)
    rates = readable(family="poisson").fit(X, facts.claims, exposure=facts.years)
    assert_allclose(by_hand(rates.summary(), X), rates.predict(X))
    chances = AutoClusterwiseClassifier(correction=None, validate=False).fit(X, facts.claims > 0)
    assert_allclose(by_hand(chances.summary(), X), chances.predict_proba(X)[:, 1])


def test_each_effect_takes_its_own_form(shop_model):
    summary = shop_model.summary()
    assert [cluster["rule"]["text"] for cluster in summary["clusters"]] == ["region is not coast", "region = coast"]
    assert [curve["column"] for curve in summary["curves"]] == ["staff"]
    assert [season["column"] for season in summary["seasons"]] == ["day"]
    assert {table["name"] for table in summary["tables"]} == {"weekday(day)", "gap(rain)"}
    assert_allclose(shop_model.coef_[:, 0], [-1, -4], atol=0.05)
    assert shop_model.stability_ == 1
    assert [cluster["recurrence"] for cluster in summary["clusters"]] == [1, 1]


def test_a_card_reads_in_units_and_years(shop_model):
    coast = shop_model.summary()["clusters"][1]
    assert coast["name"] == "region = coast"
    assert coast["effects"][0].startswith("price = 14, rather than 5.9, lowers sales by ")
    assert float(coast["effects"][0].split()[-1].rstrip(".")) == pytest.approx(4 * (14 - 5.9), abs=0.5)
    assert any(sentence.startswith("day = 202") and "raises sales" in sentence for sentence in coast["effects"])
    assert "years(day since 2021-01-01)" in coast["equation"]["text"]


def test_every_row_meets_one_rule_with_gaps_and_new_levels():
    X, y = shops(3000)
    model = readable().fit(X, y + 20 * (X.rain > 0.5) * X.staff)
    odd = X[:300].assign(region=np.resize(["moon", None, "coast"], 300), rain=np.resize([np.nan, 0.7], 300))
    with pytest.warns(ClusterwiseWarning, match="moon"):
        membership = model.predict_membership(odd)
    assert model.n_clusters_ > 2
    assert_array_equal(rule_hits(model.summary(), odd), membership)
    assert max(len(cluster["rule"]["any_of"][0]) for cluster in model.summary()["clusters"]) <= 4


def test_the_tree_leads_each_row_to_its_segment():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.uniform(0, 10, (3000, 3)), columns=list("abc"))
    y = np.where(X.a <= 3, X.c, np.where(X.b <= 6, 20 - X.c, 40 + 3 * X.c)) + 0.2 * rng.normal(size=3000)
    tree = readable().fit(X, y).summary()["tree"]
    assert tree == {
        "question": "a <= 3",
        "yes": {"cluster": 1},
        "no": {"question": "b <= 6", "yes": {"cluster": 0}, "no": {"cluster": 2}},
    }


def test_neither_the_seed_nor_the_order_of_rows_matters(shop_model):
    X, y = shops(3000)
    other = readable(random_state=7).fit(X[::-1], y[::-1])
    assert_allclose(other.predict(X), shop_model.predict(X), rtol=1e-9)


def test_many_useful_columns_are_all_kept():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(3000, 80))
    y = X @ rng.choice([-1, 1], 80) + rng.normal(size=3000)
    line = LinearRegression().fit(X[:1000], y[:1000])
    assert mse(readable().fit(X[:1000], y[:1000]), X[1000:], y[1000:]) < 1.03 * mse(line, X[1000:], y[1000:])


def test_a_part_of_a_season_is_not_carried_on():
    rng = np.random.default_rng(0)
    day = rng.integers(0, 200, 1500)
    X = pd.DataFrame({"date": pd.Timestamp("2020-10-01") + pd.to_timedelta(day, "D")})
    y = 100 - 40 * np.cos(2 * np.pi * (day - 90) / 365.25) + rng.normal(size=1500)
    later = pd.DataFrame({"date": [pd.Timestamp("2021-07-20")]})
    assert readable().fit(X, y).predict(later)[0] < 125


def test_whole_numbers_that_are_codes_get_a_table():
    rng = np.random.default_rng(0)
    zone = rng.integers(60, size=3000)
    X = pd.DataFrame({"zone": rng.permutation(90_000)[zone], "x": rng.normal(size=3000)})
    y = 5 * rng.normal(size=60)[zone] + X.x + rng.normal(size=3000)
    model = readable().fit(X[:2000], y[:2000])
    assert [table["name"] for table in model.summary()["tables"]] == ["table(zone)"]
    assert mse(model, X[2000:], y[2000:]) < 1.15


def test_standard_errors_are_those_of_least_squares_in_each_segment():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"a": rng.uniform(size=4000), "b": rng.normal(size=4000)})
    model = readable().fit(X, np.where(X.a < 0.3, 5 * X.b, -5 * X.b) + 2 * rng.normal(size=4000))
    expected = [2 / np.sqrt((X.b[model.labels_ == k] ** 2).sum()) for k in (0, 1)]
    assert_allclose(model.coef_se_[:, 1], expected, rtol=0.08)
    assert "conditional on the segments" in model.summary()["standard_errors"]


def test_a_sign_that_correlation_makes_unreliable_is_named():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"area": rng.normal(size=1000), "other": rng.normal(size=1000)})
    noise = 0.3 * rng.normal(size=1000)
    assert "sign" not in str(readable().fit(X, X.area - X.other + noise).summary())
    X["rooms"] = X.area + 0.15 * rng.normal(size=1000)
    assert "sign of 'rooms'" in str(readable().fit(X, 3 * X.area - X.rooms + noise).summary())


def test_the_headline_error_is_of_the_form_that_was_returned():
    for seed in range(4):
        rng = np.random.default_rng(seed)
        X = rng.normal(size=(300, 3))
        summary = AutoClusterwiseRegressor(effort="quick").fit(X, X[:, 0] + rng.normal(size=300)).summary()
        assert summary["correction"] or summary["validation"]["mse"] == summary["validation"]["equations_mse"]


def test_refining_reaches_the_fit_of_all_rows():
    X, y = shops(20_000)
    refined = readable().fit(X[:2000], y[:2000]).refine(X, y)
    assert_allclose(refined.coef_[:, 0], [-1, -4], atol=0.015)
    assert_allclose(by_hand(refined.summary(), X[:200]), refined.predict(X[:200]))
    assert refined.predict(X).mean() == pytest.approx(y.mean())


@pytest.mark.filterwarnings("ignore:Far outside")
@pytest.mark.parametrize(("n_columns", "n_useful", "most_ratio"), [(300, 0, 1.1), (90, 90, 1.15), (300, 4, 0.5)])
def test_a_wide_table_gets_one_equation_as_good_as_ridge(n_columns, n_useful, most_ratio):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1100, n_columns))
    y = X[:, :n_useful].sum(axis=1) + rng.normal(size=1100)
    model = readable().fit(X[:100], y[:100])
    ridge = RidgeCV(np.logspace(-2, 4, 20)).fit(X[:100], y[:100])
    assert model.n_clusters_ == 1
    assert mse(model, X[100:], y[100:]) < most_ratio * mse(ridge, X[100:], y[100:])


def test_a_curve_does_not_memorise_a_few_groups():
    rng = np.random.default_rng(1)
    shop = rng.integers(40, size=2000)
    X = pd.DataFrame({"x": rng.normal(size=2000), "floor": rng.normal(size=40)[shop]})
    y = X.x + rng.normal(0, 2, 40)[shop] + rng.normal(size=2000)
    model = readable().fit(X, y + 9 * (shop == shop[X.floor.idxmax()]), groups=shop)
    assert model.summary()["curves"] == []
    assert model.n_clusters_ == 1


def test_one_odd_row_of_a_lone_level_does_not_loosen_the_other_levels():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"x": rng.normal(size=600), "roof": rng.choice(list("abcdefgh"), 600, p=[0.86] + [0.02] * 7)})
    y = 2 * X.x + rng.normal(size=600)
    X.loc[0, "roof"] = "z"
    y[0] += 15
    assert np.ptp(readable(keep_wild=True).fit(X, y).predict(X[1:].assign(x=0))) < 0.1


def test_a_lone_level_gets_its_effect_where_levels_differ_widely():
    rng = np.random.default_rng(0)
    maker = np.append(20, rng.integers(20, size=599))
    effects = np.append(rng.normal(0, 10, 20), 15)
    X = pd.DataFrame({"x": rng.normal(size=600), "maker": [f"maker {each}" for each in maker]})
    model = readable().fit(X, effects[maker] + 2 * X.x + rng.normal(size=600))
    assert model.predict(X[:1].assign(x=0))[0] == pytest.approx(15, abs=3)


def test_a_skewed_count_with_a_smooth_effect_is_no_code():
    rng = np.random.default_rng(0)
    people = np.ceil(rng.lognormal(4, 1.5, 8000))
    y = np.log(people) + np.where(people > 300, 3, 1) * rng.standard_t(3, size=8000)
    model = AutoClusterwiseRegressor(1, link="identity", correction=None, validate=False)
    summary = model.fit(pd.DataFrame({"people": people}), y).summary()
    assert [curve["name"] for curve in summary["curves"]] == ["curve(people)"]


def test_whole_numbers_with_effects_of_their_own_keep_a_clear_slope():
    rng = np.random.default_rng(0)
    route = rng.integers(80, size=2000)
    y = 0.1 * route + rng.normal(0, 2, 80)[route] + 0.3 * rng.normal(size=2000)
    model = AutoClusterwiseRegressor(1, link="identity", correction=None, validate=False)
    model.fit(pd.DataFrame({"miles": 10 * route}), y)
    assert [table["name"] for table in model.summary()["tables"]] == ["table(miles)"]
    assert model.coef_[0, 0] == pytest.approx(0.01, rel=0.3)
