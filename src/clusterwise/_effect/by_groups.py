"""Segments of groups: by rules on their traits, into kinds that only their own rows tell, or not at all."""

from dataclasses import replace

import numpy as np

from clusterwise._core.types import Floats, Integers
from clusterwise._core.weighted import sums_by
from clusterwise._data.rows import Rows
from clusterwise._effect.controls import Residuals
from clusterwise._effect.effects import SIGNIFICANCE, Effects, Estimate, GroupEffects, Structure, average
from clusterwise._effect.mixture import FittedMixture, MixtureProblem, exchanged_labels, shrunken_effects, skewed_bic
from clusterwise._effect.question import Question
from clusterwise._effect.slopes import Slopes, own_slopes
from clusterwise._effect.tree import Evidence, Segmentation, TreeSearch
from clusterwise._parts.conditions import segment_of
from clusterwise._parts.tree import Tree

_LEAST_GROUPS = 3  # in a segment that was not asked for; fewer are outliers
_LEAST_GAP = 4.0  # between the means of two kinds, in spreads; an even continuum cut in half has 3.5
_LEAST_SANDWICH_GROUPS = 4  # with fewer, t would be above 4, and an interval would say nothing
_MOST_TRAIT_LEVELS = 60  # more would sort groups by their noise, and each has its own effect anyway
_N_RESAMPLES = 30  # they give an error to about 15%


def effects_of_groups(
    rows: Rows, residuals: Residuals, question: Question, rng: np.random.Generator, with_errors: bool
) -> Effects:
    """Unless `with_errors`, the errors take the segments as given."""
    assert question.group is not None and rows.group is not None
    n_groups = int(rows.n_levels[question.group])
    numbers = [j for j in question.controls if not rows.n_levels[j] and j not in question.traits]
    slopes = own_slopes(rows, residuals, n_groups, numbers)
    traits = traits_of(rows, n_groups)
    sizes = sums_by(rows.group, rows.weight, n_groups)

    single = _fit(slopes, np.zeros(n_groups, np.int64))
    found, search = _rules_on_traits(slopes, single.mixture.variance, traits, rows.n_levels, question)
    p_value = slopes.p_value
    if search is not None and search.grid.bins:
        p_value = min(2 * min(p_value, found.p_value), 1.0)
    if search is not None and p_value >= SIGNIFICANCE:
        found = replace(found, rules=[((),)])
    fitted = _fit(slopes, segment_of(found.rules, traits), len(found.rules))
    if search is not None:
        found, fitted = _chosen(found, fitted, p_value < SIGNIFICANCE, question, rng)

    is_exact = fitted.problem.is_exact
    n_segments = len(fitted.mixture.means)
    order = np.argsort(-sums_by(fitted.labels, sizes, n_segments), kind="stable")
    values, variances, spread = shrunken_effects(slopes, fitted.probabilities)
    members = [np.flatnonzero((fitted.labels == k) & (sizes > 0)) for k in order]
    estimates = [_mean_effect(slopes, values, spread, sizes, own) for own in members]
    overall = average(estimates, np.array([sizes[own].sum() for own in members]))
    if with_errors and search is not None:
        errors = np.array([each.error for each in estimates])
        if is_exact:
            errors = errors * search.widening(found, rng)[order]
        else:
            errors = _errors_of_kinds(fitted, sizes, members, errors, rng)
        estimates = [replace(each, error=float(error)) for each, error in zip(estimates, errors, strict=True)]

    n_rows = sums_by(rows.group, residuals.count, n_groups).astype(np.int64)
    probabilities = fitted.probabilities[:, order]
    groups = GroupEffects(question.group, n_rows, probabilities, values, np.sqrt(variances), spread, slopes.time)
    structure: Structure = "rules" if is_exact else "kinds"
    if n_segments == 1:
        structure = "continuum" if p_value < SIGNIFICANCE else "one effect"
    rules = [found.rules[k] for k in order] if is_exact else found.rules
    shares = np.eye(n_segments) if is_exact else fitted.mixture.shares[:, order]
    return Effects(structure, rules, shares, tuple(estimates), overall, p_value, groups)


def traits_of(rows: Rows, n_groups: int) -> Floats:
    """One row of X for each group, of which only the traits mean anything."""
    traits = np.full((n_groups, rows.X.shape[1]), np.nan)
    traits[rows.group] = rows.X
    return traits


def _fit(slopes: Slopes, labels: Integers, n_segments: int = 1) -> FittedMixture:
    """With each group's segment known."""
    problem = MixtureProblem(slopes, labels, slopes.is_informed.astype(float), is_exact=True)
    return problem.fit(np.eye(n_segments)[labels])


def _rules_on_traits(
    slopes: Slopes, variance: float, traits: Floats, n_levels: Integers, question: Question
) -> tuple[Segmentation, TreeSearch | None]:
    """There is no search where the rules are the user's own."""
    if question.segments is not None:
        return Segmentation(list(question.segments.values()), 1.0, Tree(), ()), None
    informed = slopes.is_informed
    precision = 1 / (slopes.variances + variance)[informed]
    evidence = Evidence(
        traits[informed], n_levels, precision, precision * slopes.values[informed], np.ones(len(precision))
    )
    columns = tuple(j for j in question.rule_columns if n_levels[j] <= _MOST_TRAIT_LEVELS)
    search = TreeSearch.of(evidence, columns, _LEAST_GROUPS)
    return search.run(1, max(question.sizes)), search


