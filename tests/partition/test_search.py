"""The searches for a least squares partition, beside enumeration and slow twins."""

import _thread
import itertools
import signal
import threading
import time

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import log_softmax
from sklearn.linear_model import LogisticRegression
from support import crossing_lines, reference_data

from clusterwise import ClusterwiseRegressor, InputError
from clusterwise._partition.search.branching import cost_of
from clusterwise._partition.search.criterion import Criterion, reassign
from clusterwise._partition.search.exact import concentrate
from clusterwise._parts.allocation.logit import fit_logit, logit_derivatives
from clusterwise._parts.local_model import LeastSquares, Sample


def noise(n, d, seed=0):
    rng = np.random.default_rng(seed)
    return rng.normal(size=(n, d)), rng.normal(size=n), rng.uniform(0.5, 2, n)


def sse(X, y, weight, labels):
    total = 0.0
    for k in np.unique(labels):
        root = np.sqrt(weight[labels == k])
        A, b = np.column_stack([X, np.ones(len(X))])[labels == k] * root[:, None], y[labels == k] * root
        total += ((b - A @ np.linalg.lstsq(A, b)[0]) ** 2).sum()
    return total


def ols(n_clusters, **arguments):
    return ClusterwiseRegressor(n_clusters, local_model="ols", allocation="prior", validate=False, **arguments)


@pytest.mark.parametrize("locality", [0, 0.3])
def test_exchange_ends_where_no_single_move_helps(locality):
    X, y, weight = noise(45, 2)
    X[:, 1] = X[:, 1] > 1  # a rare flag makes some clusters singular
    places, rng = X * locality if locality else np.empty((45, 0)), np.random.default_rng(0)
    criterion = Criterion(Sample.whole(X, y[:, None], weight), LeastSquares(), 3, 4, places)

    def value(labels):
        centres = [weight[own] @ places[own] / weight[own].sum() for own in labels == np.arange(3)[:, None]]
        return sse(X, y, weight, labels) + (weight @ (places - np.array(centres)[labels]) ** 2).sum()

    found = criterion.exchange(np.arange(45) % 3, rng, heat=[0.5, 0.1])
    assert found.value == pytest.approx(value(found.labels), rel=1e-4)
    for row, k in itertools.product(np.flatnonzero(np.bincount(found.labels)[found.labels] > 4), range(3)):
        assert value(np.where(np.arange(45) == row, k, found.labels)) > found.value - 1e-4


@pytest.mark.parametrize("seed", range(3))
def test_a_polish_ends_where_no_group_gains_by_moving_although_batch_does_not(seed):
    X, y, weight = noise(60, 3, seed)
    group, rng = np.arange(60) // 2, np.random.default_rng(0)
    criterion = Criterion(Sample.whole(X, y[:, None], weight), LeastSquares(), 3, 8, np.empty((60, 0)), group)
    stuck = criterion.batch(np.arange(30) % 3, rng)
    found = criterion.polished(stuck, 1e12, rng)
    assert found.value == pytest.approx(sse(X, y, weight, found.labels[group]))
    assert found.value < 0.99 * stuck.value
    assert np.bincount(found.labels[group]).min() >= 8
    for unit, k in itertools.product(np.flatnonzero(np.bincount(found.labels)[found.labels] > 4), range(3)):
        assert sse(X, y, weight, np.where(group == unit, k, found.labels[group])) > found.value - 1e-6
    assert criterion.polished(stuck, criterion.work_per_pass, rng) is stuck


def test_batch_never_rises_and_respects_the_least_size():
    X, y, weight = noise(200, 3)
    criterion = Criterion(Sample.whole(X, y[:, None], weight), LeastSquares(), 3, 60, np.empty((200, 0)))
    runs = [criterion.batch(np.arange(200) % 3, np.random.default_rng(0), passes) for passes in range(6)]
    assert np.all(np.diff([run.value for run in runs]) < 0)
    assert np.bincount(runs[-1].labels).min() >= 60
    losses = noise(30, 4)[0]
    assert_array_equal(reassign(losses, np.zeros(30, int), np.ones(30, int), 0, np.arange(30)), losses.argmin(axis=1))


def test_the_kernels_of_the_proof():
    X, y, prices = noise(25, 2)
    rows, labels = np.column_stack([X, np.ones(25), y]), np.arange(25) % 3
    inside = labels < 2
    expected = sse(X[inside], y[inside], np.ones(inside.sum()), labels[inside]) + prices[~inside].sum()
    assert cost_of(rows, prices, labels, 2) == pytest.approx(expected)
    (members,) = sets = inside[None].copy()
    concentrate(rows, prices, sets)
    residuals = y - rows[:, :3] @ np.linalg.lstsq(rows[members, :3], y[members])[0]
    assert_array_equal(members, residuals**2 < prices)


