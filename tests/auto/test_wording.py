"""What the default predictor says about itself, as a reader meets it."""

import html
import re

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from reader import by_hand, policies
from sklearn.metrics import r2_score

from clusterwise import (
    AutoClusterwiseClassifier,
    AutoClusterwiseRegressor,
    ClusterwiseWarning,
    InputError,
    compare,
    report_html,
    write_report,
)


def readable(**arguments):
    return AutoClusterwiseRegressor(**{"correction": None, "validate": False, **arguments})


@pytest.fixture(scope="module")
def sales():
    """Counts that double in the city and grow by a tenth a year. On offer the slope of x turns round."""
    rng = np.random.default_rng(0)
    days = rng.integers(1400, size=1500)
    X = pd.DataFrame({"x": rng.normal(size=1500), "offer": rng.random(1500) < 0.4})
    X["area"] = rng.choice(["rural", "town", "city"], 1500, p=[0.5, 0.3, 0.2])
    X["day"] = pd.Timestamp("2020-01-01") + pd.to_timedelta(days, "D")
    level = 200 * X.area.map({"rural": 1, "town": 1.5, "city": 2}) * 1.1 ** (days / 365.25)
    y = rng.poisson(level * np.exp(np.where(X.offer, 0.4, -0.2) * X.x + 0.2 * np.cos(2 * np.pi * days / 365.25)))
    return readable(family="poisson", validate=True).fit(X, y), X


def test_every_term_is_printed_as_a_multiplier(sales):
    text = " ".join(str(sales[0].summary()).split())
    for term, truth in {"[area = town]": 1.5, "[area = city]": 2, "years(day)": 1.1}.items():
        printed = re.search(rf"Multipliers per unit:.*?{re.escape(term)} (\d+(\.\d+)?)", text)[1]
        assert float(printed) == pytest.approx(truth, rel=0.02)


def test_a_flag_names_its_segments_by_value_and_is_not_repeated_as_a_difference(sales):
    clusters = sales[0].summary()["clusters"]
    assert [cluster["name"] for cluster in clusters] == ["offer = 0", "offer = 1"]
    assert [cluster["differences"] for cluster in clusters] == [[], []]


def test_the_text_has_neither_rounding_dust_nor_days_since_1970(sales):
    text = str(sales[0].summary())
    assert "2 Apr → ×1;" in text
    assert "1970" not in text


def test_the_report_of_counts_leads_with_the_lift_and_draws_no_single_rows(sales, tmp_path):
    model, _ = sales
    write_report(model, tmp_path / "page.html")
    page = (tmp_path / "page.html").read_text(encoding="utf-8")
    assert f"came to {model.summary()['validation']['lift']:.1f} times the average" in page
    assert "Multipliers per unit" in page
    assert "Map of the clusters" not in page


def test_a_warning_points_at_the_callers_line(sales):
    model, X = sales
    with pytest.warns(ClusterwiseWarning) as caught:
        model.predict(X.head(1).assign(area="moon", x=99.0))
    assert [each.filename for each in caught] == [__file__] * 2


@pytest.fixture(scope="module")
def incomplete():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"x": rng.normal(size=200), "z": rng.uniform(0, 10, 200)})
    X.loc[:30, "z"] = np.nan
    return X, X.x.to_numpy() + rng.normal(size=200)


def test_the_users_own_segments_are_not_called_stable(incomplete):
    model = readable(segments={"any": "x < 0.3"}, validate=True).fit(*incomplete)
    assert model.stability_ is None
    assert "refits" not in str(model.summary())


def test_a_rule_does_not_both_refuse_and_take_gaps(incomplete):
    model = readable(segments={"gap": "z is None", "high": "z > 4"}).fit(*incomplete)
    rules = {cluster["name"]: cluster["rule"]["text"] for cluster in model.summary()["clusters"]}
    assert rules == {"gap": "z is missing", "high": "z > 4", "other rows": "z <= 4"}


@pytest.mark.parametrize(("rule", "reason"), [("x > 99", "none meets its rule"), ("x < -1", "the first rule")])
def test_an_empty_segment_gets_its_true_reason(incomplete, rule, reason):
    with pytest.raises(InputError, match=reason):
        readable(segments={"first": "x < 0", "second": rule}).fit(*incomplete)


def test_a_fold_without_an_event_still_has_a_readable_error(incomplete):
    model = AutoClusterwiseClassifier(correction=None).fit(incomplete[0], np.arange(200) == 50)
    errors = model.summary()["validation"]
    assert errors["equations_mse"] == errors["mse"]
    assert "the readable model" in str(model.summary())


def test_the_score_compares_totals_with_totals():
    X, facts = policies(1000)
    model = readable(family="poisson").fit(X, facts.claims, exposure=facts.years)
    expected = r2_score(facts.claims, model.predict(X) * facts.years)
    assert model.score(X, facts.claims, exposure=facts.years) == pytest.approx(expected)


def test_boosting_is_a_fair_rival_on_noisy_counts():
    X, facts = policies(1500)
    arguments = {"family": "poisson", "exposure": facts.years, "cv": 3}
    table = compare(X, facts.claims, methods=["linear", "boosting"], **arguments).table
    assert table.loc["boosting", "deviance"] < 1.1 * table.loc["linear", "deviance"]


