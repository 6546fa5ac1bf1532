"""The validation's corrections are carried on to all the rows."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from clusterwise import AutoClusterwiseRegressor
from clusterwise._auto.correction import fit as correction_fit
from clusterwise._auto.correction.model import CorrectionInputs, Network
from clusterwise._data.rows import Rows
from clusterwise._parts.features import Features

RNG = np.random.default_rng(0)
X = RNG.uniform(-1, 1, (4500, 4))
y = np.sin(4 * X[:, 0] * X[:, 1]) + np.cos(3 * (X[:, 2] + X[:, 3])) + RNG.normal(0, 0.2, 4500)
N = 1500


def fitted(y=y, **options):
    return AutoClusterwiseRegressor(**{"random_state": 0, "n_jobs": 1, **options}).fit(X[:N], y[:N])


def fresh_error(model):
    return np.mean((model.predict(X[N:]) - y[N:]) ** 2)


@pytest.fixture
def trial_sizes(monkeypatch):
    """The number of rows that each trial divided."""
    sizes = []
    tried = correction_fit._Stages.tried

    def spy(self, fold, rng):
        sizes.append(len(self.base))
        return tried(self, fold, rng)

    monkeypatch.setattr(correction_fit._Stages, "tried", spy)
    return sizes


def test_a_validated_fit_runs_no_trial_of_its_own_and_predicts_as_well(trial_sizes):
    model = fitted()
    assert trial_sizes == [1350] * 3
    plain = fitted(validate=False, random_state=1)
    assert fresh_error(model) < 1.1 * fresh_error(plain)
    assert model.summary()["validation"]["mse"] == pytest.approx(fresh_error(model), rel=0.3)
    assert_array_equal(model.predict_per_cluster(X[N:]), plain.predict_per_cluster(X[N:]))


def test_folds_of_few_rows_are_not_built_on(trial_sizes):
    fitted(cv=[(np.arange(500), np.arange(500, N))])
    assert sorted(set(trial_sizes)) == [500, N]


@pytest.mark.parametrize("validate", [True, False])
def test_the_number_of_workers_changes_nothing(validate):
    one, two = (fitted(validate=validate, n_jobs=n_jobs) for n_jobs in (1, 2))
    assert one.summary()["correction"]
    assert_array_equal(one.predict(X[N:]), two.predict(X[N:]))


def test_held_out_targets_do_not_reach_their_predictions():

    cv = [(np.arange(1350), np.arange(1350, N))]
    shuffled = np.concatenate([y[:1350], y[1350:N][::-1]])
    first, second = (fitted(targets, cv=cv)._fit.plot_data.unseen for targets in (y, shuffled))
    assert not np.array_equal(first.values, second.values)
    assert_array_equal(np.sort(first.values, axis=0), np.sort(second.values, axis=0))


def test_a_network_is_transferred_to_inputs_in_another_order_and_scale():
    rows = Rows(X, y, np.ones(len(y)), np.zeros(4, np.int64))
    old = CorrectionInputs(Features.fit(rows), ())
    new = CorrectionInputs(
        Features(tuple(replace(each, heights=1 - 2 * each.heights) for each in old.features.parts[::-1])), ()
    )
    network = Network((*Network.untrained(len(old.features), RNG).weights[:-1], np.ones((32, 1), np.float32)))
    trial = correction_fit.TrialFit(old, 0.5, len(X), network, 0, None, None)
    assert_allclose(correction_fit._transferred(trial, new, X).predict(new(X)), network.predict(old(X)), atol=0.01)