def test_the_logit_agrees_with_scikit_learn():
    X, y, weight = noise(700, 2)
    labels, G = np.digitize(X[:, 0] + y, [-1, 0.5]), np.column_stack([X, np.ones(700)])
    mass = np.eye(3)[labels] * weight[:, None]
    weights, peer = fit_logit(G, mass, 2.0), LogisticRegression(C=0.5, tol=1e-9).fit(X, labels, weight)
    assert_allclose(weights[:-1].T, peer.coef_, atol=1e-4)
    assert logit_derivatives(G, mass, weights)[0] == pytest.approx((mass * log_softmax(G @ weights, axis=1)).sum())


@pytest.mark.parametrize("method", ["branch_and_bound", "column_generation"])
@pytest.mark.parametrize(("n", "K", "least"), [(12, 2, 2), (12, 2, 6), (9, 3, 2)])
def test_exact_equals_enumeration(method, n, K, least):
    X, y, weight = noise(n, 1, seed=n + least)
    partitions = (np.array([0, *rest]) for rest in itertools.product(range(K), repeat=n - 1))
    best = min(sse(X, y, weight, each) for each in partitions if np.bincount(each, minlength=K).min() >= least)
    model = ols(K, search="exact", exact_method=method, min_cluster_size=least, n_init=1, effort=0).fit(X, y, weight)
    assert model.sse_ == model.lower_bound_ == pytest.approx(best)


@pytest.mark.parametrize("seed", range(3))
def test_both_proofs_agree_from_a_poor_start(seed):
    X, y, _ = noise(24, 2, seed)
    methods = ("branch_and_bound", "column_generation")
    first, second = (ols(3, search="exact", exact_method=each, n_init=1, effort=0).fit(X, y) for each in methods)
    assert first.lower_bound_ == first.sse_ == pytest.approx(second.lower_bound_)
    assert "It is proved" in str(first.summary())


def test_an_unfinished_proof_gives_a_valid_bound():
    X, y, _ = noise(300, 2)
    model = ols(2, search="exact", time_limit=1).fit(X, y)
    assert 0 <= model.lower_bound_ < ols(2).fit(X, y).sse_ <= model.sse_ * 1.001
    assert "without a proof" in " ".join(model.summary()["notes"])


def test_an_oversized_proof_is_refused():
    with pytest.raises(InputError, match=r"at most 1,000 rows.*'vns'"):
        ols(2, search="exact").fit(*noise(2000, 2))


@pytest.mark.parametrize("search", ["vns", "batch", "exchange", "annealing"])
def test_every_search_finds_planted_lines(search):
    x, y, line = crossing_lines()
    model = ols(2, search=search, effort=0.02).fit(x, y)
    assert_allclose(model.coef_[:, 0], [2, -2], atol=0.05)
    assert (model.labels_ == line).mean() > 0.9
    assert model.sse_ == pytest.approx(sse(x, y, np.ones(len(y)), model.labels_))


def test_spaths_table():
    table = reference_data("spath")
    X, y = table.iloc[:, :-1], table["y"]
    for seed in range(20):
        assert ClusterwiseRegressor(2, validate=False, random_state=seed).fit(X, y).sse_ == pytest.approx(
            21404.58, abs=0.01
        )
    model = ClusterwiseRegressor(2, search="exact").fit(X, y)
    assert model.lower_bound_ == pytest.approx(21404.58, abs=0.01)
    assert_allclose(
        np.column_stack([model.intercept_, model.coef_]), [[260.70, 2.06, 30.60], [237.47, 2.78, 35.98]], atol=0.006
    )


def test_an_interrupt_ends_the_workers_too(request):
    inherited = signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job starts with it ignored
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, inherited))
    X, y, _ = noise(3000, 8)
    ols(2, effort=0).fit(X[:50], y[:50])
    before = set(threading.enumerate())
    threading.Timer(1.5, _thread.interrupt_main).start()
    with pytest.raises(KeyboardInterrupt):
        ols(4, effort=1e5, n_jobs=2).fit(X, y)
    for _ in range(300):
        if set(threading.enumerate()) <= before:
            break
        time.sleep(0.1)
    assert set(threading.enumerate()) <= before
