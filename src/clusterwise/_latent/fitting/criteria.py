"""Information criteria and cross-validation, which choose the number of classes and the strength of a penalty."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from clusterwise._core.types import Floats
from clusterwise._data.rows import Rows
from clusterwise._latent.design.batch import Batch, BatchSource
from clusterwise._latent.design.layout import FIXED
from clusterwise._latent.design.structure import Structure
from clusterwise._latent.fitting.kernels import entropy_of
from clusterwise._latent.fitting.levels import with_level_variances
from clusterwise._latent.fitting.likelihood import Likelihood
from clusterwise._latent.fitting.optimum import SearchData
from clusterwise._latent.fitting.search import MixtureRun, MixtureSearch, is_sound
from clusterwise._latent.fitting.starts import single_class
from clusterwise._latent.results.report import Criteria
from clusterwise._parts.splits import splits

_HELD_OUT_ROWS = 1000  # all sizes use the same ones, so their differences are far more precise than each figure
_MOST_PIECES = 30  # into which a repeated pattern of answers is split, so that each fold gets its share
# In standard deviations of a null slope's score, from keeping nearly all null slopes to keeping none.
_LASSO_STRENGTHS = np.geomspace(1 / 8, 8, 13)
_RIDGE_STRENGTHS = np.geomspace(1e-4, 3, 10)  # times a slope's curvature, so it shrinks to a quarter at most


def criteria_of(structure: Structure, run: MixtureRun, source: BatchSource, row_weight: float) -> Criteria:
    likelihood = structure.likelihood
    parameters = run.parameters

    def sums(batch: Batch) -> Floats:
        log_likelihood, shares = likelihood.log_likelihood_and_posteriors(batch, parameters)
        entropy = entropy_of(shares, batch.unit_weight)
        stretch = structure.log_jacobians(batch.y, batch.answered) @ batch.weight
        return np.array([log_likelihood - stretch, entropy, batch.unit_weight.sum()])

    log_likelihood, entropy, total = source.total(sums).tolist()
    log_likelihood -= likelihood.divergence(parameters)
    numbers = likelihood.layout.numbers(len(parameters)).copy()
    for each in likelihood.shrunken:  # the parameters of their prior are counted instead
        likelihood.layout.unpack(numbers)[0][:, : len(each.variances), each.terms] = FIXED  # type: ignore[arg-type]
    if likelihood.lasso:
        n_coef = likelihood.layout.n_coef
        numbers[:, :n_coef][parameters[:, :n_coef] == 0] = FIXED
    n_parameters = len(np.unique(numbers[numbers != FIXED]))
    n_parameters += sum(len(each.variances) * (1 + each.trends.shape[1]) for each in likelihood.shrunken)
    unit = likelihood.weight_unit
    n_units = max(total / unit, 2)
    deviance = -2 * log_likelihood / unit
    bic = float(deviance + n_parameters * np.log(n_units))
    K = len(parameters)
    return Criteria(
        n_clusters=K,
        log_likelihood=log_likelihood,
        n_parameters=n_parameters,
        aic=deviance + 2 * n_parameters,
        bic=bic,
        icl=bic + 2 * max(entropy, 0.0) / unit,
        weight_unit=unit,
        sound=is_sound(likelihood, run, row_weight),
        adjusted_bic=float(deviance + n_parameters * np.log((n_units + 2) / 24)),  # Sclove's
        entropy=1 - max(entropy, 0.0) / float(total * np.log(K)) if K > 1 else 1.0,
        equal_variances=likelihood.layout.equal_extras if likelihood.layout.n_extras else None,
    )


class _Fold(NamedTuple):
    """A fit to the training rows of a fold. They have this `share` of the whole table's weight."""

    run: MixtureRun
    train: Batch
    test: Batch
    share: float


def _as_answers(rows: Rows) -> Rows:
    """Split merged patterns of answers, since they come from different people who must not be held out together."""
    if rows.Y.shape[1] == 1 or rows.group is not None or (rows.weight % 1).any():
        return rows
    pieces = np.minimum(rows.weight, _MOST_PIECES).astype(np.int64)
    return replace(rows, weight=rows.weight / pieces)[np.repeat(np.arange(len(rows)), pieces)]


def _folds(
    data: SearchData, likelihood: Likelihood, n_classes: int, search: MixtureSearch, seed: int, rng: np.random.Generator
) -> Iterator[_Fold]:
    """One `seed` gives all numbers of classes the same folds."""
    rows = _as_answers(data.sample) if likelihood.family.is_discrete else data.sample
    for split in splits(rows, _HELD_OUT_ROWS, np.random.default_rng(seed)):
        train, test = (data.structure.whole_batch(rows[part]) for part in (split.train, split.test))
        run = search.optima(likelihood, train, single_class(likelihood, train), n_classes, rng, 1)[0]
        yield _Fold(run, train, test, train.total_weight / data.source.total_weight)


def held_out_deviance(
    data: SearchData, likelihood: Likelihood, n_classes: int, search: MixtureSearch, seed: int, rng: np.random.Generator
) -> float | None:
    """Twice the negative log-likelihood of held-out rows, scaled to the whole table."""
    held = 0.0
    weight = 0.0
    for fold in _folds(data, likelihood, n_classes, search, seed, rng):
        own, run = with_level_variances(likelihood, fold.run, fold.train, search, rng)
        held += own.held_out_log_likelihood(fold.test, run.parameters)
        held -= float(data.structure.log_jacobians(fold.test.y, fold.test.answered) @ fold.test.weight)
        weight += fold.test.total_weight
    return float(-2 * data.source.total_weight * held / weight) if weight else None


def with_tuned_penalty(
    data: SearchData, n_classes: int, search: MixtureSearch, seed: int, rng: np.random.Generator
) -> Likelihood:
    """Choose the strength with the best held-out likelihood. Each fold follows a path from weak to strong."""
    base = data.structure.likelihood
    folds = list(_folds(data, base, n_classes, search, seed, rng)) if base.layout.is_slope.any() else []
    if not folds:
        return base
    curvature = float(np.mean([_slope_curvature(base, fold.run) / fold.share for fold in folds]))

    def penalised(strength: float, share: float) -> Likelihood:
        if base.lasso:
            return replace(base, lasso=strength * float(np.sqrt(curvature * share * base.weight_unit)))
        return replace(base, ridge=strength * curvature * share)

    strengths = (_LASSO_STRENGTHS if base.lasso else _RIDGE_STRENGTHS).tolist()
    held = np.zeros(len(strengths))
    for fold in folds:
        climb = partial(search.climb, source=fold.train, rng=rng)
        parameters = fold.run.parameters
        for at, strength in enumerate(strengths):
            parameters = climb(penalised(strength, fold.share), start=parameters).parameters
            held[at] += base.held_out_log_likelihood(fold.test, parameters)
    return penalised(strengths[int(held.argmax())], 1.0)


def _slope_curvature(likelihood: Likelihood, run: MixtureRun) -> float:
    """The median curvature of the log-likelihood along a slope."""
    layout = likelihood.layout
    sums = run.statistics.sums
    if likelihood.is_least_squares:
        precisions = np.exp(-2 * layout.unpack(run.parameters)[1])
        curvatures = precisions[:, :, None] * np.einsum("kjj->kj", sums.grams)[:, None, : layout.n_terms]
    else:
        curvatures = np.einsum("kjj->kj", sums.curvature)[:, : layout.n_coef]
    return float(np.median(np.abs(curvatures.reshape(len(curvatures), -1)[:, layout.is_slope])))
