"""Sampling weights, skipped items, and the tables of a survey or a panel."""

import warnings
from dataclasses import replace
from io import StringIO

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import stats

from clusterwise import ClusterwiseWarning, InputError, LatentClassRegressor, load, report_html

ITEMS = "cbind(a, b, c, d, e) ~ 1"


def quick(n_clusters=2, **arguments):
    return LatentClassRegressor(n_clusters, **{"n_init": 4, "validate": False, "n_jobs": 1} | arguments)


def survey(n=600, seed=0, gaps=0.0, yes=(0.2, 0.8)):
    rng = np.random.default_rng(seed)
    kind = (rng.random(n) < 0.35).astype(int)
    table = pd.DataFrame(rng.random((n, 5)) < np.array(yes)[kind, None], columns=list("abcde")).astype(float)
    return table.mask(rng.random(table.shape) < gaps), kind


def panel(slopes, n=60, level=2.0, seed=0):
    rng = np.random.default_rng(seed)
    person = np.repeat(np.arange(n), 4)
    t = np.tile(np.arange(4.0), n)
    y = level * rng.normal(size=n)[person] + np.resize(slopes, n)[person] * t + rng.normal(size=4 * n)
    return pd.DataFrame({"id": person, "t": t, "y": y})


def yes_shares(model):
    return model.item_table().query("level == '1'")["estimate"].to_numpy().reshape(model.n_clusters_, -1)


def by_class(model, table):
    """(n, K): the probability of each row's answers, and of the class."""
    answers = table.to_numpy()[:, None]
    return model.weights_ * np.nanprod(
        np.where(answers == 1, yes_shares(model), 1 - yes_shares(model)) + 0 * answers, 2
    )


def test_sampling_weights_get_the_survey_sandwich_also_where_rows_coincide():
    rng = np.random.default_rng(0)
    x, y = rng.integers(3, size=(2, 300)).astype(float)
    weight = rng.choice([100.5, 900.25], 300)
    model = quick(1).fit(x[:, None], y, sample_weight=weight)
    peer = sm.WLS(y, sm.add_constant(x), weight).fit(cov_type="HC0")
    assert_allclose([model.intercept_se_[0], model.coef_se_[0, 0]], peer.bse, rtol=1e-4)
    densities = stats.norm.logpdf(peer.resid, scale=model.sigma_[0])
    assert model.log_likelihood_ == pytest.approx(weight @ densities / weight.mean())
    assert "sampling weights" in str(model.summary())
    resampled = model.bootstrap(x[:, None], y, 60, sample_weight=weight)
    assert_allclose(resampled["std_error"], peer.bse, rtol=0.3)


def test_a_person_s_weight_counts_once():
    table = panel([0.5])
    weight = 1 + np.arange(60) % 3
    model = quick(1, formula="y ~ t + (1 | id)", weighting="sampling").fit(table, sample_weight=weight[table["id"]])
    copies = pd.concat(
        [table[weight[table["id"]] > k].assign(id=lambda part, k=k: part["id"] + 60 * k) for k in range(3)]
    )
    repeated = quick(1, formula="y ~ t + (1 | id)").fit(copies)
    assert_allclose(model.random_covariance_, repeated.random_covariance_, rtol=1e-3)
    assert model.log_likelihood_ == pytest.approx(repeated.log_likelihood_ / weight.mean())
    assert repeated.bic_ == pytest.approx(4 * np.log(120) - 2 * repeated.log_likelihood_)


def test_whole_weights_are_counts_and_the_summary_says_so():
    table = survey()[0]
    patterns = table.value_counts().reset_index()
    model = quick(formula=ITEMS, family="bernoulli").fit(patterns, sample_weight=patterns["count"])
    assert model.bic_ == pytest.approx(quick(formula=ITEMS, family="bernoulli").fit(table).bic_)
    assert model.summary()["weighting"] == "frequency"
    assert "taken as counts, of 600 observations" in str(model.summary())


def test_refining_keeps_sampling_weights_and_skipped_items():
    table = survey(gaps=0.1)[0]
    weight = np.random.default_rng(0).uniform(10, 90, 600)
    whole = quick(formula=ITEMS, family="bernoulli").fit(table, sample_weight=weight)
    refined = quick(formula=ITEMS, family="bernoulli").fit(table[:300], sample_weight=weight[:300])
    refined.refine(table, sample_weight=weight)
    assert (refined.log_likelihood_, refined.bic_) == pytest.approx((whole.log_likelihood_, whole.bic_), rel=1e-5)
    assert_allclose(refined.weights_se_, whole.weights_se_, rtol=0.01)


