"""When a search ends, and which of its starts is kept."""

import time

import numpy as np
import pytest
from numba.core.compiler_lock import global_compiler_lock
from numpy.testing import assert_array_equal
from sklearn.base import clone
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import KFold
from support import two_regimes

from clusterwise import ClusterwiseRegressor, InputError
from clusterwise._core import clock
from clusterwise._partition import plan

PLAIN = ClusterwiseRegressor(3, local_model="ols", allocation="prior", validate=False)


def noise(n):
    rng = np.random.default_rng(0)
    return rng.normal(size=(n, 4)), rng.normal(size=n)


@pytest.mark.parametrize("search", ["batch", "exchange"])
def test_the_search_ends_with_the_first_pass_that_gains_under_tol(search):
    X, y = noise(400)
    model = clone(PLAIN).set_params(search=search, n_init=1)
    rmse = [np.sqrt(clone(model).set_params(max_passes=0).fit(X, y).sse_)]
    while len(rmse) < 2 or rmse[-1] < 0.99 * rmse[-2]:
        rmse.append(np.sqrt(clone(model).set_params(max_passes=len(rmse)).fit(X, y).sse_))
    stopped = clone(model).set_params(tol=0.01).fit(X, y).sse_
    assert stopped == pytest.approx(rmse[-1] ** 2)
    assert stopped > model.fit(X, y).sse_


def test_the_start_that_predicts_best_is_kept(monkeypatch):
    X, y, _ = two_regimes(200)
    seen = []
    held_out_error = plan.held_out_error

    def recorded(training, setting, labels, folds, **others):
        expected = 0.0
        rows = training.rows
        for fold in folds:
            members = [fold.train[labels[fold.train] == k] for k in range(3)]
            answers = [LinearRegression().fit(rows.X[own], rows.y[own]).predict(rows.X[fold.test]) for own in members]
            expected += ((rows.y[fold.test] - np.average(answers, 0, list(map(len, members)))) ** 2).sum()
        error = held_out_error(training, setting, labels, folds, **others)
        assert error == pytest.approx(expected / y.var(), rel=1e-2)
        seen.append((error, sorted(np.bincount(labels))))
        return error

    monkeypatch.setattr(plan, "held_out_error", recorded)
    model = clone(PLAIN).set_params(search="batch", choose_start="cv", cv=KFold(4)).fit(X, y)
    assert len({error for error, _ in seen}) > 3
    assert sorted(np.bincount(model.labels_)) == min(seen)[1]


@pytest.mark.parametrize("settings", [{"tol": 0.01}, {"tol": 2}, {"search": "exact", "choose_start": "cv"}])
def test_choices_that_the_search_lacks_are_refused(settings):
    with pytest.raises(InputError, match=list(settings)[-1]):
        clone(PLAIN).set_params(**settings).fit(*noise(40))


def test_the_clock_stands_still_while_numba_compiles():
    with global_compiler_lock:
        before = clock.now()
        with global_compiler_lock:
            time.sleep(0.01)
        assert clock.now() == before
    time.sleep(0.01)
    assert clock.now() > before


@pytest.mark.parametrize("search", ["vns", "batch"])
def test_a_sample_s_partition_descends_to_an_optimum_of_all_rows_when_time_is_up(search, monkeypatch):
    monkeypatch.setattr("clusterwise._partition.search.heuristics.SEARCH_UNITS", 300)
    monkeypatch.setattr("clusterwise._partition.search.criterion.WORK_PER_CALL", 1)
    X, y = noise(3000)
    model = clone(PLAIN).set_params(search=search, time_limit=0).fit(X, y)
    assert_array_equal(np.abs(model.predict_per_cluster(X) - y[:, None]).argmin(axis=1), model.labels_)
