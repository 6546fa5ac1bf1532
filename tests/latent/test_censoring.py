"""Times that are censored row by row, and codes among answers."""

from itertools import permutations

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from clusterwise import ClusterwiseWarning, LatentClassRegressor, evaluate
from clusterwise._data.rows import Rows
from clusterwise._latent.censoring import concordance


def follow_up(slope=1.0, fixed_end=False, n=600):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"x": rng.normal(size=n)})
    event = 4.5 + slope * X["x"] + rng.normal(0, 0.5, n)
    end = np.full(n, 4.2) if fixed_end else np.log(rng.uniform(26, 78, n))
    return X, np.minimum(event, end), 1 * (event > end)


def test_the_concordance_counts_the_pairs_whose_order_is_known():
    rng = np.random.default_rng(0)
    y, predictions, side = rng.normal(size=30), rng.integers(5, size=30), rng.integers(-1, 2, 30)
    pairs = [(i, j) for i, j in permutations(range(30), 2) if y[i] < y[j] and side[i] != 1 and side[j] != -1]
    expected = np.mean([(predictions[i] < predictions[j]) + (predictions[i] == predictions[j]) / 2 for i, j in pairs])
    rows = Rows(np.zeros((30, 0)), y, np.ones(30), np.zeros(0, int), censoring=side)
    assert concordance(rows, predictions) == pytest.approx(expected)


def test_censored_times_are_judged_by_their_likelihood():
    X, y, censored = follow_up()
    model = LatentClassRegressor(1, family="censored").fit(X, y, censoring=censored)
    figures = model.summary()["validation"]

    def log_likelihood(truth):
        return np.where(censored, truth.logsf(y), truth.logpdf(y)).mean()

    null = stats.norm(*stats.norm.fit(stats.CensoredData.right_censored(y, censored == 1)))
    assert figures["null_log_likelihood"] == pytest.approx(log_likelihood(null), abs=1e-4)
    assert figures["log_likelihood"] == pytest.approx(log_likelihood(stats.norm(4.5 + X["x"], 0.5)), abs=0.02)
    assert not model.summary()["alarms"]
    assert "concordance" in str(model.summary())
    assert not evaluate(model, X, y)["alarms"]


def test_a_useless_model_of_censored_times_is_called_so():
    X, y, censored = follow_up(slope=0)
    X = X.assign(**dict(zip("abcde", np.random.default_rng(1).normal(size=(5, len(X))), strict=True)))
    assert (
        "no better" in LatentClassRegressor(1, family="censored").fit(X, y, censoring=censored).summary()["alarms"][0]
    )


@pytest.mark.parametrize("data", [follow_up(), follow_up(slope=0, fixed_end=True)], ids=["by inputs", "by one end"])
def test_an_event_flag_gets_a_warning(data):
    X, y, censored = data
    model = LatentClassRegressor(1, family="censored", validate=False)
    assert "event flag" not in str(model.fit(X, y, censoring=censored).summary()["notes"])
    with pytest.warns(ClusterwiseWarning, match="1 - event"):
        model.fit(X, y, censoring=1 - censored)


def answers():
    rng = np.random.default_rng(0)
    values = rng.normal(np.where(rng.random((500, 1)) < 0.6, 4, 2.2), 0.9, (500, 4))
    return pd.DataFrame(values.round().clip(1, 5), columns=list("abcd")), rng.random((500, 4)) < 0.03


def items(n_clusters, family):
    return LatentClassRegressor(n_clusters, formula="cbind(a, b, c, d) ~ 1", family=family, n_init=4, validate=False)


def test_no_class_sits_on_one_point_of_a_scale():
    assert items(range(1, 5), "gaussian").fit(answers()[0]).n_clusters_ == 2


@pytest.mark.parametrize(
    ("family", "code"), [("gaussian", 999), ("ordinal", -999), ("ordinal", -9), ("multinomial", 99)]
)
def test_a_code_among_answers_is_a_missing_answer(family, code):
    table, is_skipped = answers()
    with pytest.warns(ClusterwiseWarning, match=f"missing answers.*: {code} in"):
        coded = items(2, family).fit(table.mask(is_skipped, code))
    assert_allclose(coded.intercept_, items(2, family).fit(table.mask(is_skipped)).intercept_)


def test_a_code_among_measurements_needs_no_input():
    table, is_skipped = answers()
    table += np.random.default_rng(1).normal(0, 0.1, table.shape)
    with pytest.warns(ClusterwiseWarning, match="999"):
        assert items(2, "gaussian").fit(table.mask(is_skipped, 999)).intercept_.max() < 5
