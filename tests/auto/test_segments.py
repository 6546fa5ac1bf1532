"""The user's own segments, and the other controls of the rules."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from reader import rule_hits, shops

from clusterwise import AutoClusterwiseClassifier, AutoClusterwiseRegressor, InputError, load

X, y = shops(800)


def fit(**arguments):
    return AutoClusterwiseRegressor(correction=None, validate=False, **arguments).fit(X, y)


def names_of_rows(model):
    return np.array([cluster["name"] for cluster in model.summary()["clusters"]])[model.labels_]


@pytest.mark.parametrize(
    "rules",
    [
        ["price < 8", "region in ('coast', 'town') or staff >= 4"],
        ["6 < price <= 12 and not region == 'hills'", "rain > 0 or (staff < 1 and day >= '2022-06-01')"],
        ["region not in ['coast'] and (rain < 0 or price > 14)", "region != 'plain'", "not (`staff` > 2)"],
    ],
)
def test_the_first_match_wins_as_pandas_reads_the_rules(rules):
    model = fit(segments=dict(zip("ABC", rules, strict=False)))
    expected = np.select([X.eval(rule).to_numpy() for rule in rules], list("ABC"[: len(rules)]), "other rows")
    assert_array_equal(names_of_rows(model), expected)
    assert_array_equal(rule_hits(model.summary(), X), model.predict_membership(X))


def test_sql_spelling_and_gaps():
    model = fit(segments={"unknown": "rain is None", "coast": "region = 'coast' AND price <= 10"})
    expected = np.select([X.rain.isna(), (X.region == "coast") & (X.price <= 10)], ["unknown", "coast"], "other rows")
    assert_array_equal(names_of_rows(model), expected)


def test_rules_that_cover_all_rows_need_no_rest_and_still_place_a_gap():
    model = fit(segments={"cheap": "price < 8", "dear": "price >= 8"})
    assert [cluster["rule"]["text"] for cluster in model.summary()["clusters"]] == ["price >= 8", "price < 8"]
    assert_array_equal(model.predict_membership(X[:1].assign(price=np.nan)), [[1, 0]])


def test_rule_columns_limit_the_rules():
    summary = fit(rule_columns=["staff", "price"]).summary()
    paths = [path for cluster in summary["clusters"] for path in cluster["rule"]["any_of"]]
    assert {condition["column"] for path in paths for condition in path} <= {"staff", "price"}
    assert fit(rule_columns=["region"]).n_clusters_ > 1


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"segments": {"a": "prize < 3"}}, "did you mean 'price'"),
        ({"segments": {"a": "price <"}}, "cannot be read"),
        ({"segments": {"a": "print(price) > 1"}}, "there is no input"),
        ({"segments": {"a": "region == 'sea'"}}, "no level 'sea'"),
        ({"segments": {"a": "region < 3"}}, "no order"),
        ({"segments": {"a": "day < 3"}}, "holds dates"),
        ({"segments": {"a": "price < 9", "b": "price < 8"}}, "No row falls into segment 'b'"),
        ({"segments": ["price < 9"]}, "dictionary"),
        ({"segments": {"a": "price < 9"}, "n_clusters": 3}, "leave out"),
        ({"segments": {"a": "price < 9"}, "monotone": {"price": -1}}, "monotone"),
        ({"monotone": {"region": 1}}, "'region' is nominal"),
        ({"monotone": {"price": 2}}, "1 .rising. or -1"),
        ({"rule_columns": ["regio"]}, "did you mean 'region'"),
    ],
)
def test_bad_controls_get_one_clear_sentence(arguments, message):
    with pytest.raises(InputError, match=message):
        fit(**arguments)


def test_a_name_with_spaces_or_dots():
    table = pd.DataFrame({"unit price": X.price, "staff.count": X.staff})
    model = AutoClusterwiseRegressor(
        segments={"a": "`unit price` < 9 and staff.count > 2"}, correction=None, validate=False
    )
    assert (names_of_rows(model.fit(table, y)) == "a").sum() == ((X.price < 9) & (X.staff > 2)).sum()


def odd_table(n, seed):
    rng = np.random.default_rng(seed)
    levels = np.array(["it's", 'say "no"', "a\\b", "x AND y = `z`", "None", None], dtype=object)
    return pd.DataFrame(
        {
            "unit `price` (€)": np.where(rng.random(n) < 0.15, np.nan, rng.uniform(0, 1, n)),
            "class": rng.choice(levels, n),
            "when": pd.Timestamp("2022-01-01") + pd.to_timedelta(rng.integers(0, 24 * 400, n), "h"),
            "x": rng.normal(size=n),
        }
    )


GROUPS = {
    "number": lambda X: ~(X.iloc[:, 0] > 0.4),
    "missing": lambda X: X.iloc[:, 0].isna(),
    "levels": lambda X: X["class"].isin(["it's", "x AND y = `z`"]) | X["class"].isna(),
    "other levels": lambda X: X["class"].isin(['say "no"', "a\\b", "None"]),
    "date": lambda X: X.when > "2022-06-10 12:00",
    "weekday": lambda X: X.when.dt.day_of_week > 4,
    "nested": lambda X: (X["class"] == "it's") + 2.0 * ((X["class"] != "it's") & (X.iloc[:, 0] > 0.5)),
    "none": lambda X: 0 * X.x,
}


@pytest.mark.filterwarnings("ignore::clusterwise.ClusterwiseWarning")
@pytest.mark.parametrize("kind", GROUPS)
def test_a_loaded_models_segments_give_the_same_labels_in_another_fit(kind, tmp_path):
    table = odd_table(1500, 0)
    target = (1 + 4 * GROUPS[kind](table)) * table.x + np.random.default_rng(1).normal(size=1500)
    options = {"correction": None, "validate": False}
    n_groups = GROUPS[kind](table).nunique()
    AutoClusterwiseRegressor(n_groups, **options).fit(table, target).save(tmp_path / "model.cw")
    model = load(tmp_path / "model.cw")
    assert model.n_clusters_ == n_groups
    again = AutoClusterwiseClassifier(segments=model.segments_, **options).fit(table, target > 0)
    new = odd_table(20_000, 2)
    new.loc[:999, "class"] = "unseen"
    new.loc[500:1499, "when"] = pd.NaT
    assert_array_equal(again.predict_membership(new), model.predict_membership(new))
    assert list(again.segments_) == list(model.segments_)


def test_segments_are_written_as_they_would_be_typed():
    assert fit().segments_ == {
        "region = hills, plain or town": "region not in ['coast']",
        "region = coast": "region in ['coast']",
    }
