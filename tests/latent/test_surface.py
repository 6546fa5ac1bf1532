"""Every kind of latent class model saves, explains, simulates, exports or refuses, and runs from the command line."""

import io
import json
import warnings
import zipfile
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from clusterwise import ClusterwiseWarning, InputError, LatentClassRegressor, export, families, load, report_html

pytestmark = pytest.mark.filterwarnings("ignore::clusterwise.ClusterwiseWarning")

TABLE = pd.read_csv(Path(__file__).parents[1] / "fixtures" / "latent-oracles.csv")
TABLE["word"] = np.array(["low", "fair", "good", "high"])[TABLE["grade"]]
TABLE["answer"] = np.where(TABLE["yes"], "yes", "no")
# The formula, the estimator's arguments and those of fit, then the same as options.
MODELS = {
    "random": ("two ~ t + x + (1 + t | id)", {}, {}, ""),
    "random option": ("two ~ t", {"random": "1"}, {"groups": "id"}, "--random 1 --group id"),
    "items": ("cbind(answer, lost, chosen) ~ 1 | id", {"family": "bernoulli"}, {}, "--family bernoulli"),
    "joint": (
        "cbind(two, count, word, answer) ~ t",
        {"family": ["gaussian", "poisson", "multinomial", "binomial"]},
        {},
        "--family gaussian,poisson,multinomial,binomial",
    ),
    "choices": (
        "chosen ~ x + t",
        {"family": "conditional_logit"},
        {"choice_sets": "set", "groups": "id"},
        "--family conditional_logit --choice-sets set --group id",
    ),
    "lone choices": (
        "chosen ~ x",
        {"family": "conditional_logit"},
        {"choice_sets": "set"},
        "--family conditional_logit --choice-sets set",
    ),
    "constraints": ("two ~ t + x", {"constraints": {"x": ["a", 0]}}, {}, "--constraint x=a,0"),
    "zeros": (
        "wide ~ x + offset(log(t + 1))",
        {"family": "zero_inflated_negative_binomial", "zero_features": ["t"], "allocation": "prior"},
        {},
        "--family zero_inflated_negative_binomial --zero-features t --allocation prior",
    ),
    "probit": ("yes ~ x | id", {"family": "binomial", "link": "probit"}, {}, "--family binomial --link probit"),
    "cloglog": ("yes ~ x | id", {"family": "binomial", "link": "cloglog"}, {}, "--family binomial --link cloglog"),
    "identity": ("count ~ x", {"family": "poisson", "link": "identity"}, {}, "--family poisson --link identity"),
    "inverse": ("amount ~ x", {"family": "gamma", "link": "inverse"}, {}, "--family gamma --link inverse"),
    "log": ("amount ~ x * t", {"link": "log", "concomitant": ["x"]}, {}, "--link log --concomitant x"),
    "ordinal": (
        "word ~ x | id",
        {"family": families.Ordinal(["low", "fair", "good", "high"])},
        {},
        "--family ordinal --levels low,fair,good,high",
    ),
    "limits": ("score ~ x", {"family": families.Censored(45, 85)}, {}, "--family censored --limits 45,85"),
    "censoring": ("time ~ x", {"family": "censored"}, {"censoring": "lost"}, "--family censored --censoring lost"),
    "lasso": ("two ~ t + x", {"penalty": "lasso", "alpha": "cv"}, {}, "--penalty lasso --alpha cv"),
    "sandwich": ("two ~ t", {"standard_errors": "sandwich"}, {}, "--standard-errors sandwich"),
    "plain": ("two ~ 1", {}, {}, ""),
}
REFUSED = {"probit": "normal", "limits": "normal", "censoring": "normal", "choices": "set", "lone choices": "set"}
every_model = pytest.mark.parametrize("name", MODELS)


@cache
def fitted(name):
    formula, arguments, data, _ = MODELS[name]
    return LatentClassRegressor(2, formula=formula, n_init=4, n_jobs=1, **arguments).fit(TABLE, **data)


@every_model
def test_it_is_the_same_model_after_saving(name, tmp_path):
    model = fitted(name)
    model.save(tmp_path / "m.cw")
    loaded = load(tmp_path / "m.cw")
    data = MODELS[name][2]
    assert loaded.converged_
    assert loaded.summary().to_json() == model.summary().to_json()
    assert_allclose(loaded.predict(TABLE), model.predict(TABLE))
    assert_allclose(loaded.covariance_, model.covariance_)
    assert (loaded.posterior(TABLE, **data).argmax(axis=1) == model.labels_).all()
    assert "weight" in loaded.summary().to_text(full=True)


@every_model
def test_contributions_add_up_from_one_baseline(name):
    model = fitted(name)
    parts = model.explain(TABLE)
    assert np.ptp(parts.baseline) < 1e-9
    assert_allclose(parts.baseline + parts.contributions.sum(axis=1), model.predict(TABLE).reshape(240, -1)[:, 0])


