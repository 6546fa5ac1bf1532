"""Exports follow the words of a name, a place, and rules on the weekday or the hour."""

import numpy as np
import pandas as pd
import pytest
from exported import in_json, in_onnx, in_python
from numpy.testing import assert_allclose

from clusterwise import AutoClusterwiseRegressor

pytestmark = pytest.mark.filterwarnings("ignore::clusterwise.ClusterwiseWarning")
WORDS = np.array(["Arno", "Škoda", "100%_o'k", "a.c"])


@pytest.fixture(scope="module")
def fitted():
    rng = np.random.default_rng(0)
    n = 300
    word = rng.integers(4, size=n)
    X = pd.DataFrame({"name": [f"{WORDS[own]} m{row}" for row, own in enumerate(word)]})
    X["lat"], X["lon"] = rng.uniform(-1, 1, (2, n)).round(3)
    X["start"] = pd.Timestamp("2025-03-01") + pd.to_timedelta(rng.integers(0, 900, n), "h")
    is_late = (X["start"].dt.hour > 11) & (X["start"].dt.day_of_week < 4)
    y = word**2 + 3 * X["lat"] * X["lon"] + is_late + rng.normal(0, 0.1, n)
    late = {"late": "hour(start) > 11 and weekday(start) not in ('Friday', 'Saturday', 'Sunday')"}
    model = AutoClusterwiseRegressor(segments=late, correction=None, validate=False).fit(X, y)
    new = X[:40].copy()
    new.loc[:7, "name"] = ["ŠKODA", "x škoda arno", "Arnold", "100%_o'k", "100ab_o'k", "abc", "a.c  Arno", None]
    assert {"table(lon, lat)"} <= {table["name"] for table in model.summary()["tables"]}
    return model, new


def test_sql_follows(fitted, run_sql):
    model, new = fitted
    assert_allclose(run_sql(model, new)["prediction"].astype(float), model.predict(new), atol=1e-9)


@pytest.mark.parametrize("run", [in_python, in_json, in_onnx])
def test_the_others_follow(fitted, run):
    model, new = fitted
    assert_allclose(run(model, new)["prediction"], model.predict(new), atol=1e-9)
