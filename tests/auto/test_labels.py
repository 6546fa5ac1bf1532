"""Three or more labels."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from reader import by_hand, trips
from sklearn.metrics import accuracy_score, confusion_matrix, log_loss

from clusterwise import AutoClusterwiseClassifier, InputError, LatentClassRegressor, compare, evaluate, load


@pytest.fixture(scope="module")
def model():
    return AutoClusterwiseClassifier(correction=None).fit(*trips(2500)[:2])


def test_the_labels_share_the_true_segments_and_come_near_the_truth(model):
    X, y, truth = trips(5000, seed=1)
    assert sorted(model.segments_) == ["place = country", "place = town"]
    assert log_loss(y, model.predict_proba(X)) < 1.02 * log_loss(y, truth)
    assert model.coef_.shape == model.coef_se_.shape == (2, 3, len(model.term_names_))
    assert (model.classes_[model.decision_function(X).argmax(axis=1)] == model.predict(X)).all()


def test_the_printed_equations_give_the_probabilities(model):
    X = trips(200, seed=1)[0]
    summary = model.summary()
    alone = np.column_stack([by_hand(summary | label, X) for label in summary["labels"]])
    assert_allclose(alone / alone.sum(axis=1, keepdims=True), model.predict_proba(X))
    assert all(f"What moves mode = {label}" in str(summary) for label in model.classes_)


def test_the_measures_are_those_of_scikit_learn():
    X, y, _ = trips(600)
    train, test = np.arange(400), np.arange(400, 600)
    figures = AutoClusterwiseClassifier(correction=None, cv=[(train, test)]).fit(X, y).summary()["validation"]
    alone = AutoClusterwiseClassifier(correction=None, validate=False).fit(X[:400], y[:400])
    assert_allclose(figures["confusions"], confusion_matrix(y[400:], alone.predict(X[400:]), normalize="all"))
    for found in figures, evaluate(alone, X[400:], y[400:]):
        assert found["log_loss"] == pytest.approx(log_loss(y[400:], alone.predict_proba(X[400:])), rel=1e-6)
        assert found["accuracy"] == pytest.approx(accuracy_score(y[400:], alone.predict(X[400:])))


def test_explanations_add_up_and_cancel_over_the_labels(model):
    X = trips(50, seed=1)[0]
    parts = [model.explain(X, label) for label in range(3)]
    assert_allclose(np.column_stack([each.prediction for each in parts]), model.predict_proba(X))
    assert_allclose([each.correction for each in parts], 0, atol=1e-9)
    assert_allclose(sum(each.contributions for each in parts), 0, atol=1e-9)


def test_evaluate_notices_exchanged_labels(model):
    X, y, _ = trips(2000, seed=2)
    assert not evaluate(model, X, y)["alarms"]
    assert "error" in [each["kind"] for each in evaluate(model, X, y.replace({"car": "walk", "walk": "car"}))["alarms"]]


def test_it_is_refined_and_saved(tmp_path):
    X, y, _ = trips(3000)
    model = AutoClusterwiseClassifier(2, correction=None, validate=False).fit(X[:1000], y[:1000]).refine(X, y)
    model.save(tmp_path / "model.cw")
    assert_allclose(load(tmp_path / "model.cw").predict_proba(X), model.predict_proba(X))
    assert_allclose(model.predict_proba(X).mean(axis=0), pd.get_dummies(y).mean(), atol=0.003)


def test_a_label_of_one_row_leaves_the_error_finite():
    X, y, _ = trips(60)
    summary = AutoClusterwiseClassifier(cv=3).fit(X, y.mask(y.index == 0, "boat")).summary()
    assert summary["validation"]["log_loss"] < 1.5
    assert any("Fewer than 10 rows have 'boat'" in note for note in summary["notes"])


def test_too_many_labels_and_a_monotone_constraint_are_refused():
    X, y, _ = trips(210)
    with pytest.raises(InputError, match="21 labels, and the most is 20; merge"):
        AutoClusterwiseClassifier().fit(X, np.arange(210) % 21)
    with pytest.raises(InputError, match="monotone is for two labels"):
        AutoClusterwiseClassifier(monotone={"age": 1}).fit(X, y)
    with pytest.raises(InputError, match="cannot hold for every label"):
        AutoClusterwiseClassifier(terms={"age": 0.5}).fit(X, y)


def test_compare_and_latent_classes_have_the_same_measures():
    X, y, _ = trips(300)
    table = compare(X, y, ["linear"], family="multinomial", n_repeats=1).table
    figures = LatentClassRegressor(1, family="multinomial").fit(X, y).summary()["validation"]
    assert figures["log_loss"] == pytest.approx(table["log_loss"].item(), rel=0.03)
    assert figures["accuracy"] == pytest.approx(table["accuracy"].item(), abs=0.06)


def test_the_command_line(cli, tmp_path):
    X, y, _ = trips(400)
    X.assign(mode=y).to_csv("trips.csv", index=False)
    cli("fit", "trips.csv", "--target", "mode", "--correction", "none", "--out", "trips.cw", "--report", "trips.html")
    cli("predict", "trips.cw", "trips.csv", "--out", "out.csv")
    assert_allclose(pd.read_csv("out.csv").filter(like="probability_"), load("trips.cw").predict_proba(X))
    assert "age, for mode = walk" in (tmp_path / "trips.html").read_text()


def test_labels_that_are_whole_numbers_stay_so_on_the_command_line(cli):
    X, y, _ = trips(200)
    X.assign(mode=y.map({"bus": 1, "car": 2, "walk": 10}).mask(y.index == 3)).to_csv("trips.csv", index=False)
    cli("fit", "trips.csv", "--target", "mode", "--family", "multinomial", "--correction", "none", "--out", "trips.cw")
    assert "probability_1,probability_2,probability_10" in cli("predict", "trips.cw", "trips.csv")[1]
