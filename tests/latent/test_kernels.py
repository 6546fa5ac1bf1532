"""Each compiled loop against plain arrays."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special
from sklearn.linear_model import Lasso

from clusterwise._core.compiled import exp_nonpositive, log_positive
from clusterwise._latent.design.batch import Batch
from clusterwise._latent.fitting import kernels
from clusterwise._parts.grams import weighted_grams

rng = np.random.default_rng(0)
A = rng.normal(size=(7, 700))
WEIGHT = rng.random(700)
CONTRASTS = rng.normal(size=(5, 7))
BIASES = rng.normal(size=5)
SCORES = BIASES[:, None] - (CONTRASTS @ A) ** 2 / 2
SHARES = special.softmax(SCORES, axis=0)


def grams_of(mass):
    return np.einsum("kn,an,bn->kab", mass, A, A)


def test_logarithm_and_exponential():
    values = np.concatenate([np.geomspace(1e-300, 1e300, 999), np.linspace(0.5, 2, 1001), [1 + 1e-12]])
    assert_allclose([log_positive(each) for each in values], np.log(values), rtol=2e-15)
    values = np.linspace(-200, 0, 999)
    assert_allclose([exp_nonpositive(each) for each in values], np.exp(values), rtol=1e-13)


def test_one_pass_of_em():
    assert_allclose(weighted_grams(A, SHARES), grams_of(SHARES), atol=1e-9)
    objective, masses, grams = kernels.gaussian_pass(A, WEIGHT, CONTRASTS, BIASES)
    assert objective == pytest.approx(WEIGHT @ special.logsumexp(SCORES, axis=0), rel=1e-12)
    assert_allclose(grams, grams_of(SHARES * WEIGHT), atol=1e-9)
    assert_allclose(masses, SHARES @ WEIGHT)


def test_the_sums_of_the_missing_information():
    z = CONTRASTS @ A
    doubt = (np.eye(5)[:, :, None] - SHARES) * SHARES[:, None] * WEIGHT
    grams, with_ones, doubts = kernels.louis_sums(A, WEIGHT, CONTRASTS, BIASES)
    by_pair = (doubt * z * z[:, None])[np.triu_indices(5)]
    assert_allclose(grams, grams_of(np.vstack([by_pair, SHARES * WEIGHT])), atol=1e-9)
    assert_allclose(with_ones, np.einsum("kjn,kn,an->kja", doubt, z, A), atol=1e-9)
    assert_allclose(doubts, np.column_stack([doubt.sum(axis=2), SHARES @ WEIGHT]), atol=1e-9)


def test_entropy_and_tallies():
    shares = np.where(SHARES < 1e-6, 0, SHARES)
    assert kernels.entropy_of(shares, WEIGHT) == pytest.approx(special.entr(shares).sum(axis=0) @ WEIGHT, rel=1e-12)
    assigned = WEIGHT * np.eye(5)[:, shares.argmax(axis=0)]
    counts = [np.histogram(own, 20, (0, 1), weights=WEIGHT * (own > 1e-4))[0] for own in shares]
    expected = np.column_stack([shares @ assigned.T, counts])
    assert_allclose(kernels.posterior_tallies(shares, WEIGHT, 20, 1e-4), expected, atol=1e-9)


def test_least_squares():
    is_slope = np.arange(6) > 0
    coef, errors = kernels.least_squares_step(grams_of(SHARES), CONTRASTS[:, :6].copy(), BIASES[:, None], is_slope, 0.0)
    for k, root in enumerate(np.sqrt(SHARES)):
        expected, error, *_ = np.linalg.lstsq((A[:6] * root).T, A[6] * root)
        assert_allclose(coef[k], expected, atol=1e-9)
        assert_allclose(errors[k], error)


def test_lasso():
    y = A[0] + 0.1 * A[1] + np.random.default_rng(1).normal(size=700)
    peer = Lasso(0.1, fit_intercept=False, tol=1e-12).fit(A.T, y)
    assert_allclose(kernels.lasso(A @ A.T, A @ y, np.full(7, 70.0), np.zeros(7)), peer.coef_, atol=1e-8)


def test_sparse_cross_products():
    flags = np.eye(60)[np.arange(700) % 60].T
    terms = np.vstack([A, 3 * flags - 0.2])
    terms[7:, :3] = 0.1  # unknown levels
    ones = np.ones(700)
    batch = Batch(terms, ones, 0.0, ones, ones[:, None], ones)
    assert batch._sparse is not None
    assert_allclose(batch.grams(SHARES, len(terms)), np.einsum("kn,an,bn->kab", SHARES, terms, terms), atol=1e-9)
    assert replace(batch, A=np.tile(A, (9, 1)))._sparse is None


def test_tied_parameters_add_up():
    places = np.array([[0, 1, -1], [2, 1, 3]])
    gradient, curvature = A[:2, :3].copy(), A[0, :18].reshape(2, 3, 3)
    pull, joint = np.zeros(4), np.zeros((4, 4))
    kernels.add_tied(gradient, curvature, places, pull, joint)
    picks = (places[:, :, None] == np.arange(4)).astype(float)
    assert_allclose(pull, np.einsum("ka,kap->p", gradient, picks))
    assert_allclose(joint, np.einsum("kab,kap,kbq->pq", curvature, picks, picks))
