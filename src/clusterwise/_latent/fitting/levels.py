"""Nominal inputs in the search: rare levels, indicators that a class lacks, and the variance of shrunken effects.

A rare level can be stuck in a local optimum of its own, or be absent from a class or from the search's sample.
"""

from dataclasses import dataclass, replace
from functools import partial
from itertools import combinations

import numpy as np

from clusterwise._core.types import Floats, Integers
from clusterwise._core.weighted import sums_by
from clusterwise._data.rows import Rows
from clusterwise._latent.design.batch import Batch, BatchSource
from clusterwise._latent.design.structure import Structure
from clusterwise._latent.fitting.likelihood import Likelihood
from clusterwise._latent.fitting.problem import REFIT_TOL
from clusterwise._latent.fitting.search import (
    SHORT_RUN,
    SQUAREM_CYCLE,
    WORTH_A_MOVE,
    MixtureRun,
    MixtureSearch,
    continued,
    rank_of,
)

_ROWS_OF_A_LEVEL = 150  # in the search's sample, enough to estimate its effect in a few classes
_RARE = 0.05  # share of the rows; a commoner level has enough weight to influence the choice among starts
_PROBED_ROWS = 200  # enough to show whether a numeric column mostly has one value
# A class nearly lacks an indicator's value if it has under this share of the expected rows, of which there are enough.
_SCARCE = 0.4
_LEAST_EXPECTED = 10
_NONE = 1e-3  # a class with fewer rows of an indicator's value has none
_LEAST_EVIDENCE = 2.0  # twice the log of the Bayes factor, as AIC asks of one parameter


def sample_with_rare_levels(rows: Rows, size: int, rng: np.random.Generator) -> Rows:
    """Draw a sample, and add up to as many rows again from the levels that it has few of.

    The model is conditional on X, so choosing rows by X does not bias the estimates.
    """
    if len(rows) <= size or rows.group is not None:
        return rows.sample(size, rng)
    chosen = rng.choice(len(rows), size, replace=False)
    extra = []
    for j, n_levels in enumerate(rows.n_levels):
        codes = _level_codes(rows.X[:, j], n_levels)
        if codes is not None:
            in_sample = np.bincount(codes[chosen], minlength=codes.max() + 1)
            few = rng.permutation(np.flatnonzero(in_sample[codes] < _ROWS_OF_A_LEVEL))
            few = few[np.argsort(codes[few], kind="stable")]
            turn = np.arange(len(few)) - np.searchsorted(codes[few], codes[few])
            extra.append(np.array([turn, few])[:, turn < _ROWS_OF_A_LEVEL])
    if extra:
        turn, few = np.hstack(extra)
        chosen = np.append(chosen, few[np.argsort(turn, kind="stable")[:size]])
    return rows[np.flatnonzero(np.bincount(chosen))]


