"""What the summary says of each column is true of the model, and its segments are ones that other rows find."""

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from reader import by_hand, shops

from clusterwise import AutoClusterwiseClassifier, AutoClusterwiseRegressor, plots, report_html
from clusterwise._summary.drivers import differences


def readable(**arguments):
    return AutoClusterwiseRegressor(correction=None, validate=False, **arguments)


def drivers(model):
    return {driver["column"]: driver for driver in model.summary()["drivers"]}


@pytest.fixture(scope="module")
def shop_model():
    X, y = shops(2000)
    return AutoClusterwiseRegressor(correction=None, link="identity").fit(X, y), X


def test_each_effect_is_the_mean_change_of_the_predictions(shop_model):
    model, X = shop_model
    assert set(drivers(model)) == set(X)
    for name, driver in drivers(model).items():
        ends = (pd.Timestamp(driver[end]) if name == "day" else driver[end] for end in ("low", "high"))
        low, high = (model.predict(X.assign(**{name: value})).mean() for value in ends)
        assert driver["effect"] == pytest.approx(high - low, rel=0.03, abs=0.02), name


def test_importances_are_shares_of_the_absolute_shapley_values(shop_model):
    model, X = shop_model
    sizes = model.explain(X, scale="link").contributions.abs().mean()
    assert_allclose(model.feature_importances_, sizes / sizes.sum(), atol=1e-6)
    assert list(drivers(model)) == list(sizes.sort_values(ascending=False).index)


def test_the_page_comes_in_the_reader_s_order(shop_model):
    page = report_html(shop_model[0])
    headings = ['<p class="finding">', "<h2>The segments", "<h2>What matters most", "<h2>The equations"]
    assert sorted(headings, key=page.index) == headings


def test_coefficients_have_errors_and_cannot_be_changed_in_vain(shop_model):
    model = shop_model[0]
    assert (model.coefficient_table()["std_error"] > 0).all()
    for values in (model.coef_, model.intercept_, model.coef_se_):
        with pytest.raises(ValueError, match="read-only"):
            values[0] = 1


def test_a_level_that_recurs_moves_with_its_twins():
    rng = np.random.default_rng(0)
    has_line = rng.random(3000) < 0.7
    X = pd.DataFrame({name: np.where(has_line, rng.choice(["no", "yes"], 3000), "no line") for name in "abc"})
    X["line"] = np.where(has_line, "fibre", "none")
    y = 2.0 * has_line + rng.normal(size=3000)
    assert abs(drivers(readable().fit(X, y))["line"]["effect"]) == pytest.approx(2, abs=0.15)


def test_a_level_takes_along_the_region_that_it_lies_in():
    rng = np.random.default_rng(0)
    town = rng.integers(12, size=3000)
    X = pd.DataFrame({"town": [f"t{k}" for k in town], "region": [f"r{k // 4}" for k in town]})
    y = 3.0 * (town // 4) + rng.normal(size=12)[town] + rng.normal(size=3000)
    driver = drivers(readable().fit(X, y))["town"]
    means = pd.Series(y).groupby(X["town"]).mean()
    assert driver["effect"] == pytest.approx(means[driver["high"]] - means[driver["low"]], abs=0.15)


def test_a_flag_reads_in_its_own_values_and_a_postcode_is_no_curve():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"member": rng.integers(2, size=1000), "postcode": rng.integers(3000, 3020, 1000)})
    summary = readable().fit(X, 9 * X["member"] + np.sqrt(X["postcode"] - 3000) + rng.normal(size=1000)).summary()
    assert summary["drivers"][0]["text"].startswith("member = 1, rather than 0, raises")
    assert not summary["curves"]


def test_a_smooth_interaction_stays_in_the_exact_model_but_is_no_segment():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.uniform(-1, 1, (1500, 3)), columns=["a", "b", "c"])
    y = 3 * X["a"] * X["b"] + 2 * X["b"] * X["c"] + rng.normal(0, 0.3, 1500)
    model = readable().fit(X, y)
    assert model.n_clusters_ == 1
    assert np.mean((model.predict(X) - y) ** 2) < 0.3 * y.var()
    assert_allclose(by_hand(model.summary(), X), model.predict(X), atol=1e-9)
    assert readable(n_clusters=3).fit(X, y).n_clusters_ == 3


def test_a_column_that_gives_the_target_away_is_the_first_caution():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"age": rng.normal(size=600)})
    left = X["age"] + rng.normal(size=600) > 0.5
    model = AutoClusterwiseClassifier(correction=None, validate=False)
    assert not model.fit(X, left).summary()["alarms"]
    X["reason"] = np.where(left & (rng.random(600) < 0.7), "moved", None)
    assert model.fit(X, left).summary()["notes"][0].startswith("Column 'reason' may leak the target")


def test_a_few_far_inputs_do_not_wreck_the_rival():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"area": np.exp(rng.standard_t(2, 2000).clip(-3, 9) / 2), "rooms": rng.normal(size=2000)})
    y = np.log(X["area"]) + X["rooms"] + rng.normal(0, 0.3, 2000)
    validation = AutoClusterwiseRegressor(correction=None).fit(X, y).summary()["validation"]
    assert validation["baseline_mse"] < 0.35 * validation["variance"]


def test_whole_numbers_are_told_at_whole_values():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"year": rng.integers(2000, 2027, 600)})
    y = np.abs(X["year"] - 2012) + rng.normal(0, 0.2, 600)
    driver = AutoClusterwiseRegressor(correction=None, validate=False).fit(X, y).summary()["drivers"][0]
    assert "both rises and falls" in driver["text"]
    assert (driver["low"] % 1, driver["high"] % 1) == (0, 0)


