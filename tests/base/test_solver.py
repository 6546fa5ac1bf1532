"""The penalised Newton loop, against dense algebra and statsmodels."""

import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import optimize

from clusterwise._parts import cells
from clusterwise._parts.bounds import Bounds
from clusterwise._parts.cells import CellSolver, RandomEffect, cell_indicators
from clusterwise._parts.links import IDENTITY, LOG, LOGIT
from clusterwise._parts.loss import Loss
from clusterwise._parts.mixed_model import UNSHRUNKEN, MixedModel, Trial, fit_mixed
from clusterwise._parts.solver import Objective

N = 600
SIZES = [40, 12, 7]
FAMILIES = {
    "gaussian": (Loss(), sm.families.Gaussian()),
    "poisson": (Loss("poisson", LOG, 1.0), sm.families.Poisson()),
    "gamma": (Loss("gamma", LOG, 2.0), sm.families.Gamma(sm.families.links.Log())),
    "binomial": (Loss("binomial", LOGIT), sm.families.Binomial()),
}


def sample(family="gaussian", n=N):
    rng = np.random.default_rng(0)
    Z = rng.normal(size=(n, 3))
    levels = [rng.integers(size, size=n) for size in SIZES]
    score = Z @ [0.5, -0.3, 0] + rng.normal(0, 0.5, SIZES[0])[levels[0]]
    draws = {
        "gaussian": score + rng.normal(size=n),
        "poisson": rng.poisson(np.exp(score)),
        "gamma": rng.gamma(3, np.exp(score) / 3),
        "binomial": score + rng.logistic(size=n) > 0,
    }
    return Z, levels, draws[family].astype(float)


def empty_table(levels, size, penalty=np.inf):
    return RandomEffect(None, levels, np.zeros(size), penalty)


def solved(Z, objective, tables=()):
    model = MixedModel(objective)
    model.is_tuned = False
    model.add(range(Z.shape[1]), [UNSHRUNKEN] * Z.shape[1], Z.T)
    model.set_tables(tables)
    model.minimise(50, 1e-12, exactly=True)
    return model


def plain(y, loss=None):
    return Objective(loss or Loss(), y, np.ones(len(y)), np.ones(len(y)))


def dense_terms(model):
    """(n, terms and then cells), and the penalty of each."""
    return np.vstack([model.values, model.indicators.toarray()]).T, np.append(model.penalties, model.cell_penalties)


def with_tables():
    Z, levels, y = sample()
    return solved(Z, plain(y), [empty_table(*each, 3.0) for each in zip(levels, SIZES, strict=True)]), y


@pytest.mark.parametrize("family", FAMILIES)
def test_the_coefficients_are_those_of_statsmodels(family):
    loss, reference = FAMILIES[family]
    Z, _, y = sample(family)
    weight = np.random.default_rng(1).uniform(0.5, 1.5, N)
    model = solved(Z, Objective(loss, y, weight, np.ones(N)))
    assert_allclose(model.coef, sm.GLM(y, sm.add_constant(Z), reference, var_weights=weight).fit().params, atol=1e-4)


def test_tables_are_ridge_regression_on_their_indicators():
    model, y = with_tables()
    terms, penalties = dense_terms(model)
    inverse = np.linalg.inv(terms.T @ terms + np.diag(penalties))
    assert_allclose(np.append(model.coef, model.effects), inverse @ terms.T @ y, atol=1e-8)
    assert model.degrees == pytest.approx(np.trace(inverse @ terms.T @ terms))


@pytest.mark.parametrize("most_factored", [1000, 1])
def test_the_cells_are_solved_by_factoring_and_by_iterating(most_factored, monkeypatch):
    monkeypatch.setattr(cells, "_MOST_FACTORED_CELLS", most_factored)
    indicators = cell_indicators(sample()[1], SIZES, N)
    penalties = np.array([0.5, 2, 9])
    totals = np.random.default_rng(0).normal(size=(sum(SIZES), 2))
    dense = (indicators @ indicators.T).toarray() + np.diag(np.repeat(penalties, SIZES))
    solver = CellSolver((indicators @ indicators.T).tocsr(), SIZES, penalties)
    assert_allclose(solver.solve(totals), np.linalg.solve(dense, totals), atol=1e-6)


def test_a_count_is_that_many_copies_of_the_row():
    Z, _, y = sample("binomial", n=100)
    count = np.random.default_rng(0).integers(1, 5, 100)
    loss = FAMILIES["binomial"][0]
    merged = solved(Z, Objective(loss, y, 1.0 * count, 1.0 * count))
    copies = solved(Z.repeat(count, axis=0), plain(y.repeat(count), loss))
    assert_allclose(merged.coef, copies.coef, atol=1e-6)
    assert_allclose(merged.influences()[1].repeat(count), copies.influences()[1], rtol=0.02)


def test_a_trial_foretells_the_fit_with_its_terms():
    model, y = with_tables()
    members = np.flatnonzero(model.values[1] > 0)
    further = np.zeros((2, N))
    further[:, members] = model.values[2:, members]
    trial = Trial(model, further[:, members], members, model.values[:, members])
    terms, penalties = dense_terms(model)
    terms = np.hstack([terms, further.T])
    expected = np.linalg.solve(terms.T @ terms + np.diag([*penalties, 0, 0]), terms.T @ y)
    coef = np.linalg.solve(trial.information, trial.gradient)
    assert_allclose(coef, expected[-2:], atol=1e-8)
    assert_allclose(model.score + trial.changes(coef[None])[0], terms @ expected, atol=1e-8)


def test_dropping_a_term_is_fitting_without_it():
    Z, _, y = sample()
    model = solved(Z, plain(y))
    model.drop(np.array([False, True, False, False]))
    assert_allclose(model.coef, solved(Z[:, 1:], plain(y)).coef, atol=1e-8)


def test_the_leverage_is_the_diagonal_of_the_hat_matrix():
    Z, _, y = sample()
    expected = sm.OLS(y, sm.add_constant(Z)).fit().get_influence().hat_matrix_diag
    assert_allclose(solved(Z, plain(y)).influences()[1], expected, atol=1e-8)


def test_the_tuned_penalty_is_that_of_a_mixed_model():
    Z, (levels, *_), y = sample()
    reference = sm.MixedLM(y, sm.add_constant(Z), levels).fit()
    fit = fit_mixed(Z, [empty_table(levels, SIZES[0])], y, np.ones(N), Loss(), is_ridge=False)
    assert fit.tables[0].penalty == pytest.approx(reference.scale / reference.cov_re[0, 0], rel=0.05)
    assert_allclose(fit.coef, np.roll(reference.fe_params, -1), atol=2e-3)


def test_a_censored_target_gives_the_slope_beyond_its_bound():
    x = np.random.default_rng(0).normal(size=(N, 1))
    y = np.minimum(2 * x[:, 0], 1)
    model = solved(x, Objective(Loss(link=IDENTITY), y, np.ones(N), np.ones(N), Bounds(high=1.0)))
    assert_allclose(model.coef, [0, 2], atol=1e-3)


def test_constraints_give_non_negative_least_squares():
    Z, _, y = sample()
    model = solved(Z, plain(y))
    model.minimise(5, 1e-12, exactly=True, rising=np.eye(4)[1:])
    expected = optimize.lsq_linear(sm.add_constant(Z), y, bounds=([-np.inf, 0, 0, 0], np.inf)).x
    assert_allclose(model.coef, expected, atol=1e-6)