def _level_codes(values: Floats, n_levels: int) -> Integers | None:
    """A number that mostly has one value counts as two levels."""
    if n_levels:
        return np.nan_to_num(values, nan=n_levels).astype(np.int64)
    distinct, counts = np.unique(values[:: 1 + len(values) // _PROBED_ROWS], return_counts=True)
    return (values != distinct[counts.argmax()]).astype(np.int64) if counts.max() > 0.9 * counts.sum() else None


@dataclass(frozen=True)
class RareLevels:
    """A level's `indicators` are the coefficients that give 1 on its rows and 0 elsewhere.

    `centres` are the mean terms of each level's rows, and `overall` those of all rows.
    """

    indicators: Floats
    centres: Floats
    overall: Floats

    @classmethod
    def of(cls, structure: Structure, batch: Batch) -> "RareLevels":
        Z = batch.A[: structure.likelihood.layout.n_terms]
        indicators = np.zeros((0, len(Z)))
        if batch.starts is None and not structure.likelihood.layout.constraints:
            indicators = _indicators(structure, Z)
        members = indicators @ Z > 0.5
        rare = members.any(axis=1) & (members.mean(axis=1) < _RARE)
        centres = members[rare] @ Z.T / members[rare].sum(axis=1, keepdims=True)
        return cls(indicators[rare], centres, Z.mean(axis=1))

    def restarted(
        self,
        run: MixtureRun,
        single: Floats,
        likelihood: Likelihood,
        source: BatchSource,
        search: MixtureSearch,
        rng: np.random.Generator,
        swaps: bool,
    ) -> MixtureRun:
        """Restart all rare levels at once, keep for each the effects that fit its rows best, and run EM again.

        They start at their effect in the `single` class and, with `swaps`, with each pair of classes exchanged.
        """
        K = len(run.parameters)
        if K == 1 or not len(self.indicators):
            return run
        layout = likelihood.layout
        coef = layout.unpack(run.parameters)[0]
        pooled = layout.unpack(single)[0]
        heights = coef @ self.centres.T  # (K, predictors, levels)
        restarts = [pooled @ self.centres.T + ((coef - pooled) @ self.overall)[:, :, None]]
        for pair in combinations(range(K), 2) if swaps else ():
            restarts.append(heights.copy())
            restarts[-1][list(pair)] = heights[list(pair[::-1])]

        def moved_to(new_heights: Floats) -> Floats:
            parameters = run.parameters.copy()
            layout.unpack(parameters)[0][:] += (new_heights - heights) @ self.indicators
            return layout.projected(parameters)

        rivals = [run, *(search.climb(likelihood, source, moved_to(each), rng, SHORT_RUN) for each in restarts)]
        reached = np.array([layout.unpack(rival.parameters)[0] @ self.centres.T for rival in rivals])
        fits = [source.total(partial(self._fits, likelihood=likelihood, parameters=moved_to(each))) for each in reached]
        best = np.argmax(np.round(fits, 6), axis=0)
        start = moved_to(np.take_along_axis(reached, best[None, None, None], axis=0)[0])
        rivals.append(search.climb(likelihood, source, start, rng, SHORT_RUN))
        winner = min(rivals, key=partial(rank_of, likelihood=likelihood, row_weight=likelihood.weight_unit))
        if winner.objective < run.objective + WORTH_A_MOVE / 10:
            return run
        return search.finish(likelihood, source, winner, rng)

    def _fits(self, batch: Batch, likelihood: Likelihood, parameters: Floats) -> Floats:
        """The log-likelihood of each level's rows."""
        members = self.indicators @ batch.A[: len(self.overall)] > 0.5
        return members @ (np.logaddexp.reduce(likelihood.log_joint(batch, parameters)) * batch.weight)


def _own_flags(likelihood: Likelihood) -> list[int]:
    """The two-valued terms with a coefficient in each class. Without an intercept, neither value can move alone."""
    layout = likelihood.layout
    return [j for j in layout.own_terms.tolist() if likelihood.terms.jumps[j] and layout.has_intercept]


def _indicators(structure: Structure, Z: Floats) -> Floats:
    """Coefficients that select each level's rows, including a nominal column's first level, which has no term."""
    jumps = structure.likelihood.terms.jumps
    everyone = np.eye(len(Z))[0]
    by_column: dict[int, list[Floats]] = {}
    for j in _own_flags(structure.likelihood):
        high = (np.eye(len(Z))[j] - Z[j].min() * everyone) / jumps[j]
        by_column.setdefault(int(structure.design.column[structure.slopes[j - 1]]), []).append(high)
    found = [each for highs in by_column.values() for each in (*highs, everyone - sum(highs))]
    return np.reshape(found, (-1, len(Z)))


def without_spurious_slopes(
    run: MixtureRun,
    likelihood: Likelihood,
    batch: Batch,
    source: BatchSource,
    search: MixtureSearch,
    rng: np.random.Generator,
) -> MixtureRun:
    """Fix a slope at 0 where its indicator is in effect constant within the class.

    Such a slope is free to capture a few rows of another class by chance. It is fixed if that costs little likelihood,
    and if the class is then left with none of those rows.
    """
    flags = _own_flags(likelihood)
    if len(run.parameters) == 1 or not flags or likelihood.layout.constraints:
        return run
    lows = batch.A[flags].min(axis=1)
    highs = lows + likelihood.terms.jumps[flags]
    worth = 2 * np.log(source.total_weight / likelihood.weight_unit) * likelihood.weight_unit

    def counts(parameters: Floats) -> Floats:
        """(2, K, flags): each class's rows with each flag's low and high value."""

        def count(part: Batch) -> Floats:
            mass = part.row_mass(likelihood.posteriors(part, parameters) * part.unit_weight)
            is_high = (lows + highs) / 2 < part.A[flags].T
            return np.array([mass @ ~is_high, mass @ is_high])

        return np.asarray(source.total(count)) / likelihood.weight_unit

    found = counts(run.parameters)
    expected = found.sum(axis=0) * found.sum(axis=1, keepdims=True) / found.sum(axis=(0, 1))
    scarce = (found < _NONE) | ((found < _SCARCE * expected) & (expected >= _LEAST_EXPECTED))
    restricted = likelihood
    for side, k, at in np.argwhere(scarce).tolist():
        start = run.parameters.copy()
        coef = likelihood.layout.unpack(start)[0][k]
        coef[:, 0] += (highs, lows)[side][at] * coef[:, flags[at]]
        coef[:, flags[at]] = 0
        dropped = (*restricted.layout.dropped, (k, flags[at]))
        tighter = replace(restricted, layout=replace(restricted.layout, dropped=dropped))
        rival = search.climb(tighter, source, start, rng, SHORT_RUN)
        if rival.objective > run.objective - worth and counts(rival.parameters)[side, k, at] < 0.5:
            restricted = tighter
            run = continued(run, search.finish(restricted, source, rival, rng))
    return run


def with_level_variances(
    likelihood: Likelihood, run: MixtureRun, source: BatchSource, search: MixtureSearch, rng: np.random.Generator
) -> tuple[Likelihood, MixtureRun]:
    """Estimate the variances of shrunken effects and the classes in turn, until both converge."""
    if not likelihood.shrunken:
        return likelihood, run
    by_em = replace(search, algorithm="em", reports=False)
    latest = run
    is_settled = False
    for _ in range(-(-search.max_iter // SQUAREM_CYCLE)):
        likelihood = _refitted(likelihood, latest.parameters, source, 0.0)
        before = latest.objective
        latest = by_em.climb(likelihood, source, latest.parameters, rng, SQUAREM_CYCLE)
        if is_settled := abs(latest.objective - before) < max(search.tol, REFIT_TOL) * source.total_weight:
            break
    likelihood = _refitted(likelihood, latest.parameters, source, _LEAST_EVIDENCE)
    latest = search.climb(likelihood, source, latest.parameters, rng)
    return likelihood, replace(continued(run, latest), converged=latest.converged and is_settled)


def _refitted(likelihood: Likelihood, parameters: Floats, source: BatchSource, least_evidence: float) -> Likelihood:
    sums = source.total(partial(_sums_by_level, likelihood=likelihood, parameters=parameters))
    ends = np.cumsum([len(each.known) for each in likelihood.shrunken])
    coef = likelihood.layout.unpack(parameters)[0][0]
    shrunken = tuple(
        each.refitted(coef, own / likelihood.weight_unit, likelihood.is_unitless, least_evidence)
        for each, own in zip(likelihood.shrunken, np.split(sums, ends[:-1], axis=2), strict=True)
    )
    return replace(likelihood, shrunken=shrunken)


def _sums_by_level(batch: Batch, likelihood: Likelihood, parameters: Floats) -> Floats:
    """What `ShrunkenLevels.refitted` takes, with the levels of all the columns side by side."""
    averaged = likelihood.independent_rows(batch, parameters)
    mass = likelihood.posteriors(batch, parameters, averaged) * batch.unit_weight
    plain = likelihood.independent_rows(replace(batch, cells=()), parameters)
    by_row = np.array([*averaged.by_row(mass), plain.by_row(mass)[0]])
    by_column = [
        [[sums_by(cells, values, len(each.known) + 1)[:-1] for values in kind] for kind in by_row]
        for each, cells in zip(likelihood.shrunken, batch.cells, strict=True)
    ]
    return np.concatenate(by_column, axis=2)
