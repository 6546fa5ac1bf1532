"""Clusters whose numeric columns are correlated."""

import sqlite3

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats
from sklearn.linear_model import LinearRegression
from sklearn.metrics import adjusted_rand_score
from sklearn.mixture import GaussianMixture

import clusterwise
from clusterwise import BayesianClustering, PreclusteredRegressor
from clusterwise._cplr.attributes import AttributeMixture, Attributes
from clusterwise._cplr.bayesian_problem import CorrelatedProblem
from clusterwise._data.training import training_rows
from clusterwise._parts.em import run_em


def cloud(n, correlation=0.9, r=4, seed=0):
    return np.random.default_rng(seed).multivariate_normal(np.zeros(r), np.where(np.eye(r), 1, correlation), n)


def crossing(n, gaps=0.0):
    """Two clouds with the same centre and margins."""
    truth = np.arange(n) % 3 == 0
    X = cloud(n, 0.98)
    X[truth, :2] *= -1
    X[np.random.default_rng(1).random(X.shape) < gaps] = np.nan
    return X, truth


def fitted(X, n_classes, weight=None, n_steps=5):
    _, rows = training_rows(X, None, weight, "test")
    problem = CorrelatedProblem(Attributes.fit(rows), rows)
    return problem, run_em(problem, problem.start(n_classes, np.random.default_rng(0)), n_steps, 0), rows


def test_the_e_step_matches_a_plain_one_with_gaps():
    weight = 1 + np.random.default_rng(0).random(300)
    weight /= weight.mean()  # the problem scales weights to the number of observations
    problem, run, _ = fitted(crossing(300, 0.2)[0], 2, weight)
    classes = run.parameters
    joint = np.log(classes.weights) + np.log(classes.probabilities.T[problem.levels]).sum(axis=1)
    completed = np.repeat(problem.reals[:, None], 2, axis=1)
    doubts = np.zeros((300, 2, 4, 4))
    for i, k in np.ndindex(300, 2):
        x = problem.reals[i]
        seen = ~np.isnan(x)
        mean = classes.means[k]
        covariance = classes.covariances[k]
        if seen.any():
            joint[i, k] += stats.multivariate_normal.logpdf(x[seen], mean[seen], covariance[seen][:, seen])
        gain = covariance[:, seen] @ np.linalg.inv(covariance[seen][:, seen])
        completed[i, k] = mean + gain @ (x - mean)[seen]
        doubts[i, k] = covariance - gain @ covariance[seen]
    posterior = special.softmax(joint, axis=1) * weight[:, None]
    totals = np.einsum("nk,nkj->kj", posterior, completed)
    offsets = completed - totals / posterior.sum(axis=0)[:, None]
    assert run.objective == pytest.approx(weight @ special.logsumexp(joint, axis=1))
    assert_allclose(run.statistics.totals, totals)
    expected = np.einsum("nk,nkab->kab", posterior, offsets[..., None] * offsets[:, :, None] + doubts)
    assert_allclose(run.statistics.scatter, expected)


def test_the_evidence_of_one_normal_matches_integration():
    problem, run, _ = fitted(cloud(400, 0.8, 2), 1)
    rng = np.random.default_rng(0)
    best = np.append(np.zeros(4), run.parameters.correlations[0, 0, 1])
    proposal = stats.multivariate_normal(best, np.diag([0.06, 0.06, 0.045, 0.045, 0.025]) ** 2)
    draws = proposal.rvs(20_000, rng)
    u, v = ((problem.reals[:, [j]] - draws[:, j]) / np.exp(draws[:, 2 + j]) for j in range(2))
    rho = draws[:, 4]
    squares = (u**2 - 2 * rho * u * v + v**2).sum(axis=0) / (1 - rho**2)
    log_likelihoods = -squares / 2 - 400 * (np.log(2 * np.pi) + draws[:, 2:4].sum(axis=1) + np.log(1 - rho**2) / 2)
    log_prior = -np.log(2 * np.prod(problem.range * np.log(problem.widest / problem.narrowest)))
    expected = special.logsumexp(log_likelihoods - proposal.logpdf(draws)) - np.log(len(draws)) + log_prior
    assert problem.evidence(run) == pytest.approx(expected, abs=0.15)


def test_new_rows_get_the_exact_density_or_one_close_to_it():
    X = crossing(600)[0]
    problem, run, rows = fitted(X, 2, n_steps=30)
    classes = run.parameters
    mixture = AttributeMixture(problem.attributes, classes)
    for gap, tolerance in [(None, 1e-9), (3, 1e-9), (2, 1e-9), (0, 0.1)]:
        seen = np.arange(4) != gap
        pairs = zip(classes.means, classes.covariances, strict=True)
        exact = [stats.multivariate_normal.logpdf(problem.reals[:, seen], m[seen], c[seen][:, seen]) for m, c in pairs]
        expected = special.softmax(np.log(classes.weights) + np.transpose(exact), axis=1)
        found = special.softmax(mixture.log_joint(np.where(seen, rows.X, np.nan)), axis=1)
        assert np.abs(found - expected).mean() < tolerance