def test_skipped_items_drop_out_of_the_likelihood(tmp_path):
    table = survey(gaps=0.2)[0]
    table.iloc[3] = np.nan
    model = quick(formula=ITEMS, family="bernoulli").fit(table)
    joint = by_class(model, table)
    assert model.log_likelihood_ == pytest.approx(np.log(joint.sum(axis=1)).sum())
    assert_allclose(model.posterior(table), joint / joint.sum(axis=1, keepdims=True), atol=1e-9)
    assert_allclose(model.log_density(table), np.log(joint.sum(axis=1)), atol=1e-9)
    assert_allclose(model.posterior(table[3:4])[0], model.weights_)
    coded = quick(formula=ITEMS, family="bernoulli", missing=[9]).fit((table + 1).fillna(9))
    assert coded.log_likelihood_ == pytest.approx(model.log_likelihood_)
    coded.save(tmp_path / "m.cw")
    loaded = load(tmp_path / "m.cw")
    assert_allclose(loaded.posterior((table + 1).fillna(9)), model.posterior(table), atol=1e-3)
    assert str(loaded.summary()) == str(coded.summary())


@pytest.mark.parametrize("family", ["gaussian", ["gaussian", "poisson"]])
def test_one_class_with_skipped_targets_is_a_regression_of_each_on_its_own_rows(family):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(200, 1))
    Y = pd.DataFrame({"u": 3 * x[:, 0] + rng.normal(size=200), "v": rng.poisson(np.exp(1 + x[:, 0] / 2))})
    Y = Y.mask(rng.random((200, 2)) < 0.3)
    model = quick(1, family=family, validate=True, tol=1e-12).fit(x, Y)
    alone = [
        quick(1, family=each).fit(x[Y[name].notna()], Y[name].dropna())
        for name, each in zip(Y, np.broadcast_to(family, 2).tolist(), strict=True)
    ]
    assert model.log_likelihood_ == pytest.approx(sum(each.log_likelihood_ for each in alone))
    assert_allclose(model.coef_se_[0], [each.coef_se_[0] for each in alone], rtol=1e-3)
    assert model.summary()["validation"]["by_target"]["mse"][0] == pytest.approx(1, abs=0.3)