@every_model
def test_simulated_targets_have_the_predicted_mean_and_lie_in_the_intervals(name):
    model = fitted(name)
    many = pd.concat([TABLE.assign(id=TABLE["id"] + 40 * k, set=TABLE["set"] + 80 * k) for k in range(25)])
    drawn = model.simulate(many, random_state=0)[0]
    spread = drawn.std(axis=0)
    assert np.all(np.abs(drawn.mean(axis=0) - model.predict(many).mean(axis=0)) < 0.1 * spread)
    limits = model.predict_interval(TABLE, 0.8)
    lower, upper = (np.concatenate([limits[..., side]] * 25) for side in (0, 1))
    assert ((lower < drawn - 1e-6) & (drawn + 1e-6 < upper)).mean() < 0.83
    assert ((lower <= drawn + 1e-6) & (drawn - 1e-6 <= upper)).mean() > 0.77


@every_model
def test_it_exports_or_says_why_not(name):
    model = fitted(name)
    if name in REFUSED:
        with pytest.raises(InputError, match=f"{REFUSED[name]}.*cannot be exported"):
            export(model, "python")
        return
    namespace = {}
    exec(export(model, "python"), namespace)
    rows = TABLE[:20].assign(x=np.linspace(-3, 4, 20))
    scored = pd.DataFrame([namespace["score"](row) for row in rows.to_dict("records")])
    assert_allclose(scored.filter(like="prediction").squeeze(), model.predict(rows), rtol=1e-7, atol=1e-9)


@every_model
def test_the_command_line_fits_the_same_model(name, cli):
    formula, _, _, options = MODELS[name]
    TABLE.to_csv("t.csv", index=False)
    fit = ["fit", "t.csv", "--method", "latent", "--clusters", 2, "--starts", 4, "--json", "--out", "m.cw"]
    status, output, errors = cli(*fit, "--formula", formula, *options.split())
    assert status == 0, errors
    assert json.loads(output)["log_likelihood"] == pytest.approx(fitted(name).log_likelihood_)
    status, output, errors = cli("predict", "m.cw", "t.csv", "--explain", "--interval", 0.9)
    assert status == 0, errors
    written = pd.read_csv(io.StringIO(output)).filter(regex="^prediction").squeeze()
    assert_allclose(written, fitted(name).predict(TABLE), rtol=1e-5, atol=1e-9)


@pytest.mark.parametrize("name", ["random", "choices", "lone choices", "joint", "ordinal", "constraints"])
def test_it_resamples_and_makes_a_report(name):
    model = fitted(name)
    table = model.bootstrap(TABLE, n_resamples=3, **MODELS[name][2])
    assert (table["lower"] < table["upper"]).all()
    assert "Estimates" in report_html(model)


def test_a_subclass_is_not_exported_or_named_as_its_parent():
    class Doubled(families.Poisson):
        def mean(self, *theta):
            return 2 * np.exp(theta[0])

    class Shifted(families.Gaussian):
        def mean(self, *theta):
            return np.array(theta[:1]) + 1

    for family in (Doubled(), Shifted()):
        model = LatentClassRegressor(1, formula="count ~ x", family=family, validate=False).fit(TABLE)
        assert model.summary()["family"] == type(family).__name__
        with pytest.raises(InputError, match="your own"):
            export(model)


def test_contributions_are_shapley_values_in_the_units_of_the_target():
    model = LatentClassRegressor(1, formula="count ~ x + t", family="poisson", validate=False).fit(TABLE)
    parts = model.explain(TABLE)
    by_x, by_t = np.exp(model.coef_[0] * (TABLE[["x", "t"]] - TABLE[["x", "t"]].mean())[model.term_names_]).T.to_numpy()
    first = model.term_names_[0]
    assert_allclose(parts.contributions[first], parts.baseline * (by_x - 1) * (1 + by_t) / 2, atol=1e-9)


def test_the_random_rule_has_one_baseline_too():
    model = LatentClassRegressor(2, formula="two ~ t + x", rule="random", n_init=4, validate=False).fit(TABLE)
    parts = model.explain(TABLE)
    assert np.ptp(parts.baseline) < 1e-9
    assert_allclose(parts.baseline + parts.contributions.sum(axis=1), model.predict(TABLE))


def test_contributions_of_many_inputs_and_an_offset():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(100, 9))
    offset = rng.normal(size=100)
    model = LatentClassRegressor(1, validate=False).fit(X, X.sum(axis=1) + offset + rng.normal(size=100), offset=offset)
    expected = np.column_stack([(X - X.mean(axis=0)) * model.coef_[0], offset])
    assert_allclose(model.explain(X, offset=offset).contributions, expected, atol=1e-9)


