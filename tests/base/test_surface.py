"""What holds for every estimator."""

import json
import re

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from support import ESTIMATORS, mixed_table, name_of, output, two_regimes

from clusterwise import InputError, load


def test_shapes_and_numbering(regressor):
    X, y, _ = two_regimes()
    regressor.fit(X, y)
    K = regressor.n_clusters_
    membership = regressor.predict_membership(X)
    assert membership.shape == regressor.predict_per_cluster(X).shape == (len(X), K)
    assert (regressor.coef_.shape, regressor.intercept_.shape) == ((K, 3), (K,))
    assert_allclose(membership.sum(axis=1), 1)
    assert np.all(np.diff(np.bincount(regressor.labels_, minlength=K)) <= 0)


def test_arrays_pandas_and_polars_agree(estimator):
    X, y = mixed_table()
    expected = output(clone(estimator).fit(X, y), X)
    for table in (pl.from_pandas(X), X.to_numpy(), X.astype({"site": "category", "load": "Float64"})):
        assert_allclose(output(clone(estimator).fit(table, y), table), expected)


def test_the_order_of_rows_and_the_number_of_workers_change_nothing(estimator):
    X, y = mixed_table()
    expected = output(clone(estimator).fit(X, y), X)
    order = np.random.default_rng(0).permutation(len(X))
    if "n_jobs" in estimator.get_params():
        estimator.set_params(n_jobs=1)
    assert_array_equal(output(estimator.fit(X.iloc[order], y.iloc[order]), X), expected)


@pytest.mark.parametrize("estimator", ESTIMATORS, ids=name_of)
def test_a_loaded_model_is_the_same(estimator, tmp_path):
    estimator = clone(estimator)
    X, y = mixed_table()
    estimator.fit(X, y).save(tmp_path / "model.cw")
    loaded = load(tmp_path / "model.cw")
    assert_array_equal(output(loaded, X), output(estimator, X))
    assert loaded.summary() == estimator.summary() == json.loads(loaded.summary().to_json())
    assert repr(loaded.get_params()) == repr(estimator.get_params())  # estimators have no equality of their own
    assert vars(loaded).keys() == vars(estimator).keys()


def test_the_summary_is_plain_data(estimator):
    X, y = mixed_table()
    summary = estimator.fit(X, y).summary()
    assert json.loads(summary.to_json()) == summary
    assert sum(cluster["size"] for cluster in summary["clusters"]) == summary["n_rows"] == len(X)
    assert {"auto": "Segment 0", "latent": "Class 0"}.get(summary["method"], "Cluster 0") in str(summary)


def test_printed_equations_reproduce_the_coefficients(regressor):
    X, y, _ = two_regimes()
    X = pd.DataFrame(X * [1, 1e-3, 1] + [0, 0, 2e6], columns=["a", "b", "c"])
    regressor.fit(X, y)
    for k, cluster in enumerate(regressor.summary()["clusters"]):
        printed = X.eval(cluster["equation"]["text"].removeprefix("y = "), engine="python")
        assert_allclose(printed, X @ regressor.coef_[k] + regressor.intercept_[k], atol=1e-3 * y.std())


def test_rules_state_their_true_agreement(estimator):
    X, y, _ = two_regimes()
    frame = pd.DataFrame(X, columns=["a", "b", "c"])
    estimator.fit(frame, y)
    for cluster in estimator.summary()["clusters"]:
        text = cluster["rule"]["text"].replace("any row", "a == a").replace("no row", "a != a")
        picked = frame.eval(re.sub("AND|OR", lambda word: word[0].lower(), text))
        member = estimator.labels_ == cluster["cluster"]
        assert cluster["rule"]["agreement"] == pytest.approx((picked == member).mean())


def test_the_reported_error_on_noise_is_not_optimistic(regressor):
    rng = np.random.default_rng(0)
    validation = regressor.fit(rng.normal(size=(200, 8)), rng.normal(size=200)).summary()["validation"]
    assert validation["n_rows"] == 200
    assert validation["mse"] > 0.97 * validation["variance"]


@pytest.mark.filterwarnings("ignore:The rows of a group share a level")
def test_whole_groups_are_held_out(regressor):
    rng = np.random.default_rng(0)
    subject = np.repeat(np.arange(40), 6)
    X = rng.normal(size=(40, 3))[subject] + 0.01 * rng.normal(size=(240, 3))
    y = rng.normal(size=40)[subject] + 0.01 * rng.normal(size=240)
    validation = regressor.fit(X, y, groups=subject).summary()["validation"]
    assert validation["mse"] > 0.8 * validation["variance"]


def test_a_failed_fit_leaves_no_old_model(estimator):
    X, y, _ = two_regimes(60)
    estimator.fit(X, y)
    with pytest.raises(InputError):
        estimator.fit(X, y, sample_weight=-np.ones(60))
    with pytest.raises(NotFittedError):
        estimator.predict(X)