def test_an_explanation_reads_out_numbers_without_needless_digits(cli, incomplete):
    readable().fit(*incomplete).save("model.cw")
    pd.DataFrame({"x": [19.0, 1 / 3], "z": 1}).to_csv("data.csv", index=False)
    assert "x is 19," in cli("explain", "model.cw", "data.csv", "--row", 1)[1]
    assert "x is 0.3333333333," in cli("explain", "model.cw", "data.csv", "--row", 2)[1]


def text_of(model, **options):
    return " ".join(model.summary().to_text(**options).split())


@pytest.fixture(scope="module")
def rides():
    """On working days there are two rush hours, and on the others one peak after noon."""
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"working": (rng.random(4000) < 0.7).astype(int), "hour": rng.integers(24, size=4000)})
    bumps = {hour: np.exp(-((X.hour - hour) ** 2) / 6) for hour in (8, 13, 17)}
    y = 20 + 40 * np.where(X.working, bumps[8] + bumps[17], bumps[13]) + rng.normal(size=4000)
    return readable(link="identity").fit(X, pd.Series(y, name="rides"))


def test_the_story_says_where_each_segment_peaks(rides):
    assert rides.summary()["story"]["text"] == (
        "The segments differ in the effect of hour, other things being equal: "
        "where working = 1, rides peaks at hour = 8 and 17; where working = 0, rides peaks at hour = 13."
    )
    assert html.escape(rides.summary()["story"]["text"]) in report_html(rides)


def test_a_rule_on_two_values_names_the_value_and_own_curves_are_printed(rides):
    text = text_of(rides)
    assert [cluster["rule"]["text"] for cluster in rides.summary()["clusters"]] == ["working = 1", "working = 0"]
    assert "working <=" not in text
    assert "own curve(hour): 0 → " in text
    assert "cluster" not in text.replace("Clusterwise", "").lower()
    assert all(split["text"] in text for split in rides.summary()["splits"])


def test_a_share_between_0_and_1_keeps_its_threshold():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"share": rng.uniform(-0.5, 1.2, 400).clip(0, 1), "x": rng.normal(size=400)})
    model = readable(segments={"some": "share > 0"}).fit(X, X.x + rng.normal(size=400))
    assert model.summary()["clusters"][0]["rule"]["text"] == "share > 0"


def test_the_story_gives_each_segments_effect_in_the_users_units():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"kind": rng.choice(["old", "new"], 600, p=[0.6, 0.4]), "x": rng.integers(0, 5, 600)})
    model = readable().fit(X, np.where(X.kind == "old", 10, -5) * X.x.to_numpy() + rng.normal(0, 0.01, 600))
    assert model.summary()["story"]["text"] == (
        "The segments differ in the effect of x, other things being equal: "
        "where kind = old, going from 0 to 4 raises y by 40; where kind = new, that lowers y by 20."
    )
    assert "from row to row it ranges from -20 to +40" in text_of(model)
    assert "e+02" not in text_of(model)


def test_one_segment_comes_with_the_slopes_of_the_best_rejected_split():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"kind": rng.choice(["a", "b"], 800), "x": rng.normal(size=800)})
    model = readable().fit(X, 3 * X.x + rng.normal(size=800))
    said = re.search(
        r"Not split at .*The mean slope of x is (\S+) there, and (\S+) on the other side\.", text_of(model)
    )
    assert [float(slope) for slope in said.groups()] == pytest.approx([3, 3], abs=0.4)


def test_no_split_is_called_stable_that_was_requested_or_that_no_refit_finds(sales):
    summary = sales[0].summary()
    assert "are stable" in str(summary)
    summary["splits"][0]["verdict"] = "requested"
    assert "Not every split is supported" in str(summary)
    summary["clusters"][1]["recurrence"] = 0
    assert "none finds the segment offer = 1" in " ".join(str(summary).split())
    assert "are stable" not in str(summary)


@pytest.mark.filterwarnings("ignore::clusterwise.ClusterwiseWarning")
def test_a_reader_gets_the_prediction_for_far_and_missing_values():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(
        {"value": rng.lognormal(5, 1, 3000), "days": rng.uniform(0, 30, 3000), "load": rng.normal(size=3000)}
    )
    X.loc[:99, "days"] = 9999
    X.loc[100:199, "load"] += 500
    score = (
        0.7 * np.log(X.value) + np.where(X.days > 99, -1, 0.05 * X.days) + 0.3 * X.load.where(X.load < 99, 502 - X.load)
    )
    y = rng.gamma(20, np.exp(score) / 20)
    X = X.mask(rng.random(X.shape) < 0.05)
    model = readable(family="gamma").fit(X, y)
    summary = model.summary()
    assert "log(value)" in summary["clusters"][0]["equation"]["coefficients"]
    assert summary["columns"][1]["far_values"]["codes"] == [9999]
    assert_allclose(by_hand(summary, X), model.predict(X))
    text = text_of(model, full=True)
    assert text.count("usual terms: 'days' of 9999; 'load' above ") == 1
    assert summary["columns"][1]["fill"] == pytest.approx(15, abs=0.5)
    assert f"any slope uses its mean, {summary['columns'][1]['fill']:.6g}," in text
