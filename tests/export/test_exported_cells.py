"""Exports read times, letter case and stray words as the model does, or give nothing."""

import datetime
from functools import cache

import numpy as np
import pandas as pd
import pytest
from exported import in_onnx, in_python
from numpy.testing import assert_allclose
from reader import policies

from clusterwise import AutoClusterwiseRegressor, ClusterwiseRegressor, PartialLinearRegressor

pytestmark = pytest.mark.filterwarnings("ignore::clusterwise.ClusterwiseWarning")
LEVELS = ["Oslo", "Zürich", "İzmir", "Βόλος", "a", "A"]


def table(cells):
    return pd.DataFrame({"x": cells})


@cache
def fitted(*cells):
    return PartialLinearRegressor(validate=False).fit(table(cells * 8), np.tile(np.arange(len(cells)) ** 2, 8))


def test_a_level_is_known_in_any_case(run_sql):
    new = table(["OSLO", "oSLo", "ZÜRICH", "zÜrich", "ZU\u0308RICH", "İZMİR", "izmir", "ΒΌΛΟΣ", "a", "A", "Bern"])
    model = fitted(*LEVELS)
    expected = model.predict(table([LEVELS[level] for level in (0, 0, 1, 1, 1, 2, 2, 3, 4, 5)] + ["Bern"]))
    for found in (model.predict(new), run_sql(model, new)["prediction"], in_python(model, new)["prediction"]):
        assert_allclose(found.astype(float), expected, atol=1e-12)


def test_onnx_knows_the_usual_cases_and_gives_nothing_for_others():
    usual = table(["OSLO", "oslo", "ZÜRICH", "ΒΌΛΟΣ", "a", "A", "Bern"])
    model = fitted(*LEVELS)
    assert_allclose(in_onnx(model, usual)["prediction"], model.predict(usual), atol=1e-12)
    assert in_onnx(model, table(["oSLo", "zÜrich", "İZMİR"]))["prediction"].isna().all()


@pytest.mark.parametrize("training", [("1:05", "7:30", "22:20"), ("5:05", "47:30", "1:22:20")])
def test_times_are_read_as_in_training(training, run_sql):
    model = fitted(*training)
    new = table(["3:45", "22:20", "0:00:44", "10:20:30.25", "120:00:00", "100:30", None])
    if len(training[-1]) > 5:
        new = new.drop(index=5)
    for run in (run_sql, in_python):
        assert_allclose(run(model, new)["prediction"].astype(float), model.predict(new))
    assert run_sql(model, table(["2h 50m", "1:75", "45", "1:2", "a:bc", "3:45 PM"]))["prediction"].isna().all()


def test_typed_times_and_hours():
    model = fitted("1:05", "7:30", "22:20")
    expected = model.predict(table(["2:30"]))
    for cell in (datetime.time(2, 30), datetime.timedelta(minutes=150), 2.5):
        assert_allclose(in_python(model, table([cell]))["prediction"], expected)
    assert_allclose(in_onnx(model, table([2.5]))["prediction"], expected)


def test_a_word_among_numbers_gives_nothing(run_sql):
    model = fitted(*map(str, range(30)), "NEW")
    assert list(run_sql(model, table(["NEW", "3"]))["prediction"].isna()) == [True, False]
    with pytest.raises(ValueError, match="'NEW'"):
        in_python(model, table(["NEW"]))


@pytest.mark.parametrize("n_gaps", [0, 8])
def test_named_gaps_among_levels(n_gaps, run):
    cells = ["refused", "1", "2"] * 8 + ["Refused", "9", "-1"] * n_gaps
    y = [{"refused": 0, "1": 10, "2": 30}.get(cell, 70) for cell in cells]
    model = ClusterwiseRegressor(1, local_model="ols", validate=False, missing=["Refused", 9, -1])
    model.fit(table(pd.Categorical(cells)), y)
    new = table([None, "Refused", "9", "9.0", "-1.00", "refused", "2", "other"])
    expected = model.predict(new)
    assert_allclose(expected[:5], expected[0])
    assert (expected[0] > expected[-1] + 1) == (n_gaps > 0)
    assert_allclose(run(model, new)["prediction"].astype(float), expected, atol=1e-9)


@cache
def with_named_exposure():
    X, truth = policies(300)
    X["years"] = truth["years"]
    model = AutoClusterwiseRegressor(family="poisson", exposure="years", correction=None, validate=False)
    return model.fit(X, truth["claims"]), X.head(9)


def test_an_exposure_by_name_gives_totals(run):
    model, X = with_named_exposure()
    result = run(model, X.assign(years=[*X["years"][:-1], np.nan])).astype(float)
    assert_allclose(result["prediction"], [*model.predict(X)[:-1], np.nan])
    assert_allclose(result["rate"][:-1], model.predict(X, exposure=1)[:-1])