@pytest.mark.parametrize("arguments", [{}, {"allocation": "neighbours"}, {"random": "1"}], ids=str)
def test_a_saved_model_holds_no_row(arguments, tmp_path):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(900, 2))
    y = np.where(np.arange(900) % 2, 2, -2) * X[:, 0] + rng.normal(size=900)
    model = LatentClassRegressor(2, n_init=4, **arguments)
    model.fit(X, y, groups=np.arange(900) % 100 if "random" in arguments else None).save(tmp_path / "m.cw")
    with zipfile.ZipFile(tmp_path / "m.cw") as archive:
        arrays = [np.load(io.BytesIO(archive.read(name))) for name in archive.namelist() if name.endswith(".npy")]
        assert len(archive.read("model.json")) < 60_000
    arrays = [array for array in arrays if array.dtype.kind == "f" and array.ndim]
    assert max(len(np.unique(array, axis=0)) for array in arrays) <= 900 / 5
    stored = np.concatenate([array.ravel() for array in arrays])
    assert not np.isin(np.append(X, y), stored).any()


def test_a_loaded_model_draws_the_same_cloud_however_often_it_is_saved(tmp_path):
    fitted("sandwich").save(tmp_path / "m.cw")
    load(tmp_path / "m.cw").save(tmp_path / "again.cw")
    exact = fitted("sandwich")._fit.plot_data.unseen.values
    once, twice = (load(tmp_path / name)._fit.plot_data.unseen.unpooled().values for name in ("m.cw", "again.cw"))
    assert_allclose(once.mean(axis=0), exact.mean(axis=0))
    assert_allclose(once.std(axis=0), exact.std(axis=0), rtol=0.1)
    assert_allclose(np.sort(twice, axis=0), np.sort(once, axis=0))


def test_choices_sum_to_one_in_each_set_whatever_its_label_or_order():
    model = fitted("choices")
    restarted = TABLE.assign(set=TABLE["set"] % 2).sample(frac=1, random_state=0)
    again = LatentClassRegressor(2, formula="chosen ~ x + t | id", family="conditional_logit", n_init=4, validate=False)
    again.fit(restarted, choice_sets=restarted["set"])
    assert again.log_likelihood_ == pytest.approx(model.log_likelihood_, abs=1e-3)
    assert_allclose(pd.Series(again.predict(restarted), restarted.index).groupby(TABLE["set"]).sum(), 1)
    with pytest.raises(InputError, match="give the groups"):
        again.predict(restarted.drop(columns="id"))


def test_a_weighted_choice_is_that_choice_twice():
    model = LatentClassRegressor(1, formula="chosen ~ I(x > 1)", family="conditional_logit", validate=False)
    weighted = model.fit(TABLE, sample_weight=1 + (TABLE["set"] <= 30), choice_sets="set").log_likelihood_
    twice = pd.concat([TABLE, TABLE[:90].assign(set=TABLE["set"][:90] + 100)])
    assert weighted == pytest.approx(model.fit(twice, choice_sets="set").log_likelihood_)


@pytest.mark.parametrize(
    ("formula", "arguments", "data", "message"),
    [
        ("count ~ t + (1 | id)", {"family": "poisson"}, {}, "one Gaussian target"),
        ("two ~ t", {"random": "1"}, {}, "need groups"),
        ("two ~ t + (1 + t + x | set)", {}, {}, "told from noise"),
        ("two ~ t + (1 | id)", {"random": "t"}, {}, "given twice"),
        ("two ~ t", {"link": "probit"}, {}, "cannot take the link"),
        ("two ~ t", {"constraints": {"x": ["a", 0]}}, {}, "a term of the model"),
        ("two ~ t", {"constraints": {"t": ["a", "b", 0]}}, {}, "n_clusters must be that number"),
        ("count ~ t", {"family": "poisson", "zero_features": ["x"]}, {}, "zero_features need"),
        ("word ~ t", {"family": "ordinal"}, {}, "order of the levels"),
        ("two ~ t", {"family": "censored"}, {}, "piles up at neither end"),
        ("two ~ t", {"family": "censored"}, {"censoring": "count"}, "give 1 where"),
        ("yes ~ x", {"family": "conditional_logit"}, {"choice_sets": "set"}, "exactly one"),
        ("chosen ~ x", {"family": "conditional_logit"}, {}, "needs choice_sets"),
        ("chosen ~ x", {}, {"choice_sets": "set"}, "belong to the family"),
        ("cbind(yes, count) ~ 1", {"family": "bernoulli"}, {}, "'count' has"),
        ("cbind(yes, count) ~ 1", {"family": ["poisson"] * 3}, {}, "that many columns"),
        ("two ~ t", {"alpha": "cv"}, {}, "add penalty"),
    ],
)
def test_a_model_that_cannot_be_gets_its_cause(formula, arguments, data, message):
    with pytest.raises(InputError, match=message):
        LatentClassRegressor(2, formula=formula, **arguments).fit(TABLE, **data)


def test_concomitant_columns_with_one_class_are_not_ignored_in_silence():
    with warnings.catch_warnings(action="error"), pytest.raises(ClusterwiseWarning, match="play no part"):
        LatentClassRegressor(1, formula="two ~ t", concomitant=["x"], validate=False).fit(TABLE)