def test_a_change_that_does_the_same_everywhere_is_not_listed_as_differing():
    def driver(column, effects):
        cells = [{"effect": effect, "change": "a → b"} for effect in effects]
        return {"column": column, "change": "a → b", "differs": True, "by_cluster": cells}

    summary = {"link": "identity", "drivers": [driver("area", [2, 2]), driver("power", [1, 3])]}
    assert differences(summary, full=True) == [["power a → b", "+1", "+3"]]


def test_a_giveaway_is_found_among_few_distinct_rows():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"plan": rng.choice(["basic", "plus", "family"], 600)})
    left = rng.random(600) < 0.3
    model = AutoClusterwiseClassifier(correction=None, validate=False)
    assert not model.fit(X, left).summary()["alarms"]
    X["status"] = np.where(left, "closed", "open")
    (alarm,) = model.fit(X, left).summary()["alarms"]
    assert alarm.startswith("Column 'status' may leak the target")


def test_a_note_says_how_to_read_of_a_rare_first_label():
    X = np.random.default_rng(0).normal(size=(400, 1))
    model = AutoClusterwiseClassifier(correction=None, validate=False)
    for labels, is_noted in ((["fraud", "ok"], True), (["yes", "no"], False)):
        notes = model.fit(X, np.where(np.arange(400) % 10, labels[1], labels[0])).summary()["notes"]
        assert any("the later label" in note for note in notes) == is_noted


@pytest.mark.parametrize(("threshold", "n_rows"), [(77, 1500), (86, 6000)])
def test_two_values_span_an_effect_that_lies_in_a_tail(threshold, n_rows):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"temp": rng.normal(60, 10, n_rows), "x": rng.normal(size=n_rows)})
    driver = drivers(readable().fit(X, 40 * (X.temp > threshold) + X.x + rng.normal(size=n_rows)))["temp"]
    assert driver["low"] < threshold < driver["high"]
    assert driver["effect"] == pytest.approx(40, abs=3)


def test_a_column_that_matters_only_by_being_missing_says_so():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"income": np.where(rng.random(1000) < 0.3, np.nan, rng.normal(size=1000))})
    driver = drivers(readable().fit(X, 5 * X.income.isna() + rng.normal(size=1000)))["income"]
    assert (driver["high"], driver["effect"]) == (None, pytest.approx(5, abs=0.2))


def test_two_levels_are_compared_with_each_other_and_not_with_the_missing():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"sex": rng.choice(["female", "male", None], 900, p=[0.45, 0.45, 0.1])})
    driver = drivers(readable().fit(X, 4 * (X.sex == "male") - 3 * X.sex.isna() + rng.normal(size=900)))["sex"]
    assert (driver["low"], driver["high"], driver["effect"]) == ("female", "male", pytest.approx(4, abs=0.2))


def test_a_whole_moves_with_its_part_and_a_price_without_its_product():
    rng = np.random.default_rng(0)
    product = rng.integers(4, size=3000)
    X = pd.DataFrame({"whole": rng.uniform(0, 10, 3000), "product": np.array(list("abcd"))[product]})
    X["part"] = 0.5 * X.whole + rng.normal(0, 0.3, 3000)
    X["price"] = 5 + product + rng.normal(0, 0.4, 3000)
    found = drivers(readable().fit(X, 5 * X.whole - 8 * X.part + 3 * product - 2 * X.price + rng.normal(size=3000)))
    for name, slope, companions in (("whole", 5 - 8 * 0.5, ["part"]), ("price", -2, [])):
        driver = found[name]
        assert driver["moves_with"] == companions
        assert driver["effect"] / (driver["high"] - driver["low"]) == pytest.approx(slope, abs=0.15)


@pytest.mark.parametrize("segments", [None, {"no": "smoker == 'no'", "lean": "bmi <= 30"}])
def test_the_picture_has_a_line_for_each_segment_with_its_step_and_no_average(segments):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"smoker": rng.choice(["no", "yes"], 1500, p=[0.8, 0.2]), "bmi": rng.uniform(18, 45, 1500)})
    y = 8000 + (X.smoker == "yes") * (450 * X.bmi + 15_000 * (X.bmi > 30)) + rng.normal(0, 1000, 1500)
    model = readable(segments=segments, link="identity").fit(X, y)
    heights = np.array(
        [
            np.interp([20, 29, 30.5, 43], *line.get_data())
            for line in plots.plot_driver(model, Figure().subplots(), column="bmi").lines
            if np.ptp(line.get_xdata()) > 20
        ]
    )
    expected = [[8000] * 4, [17_000, 21_050, 36_725, 42_350]]
    assert_allclose(heights[np.argsort(heights[:, 0])], expected, atol=700)


def test_a_segments_own_effect_does_not_cross_its_threshold():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"bmi": rng.uniform(18, 45, 1500)})
    y = np.where(X.bmi > 30, 500 + 2 * X.bmi, -X.bmi) + rng.normal(size=1500)
    summary = readable(segments={"lean": "bmi <= 30"}, link="identity").fit(X, y).summary()
    slopes = [own["effect"] / (own["high"] - own["low"]) for own in summary["drivers"][0]["by_cluster"]]
    assert slopes == pytest.approx([2, -1], abs=0.1)
    assert "; in 'lean', going from" in summary["story"]["text"]


def test_a_few_errors_of_entry_do_not_untie_two_counts():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"rooms": rng.integers(1, 6, 4000)})
    X["beds"] = np.where(rng.random(4000) < 0.04, rng.integers(1, 6, 4000), X.rooms)
    driver = drivers(readable().fit(X, 3 * X.rooms + 2 * X.beds + rng.normal(0, 0.3, 4000)))["rooms"]
    assert driver["moves_with"] == ["beds"]
    assert driver["effect"] / (driver["high"] - driver["low"]) == pytest.approx(5, abs=0.15)
