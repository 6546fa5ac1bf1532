"""The words of names, places, and rules on the weekday or the hour."""

import zipfile

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from clusterwise import AutoClusterwiseRegressor, InputError, load, plots
from clusterwise._data.words import common_words

pytestmark = pytest.mark.filterwarnings("ignore:Levels")
MAKES = np.array(["Arno", "Brio", "Škoda", "Dune"])


def readable(**arguments):
    return AutoClusterwiseRegressor(correction=None, validate=False, **arguments)


def cars(n, n_numbers, seed=0):
    rng = np.random.default_rng(seed)
    make = rng.integers(4, size=n)
    is_diesel = rng.random(n) < 0.3
    numbers = rng.integers(n_numbers, size=n)
    names = [f"{MAKES[m]} X{k}{' TDI' * int(d)}" for m, k, d in zip(make, numbers, is_diesel, strict=True)]
    X = pd.DataFrame({"name": names, "age": rng.uniform(0, 9, n)})
    return X, make + 3 * is_diesel - 0.2 * X["age"] + rng.normal(0, 0.3, n)


@pytest.mark.parametrize("n_numbers", [40, 100_000], ids=["levels", "unique"])
def test_words_predict_new_names_and_count_for_their_column(n_numbers, tmp_path):
    X, y = cars(800, n_numbers)
    model = readable().fit(X, y)
    new, truth = cars(500, 100_000, seed=1)
    assert np.mean((model.predict(new) - truth) ** 2) < 0.11
    assert_allclose(model.predict(new.assign(name=new["name"].str.upper())), model.predict(new), atol=0.02)
    summary = model.summary()
    assert summary["clusters"][0]["equation"]["coefficients"]['[name has "TDI"]'] == pytest.approx(3, abs=0.1)
    assert [driver["column"] for driver in summary["drivers"]] == ["name", "age"]
    assert model.feature_importances_.sum() == pytest.approx(1)
    explanation = model.explain(new)
    assert list(explanation.contributions) in (["name", "age"], ["age", "name"])
    assert_allclose(explanation.correction, 0, atol=1e-9)
    model.save(tmp_path / "cars.cw")
    assert_allclose(load(tmp_path / "cars.cw").predict(new), model.predict(new))


def test_names_that_arrive_empty_get_a_warning():
    X, y = cars(300, 100_000)
    with pytest.warns(UserWarning, match="Every row lacks 'name'"):
        readable().fit(X, y).predict(X.assign(name=None))


def test_a_rare_word_stays_out_of_the_file(tmp_path):
    X, y = cars(400, 100_000)
    X.loc[:2, "name"] += " Quillfeather"
    readable().fit(X, y).save(tmp_path / "cars.cw")
    with zipfile.ZipFile(tmp_path / "cars.cw") as archive:
        content = b"".join(map(archive.read, archive.namelist()))
    assert b"TDI" in content
    assert b"Quillfeather" not in content


def test_common_labels_and_prose_give_no_words():
    assert common_words(pd.Series(["By card", "By cheque", "In cash", "In kind"] * 20), 5) == []
    assert common_words(pd.Series([f"{'so on ' * 9}{('and', 'or')[k % 2]} {k}" for k in range(99)]), 5) == []
    assert common_words(pd.Series([f"{('Land Rover', 'Kia')[k % 2]} {k}" for k in range(99)]), 5) == ["Land", "Kia"]


def test_a_place_has_an_effect_that_no_two_curves_give():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"lat": rng.uniform(48, 50, 5000), "lon": rng.uniform(2, 4, 5000), "size": rng.normal(size=5000)})
    truth = np.sin(4 * X["lat"]) * np.sin(4 * X["lon"]) + X["size"]
    model = readable().fit(X[:4000], truth[:4000] + rng.normal(0, 0.3, 4000))
    assert np.mean((model.predict(X[4000:]) - truth[4000:]) ** 2) < 0.05
    assert model.n_clusters_ == 1
    assert [table["name"] for table in model.summary()["tables"]] == ["table(lon, lat)"]
    assert_allclose(model.refine(X[:4000], truth[:4000]).predict(X[4000:]), truth[4000:], atol=0.8)


@pytest.fixture(scope="module")
def rides():
    rng = np.random.default_rng(0)
    start = pd.Series(pd.Timestamp("2025-03-01") + pd.to_timedelta(rng.integers(0, 90 * 1440, 2000), "min"))
    return pd.DataFrame({"start": start, "km": rng.uniform(1, 9, 2000)}), rng.normal(0, 0.3, 2000)


def test_rules_find_the_weekend_and_the_night(rides):
    X, noise = rides
    for is_dear, rule, cause in [
        (X["start"].dt.day_of_week > 4, "weekday(start) in {Saturday, Sunday}", "weekday(start) = S"),
        (X["start"].dt.hour < 6, "hour(start) <= 5", "hour(start) = 21:00, rather than 02:00"),
    ]:
        model = readable().fit(X, X["km"] * (1 + is_dear) + noise)
        assert rule in [cluster["rule"]["text"] for cluster in model.summary()["clusters"]]
        driver = next(each for each in model.summary()["drivers"] if each["column"] == "start")
        assert driver["text"].startswith(cause)
        assert abs(driver["effect"]) == pytest.approx(X["km"].mean(), abs=0.1)
        assert driver["importance"] == pytest.approx(model.feature_importances_[0])


def test_a_weekday_that_only_adds_is_told_before_a_weaker_trend(rides):
    X, noise = rides
    days = (X["start"] - X["start"].min()).dt.days
    model = readable().fit(X, 4 * (X["start"].dt.day_of_week == 4) + days / 90 + noise)
    driver = model.summary()["drivers"][0]
    assert (driver["column"], driver["high"], driver["effect"]) == ("start", "Friday", pytest.approx(4, abs=0.15))
    assert driver["text"].endswith("It also goes by the date itself.")


def test_a_word_is_compared_with_the_names_that_lack_it():
    trim = np.resize(["Base", "Lite", "Max", "Pro"], 800)
    y = np.resize([8.0, 0, 0, 20], 800) + np.random.default_rng(0).normal(0, 0.3, 800)
    model = readable().fit(pd.DataFrame({"name": [f"{each} x{i}" for i, each in enumerate(trim)]}), y)
    (driver,) = model.summary()["drivers"]
    assert driver["high"] == 'with "Pro"'
    assert driver["effect"] == pytest.approx(y[trim == "Pro"].mean() - y[trim != "Pro"].mean(), abs=0.5)
    assert plots.plot_driver(model, column="name").get_yticklabels()[1].get_text() == 'with "Pro" (25%)'


def test_a_word_that_gives_the_target_away_is_named_by_its_column():
    y = np.resize([0.0, 9, 0], 300)
    X = pd.DataFrame({"remark": [f"{'refunded' if each else 'kept'} x{i}" for i, each in enumerate(y)]})
    assert readable().fit(X, y).summary()["alarms"][0].startswith("Column 'remark' may leak the target")


def test_the_user_s_rules_can_name_them(rides):
    X, noise = rides
    segments = {"late": "hour(`start`) >= 22 and weekday(start) in ('Friday', 'Saturday')"}
    model = readable(segments=segments).fit(X, X["km"] + noise)
    is_late = (X["start"].dt.hour >= 22) & X["start"].dt.day_of_week.isin([4, 5])
    assert_allclose(model.predict_membership(X)[:, 1], is_late)
    with pytest.raises(InputError, match="monotone"):
        readable(segments=segments, monotone={"start": 1}).fit(X, X["km"] + noise)
