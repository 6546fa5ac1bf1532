"""Seeded properties of every estimator, on tables that Hypothesis draws."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone, is_regressor
from support import EVERY_ESTIMATOR, name_of, output, table_for, without_validation

from clusterwise import ClusterwiseWarning, InputError, load
from clusterwise._auto.model import Auto
from clusterwise.datasets import make_three_groups

pytestmark = pytest.mark.filterwarnings("ignore::clusterwise.ClusterwiseWarning")


@pytest.mark.parametrize("estimator", EVERY_ESTIMATOR, ids=name_of)
@settings(max_examples=3)
@given(seed=st.integers(0, 10**6), n=st.integers(30, 120), powers=st.lists(st.integers(-6, 9), min_size=2, max_size=2))
def test_names_units_workers_and_saving_change_nothing(estimator, tmp_path_factory, seed, n, powers):
    X, y = table_for(estimator, n, seed)
    model = without_validation(estimator).fit(X, y)
    # The two bounds of an interval share a unit, and so do all the points of a curve.
    units = 10.0 ** np.repeat(powers[:1] * 2 if "Functional" in name_of(estimator) else powers, 2)
    other = (X * units).set_axis(list("zyxw"), axis=1)
    twin = without_validation(estimator).set_params(**{"n_jobs": 1} if "n_jobs" in estimator.get_params() else {})
    twin.fit(other, y).save(path := tmp_path_factory.mktemp("model") / "m.cw")
    assert_array_equal(output(load(path), other), output(twin, other))
    assert_allclose(output(twin, other), output(model, X), rtol=1e-5, atol=1e-5)
    assert_allclose(model.predict_membership(X * 50).sum(axis=1), 1)


@pytest.mark.parametrize("estimator", list(filter(is_regressor, EVERY_ESTIMATOR)), ids=name_of)
def test_shuffling_the_held_out_targets_changes_no_prediction_of_them(estimator, monkeypatch):
    # Whether a fold's correction counts follows the returned model, which all the rows shape. Here it always counts.
    monkeypatch.delattr(Auto, "in_own_form")
    X, y = table_for(estimator, 100, seed=1)
    shuffled = y.iloc[[*range(80), *range(99, 79, -1)]]
    models = [clone(estimator).fit(X, each, times=np.arange(100)) for each in (y, shuffled)]
    first, second = (model._fit.plot_data.unseen.values for model in models)
    assert not np.array_equal(first[:, 0], second[:, 0])
    assert_array_equal(first[:, 1], second[:, 1])


@pytest.mark.parametrize("estimator", EVERY_ESTIMATOR[-2:], ids=name_of)
def test_the_hard_inputs_for_curves_and_intervals(estimator):
    (X, y), model = table_for(estimator, 90, seed=0), without_validation(estimator)
    weight, incomplete = np.arange(90) % 3, X.mask(np.arange(360).reshape(90, 4) % 23 == 0)
    repeated = clone(model).fit(X.loc[X.index.repeat(weight)], y.loc[y.index.repeat(weight)])
    assert_allclose(model.fit(X, y, weight).predict(X), repeated.predict(X))
    assert_array_equal(model.predict(X.iloc[:, ::-1].assign(extra="x")), model.predict(X))
    assert np.isfinite(model.fit(incomplete, y).predict(pd.concat([incomplete, X + 1e4]))).all()
    assert model.outside_range(X + 1e4).all()
    assert np.abs(model.fit(pd.concat([X, X.add_suffix("2") + 1e-9], axis=1), y).coef_).max() < 50
    assert "constant" in " ".join(model.fit(X, 0 * y + 2).summary()["notes"])
    with pytest.raises(InputError, match="largest number that works"):
        model.set_params(n_clusters=50).fit(X, y)
    with pytest.warns(ClusterwiseWarning, match=r"'many'.*row 3"):
        model.set_params(n_clusters=2).fit(X.astype(object).mask(np.arange(360).reshape(90, 4) == 9, "many"), y)


def test_the_three_groups_merge_as_they_overlap():
    (apart, y, group), (together, *_) = make_three_groups(0), make_three_groups(1)
    assert np.std(y[group == 1] - 10 - np.pi * apart[group == 1, 0] ** 3) == pytest.approx(1, abs=0.2)
    assert apart.std(axis=0).min() > 3 * together.std(axis=0).max()
