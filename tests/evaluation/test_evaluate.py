"""`evaluate` against figures computed directly, and against changes whose size is known."""

import json
from pathlib import Path

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from reader import policies
from scipy import stats
from sklearn import metrics

import clusterwise
from clusterwise import (
    AutoClusterwiseClassifier,
    AutoClusterwiseRegressor,
    ClusterwiseRegressor,
    InputError,
    LatentClassRegressor,
    Stream,
    evaluate,
)
from clusterwise._base.reference import intraclass_correlation
from clusterwise.families import Ordinal

pytestmark = pytest.mark.filterwarnings("ignore::clusterwise.ClusterwiseWarning")
QUICK = {"correction": None, "effort": "quick"}
FIXTURES = Path(__file__).parents[1] / "fixtures"


def sales(n, seed):
    """The slope of price differs by size. The south adds 3, and noise matters not at all."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({"size": rng.uniform(0, 10, n), "price": rng.normal(50, 10, n), "noise": rng.normal(size=n)})
    X["site"] = rng.choice(["north", "south", "<i>east"], n, p=[0.5, 0.3, 0.2])
    y = np.where(X["size"] < 6, 20 + 0.5 * X["price"], 90 - 0.5 * X["price"]) + 3 * (X["site"] == "south")
    return X, (y + rng.normal(size=n)).rename("sales")


@pytest.fixture(scope="module")
def model():
    return AutoClusterwiseRegressor(**QUICK).fit(*sales(1500, 0))


@pytest.fixture(scope="module")
def line():
    return ClusterwiseRegressor(1).fit(*sales(1500, 0))


def kinds(result):
    return [alarm["kind"] for alarm in result["alarms"]]


def test_the_figures_are_those_of_the_predictions(model):
    X, y = sales(900, 1)
    weight = np.arange(900) % 3
    result = evaluate(model, X, y, sample_weight=weight)
    errors = y - model.predict(X)
    low, high = model.predict_interval(X).T
    assert_allclose(result["mse"], np.average(errors**2, weights=weight))
    assert_allclose(result["coverage"], np.average((low <= y) & (y <= high), weights=weight))
    assert result["fit"]["mse"] == model.summary()["validation"]["mse"]
    for cluster, inside in zip(result["clusters"], model.predict_membership(X).T, strict=True):
        assert_allclose(cluster["mean_error"], np.average(errors, weights=weight * inside))
    assert_allclose(sum(each["share"] * each["actual"] for each in result["tenths"]), np.average(y, weights=weight))
    assert (result["n_rows"], result["alarms"]) == (600, [])


def test_alarms_are_rare_on_rows_like_those_of_training(model):
    assert sum(bool(evaluate(model, *sales(n, seed))["alarms"]) for seed in range(1, 21) for n in (40, 600)) <= 1


def test_a_change_in_one_segment_is_placed_there(model):
    X, y = sales(900, 1)
    result = evaluate(model, X, y + 2 * (X["size"] >= 6))
    assert_allclose([each["mean_error"] for each in result["clusters"]], [0, 2], atol=0.25)
    assert [(alarm["kind"], alarm.get("cluster")) for alarm in result["alarms"]] == [
        ("error", None),
        ("coverage", None),
        ("bias", 1),
    ]


def test_shifts_are_ranked_by_what_they_do_to_the_predictions(model):
    X, _ = sales(3000, 1)
    new = X.assign(noise=X["noise"] + 3, price=X["price"] + 8, site="south")
    result = evaluate(model, new)
    assert result["shifted"] == ["price", "site", "noise"]
    assert_allclose([each["impact"] for each in result["shifts"]], [0.5 * 8, 0.7 * 3, 0], atol=0.25)
    assert_allclose([each["effect"] for each in result["shifts"]], [0.5 * 8 * (0.6 - 0.4), 0.7 * 3, 0], atol=0.25)
    assert "mse" not in result


@pytest.mark.parametrize(
    ("name", "change", "text"),
    [
        ("price", lambda x: x.mask(x.index % 5 == 0), "is missing in 20% of the rows, against 0%"),
        ("price", lambda x: x.mask(x.index % 25 == 0, 200), "is above .* in 4% of its values, against 0%"),
        ("price", lambda x: 50 + 2 * (x - 50), "of its values"),
        ("site", lambda x: x.mask(x.index % 10 == 0, "west"), "a level that the model lacks in 10% of the rows"),
    ],
)
def test_each_kind_of_shift_is_told_truly(name, change, text, model):
    X, _ = sales(1000, 1)
    (shift,) = evaluate(model, X.assign(**{name: change(X[name])}))["shifts"]
    assert shift["column"] == name
    assert pd.Series([shift["text"]]).str.contains(text)[0]


def test_a_sure_but_slight_change_is_no_alarm(model):
    X, y = sales(30_000, 1)
    assert evaluate(model, X.assign(noise=X["noise"] + 0.1), y + 0.1)["alarms"] == []


def test_later_dates_are_no_shift():
    X, y = sales(400, 0)
    X["day"] = pd.date_range("2024-01-01", periods=400)
    result = evaluate(ClusterwiseRegressor(1, validate=False).fit(X[:300], y[:300]), X[300:])
    assert result["shifted"] == []
    assert "100% of the rows, 'day' lies outside" in result["notes"][0]


def test_two_models_get_the_paired_interval(model, line):
    X, y = sales(300, 1)
    own, other = ((y - each.predict(X)) ** 2 for each in (model, line))
    result = evaluate(model, X, y, against=line)["against"]
    assert_allclose(result["interval"], stats.ttest_rel(own, other).confidence_interval())
    assert (result["better"], evaluate(line, X, y, against=model)["against"]["better"]) == ("this", "other")
    assert evaluate(model, X, y, against=model)["against"]["better"] is None


def test_copies_in_a_group_tell_no_more_than_one_row(model):
    X, y = sales(100, 1)
    copies = np.tile(np.arange(100), 5)
    once = evaluate(model, X, y)
    pieces = [{"X": X, "y": y, "groups": np.arange(100)}] * 5
    assert_allclose(evaluate(model, Stream([lambda: pieces]))["mean_error_interval"], once["mean_error_interval"])
    assert np.ptp(evaluate(model, X.iloc[copies], y.iloc[copies])["interval"]) < np.ptp(once["interval"]) / 2


def test_pieces_give_what_the_whole_table_does(model):
    X, y = sales(900, 1)
    X, y = X.assign(price=X["price"] + 8), y.mask(y.index < 350)
    whole = evaluate(model, X, y)
    assert_allclose(whole["mse"], np.nanmean((y - model.predict(X)) ** 2))
    stream = Stream([lambda: ({"X": X[at : at + 300], "y": y[at : at + 300]} for at in range(0, 900, 300))])
    frame = dd.from_pandas(X.assign(y=y), npartitions=3)
    for result in (evaluate(model, stream), evaluate(model, frame[list(X)], frame["y"])):
        for key in ("n_with_target", "mse", "interval", "coverage"):
            assert_allclose(result[key], whole[key])
        assert_allclose(pd.DataFrame(result["tenths"]), pd.DataFrame(whole["tenths"]))
        assert result["shifts"][0]["text"] == whole["shifts"][0]["text"]


def test_named_gaps_are_no_targets():
    X, y = sales(300, 0)
    model = ClusterwiseRegressor(1, validate=False, missing={"sales": [-1]}).fit(X, y)
    result = evaluate(model, X, y.mask(y.index < 100, -1).to_numpy())
    assert_allclose(result["mse"], np.mean((y - model.predict(X))[100:] ** 2))
    assert any("exactly like those of training" in note for note in result["notes"])


def test_counts_are_judged_as_rates():
    (X, truth), (new, later) = policies(1500), policies(1500, seed=1)
    model = AutoClusterwiseRegressor(family="poisson", **QUICK).fit(X, truth["claims"], exposure=truth["years"])
    years, claims = later["years"], later["claims"]
    result = evaluate(model, new.assign(years=years), claims)
    expected = metrics.mean_poisson_deviance(claims / years, model.predict(new), sample_weight=years)
    assert_allclose([result["deviance"], result["actual"]], [expected, claims.sum() / years.sum()])
    assert result["alarms"] == []
    assert "bias" in kinds(evaluate(model, new, claims, exposure=years / 2))
    with pytest.raises(InputError, match="totals over 'years'"):
        evaluate(model, new, claims)


def test_labels_get_the_log_loss_and_the_auc(cli):
    (X, y), (new, later) = sales(600, 0), sales(600, 1)
    labels, later = (np.where(y + 9 * X["noise"] > 55, "high", "low") for X, y in [(X, y), (new, later)])
    model = AutoClusterwiseClassifier(**QUICK).fit(X, labels)
    model.save("m.cw")
    new.assign(y=later).to_csv("new.csv", index=False)
    result = json.loads(cli("evaluate", "m.cw", "new.csv", "--json")[1])
    chances = model.predict_proba(new)[:, 1]
    expected = [metrics.log_loss(later, chances), metrics.roc_auc_score(later, chances)]
    assert_allclose([result["log_loss"], result["auc"]], expected, rtol=1e-5)
    assert result["fit"]["log_loss"] == model.summary()["validation"]["log_loss"]


def test_latent_classes_with_trials_levels_and_formulas(cli):
    X, y = sales(300, 0)
    options = {"n_clusters": 1, "validate": False}
    trials = 5 + np.arange(300) % 7
    successes = np.random.default_rng(0).binomial(trials, X["size"] / 11)
    binomial = LatentClassRegressor(family="binomial", **options).fit(X, successes, trials=trials)
    result = evaluate(binomial, X, successes, trials=trials)
    low, high = binomial.predict_interval(X, trials=trials).T
    assert_allclose(result["mse"], np.mean((successes / trials - binomial.predict(X)) ** 2))
    assert_allclose(result["coverage"], np.mean((low <= successes) & (successes <= high)))

    grades = pd.cut(y, 3, labels=["c", "b", "a"]).astype(str)
    ordinal = LatentClassRegressor(family=Ordinal(("c", "b", "a")), **options).fit(X, grades)
    brier = np.mean((pd.get_dummies(grades)[["c", "b", "a"]].to_numpy(float) - ordinal.predict(X)) ** 2)
    assert_allclose(evaluate(ordinal, X, grades)["mse"], brier)

    logged = LatentClassRegressor(formula="log(sales) ~ price + site", **options).fit(X.assign(sales=y))
    logged.save("m.cw")
    X.assign(sales=y.mask(y.index < 9)).to_csv("t.csv", index=False)
    X.to_csv("bare.csv", index=False)
    for options in ([], ["--target", "sales"]):
        result = json.loads(cli("evaluate", "m.cw", "t.csv", "--json", *options)[1])
        assert_allclose(result["mse"], np.mean((np.log(y) - logged.predict(X))[9:] ** 2))
    assert "Without targets" in cli("evaluate", "m.cw", "bare.csv")[1]


@pytest.mark.parametrize("path", sorted(FIXTURES.glob("format-*/default-*Regressor.cw")), ids=lambda path: path.stem)
def test_every_kind_of_saved_predictor(path):
    model = clusterwise.load(path)
    X = pd.concat([pd.DataFrame(json.loads(path.with_suffix(".answers.json").read_text())["X"])] * 30)
    result = evaluate(model, X, model.predict(X) + 2)
    assert_allclose([result["mse"], result["mean_error"]], [4, 2])
    assert "d" in evaluate(model, X.assign(d=X["d"] + 50))["shifted"]


def test_an_older_file_shows_what_it_can(line):
    X, _ = sales(1000, 1)
    older = clusterwise.ClusterwiseRegressor(1)
    older._fit = type(line._fit)(**vars(line._fit) | {"reference": None})
    assert evaluate(older, X)["shifted"] == []
    result = evaluate(older, X.assign(price=X["price"] + 5, site="south"))
    assert set(result["shifted"]) == {"price", "site"}
    effect = next(each["effect"] for each in result["shifts"] if each["column"] == "price")
    assert_allclose(effect, np.mean(line.predict(X.assign(price=X["price"] + 5)) - line.predict(X)), rtol=0.2)
    assert "older file" in result["notes"][-1]


def test_the_command_and_its_page(model, line, cli):
    model.save("m.cw")
    line.save("line.cw")
    X, y = sales(500, 1)
    X.assign(site="<i>east", actual=y).to_csv("new.csv", index=False, sep=";", decimal=",")
    status, text, _ = cli(
        "evaluate", "m.cw", "new.csv", "--target", "actual", "--against", "line.cw", "--report", "e.html"
    )
    page = Path("e.html").read_text(encoding="utf-8")
    assert status == 0
    assert "site is '<i>east' in 100% of the rows" in text
    assert "This model is better" in page
    assert (page.count("<svg"), page.count("<i>")) == (3, 0)
    for arguments, message in [(["--target", "actuals"], "did you mean 'actual'"), (["--report", "m.cw"], "overwrite")]:
        status, _, errors = cli("evaluate", "m.cw", "new.csv", *arguments)
        assert (status, message in errors) == (2, True)


def test_refusals(model):
    X, y = sales(60, 1)
    for call, message in [
        (lambda: evaluate(model, X, y[:5]), "has 5"),
        (lambda: evaluate(model, X, y, exposure=np.ones(60)), "without an exposure"),
        (lambda: evaluate(model, X, y, weights=np.ones(60)), "weights"),
        (lambda: evaluate(model, X, y, sample_weight=np.zeros(60)), "no row"),
        (lambda: evaluate(model, X.drop(columns="price")), "needs 'price'"),
        (lambda: evaluate(clusterwise.load(FIXTURES / "format-2/default-TypologicalPCA.cw"), X), "no target"),
    ]:
        with pytest.raises(InputError, match=message):
            call()


def test_words_count_for_their_column_and_weekdays_for_none():
    rng = np.random.default_rng(0)
    is_turbo = rng.random(600) < 0.2
    X = pd.DataFrame({"name": [f"{'turbo' if each else 'plain'} car {i}" for i, each in enumerate(is_turbo)]})
    X["day"] = pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(0, 300, 600), "D")
    y = 10 * is_turbo + 3 * (X["day"].dt.day_of_week > 4) + rng.normal(size=600)
    model = AutoClusterwiseRegressor(validate=False, **QUICK).fit(X, y)
    result = evaluate(model, X.assign(name=X["name"].str.replace("plain", "turbo"), day=pd.Timestamp("2024-06-01")))
    (shift,) = result["shifts"]
    assert (shift["column"], shift["text"][:12]) == ("name", "has the word")
    assert_allclose(shift["effect"], 10 * (1 - is_turbo.mean()), rtol=0.1)
    assert "<svg" in result.to_html()


def test_a_rival_that_was_fitted_to_another_target_is_noted():
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(60, 3)), columns=["x", "sales", "cost"])
    sales, cost = (
        AutoClusterwiseRegressor(validate=False, **QUICK).fit(table[["x"]], table[name]) for name in ("sales", "cost")
    )
    assert "fitted to 'cost'" in evaluate(sales, table, table["sales"], against=cost)["notes"][-1]
    assert "other model" not in " ".join(evaluate(sales, table, table["sales"], against=sales)["notes"])


def stores(n_stores, seed):
    rng = np.random.default_rng(seed)
    store = np.repeat(np.arange(n_stores), 30)
    area, level = rng.normal(size=(2, n_stores))[:, store]
    X = pd.DataFrame({"area": area, "price": rng.normal(10, 1, len(store))})
    return X, 50 + area + level / 2 - 2 * X["price"] + rng.normal(size=len(store)), store + 1000 * seed


@pytest.mark.parametrize("fitted_with_groups", [True, False])
def test_a_few_new_stores_raise_an_alarm_only_for_a_fault(fitted_with_groups):
    X, y, groups = stores(60, 0)
    model = AutoClusterwiseRegressor(1, curves=False, **QUICK).fit(X, y, groups=groups if fitted_with_groups else None)
    batches = [stores(8, seed) for seed in range(1, 9)]
    assert not any(evaluate(model, X, groups=groups)["shifted"] for X, _, groups in batches)
    X, y, groups = batches[0]
    assert {"error", "coverage", "bias"} <= {
        each["kind"] for each in evaluate(model, X, 2 * y, groups=groups)["alarms"]
    }
    assert evaluate(model, X.assign(price=X["price"] + 0.6), groups=groups)["shifted"] == ["price"]


def test_the_intraclass_correlation_is_the_share_of_the_variance_between_groups():
    rng = np.random.default_rng(0)
    group = np.repeat(np.arange(2000), 5)
    values = rng.normal(size=2000)[group] + rng.normal(size=len(group))
    weight = np.ones(len(group))
    of_ranks = 6 / np.pi * np.arcsin(0.5 / 2)
    assert intraclass_correlation(values, False, group, weight) == pytest.approx(of_ranks, abs=0.03)
    assert intraclass_correlation(1.0 * (values > 0), True, group, weight) == pytest.approx(1 / 3, abs=0.03)


def test_a_model_of_rare_events_that_stops_ranking_has_lost_its_skill():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"debt": rng.normal(size=12_000)})
    y = rng.random(12_000) < 1 / (1 + np.exp(4 - 0.8 * X["debt"]))
    model = AutoClusterwiseClassifier(1, **QUICK).fit(X[:8000], y[:8000])
    X, y = X[8000:], y[8000:]
    assert "skill" in {alarm["kind"] for alarm in evaluate(model, X, rng.permutation(y))["alarms"]}
    is_typical = X["debt"].abs() < 0.5  # among such rows a sound model has little skill to show
    assert not evaluate(model, X, y)["alarms"]
    assert [alarm["kind"] for alarm in evaluate(model, X[is_typical], y[is_typical])["alarms"]] == ["shift"]


@pytest.mark.parametrize(("n_labels", "kept"), [(2, 0.62), (3, 0.0)])
def test_a_classifier_that_ranks_less_well_has_lost_skill(n_labels, kept):
    """A slope of 0.62 keeps a quarter of the explained deviance."""
    rng = np.random.default_rng(0)

    def draw(n, strength):
        X = rng.normal(size=(n, n_labels - 1))
        return X, (np.column_stack([np.zeros(n), 0.6 * strength * X - 3]) + rng.gumbel(size=(n, n_labels))).argmax(
            axis=1
        )

    model = AutoClusterwiseClassifier(1, **QUICK).fit(*draw(20_000, 1))
    assert "skill" in kinds(evaluate(model, *draw(40_000, kept)))
    assert not kinds(evaluate(model, *draw(40_000, 1)))


@pytest.mark.parametrize(("family", "n_labels"), [("multinomial", 3), ("ordinal", 3), ("binomial", 2)])
def test_labels_of_latent_classes_have_no_coverage(family, n_labels):
    X, y = sales(200, 0)
    y = pd.qcut(y, n_labels, labels=False)
    result = evaluate(LatentClassRegressor(1, family=family, validate=False).fit(X, y), X, y)
    assert result["coverage"] is None
    assert "90%" not in str(result)


def test_a_right_model_of_censored_times_raises_no_alarm():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(400, 1))
    time = X[:, 0] + rng.normal(0, 0.5, 400)
    model = LatentClassRegressor(1, family="censored", validate=False)
    result = evaluate(model.fit(X, np.minimum(time, 0), censoring=1 * (time > 0)), X, np.minimum(time, 0))
    assert not result["alarms"]
    assert "as recorded" in str(result)


def test_the_default_predictor_has_segments(model):
    X, y = sales(300, 1)
    text = str(evaluate(model, X, y + 5)).lower()
    assert "in segment 0" in text
    assert "cluster" not in text


def test_counts_in_new_rows_are_observations():
    X = pd.DataFrame({"plan": ["basic", "plus"] * 2})
    y = [0, 0, 1, 1]
    model = AutoClusterwiseClassifier(**QUICK).fit(X, y, sample_weight=[700, 900, 300, 100])
    assert not evaluate(model, X, y, sample_weight=[350, 450, 150, 50])["alarms"]
    assert evaluate(model, X, sample_weight=[630, 90, 270, 10])["shifted"] == ["plan"]
    assert "error" in {alarm["kind"] for alarm in evaluate(model, X, y, sample_weight=[450, 250, 50, 250])["alarms"]}


def test_single_precision_is_no_shift():
    X = pd.DataFrame({"discount": np.tile([0.1, 0.2, 0.3], 100)})
    model = AutoClusterwiseRegressor(1, validate=False, **QUICK).fit(X, np.sin(np.arange(300)) + X["discount"])
    assert not evaluate(model, X.astype("float32"))["shifted"]