def test_the_table_of_answers_gives_the_sums_of_the_rows():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.integers(1, 4, (200, 4)), columns=list("abcd")).assign(e=rng.integers(2, size=200))
    table = table.mask(rng.random(table.shape) < 0.1).assign(id=np.arange(200) // 2)
    families = ["ordinal", "multinomial", "ordinal", "multinomial", "bernoulli"]
    model = quick(formula=f"{ITEMS} | id", family=families, tol=1e-3).fit(table)
    structure = model._model.structure
    batch = structure.whole_batch(model._observed_rows(table))
    fast, slow = (
        structure.likelihood.component(each, model._model.parameters) for each in (batch, replace(batch, answers=None))
    )
    mass = rng.random((2, 100))
    assert type(fast) is not type(slow)
    assert_allclose(fast.log_densities, slow.log_densities)
    assert_allclose(fast.scores(mass), slow.scores(mass), atol=1e-10)
    for own, other in zip(fast.derivatives(mass, True), slow.derivatives(mass, True), strict=True):
        assert_allclose(own, other, atol=1e-9)


def test_codes_are_told_from_counts():
    rng = np.random.default_rng(0)
    codes = pd.DataFrame(rng.integers(1, 4, (200, 3)), columns=list("abc"))
    fit = quick(1, formula="cbind(a, b, c) ~ 1", family="multinomial").fit
    assert fit(codes).n_parameters_ == 6
    for trials in (4, rng.integers(5, 40, 200)):
        assert fit(pd.DataFrame(rng.multinomial(trials, [0.5, 0.3, 0.2], 200), columns=list("abc"))).n_parameters_ == 2
    assert fit(codes, trials=codes.sum(axis=1)).n_parameters_ == 2
    assert "counts of one" in str(fit(codes * rng.integers(1, 30, (200, 1))).summary())
    assert fit(codes + 1).n_parameters_ == fit(codes - 1).n_parameters_ == 6
    with pytest.raises(InputError, match="items or the counts"):
        fit(codes[codes.sum(axis=1) > 3] - 1)


def test_ordered_categories_with_gaps_and_measurements_keep_their_names():
    codes = pd.DataFrame(np.random.default_rng(0).integers(-1, 3, (200, 2)), columns=["a", "b"])
    words = codes.apply(pd.Categorical.from_codes, categories=["low", "mid", "high"], ordered=True)
    with warnings.catch_warnings(action="error"):
        shown = quick(1, formula="cbind(a, b) ~ 1", family="ordinal").fit(words).item_table().query("item == 'a'")
    assert shown["level"].tolist() == ["low", "mid", "high"]
    assert_allclose(shown["estimate"], words["a"].value_counts(normalize=True, sort=False), atol=1e-3)
    spreads = quick(1, formula="cbind(a, b) ~ 1").fit(codes).parameter_table().set_index("term")["estimate"]
    assert_allclose(spreads[["sigma of a", "sigma of b"]], codes.std(ddof=0), rtol=1e-4)


def test_one_class_has_the_items_shares_and_wilson_s_intervals():
    table = survey(gaps=0.1)[0]
    shown = quick(1, formula=ITEMS, family="bernoulli").fit(table).item_table().query("level == '1'")
    assert shown["item"].tolist() == list("abcde")
    assert_allclose(shown["estimate"], table.mean(), atol=1e-4)
    assert_allclose(shown["std_error"], table.std(ddof=0) / np.sqrt(table.count()), rtol=1e-3)
    wilson = sm.stats.proportion_confint(table.sum(), table.count(), method="wilson")
    assert_allclose(shown[["lower", "upper"]].T, wilson, atol=1e-3)


def test_the_figures_of_fit():
    table = survey()[0]
    model = quick(formula=ITEMS, family="bernoulli").fit(table)
    patterns = table.value_counts().reset_index()
    counts = patterns.pop("count")
    criteria = model.criteria_.loc[2]
    assert criteria["g2"] == pytest.approx(2 * counts @ np.log(counts / (600 * by_class(model, patterns).sum(axis=1))))
    assert criteria["g2_df"] == 20
    assert criteria["n_starts"] == 4 >= criteria["n_finished"] == criteria["n_at_best"] >= 1
    assert criteria["adjusted_bic"] == pytest.approx(11 * np.log(602 / 24) - 2 * model.log_likelihood_)
    shares = np.array([1 - yes_shares(model), yes_shares(model)])
    expected = 600 * (shares[:, :, 0] * model.weights_) @ shares[:, :, 1].T
    pearson = ((pd.crosstab(table["a"], table["b"]) - expected) ** 2 / expected).sum(axis=None)
    residuals = model.bivariate_residuals().set_index(["item", "other_item"])["residual"]
    assert residuals["a", "b"] == pytest.approx(pearson, abs=1e-3)
    posteriors = model.posterior(table)
    assert_allclose(model.classification_table(), (np.eye(2)[model.labels_].T @ posteriors / posteriors.sum(axis=0)).T)


def test_an_analysis_without_inputs_says_nothing_of_them():
    model = quick(formula=ITEMS, family="bernoulli", validate=True).fit(survey()[0].assign(age=np.arange(600)))
    text = str(model.summary())
    assert text.startswith("Latent class analysis of 5 items")
    assert [word for word in ("input", "unseen", "rule", "X alone", "logit", "age") if word in text] == []
    assert "Profiles" in report_html(model)


def test_an_outcome_s_means_are_corrected_for_misclassification():
    table, kind = survey(4000, yes=(0.3, 0.75))
    outcome = kind + np.random.default_rng(1).normal(size=4000)
    model = quick(formula=ITEMS, family="bernoulli").fit(table)
    found = model.outcome_table(table, outcome=outcome)
    weights = np.linalg.inv(model.classification_table())[model.labels_]
    assert_allclose(found["estimate"], outcome @ weights / weights.sum(axis=0))
    assert (np.abs(found["estimate"] - [0, 1]) < 2.5 * found["std_error"]).all()
    assert found["p_value"][0] < 1e-9
    labelled = model.outcome_table(table.assign(z=np.where(outcome > 0, "up", "down")), outcome="z")
    flagged = model.outcome_table(table, outcome=outcome > 0)
    assert_allclose(labelled.query("level == 'up'")[["estimate", "statistic"]], flagged[["estimate", "statistic"]])


def test_an_outcome_has_the_model_s_gap_codes_and_weights_and_must_vary():
    table, kind = survey()
    weight = np.linspace(0.5, 1.5, 600)
    table["score"] = np.where(np.arange(600) % 4, kind, 9)
    model = quick(formula=ITEMS, family="bernoulli", missing=[9]).fit(table, sample_weight=weight)
    by_name, with_missing = (
        model.outcome_table(table, outcome=outcome, sample_weight=weight)
        for outcome in ("score", table["score"].replace(9, np.nan))
    )
    pd.testing.assert_frame_equal(by_name, with_missing)
    with pytest.raises(InputError, match="give sample_weight again"):
        model.outcome_table(table, outcome="score")
    with pytest.raises(InputError, match="the same in every row"):
        model.outcome_table(table, outcome=np.ones(600), sample_weight=weight)


def test_the_data_choose_equal_variances_with_the_number_of_classes():
    table = panel([1.5, -1.5])
    model = quick(range(1, 3), formula="y ~ t + (1 | id)").fit(table)
    assert model.criteria_["equal_variances"].tolist() == [False, True]
    noisy = table.assign(y=table["y"] + (table["id"] % 2) * np.random.default_rng(1).normal(0, 3, 240))
    assert not quick(formula="y ~ t + (1 | id)", equal_variances="auto").fit(noisy).summary()["equal_variances"]
    groups = model.group_table()
    assert groups.index.tolist() == list(range(60))
    assert (groups["cluster"].to_numpy()[table["id"]] == model.labels_).all()
    start = groups["probability 0"] * model.intercept_[0] + groups["probability 1"] * model.intercept_[1]
    assert_allclose(start + groups["random (intercept)"], model.predict(table[::4], groups="id"))


def test_intervals_of_spreads_and_correlations_stay_in_range():
    table = quick(1, formula="y ~ t + (1 + t | id)").fit(panel([0.3, -0.1], 30)).parameter_table().set_index("term")
    assert (table.filter(regex="sigma|sd of", axis=0)["lower"] >= 0).all()
    assert (table.filter(like="correlation", axis=0)[["lower", "upper"]].abs() <= 1).all(axis=None)


def test_a_level_that_groups_share_is_warned_of_and_real_classes_are_not():
    with pytest.warns(ClusterwiseWarning, match="share a level"):
        quick(range(1, 5), formula="y ~ t | id").fit(panel([0.5], level=1.5))
    with warnings.catch_warnings(action="error"):
        quick(formula="y ~ t | id").fit(panel([1, -1], level=0))


def test_so_it_is_for_counts_where_the_classes_take_up_all_of_the_level():
    rng = np.random.default_rng(0)
    person = np.repeat(np.arange(60), 6)
    x = rng.normal(size=(360, 1))
    levelled = rng.poisson(np.exp(1 + 0.3 * x[:, 0] + 0.6 * rng.normal(size=60)[person]))
    with pytest.warns(ClusterwiseWarning, match="share a level"):
        quick(4, family="poisson").fit(x, levelled, groups=person)
    two_kinds = rng.poisson(np.exp(np.where(person % 2, 1.5, 0.5) + 0.3 * x[:, 0]))
    with warnings.catch_warnings(action="error"):
        quick(family="poisson").fit(x, two_kinds, groups=person)


def test_the_ratio_test_says_when_the_larger_fit_is_degenerate():
    table = panel([0.5], 20)
    table.loc[:3, "y"] += [0, 15, -15, 12]
    with pytest.warns(ClusterwiseWarning, match="degenerate"):
        test = quick(1, formula="y ~ t + (1 + t | id)").fit(table).likelihood_ratio_test(table, n_resamples=1)
    assert test["statistic"] > 20
    assert not test["sound"]


def test_choices_are_scored_and_their_bic_counts_sets():
    rng = np.random.default_rng(0)
    offers = pd.DataFrame({"price": rng.normal(size=300)})
    trip = np.arange(300) // 3
    utility = rng.gumbel(size=300) - offers["price"]
    taken = utility == utility.groupby(trip).transform("max")
    model = quick(1, family="conditional_logit").fit(offers, taken, choice_sets=trip)
    assert model.bic_ == pytest.approx(np.log(100) - 2 * model.log_likelihood_)
    errors = taken - model.predict(offers, choice_sets=trip)
    assert model.score(offers, taken, choice_sets=trip) == pytest.approx(1 - (errors**2).mean() / taken.var(ddof=0))


def test_the_command_line_keeps_rows_that_skip_items_and_prints_the_tables(cli):
    table = survey(200, gaps=0.2)[0].assign(home=np.arange(200) // 2, weight=1 + np.arange(200) // 2 % 3)
    table.to_csv("t.csv", index=False)
    model = quick(formula=f"{ITEMS} | home", family="bernoulli", weighting="sampling")
    model.fit(table, sample_weight=table["weight"])
    options = "--method latent --family bernoulli --clusters 2 --weight weight --weighting sampling --out m.cw"
    assert cli("fit", "t.csv", "--formula", model.formula, *options.split())[0] == 0
    groups, items = (pd.read_csv(StringIO(cli("show", "m.cw", "--table", name)[1])) for name in ("groups", "items"))
    as_text = sorted(range(100), key=str)
    homes = [f"(rare group {as_text.index(home) + 1})" for home in range(100)]  # each has two rows
    assert_allclose(groups.set_index("home").loc[homes], model.group_table(), atol=1e-3)
    assert_allclose(items["std_error"], model.item_table()["std_error"], atol=1e-4)
