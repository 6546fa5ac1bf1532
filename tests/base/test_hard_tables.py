"""Data frames that break similar packages."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from support import mixed_table, output

from clusterwise import ClusterwiseWarning, InputError, PartialLinearRegressor


def test_columns_renamed_reordered_or_missing(estimator):
    X, y = mixed_table()
    expected = output(estimator.fit(X, y), X)
    assert_array_equal(output(estimator, X.iloc[:, ::-1].assign(extra=[{}] * len(X))), expected)
    renamed = X.set_axis(["z", "y", "b", "a"], axis=1)
    assert_array_equal(output(clone(estimator).fit(renamed, y), renamed), expected)
    with pytest.raises(InputError, match=r"'age'.*did you mean 'Age'"):
        estimator.predict(X.rename(columns={"age": "Age"}))


def test_awkward_levels_are_shown_as_typed():
    X, y = mixed_table()
    levels = {"north": "a, b: c", "south": '<b>"$5"</b> 🙂', "east": "it's"}
    summary = PartialLinearRegressor().fit(X.replace({"site": levels}), y).summary()
    assert f"[site = {levels['south']}]" in str(summary)
    assert "<b>" not in summary.to_html()


def test_an_unseen_level_is_an_average_one(regressor):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"x": rng.normal(size=300), "site": np.resize(["a", "b", "c"], 300)})
    regressor.fit(X, X["x"] + X["site"].map({"a": 0, "b": 3, "c": 9}) + 0.1 * rng.normal(size=300))
    with pytest.warns(ClusterwiseWarning, match="'new' in 'site'") as caught:
        predictions = regressor.predict(pd.DataFrame({"x": [0.0, 0.0], "site": ["new", "newer"]}).iloc[:1])
    assert len(caught) == 1
    assert_allclose(predictions, 4, atol=0.5)


def test_gaps_in_x_are_reported_and_in_y_refused(regressor):
    X, y = mixed_table()
    assert f"'load' has {X['load'].isna().sum()} missing values" in " ".join(regressor.fit(X, y).summary()["notes"])
    with pytest.raises(InputError, match=r"'cost' is missing .* row 8"):
        regressor.fit(X, y.mask(y.index == 7))


def test_an_identifier_is_left_out(estimator):
    X, y = mixed_table()
    expected = output(clone(estimator).fit(X, y), X)
    estimator.fit(X.assign(id=[f"{n:05}" for n in range(len(X))]), y)
    assert_array_equal(output(estimator, X), expected)
    assert "'id' is left out" in " ".join(estimator.summary()["notes"])


@pytest.mark.parametrize("spelling", [None, "%Y-%m-%d", "%d/%m/%Y", "%m/%d/%Y", "%d %b %Y", "%Y-%m-%dT%H:%M:%SZ"])
def test_dates_are_time(spelling):
    days = pd.Series(pd.date_range("2024-01-01", periods=90))
    X = pd.DataFrame({"when": days if spelling is None else days.dt.strftime(spelling)})
    assert PartialLinearRegressor().fit(X, 2.0 * np.arange(90)).coef_[0, 0] == pytest.approx(2)


def test_unclear_dates_are_refused_with_the_reason():
    X, y = mixed_table(60)
    with pytest.raises(InputError, match="order of day and month"):
        PartialLinearRegressor().fit(X.assign(when=np.resize(["01/02/2024", "03/04/2024"], 60)), y)


def test_a_stray_word_is_named(estimator):
    X, y = mixed_table()
    X["age"] = X["age"].astype(object).mask(X.index == 16, "twelve")
    with pytest.warns(ClusterwiseWarning, match=r"'age'.*'twelve'.*row 17"):
        estimator.fit(X, y)


def test_north_america_is_not_missing():
    X, y = mixed_table()
    model = PartialLinearRegressor().fit(X.replace({"site": {"north": "EU", "south": "NA", "east": "SA"}}), y)
    assert "[site = NA]" in model.term_names_


def test_text_with_commas_is_read_by_its_own_evidence():
    x = np.arange(30) / 4 + 1
    assert PartialLinearRegressor().fit([[f"{v:.2f}".replace(".", ",")] for v in x], x).coef_ == pytest.approx(1)
    with pytest.raises(InputError, match="could be a decimal"):
        PartialLinearRegressor().fit([[f"{v:.3f}".replace(".", ",")] for v in x], x)


@pytest.mark.parametrize("spell", [lambda d: d.strftime("%m/%Y"), lambda d: f"{d.year}-Q{d.quarter}", "Q"])
def test_months_and_quarters_are_time(spell):
    days = pd.Series(pd.date_range("2001-01-01", periods=40, freq="QS"))
    X = pd.DataFrame({"when": days.dt.to_period(spell) if spell == "Q" else days.map(spell)})
    assert PartialLinearRegressor().fit(X, (days - days[0]).dt.days).coef_[0, 0] == pytest.approx(1)


def test_the_order_of_day_and_month_is_remembered():
    X = pd.DataFrame({"when": pd.date_range("2024-01-01", periods=90).strftime("%d/%m/%Y")})
    assert PartialLinearRegressor().fit(X, np.arange(90.0)).predict(X.iloc[[31]]) == pytest.approx(31)


def test_whole_number_labels_are_matched_by_label():
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(40, 2)))
    assert_allclose(PartialLinearRegressor().fit(X, X[0]).predict(X[[1, 0]]), X[0], atol=1e-9)