def test_memberships_agree_with_a_gaussian_mixture():
    X = crossing(3000)[0]
    oracle = GaussianMixture(2, tol=1e-9, max_iter=1000, n_init=3, random_state=0).fit(X)
    expected = oracle.predict_proba(X)[:, np.argsort(-oracle.weights_)]
    assert_allclose(
        BayesianClustering(2, covariance="full", tol=1e-9).fit(X).predict_membership(X), expected, atol=0.01
    )


@pytest.mark.parametrize("gaps", [0, 0.1])
def test_the_evidence_chooses_the_covariance(gaps):
    X = cloud(1000)
    X[np.random.default_rng(0).random(X.shape) < gaps] = np.nan
    model = BayesianClustering(range(1, 8)).fit(X)
    assert (model.n_clusters_, model.covariance_) == (1, "full")
    assert "Covariance full" in str(model.summary())
    X, truth = crossing(1000, gaps)
    assert adjusted_rand_score(truth, BayesianClustering(range(1, 8)).fit(X).labels_) > 0.6


def test_round_clouds_stay_diagonal():
    model = BayesianClustering(range(1, 8)).fit(cloud(600, 0) + 6 * (np.arange(600) % 3)[:, None])
    assert (model.n_clusters_, model.covariance_) == (3, "diag")
    assert "Covariance diag" in model.summary().to_html()


def test_a_column_that_is_the_sum_of_others_makes_no_cluster():
    X = cloud(500, 0.3)
    assert BayesianClustering(range(1, 8)).fit(np.column_stack([X, X.sum(axis=1), X[:, 0]])).n_clusters_ == 1


@pytest.mark.parametrize(("sizes", "binds"), [(range(1, 4), True), (3, False), (range(1, 26), False)])
def test_a_cap_that_binds_is_named(sizes, binds):
    X = cloud(600, 0, 2) + 8 * (np.arange(600) % 5)[:, None]
    clusterer = BayesianClustering(sizes, covariance="diag")
    for model in (clusterer, PreclusteredRegressor(clusterer, LinearRegression(), validate=False)):
        assert any("cap of" in note for note in model.fit(X, X[:, 0]).summary()["notes"]) == binds


@pytest.mark.parametrize("covariance", ["diag", "full"])
def test_a_sample_s_mixture_ends_at_the_optimum_of_all_rows(covariance, monkeypatch):
    X = cloud(6000, 0.5) + 4 * (np.arange(6000) % 3 == 0)[:, None]
    model = BayesianClustering(2, covariance=covariance, n_init=2)
    whole = model.fit(X).score(X)
    assert model.fit(X[:300]).refine(X).score(X) == pytest.approx(whole, abs=2e-4)
    monkeypatch.setattr("clusterwise._cplr.bayesian_search._SEARCH_ROWS", 300)
    assert model.fit(X).score(X) == pytest.approx(whole, abs=2e-4)


def test_cplr_keeps_the_covariance_that_predicts_better():
    X, truth = crossing(1000)
    noise = 0.1 * np.random.default_rng(0).normal(size=1000)
    model = PreclusteredRegressor(BayesianClustering(range(1, 3)), LinearRegression(), validate=False)
    assert model.fit(X, np.where(truth, 5, -5) + noise).summary()["covariance"] == "full"
    # The evidence is for one leaning cloud, but the target bends along it.
    X = cloud(1000)
    assert model.fit(X, np.abs(X.sum(axis=1)) + noise).summary()["covariance"] == "diag"


def test_it_is_saved_and_exported_with_gaps(cli):
    table = pd.DataFrame(crossing(400, 0.15)[0]).add_prefix("x").dropna(how="all")
    table.to_csv("t.csv", index=False)
    cli("cluster", "t.csv", "--covariance", "full", "--clusters", "2", "--out", "m.cw")
    model = clusterwise.load("m.cw")
    database = sqlite3.connect(":memory:")
    table.to_sql("data", database)
    exported = pd.read_sql(clusterwise.export(model, "sql"), database)
    assert model.covariance_ == "full"
    assert_allclose(exported[["membership_0", "membership_1"]], model.predict_membership(table), atol=1e-9)
    output = cli("fit", "t.csv", "--target", "x0", "--method", "cplr", "--covariance", "full", "--json")[1]
    assert '"covariance": "full"' in output
