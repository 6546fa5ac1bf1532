"""Explanations are the Shapley values of the readable model."""

from itertools import combinations
from math import comb

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from reader import policies, shops

from clusterwise import AutoClusterwiseRegressor


def shapley_by_definition(predict, row, background):
    columns = list(background)
    subsets = [subset for size in range(len(columns) + 1) for subset in combinations(columns, size)]
    worth = {frozenset(subset): predict(background.assign(**row[list(subset)])).mean() for subset in subsets}
    return [
        sum(
            (worth[subset | {name}] - own) / (len(columns) * comb(len(columns) - 1, len(subset)))
            for subset, own in worth.items()
            if name not in subset
        )
        for name in columns
    ]


def with_a_pair():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.uniform(-1, 1, (5000, 3)), columns=["east", "north", "size"])
    X["size"] += X.east
    return X, np.sin(5 * X.east) * np.sin(5 * X.north) + X["size"] + 0.1 * rng.normal(size=5000)


@pytest.mark.parametrize(
    ("table", "arguments"),
    [
        (shops(600), {}),
        (shops(600), {"segments": {"a": "price < 9 and (rain > 0 or staff < 2)", "b": "region == 'coast'"}}),
        (with_a_pair(), {"n_clusters": 1}),
    ],
)
@pytest.mark.filterwarnings("ignore:Every row lacks")  # the definition copies one gap into every row
def test_contributions_are_shapley_values_by_their_definition(table, arguments):
    X, y = table
    model = AutoClusterwiseRegressor(correction=None, validate=False, link="identity", **arguments).fit(X, y - y.mean())
    assert model.n_clusters_ > 1 or len(model.summary()["tables"][0]["axes"]) == 2
    parts = model.explain(X[:2])
    assert_allclose(parts.baseline, model.predict(X).mean(), atol=1e-9)
    for position in range(2):
        expected = shapley_by_definition(model.predict, X.iloc[position], X)
        assert_allclose(parts.contributions.iloc[position], expected, atol=1e-9)


def test_under_a_link_the_parts_add_up_on_both_scales():
    X, facts = policies(3000)
    model = AutoClusterwiseRegressor(family="gamma", correction=None, validate=False).fit(X, facts["size"])
    for scale, expected in (("target", model.predict(X)), ("link", np.log(model.predict(X)))):
        parts = model.explain(X, scale=scale)
        assert np.ptp(parts.baseline) == 0
        assert_allclose(parts.baseline + parts.contributions.sum(axis=1), expected)
