"""The user's own segments, and the other controls of the rules."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from reader import rule_hits, shops

from clusterwise import AutoClusterwiseRegressor, InputError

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
