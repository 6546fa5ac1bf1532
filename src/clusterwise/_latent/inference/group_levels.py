"""Detecting a random intercept of the groups that the model lacks. The classes would otherwise imitate it."""

from dataclasses import replace
from functools import partial

import numpy as np
from scipy.optimize import minimize
from scipy.special import roots_hermitenorm

from clusterwise._core.notes import Note
from clusterwise._core.types import Floats
from clusterwise._latent.design.batch import Batch, InMemory
from clusterwise._latent.design.terms import CLEAR_Z, Roles, fit_structure
from clusterwise._latent.families.continuous import Gaussian
from clusterwise._latent.fitting.optimum import SearchData, criteria_of
from clusterwise._latent.fitting.problem import REFIT_TOL
from clusterwise._latent.fitting.search import MixtureSearch, one_class, single_class
from clusterwise._latent.model import Criteria, Latent

_LEAST_CORRELATION = 0.05  # in a large table, one that is too small to create a class can be significant
_NODES = 21  # of Gauss-Hermite quadrature; far more than the classes that they are compared with


def shared_level_notes(model: Latent, data: SearchData, roles: Roles, criteria: Criteria) -> list[Note]:
    structure = model.structure
    lacks_level = data.rows.group is not None and not model.is_choice and not structure.has_random_intercept
    if len(model.parameters) == 1 or not lacks_level or data.batch.unit_sizes.max() == 1:
        return []
    can_be_random = roles.family == Gaussian(1)
    is_correlated = not structure.likelihood.n_random and _residuals_are_correlated(model, data)
    if can_be_random:
        is_shared = is_correlated or _bic_of_random_levels(data, roles) < criteria.bic
    else:
        is_shared = is_correlated or _loses_to_normal_levels(model, data, criteria)
    if not is_shared:
        return []
    remedy = "give each group its own level with random='1'"
    if not can_be_random:
        remedy = "random levels need one Gaussian target, so name the groups' column in shared"
    text = (
        "The rows of a group share a level that the model lacks, so the classes may only follow those levels, and "
        f"their slopes and tests may mislead; {remedy}. To learn who responds how to one column, use "
        "EffectClusterwiseRegressor."
    )
    return [Note(text, "warning")]


def _residuals_are_correlated(model: Latent, data: SearchData) -> bool:
    """The score test for a random intercept in the first equation, within the classes."""
    products, variance, most = data.source.total(partial(_products, model=model))
    return bool(products > max(CLEAR_Z * np.sqrt(abs(variance)), _LEAST_CORRELATION * most))


def _products(batch: Batch, model: Latent) -> Floats:
    """Sums over pairs of a group's rows: the residuals' product, its variance under independence, and its maximum."""
    likelihood = model.structure.likelihood
    rows = likelihood.independent_rows(batch, model.parameters)
    shares = likelihood.posteriors(batch, model.parameters, rows)
    residuals = np.where(batch.of_rows(shares) > 0, rows.slopes_by_row(), 0.0)
    if not likelihood.family.is_discrete or (batch.copies.round(9) % 1).any():  # only counts repeat by chance
        batch = replace(batch, weight=batch.of_rows(batch.unit_weight))
    sums, squares, fourths = (batch.of_units(residuals**power) for power in (1, 2, 4))
    others = batch.of_units(np.ones(len(batch))) - 1
    by_class = np.array([sums**2 - squares, 2 * (squares**2 - fourths), others * squares])
    return np.asarray((by_class * shares).sum(axis=(1, 2)))


def _bic_of_random_levels(data: SearchData, roles: Roles) -> float:
    """The BIC of one class with a random intercept. Many classes can pass the score test, and still lose to this."""
    mixed = replace(roles, has_random_intercept=True, constraints=(), proportions=None, shrunken=())
    structure = fit_structure(data.rows, mixed)
    source = InMemory(list(structure.batches(data.rows)))
    start = single_class(structure.likelihood, structure.whole_batch(data.sample))
    run = MixtureSearch().climb(structure.likelihood, source, start, np.random.default_rng(0))
    return criteria_of(structure, run, source, data.row_weight).bic


def _loses_to_normal_levels(model: Latent, data: SearchData, criteria: Criteria) -> bool:
    """The same comparison for other families, on the sample, with quadrature nodes in place of classes.

    Classes without slopes of their own are a valid nonparametric model of such intercepts, so they are not tested.
    """
    likelihood = one_class(model.structure.likelihood)
    layout = likelihood.layout
    has_one_equation = layout.n_predictors == 1 and layout.has_intercept and not likelihood.is_least_squares
    if not has_one_equation or len(layout.own_terms) == 1 or likelihood.shrunken or data.batch.known is not None:
        return False
    nodes, weights = roots_hermitenorm(_NODES)
    gate = np.zeros((_NODES, layout.n_gate))
    gate[:, -1] = np.log(weights)

    def loss(values: Floats) -> tuple[float, Floats]:
        """`values` are one class's coefficients and extras, and then the intercepts' standard deviation."""
        parameters = np.hstack([np.tile(values[:-1], (_NODES, 1)), gate])
        parameters[:, 0] += values[-1] * nodes
        sums = likelihood.expected(data.batch, parameters, "em", None)
        return -sums.log_likelihood, -np.append(sums.gradient.sum(axis=0), nodes @ sums.gradient[:, 0])

    start = np.append(data.single[0, : -layout.n_gate], 0.5)
    with np.errstate(all="ignore"):  # a line search may overshoot, and then steps back
        found = minimize(loss, start, jac=True, method="L-BFGS-B", tol=REFIT_TOL)
    gain = (likelihood.log_likelihood(data.batch, model.parameters) + found.fun) / likelihood.weight_unit
    n_units = data.batch.unit_weight.sum() / likelihood.weight_unit
    return bool(2 * gain < (criteria.n_parameters - len(start)) * np.log(n_units))
