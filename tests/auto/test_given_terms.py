"""A form that the user gives to a column holds for the whole model."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from reader import by_hand

from clusterwise import AutoClusterwiseClassifier, AutoClusterwiseRegressor, InputError, load

MERGED = {"low": ["A", "B"], "high": ["C", "D"]}


def table(n=800):
    """Each column has more to say than its form will let it."""
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"a": rng.normal(size=n), "b": rng.uniform(18, 80, n), "c": rng.normal(size=n)})
    X = X.assign(d=rng.normal(size=n), e=rng.normal(size=n), z=rng.choice(list("ABCD"), n))
    signal = X.a**2 + X.a * X.c + np.sin(X.b / 8) + X.z.map({"A": 0, "B": 0.5, "C": 2, "D": 2.5})
    return X, signal + 3 * np.sin(2 * X.d * X.e) + rng.normal(size=n) / 3


def along(predict, X, column, values):
    return np.array([predict(X[:40].assign(**{column: value})) for value in values])


def readable(**arguments):
    return AutoClusterwiseRegressor(correction=None, validate=False, **arguments)


def test_with_every_form_given_it_is_least_squares():
    X, y = table()
    terms = {"a": "linear", "b": "log", "c": 0.25, "d": [-1, 1], "e": "linear", "z": MERGED}
    model = readable(terms=terms).fit(X, y)
    formula = "I(y - 0.25 * c) ~ a + np.log(b) + I(d > -1) + I(d > 1) + e + I(z >= 'C')"
    oracle = smf.ols(formula, X.assign(y=y)).fit(cov_type="HC1")
    assert_allclose(model.predict(X), oracle.fittedvalues + 0.25 * X.c, atol=1e-6)
    errors = model.coefficient_table().set_index("term")["std_error"]
    assert_allclose(errors[["a", "log(b)", "e"]], oracle.bse[["a", "np.log(b)", "e"]], rtol=1e-3)
    assert_allclose(by_hand(model.summary(), X), model.predict(X), atol=1e-9)


def test_forms_hold_with_a_correction_after_refine_and_load(tmp_path):
    X, y = table()
    terms = {"a": "linear", "b": [30, 50], "c": 0.25, "z": MERGED}
    model = AutoClusterwiseRegressor(terms=terms, validate=False).fit(X[:600], y[:600] - 20).refine(X, y - 20)
    model.save(tmp_path / "model.cw")
    model = load(tmp_path / "model.cw")
    assert model.summary()["correction"]
    line = along(model.predict, X, "a", [-1, 0, 1])
    assert_allclose(np.diff(line, axis=0), line[1, 0] - line[0, 0], atol=1e-9)
    assert_allclose(np.diff(along(model.predict, X, "c", [0, 1]), axis=0), 0.25)
    steps = np.diff(along(model.predict, X, "b", [20, 30, 30.01, 50, 70]), axis=0)
    assert (np.abs(steps) > 1e-9).all(axis=1).tolist() == [False, True, False, True]
    steps = np.diff(along(model.predict, X, "z", list("ABCD")), axis=0)
    assert (np.abs(steps) > 1e-9).all(axis=1).tolist() == [False, True, False]
    assert "z has the merged levels low (A, B), high (C, D)" in " ".join(str(model.summary()).split())


def test_a_slope_is_on_the_scale_of_the_link():
    X, y = table(500)
    counts = readable(terms={"c": 0.25}, family="poisson").fit(X, np.exp(y / 4).round())
    assert_allclose(np.diff(np.log(along(counts.predict, X, "c", [0, 1])), axis=0), 0.25)
    labels = AutoClusterwiseClassifier(terms={"c": -0.5}, validate=False).fit(X, y > 2)
    assert_allclose(np.diff(along(labels.decision_function, X, "c", [0, 1]), axis=0), -0.5)
    assert readable(terms={"c": 0.25}).fit(X, np.exp(2 + X.a + X.b / 30)).summary()["link"] == "identity"


def test_a_curve_is_shared_and_a_slope_by_segment_is_each_segments_own():
    X, _ = table()
    y = np.where(X.z == "A", 2, -1) * X.a + np.where(X.z == "A", 1, 2) * np.abs(X.c) + X.d / 3
    model = readable(terms={"a": "by_segment", "c": "curve", "e": "by_segment"}).fit(X.drop(columns="d"), y)
    slopes = model.coefficient_table().pivot(index="cluster", columns="term", values="estimate")
    assert_allclose(slopes["a"], [-1, 2], atol=0.1)
    assert slopes["e"].nunique() == 2
    curve = along(model.predict, X.drop(columns="d"), "c", [-1, 0, 1])
    assert np.ptp(curve - curve[1], axis=1).max() < 1e-9 and (curve[[0, 2]] > curve[1] + 1).all()


def test_bands_can_be_monotone():
    X, y = table()
    model = readable(terms={"b": [30, 40, 50, 60]}, monotone={"b": 1}).fit(X, y)
    steps = np.diff(along(model.predict, X, "b", [25, 35, 45, 55, 70]), axis=0)
    assert steps.min() > -1e-6 and steps.max() > 0.3


@pytest.mark.parametrize(
    ("terms", "message"),
    [
        ({"a": "spline"}, "'a' the form 'spline', but it takes 'linear', 'log', 'curve', 'by_segment', a number"),
        ({"z": "log"}, "'z' the form 'log', but it takes .* levels to merge"),
        ({"a": True}, "the form True"),
        ({"a": "log"}, "has no logarithm"),
        ({"b": [5, 30]}, "A band of 'b' has no rows"),
        ({"z": {"one": ["A", "E"]}}, "no level 'E'"),
        ({"z": {"one": ["A"], "two": ["A", "B"]}}, "'A' twice"),
        ({"zz": "linear"}, "zz"),
        (["a"], "must be a dictionary"),
    ],
)
def test_a_bad_form_is_refused(terms, message):
    with pytest.raises(InputError, match=message):
        readable(terms=terms).fit(*table(100))


def test_the_command_line_takes_every_form(cli):
    X, y = table(300)
    X.assign(y=y).to_csv("data.csv", index=False)
    forms = ["a=linear", "b=30,50", "c=0.25", "d=[0]", "z=low:A,B;high:C,D"]
    options = [part for form in forms for part in ("--term", form)]
    cli("fit", "data.csv", "--target", "y", "--correction", "none", "--out", "model.cw", *options)
    assert load("model.cw").terms == {"a": "linear", "b": [30, 50], "c": 0.25, "d": [0], "z": MERGED}
