import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import integrate, special, stats
from sklearn.metrics import adjusted_rand_score
from sklearn.mixture import GaussianMixture

from clusterwise import BayesianClustering
from clusterwise._core.compiled import exp_nonpositive, weighted_posteriors
from clusterwise._cplr.attributes import AttributeMixture, Attributes
from clusterwise._cplr.bayesian_problem import BayesianProblem
from clusterwise._data.training import training_rows
from clusterwise._parts.em import run_em


def blobs(n=900, n_clusters=3, seed=0):
    rng = np.random.default_rng(seed)
    truth = rng.integers(n_clusters, size=n)
    frame = pd.DataFrame({"apart": 7.0 * truth + rng.normal(size=n), "noise": rng.normal(size=n)})
    frame["kind"] = np.where(rng.random(n) < 0.8, np.array(list("abcdef"))[truth], "z")
    frame.loc[rng.random(n) < 0.1, "noise"] = np.nan
    return frame, truth


def problem_of(X, weight=None):
    _, rows = training_rows(X, None, weight, "test")
    return BayesianProblem(Attributes.fit(rows), rows), rows


@given(st.floats(-200, 0))
def test_exp_matches_numpy(x):
    assert exp_nonpositive(x) == pytest.approx(np.exp(x), rel=1e-12, abs=0)


def test_posteriors_match_scipy():
    rng = np.random.default_rng(0)
    scores, weight = 50 * rng.normal(size=(4, 37)), rng.random(37)
    result = scores.copy()
    assert weighted_posteriors(result, weight) == pytest.approx(weight @ special.logsumexp(scores, axis=0))
    assert_allclose(result, special.softmax(scores, axis=0) * weight, atol=1e-13)


def test_the_e_step_matches_a_plain_one():
    X, _ = blobs(700)
    weight = 1 + np.random.default_rng(0).random(700)
    weight /= weight.mean()  # the problem scales weights to the number of observations
    problem, rows = problem_of(X, weight)
    classes = run_em(problem, problem.start(4, np.random.default_rng(0)), 2, 0).parameters
    joint = np.log(classes.weights) + np.log(classes.probabilities.T[problem.levels]).sum(axis=1)
    joint += np.nansum(stats.norm.logpdf(problem.reals[:, None], classes.means, classes.deviations), axis=2)
    posterior = special.softmax(joint, axis=1) * weight[:, None]
    log_likelihood, sums = problem.expect(classes)
    assert log_likelihood == pytest.approx(weight @ special.logsumexp(joint, axis=1))
    assert_allclose(sums.present, posterior.T @ ~np.isnan(problem.reals))
    assert_allclose(sums.squares, posterior.T @ np.nan_to_num(problem.reals) ** 2)
    one_hot = np.eye(sums.counts.shape[1])[problem.levels].sum(axis=1)
    assert_allclose(sums.counts, posterior.T @ one_hot, atol=1e-9)
    assert_allclose(AttributeMixture(problem.attributes, classes).log_joint(rows.X), joint)


def test_the_evidence_of_one_normal_matches_integration():
    problem, _ = problem_of(np.random.default_rng(0).normal(size=(200, 1)))
    run = run_em(problem, problem.start(1, np.random.default_rng(0)), 5, 0)
    x, peak = problem.reals[:, 0], run.history[-1]
    volume, _ = integrate.dblquad(
        lambda mean, log_sd: np.exp(stats.norm.logpdf(x, mean, np.exp(log_sd)).sum() - peak), -0.4, 0.4, -0.5, 0.5
    )
    prior = 1 / (problem.range[0] * np.log(problem.widest[0] / problem.narrowest[0]))
    assert problem.evidence(run) == pytest.approx(peak + np.log(volume * prior), abs=0.05)


@pytest.mark.parametrize("n_clusters", [1, 2, 4, 6])
def test_planted_clusters_and_their_number_are_found(n_clusters):
    X, truth = blobs(n_clusters=n_clusters)
    model = BayesianClustering().fit(X)
    assert model.n_clusters_ == n_clusters == max(model.evidence_, key=model.evidence_.get)
    assert adjusted_rand_score(truth, model.labels_) > 0.98


def test_memberships_agree_with_a_gaussian_mixture():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(4000, 2)) + 2.5 * (rng.random((4000, 1)) < 0.3)
    oracle = GaussianMixture(2, covariance_type="diag", tol=1e-9, max_iter=1000, random_state=0).fit(X)
    expected = oracle.predict_proba(X)[:, np.argsort(-oracle.weights_)]
    assert_allclose(BayesianClustering(2, tol=1e-9).fit(X).predict_membership(X), expected, atol=0.01)


def test_influence_is_the_divergence_from_the_whole():
    X, _ = blobs(3000, 2)
    model = BayesianClustering(2).fit(X)
    inside, overall = X["apart"][model.labels_ == 0], X["apart"]
    ratio, shift = inside.std() / overall.std(), (inside.mean() - overall.mean()) / overall.std()
    assert model.influence_[0, 0] == pytest.approx(0.5 * (ratio**2 + shift**2 - 1) - np.log(ratio), abs=0.02)
    assert model.influence_[:, 1].max() < 0.01
    assert_allclose(model.divergence_, model.influence_.sum(axis=1))


def test_only_a_cluster_that_differs_from_the_whole_prints_its_influences():
    X, _ = blobs(200, 2)
    assert "most from apart" in str(BayesianClustering(2).fit(X).summary())
    assert "most from" not in str(BayesianClustering(1).fit(X).summary())


def test_a_skewed_column_is_one_cluster():
    assert BayesianClustering().fit(np.random.default_rng(0).lognormal(size=(1000, 2))).n_clusters_ == 1
