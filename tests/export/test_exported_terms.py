"""Exports follow a logarithm, far values, a curve for each segment, given forms, and several labels."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from reader import doses, flights, trips, two_curves

from clusterwise import AutoClusterwiseClassifier, AutoClusterwiseRegressor

pytestmark = pytest.mark.filterwarnings("ignore::clusterwise.ClusterwiseWarning")


@pytest.fixture(scope="module", params=[flights, doses, two_curves])
def fitted(request):
    X, y = request.param(1500)
    model = AutoClusterwiseRegressor(correction=None, validate=False)
    if request.param is flights:
        model.set_params(family="poisson").fit(X, y)
    else:
        model.fit(X, y + np.random.default_rng(1).normal(0, 0.5, len(y)))
    new = X[:120].copy()
    new.iloc[:5, 0] = [np.nan, 0, -50, 100, 1e6]
    return model, new


def test_every_export_follows(fitted, run):
    model, new = fitted
    assert_allclose(run(model, new)["prediction"].astype(float), model.predict(new), rtol=1e-9, atol=1e-9)


@pytest.fixture(scope="module")
def with_forms():
    X = trips(600)[0].assign(u=np.sin(np.arange(600)), v=np.cos(0.37 * np.arange(600)), w=1.0 + np.arange(600) % 7)
    y = X["price"] + X["age"] / 20 + (X["place"] == "town") + 3 * np.sin(4 * X["u"] * X["v"]) - 9
    terms = {"place": "linear", "price": 0.5, "age": [30, 50], "w": "log"}
    model = AutoClusterwiseRegressor(terms=terms, effort="quick", validate=False).fit(X, y)
    assert model.summary()["correction"]
    return model, X[:40].assign(age=np.resize([30, 50, np.nan, 99], 40))


def test_every_export_keeps_given_forms_beside_a_correction(with_forms, run):
    model, new = with_forms
    assert_allclose(run(model, new)["prediction"].astype(float), model.predict(new), rtol=1e-6)


@pytest.fixture(scope="module")
def of_labels():
    X, y, _ = trips(1500)
    return AutoClusterwiseClassifier(2, correction=None, validate=False).fit(X, y.replace({"bus": 'o\'bus "2"'})), X[
        :50
    ]


def test_every_export_gives_each_labels_probability(of_labels, run):
    model, new = of_labels
    found = run(model, new)
    assert found["prediction"].tolist() == model.predict(new).tolist()
    assert_allclose(found[[f"probability_{label}" for label in model.classes_]].astype(float), model.predict_proba(new))
