"""Rows carry their number of observations apart from their weight, and weights are counts only if they look it."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from support import EVERY_ESTIMATOR, REGRESSORS, name_of, two_regimes, without_validation

import clusterwise
from clusterwise import (
    BayesianClustering,
    ClusterwiseRegressor,
    EffectClusterwiseRegressor,
    InputError,
    LatentClassRegressor,
)
from clusterwise._data.chunks import Chunks
from clusterwise._data.rows import Rows
from clusterwise._data.statistics import TableStatistics, with_counts
from clusterwise._parts.splits import splits

pytestmark = pytest.mark.filterwarnings("ignore::clusterwise.ClusterwiseWarning")


def rows_of(X, y, weight=1.0):
    X = np.asarray(X, float)
    return Rows(X, np.asarray(y, float), weight * np.ones(len(X)), np.zeros(X.shape[1], np.int64))


def coarse(n=5000, n_columns=5, rate=0.4):
    rng = np.random.default_rng(0)
    X = rng.integers(2, size=(n, n_columns))
    return X, rng.random(n) < rate * (1 + X[:, 0] / 2)


def tallied(X, y):
    table, counts = np.unique(np.column_stack([X, y]), axis=0, return_counts=True)
    return rows_of(table[:, :-1], table[:, -1], counts)


def tables():
    rng = np.random.default_rng(1)
    X, y = coarse()
    level = rng.integers(6, size=5000)
    return {
        "flags": (X, y),
        "rare events": coarse(rate=0.004),
        "indicators": (np.eye(6)[level], y),
        "no noise": (level[:, None], np.sqrt(level)),
        "no inputs": (X[:, :0], rng.poisson(2, 5000)),
    }


def measurements():
    rng = np.random.default_rng(2)
    X, y = coarse(400)
    return {
        "numbers": (rng.normal(size=(400, 3)), rng.normal(size=400)),
        "measured target": (X, rng.normal(size=400)),
        "measured input": (np.column_stack([X, rng.normal(size=400)]), y),
        "rounded": (rng.integers(20, size=(400, 8)), y),
        "series": (np.arange(400)[:, None], rng.normal(size=400)),
    }


@pytest.mark.parametrize("name", tables())
def test_rows_that_coincide_by_chance_keep_their_number(name):
    X, y = tables()[name]
    for weight in (1, 0.7, 100):
        rows = rows_of(X, y, weight).canonical()[0]
        assert rows.counts.sum() == 5000
        assert_allclose(rows.weight, weight * rows.counts)


@pytest.mark.parametrize("name", measurements())
def test_copies_of_a_measurement_are_one_observation(name):
    X, y = measurements()[name]
    copies = np.random.default_rng(0).integers(1, 6, 400)
    repeated = rows_of(X.repeat(copies, axis=0), y.repeat(copies)).canonical()[0]
    weighted = rows_of(X, y, copies).canonical()[0]
    for rows in (repeated, weighted):
        assert_array_equal(rows.counts, np.ones(400))
    assert_array_equal(repeated.weight, weighted.weight)


def test_a_coarse_table_that_was_loaded_five_times_has_no_more_observations():
    X, y = coarse()
    assert rows_of(np.tile(X, (5, 1)), np.tile(y, 5)).canonical()[0].counts.sum() == 5000


def test_a_table_of_counts_equals_its_records_and_folds_divide_them():
    X, y = coarse(50_000)
    rows, of_counts = rows_of(X, y).canonical()[0], tallied(X, y).canonical()[0]
    assert rows.counts.sum() == 50_000
    for name in ("X", "y", "weight", "count"):
        assert_array_equal(getattr(rows, name), getattr(of_counts, name))
    assert_array_equal(rows.canonical()[0].count, rows.count)
    fold = splits(rows, 1, np.random.default_rng(0))[0]
    assert set(rows[fold.test].prints()) == set(rows[fold.train].prints())


def test_weights_are_counts_only_where_they_look_like_counts():
    rng = np.random.default_rng(0)
    X, y = coarse(400)
    numbers = measurements()["numbers"]
    cells = np.unique(X, axis=0)
    assert rows_of(X, y, rng.integers(2, size=400)).weighting() is None
    assert tallied(*coarse()).weighting() == "frequency"
    assert tallied(*tables()["no inputs"]).weighting() == "frequency"
    assert rows_of(*numbers, rng.integers(5, size=400)).weighting() == "frequency"
    assert rows_of(X, y, rng.integers(1, 4, 400)).weighting() == "sampling"
    assert rows_of(*numbers, rng.integers(20, 300, 400)).weighting() == "sampling"
    assert rows_of(*numbers, rng.uniform(0, 2, 400)).weighting() == "sampling"
    means = rows_of(cells, rng.normal(size=len(cells)), rng.integers(20, 300, len(cells)))
    assert means.weighting() == "sampling"
    assert means.canonical()[0].counts.sum() == len(cells)


def test_the_weighting_that_is_asked_for_decides_the_count():
    survey = rows_of(*coarse(400), np.random.default_rng(0).integers(20, 300, 400))
    assert survey.counted(survey.weighting()).counts.sum() == 400
    assert survey.counted(survey.weighting("frequency")).counts.sum() == pytest.approx(survey.weight.sum())
    counts = tallied(*coarse())
    assert counts.counted(counts.weighting("sampling")).counts.sum() == len(counts)


@pytest.mark.parametrize("most", [1000, 10**6])
def test_chunks_count_observations_across_their_borders(most):
    def total(rows, weighting):
        parts = [rows[part] for part in np.array_split(np.arange(len(rows)), 5)]
        chunks = Chunks(lambda function: list(map(function, parts)))
        chunks, _, taken = with_counts(chunks, TableStatistics.take(chunks, most), "auto")
        assert taken == weighting
        return chunks.total(lambda part: part.counts.sum())

    X, y = measurements()["numbers"]
    assert total(rows_of(np.tile(X, (5, 1)), np.tile(y, 5)), None) == pytest.approx(400)
    assert total(rows_of(*coarse()), None) == pytest.approx(5000)
    assert total(rows_of(*coarse(), np.arange(5000) + 20), "sampling") == pytest.approx(5000)
    assert total(tallied(*coarse()), "frequency") == pytest.approx(5000)


@pytest.mark.parametrize("estimator", REGRESSORS, ids=name_of)
def test_a_constant_weight_changes_no_prediction(estimator):
    X, y, _ = two_regimes()
    plain = without_validation(estimator).fit(X, y)
    for weight in (0.7, 250):
        model = clone(plain).fit(X, y, sample_weight=np.full(len(y), weight))
        assert_allclose(model.predict(X), plain.predict(X), atol=1e-4)


@pytest.mark.parametrize("estimator", EVERY_ESTIMATOR[:-1], ids=name_of)
def test_the_summary_says_which_weighting_was_taken(estimator, tmp_path):
    X, y, _ = two_regimes()
    weight = np.arange(len(y)) % 3 + 1
    model = without_validation(estimator)
    assert model.fit(X, y, sample_weight=weight).summary()["weighting"] == "frequency"
    model.set_params(weighting="sampling").fit(X, y, sample_weight=weight).save(tmp_path / "m.cw")
    loaded = clusterwise.load(tmp_path / "m.cw")
    assert loaded.weighting == loaded.summary()["weighting"] == "sampling"
    assert any("taken as sampling weights" in note for note in loaded.summary()["notes"])
    with pytest.raises(InputError, match="weighting must be one of"):
        model.set_params(weighting="counts").fit(X, y)


def test_a_survey_invents_no_classes_and_a_table_of_counts_keeps_its_own():
    rng = np.random.default_rng(0)
    answers = pd.DataFrame(1 * (rng.random((800, 5)) < rng.choice([0.15, 0.85], (800, 1))), columns=list("abcde"))
    model = LatentClassRegressor(range(1, 4), formula="cbind(a, b, c, d, e) ~ 1", family="bernoulli", n_init=4)
    assert model.fit(answers, sample_weight=rng.integers(20, 300, 800)).n_clusters_ == 2
    counts = answers.value_counts().reset_index()
    of_records = model.fit(answers).log_likelihood_
    assert model.fit(counts, sample_weight=counts["count"]).log_likelihood_ == pytest.approx(of_records)


def test_a_survey_s_effect_has_the_error_of_its_people():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"offer": rng.integers(2, size=1500), "age": rng.choice(list("abc"), 1500)})
    y, weight = 1 * (rng.random(1500) < 0.3), rng.integers(50, 300, 1500)
    model = EffectClusterwiseRegressor("offer", effort="quick", validate=False).fit(X, y, sample_weight=weight)
    expected = np.sqrt(4 * 0.3 * 0.7 * (weight @ weight)) / weight.sum()
    assert model.n_clusters_ == 1
    assert model.effect_table().loc["all", "std_error"] == pytest.approx(expected, rel=0.1)


def test_copies_give_a_clustering_no_more_evidence():
    X = np.random.default_rng(0).normal(size=(150, 2))
    assert BayesianClustering().fit(np.tile(X, (20, 1))).n_clusters_ == BayesianClustering().fit(X).n_clusters_ == 1


def test_a_name_stays_rare_under_a_large_weight_but_not_in_a_table_of_counts(tmp_path):
    def saved_levels(X, y, weight):
        ClusterwiseRegressor(1, validate=False).fit(X, y, sample_weight=weight).save(tmp_path / "m.cw")
        return clusterwise.load(tmp_path / "m.cw").summary().to_json()

    rng = np.random.default_rng(0)
    X = pd.DataFrame({"x": rng.normal(size=200), "job": ["Astronaut", *rng.choice(["clerk", "nurse"], 199)]})
    assert "Astronaut" not in saved_levels(X, X["x"] + rng.normal(size=200), rng.integers(50, 300, 200))
    cells = pd.DataFrame({"job": np.repeat(["Astronaut", "clerk", "nurse"], 2)})
    assert "Astronaut" in saved_levels(cells, [0, 1] * 3, [31, 30, 52, 49, 77, 80])


def test_a_table_of_counts_shows_a_shift_that_its_few_rows_could_not():
    cells = pd.DataFrame({"plan": ["basic", "basic", "plus", "plus"]})
    new = pd.DataFrame({"plan": ["basic"] * 900 + ["plus"] * 100})
    for weighting, shifted in (("auto", ["plan"]), ("sampling", [])):
        model = ClusterwiseRegressor(1, weighting=weighting, validate=False)
        model.fit(cells, [0, 1, 0, 1], sample_weight=[1751, 750, 2249, 250])
        assert clusterwise.evaluate(model, new)["shifted"] == shifted