def _chosen(
    found: Segmentation,
    by_rules: FittedMixture,
    differ: bool,
    question: Question,
    rng: np.random.Generator,
) -> tuple[Segmentation, FittedMixture]:
    """The rules as the segments, or kinds that the rules only hint at: whichever would better predict further groups.

    That is judged by BIC. Kinds that were not asked for must also stand apart, or they are slices of a continuum.
    """
    slopes = by_rules.problem.slopes
    problem = replace(by_rules.problem, is_exact=False)
    best = by_rules if len(found.rules) in question.sizes else None
    for n_kinds in question.sizes:
        if n_kinds == 1 or n_kinds > slopes.is_informed.sum() or (best is not None and not differ):
            continue
        labels = exchanged_labels(slopes, by_rules.mixture.variance, n_kinds, rng)
        fitted = problem.fit(np.eye(n_kinds)[labels])
        if best is None:
            best = fitted if _smallest(fitted) else _as_labelled(problem, labels, n_kinds)
        elif fitted.bic < best.bic and _are_distinct(fitted):
            best = fitted
        elif n_kinds > len(best.mixture.means) + 1:  # two sizes in a row have failed
            break
    if best is None:
        return replace(found, rules=[((),)]), _fit(slopes, np.zeros(len(slopes.values), np.int64))
    if best is not by_rules and len(found.rules) in question.sizes and skewed_bic(by_rules) < best.bic:
        return found, by_rules
    return found, best


def _smallest(fitted: FittedMixture) -> int:
    """The number of groups in the smallest segment."""
    informed = fitted.problem.slopes.is_informed
    return int(np.bincount(fitted.labels[informed], minlength=len(fitted.mixture.means)).min())


def _are_distinct(fitted: FittedMixture) -> bool:
    gap = np.diff(np.sort(fitted.mixture.means)).min()
    return _smallest(fitted) >= _LEAST_GROUPS and bool(gap**2 > _LEAST_GAP**2 * fitted.mixture.variance)


def _as_labelled(problem: MixtureProblem, labels: Integers, n_kinds: int) -> FittedMixture:
    """Where more kinds were asked for than the groups have: the partition, with the mixture's doubt left out."""
    probabilities = np.eye(n_kinds)[labels]
    mixture = problem.maximise((probabilities, 0.0))
    log_likelihood, (doubtful, _) = problem.expect(mixture)
    fitted = FittedMixture(problem, mixture, doubtful, log_likelihood)
    return fitted if _smallest(fitted) else replace(fitted, probabilities=probabilities)


def _mean_effect(slopes: Slopes, effects: Floats, spread: float, sizes: Floats, members: Integers) -> Estimate:
    """Of the members' rows. It is a weighted mean of their slopes, so groups are the units of its sandwich error.

    For a very few groups, the error comes from the noise within them.
    """
    if not len(members):  # the user's own segment, in a fold
        return Estimate(float(np.average(effects, weights=sizes)), 0.0, 1.0)
    share = sizes[members] / sizes[members].sum()
    value = float(share @ effects[members])
    variances = slopes.variances[members] + spread**2
    own = share * spread**2 / variances
    pull = own + (1 - own.sum()) / variances / (1 / variances).sum()
    if slopes.is_informed[members].sum() < _LEAST_SANDWICH_GROUPS:
        variance = pull**2 @ slopes.variances[members] + ((pull - share) ** 2).sum() * spread**2
        return Estimate(value, slopes.mean_factor * float(np.sqrt(variance)), slopes.common_freedom)
    sandwich = (pull**2 * (slopes.values[members] - value) ** 2 / np.maximum(1 - pull, 1e-3)).sum()
    error = slopes.mean_factor * np.sqrt(max(sandwich, pull**2 @ variances))
    return Estimate(value, float(error), float(max(1 / (pull @ pull) - 1, 1)))


def _errors_of_kinds(
    fitted: FittedMixture, sizes: Floats, members: list[Integers], errors: Floats, rng: np.random.Generator
) -> Floats:
    """Those `errors`, with the doubt about which kind each member is, and about the mixture that tells it."""
    problem = fitted.problem
    slopes = problem.slopes
    shares = np.zeros((len(members), len(sizes)))
    for share, own in zip(shares, members, strict=True):
        share[own] = sizes[own] / sizes[own].sum()

    def effects(each: FittedMixture) -> Floats:
        trust = each.mixture.variance / (each.mixture.variance + slopes.variances)
        return trust * slopes.values + (1 - trust) * (each.probabilities @ each.mixture.means)

    weights = problem.weight * rng.standard_exponential((_N_RESAMPLES, len(sizes)))
    refits = [replace(problem, weight=weight).fit(fitted.probabilities) for weight in weights]
    resampled = np.var([shares @ effects(refit) for refit in refits], axis=0)
    means = fitted.mixture.means
    doubt = (fitted.probabilities * (means - (fitted.probabilities @ means)[:, None]) ** 2).sum(axis=1)
    return np.sqrt(np.maximum(errors**2, resampled) + shares**2 @ doubt)
