"""Segments of rows, or of groups: by rules on their traits (group-level columns), or as latent classes ("kinds")."""

from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from itertools import combinations

import numpy as np

from clusterwise._core.types import Floats, Integers
from clusterwise._core.weighted import sums_by
from clusterwise._data.schema import LEAST_POOL
from clusterwise._effect.controls import centred
from clusterwise._effect.effects import Effects, Estimates, GroupEffects, Rules, Structure
from clusterwise._effect.evidence import SIGNIFICANCE, EffectScore, Estimate, Study
from clusterwise._effect.question import Question, traits_of, varies_within_groups
from clusterwise._effect.slopes import (
    FittedMixture,
    SlopeMixture,
    Slopes,
    k_means_labels,
    own_slopes,
    shrunken_effects,
    skewed_bic,
)
from clusterwise._effect.tree import Segmentation, TreeSearch, difference_p_value
from clusterwise._parts.conditions import Paths, columns_of, segment_of
from clusterwise._parts.level_effects import level_means
from clusterwise._parts.shared_terms import crowded_columns

_USUAL_LEAST_ROWS = 30  # in a segment; with fewer, a sandwich error is itself too uncertain
_LEAST_GROUPS = 3  # in a segment that was not asked for; fewer are outliers
_LEAST_SEPARATION = 4.0  # of two class means, in standard deviations; the halves of a uniform distribution have 3.5
_LEAST_SANDWICH_GROUPS = 4  # with fewer, the critical t is above 4
_MOST_TRAIT_LEVELS = 60  # with more, a rule would sort the groups by their noise


def effects_of_rows(study: Study, question: Question, rng: np.random.Generator, with_errors: bool) -> Effects:
    """Unless `with_errors`, the standard errors ignore the search.

    Sorting many levels by their effects also sorts them by their noise, which exaggerates the differences. Such rules
    are chosen on one half of the rows and estimated on the other (honest estimation).
    """
    if question.segments is not None:
        rules = list(question.segments.values())
        labels = segment_of(rules, study.rows.X)
        pairs = list(combinations([np.flatnonzero(labels == k) for k in range(len(rules))], 2))
        p_value = min([1.0, *(len(pairs) * difference_p_value(study.everyone, *pair) for pair in pairs)])
        return _measured(Segmentation(rules, p_value), study, study)
    search, found = _search(study, question)
    p_value = found.p_value
    crowded = set(crowded_columns(study.rows))
    if any(columns_of(paths) & crowded for paths in found.rules):
        measuring = study[study.part % 2 == 1]
        rules = _search(study[study.part % 2 == 0], question)[1].rules
        sizes = sums_by(segment_of(rules, measuring.rows.X), measuring.rows.counts, len(rules))
        if len(rules) > 1 and sizes.min() >= LEAST_POOL:
            return _measured(Segmentation(rules, p_value), study, measuring)
        columns = tuple(j for j in question.rule_columns if j not in crowded)
        search, found = _search(study, replace(question, rule_columns=columns))
    widening = search.widening(found, rng) if with_errors else None
    return _measured(replace(found, p_value=p_value), study, study, widening)


def _search(study: Study, question: Question) -> tuple[TreeSearch, Segmentation]:
    rows, fewest = study.rows, min(question.sizes)
    least = _USUAL_LEAST_ROWS
    if fewest > 1:
        least = int(np.clip(rows.counts.sum() / (2 * fewest), LEAST_POOL, least))
    search = TreeSearch.of(rows.X, rows.n_levels, study.precise, question.rule_columns, least)
    return search, search.run(fewest, max(question.sizes))


def _measured(found: Segmentation, study: Study, measuring: Study, widening: Floats | None = None) -> Effects:
    """With the segments by falling size. Their effects come from `measuring`, and their mean from the whole `study`."""
    n_segments = len(found.rules)
    order = np.argsort(-sums_by(segment_of(found.rules, study.rows.X), study.rows.weight, n_segments), kind="stable")
    rules: Rules = [found.rules[k] for k in order]
    labels, measuring_labels = (segment_of(rules, each.rows.X) for each in (study, measuring))
    factors = np.ones((len(study.precise), n_segments)) if widening is None else widening[:, order]

    def estimates(arms: list[EffectScore], measuring_arms: list[EffectScore]) -> Estimates:
        by_arm = []
        for arm, measuring_arm, own_factors in zip(arms, measuring_arms, factors, strict=False):
            pairs = zip(measuring_arm.by_segment(measuring_labels, n_segments), own_factors, strict=False)
            segments = [replace(each, error=float(each.error * factor)) for each, factor in pairs]
            by_arm.append((*segments, arm.by_segment(labels, n_segments)[-1]))
        return tuple(by_arm)

    structure: Structure = "rules" if n_segments > 1 else "one effect"
    on_all, on_treated = estimates(study.everyone, measuring.everyone), estimates(study.treated, measuring.treated)
    return Effects(structure, rules, np.eye(n_segments), on_all, on_treated, found.p_value)


def find_effects(study: Study, question: Question, rng: np.random.Generator, with_errors: bool) -> Effects:
    """Segments of rows or of whole groups. Unless `with_errors`, the standard errors ignore the search."""
    rows = study.rows
    if question.group is None or len(study.precise) > 1 or not varies_within_groups(rows, question.driver):
        return effects_of_rows(study, question, rng, with_errors)
    within = set(question.controls) - set(question.traits)

    def divides_groups(rules: Iterable[Paths]) -> bool:
        return any(columns_of(paths) & within for paths in rules)

    if question.segments is not None and divides_groups(question.segments.values()):
        return _with_group_deviations(effects_of_rows(study, question, rng, with_errors), study, question, rng)
    by_groups = effects_of_groups(study, question, rng, with_errors)
    if question.segments is not None or max(question.sizes) == 1 or not within & set(question.rule_columns):
        return by_groups
    by_rows = effects_of_rows(study, question, rng, with_errors)
    p_value = 2 * by_rows.p_value  # for the two searches
    if p_value >= SIGNIFICANCE or not divides_groups(by_rows.rules):
        return by_groups
    of_groups, of_rows = (np.var(each.membership(rows.X) @ each.values) for each in (by_groups, by_rows))
    if by_groups.structure == "kinds" and of_groups > of_rows:
        return by_groups
    return _with_group_deviations(replace(by_rows, p_value=min(p_value, 2 * by_groups.p_value)), study, question, rng)


def _with_group_deviations(effects: Effects, study: Study, question: Question, rng: np.random.Generator) -> Effects:
    """Add each group's own effect, as a shrunken deviation from the effects of its rows' segments."""
    rows, evidence = study.rows, study.precise[0]
    by_rules = effects(rows.X)[:, 0]
    departures = replace(study, precise=[replace(evidence, pilot=evidence.pilot - by_rules)], treated=[])
    own = effects_of_groups(
        departures, replace(question, segments=None, rule_columns=(), sizes=(1,)), rng, False
    ).groups
    assert own is not None and rows.group is not None
    means = partial(level_means, cells=rows.group, weight=rows.weight, n_cells=len(own.values))
    shares = np.column_stack([means(member) for member in effects.membership(rows.X).T])
    groups = replace(own, probabilities=shares, values=means(by_rules) + own.values, offsets=own.values)
    return replace(effects, groups=groups)


def effects_of_groups(study: Study, question: Question, rng: np.random.Generator, with_errors: bool) -> Effects:
    rows = study.rows
    assert question.group is not None and rows.group is not None
    n_groups = int(rows.n_levels[question.group])
    numbers = [j for j in question.controls if not rows.n_levels[j] and j not in question.traits]
    evidence, moved = study.precise[0], centred(question.driver(rows.X)[:, 0], rows)
    slopes = own_slopes(rows, evidence, moved, n_groups, numbers)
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
    overall = _average(estimates, np.array([sizes[own].sum() for own in members]))
    # Variation that the groups share, as over dates, identifies differences of slopes but not their mean. So the
    # mean solves the rows' estimating equation, and no standard error is below the clustered one.
    left = evidence.residual - (values[rows.group] - evidence.pilot) * moved
    shift = float(evidence.instrument @ left / evidence.information.sum())
    labels = np.argsort(order)[fitted.labels][rows.group]
    pairs = zip((*estimates, overall), evidence.by_segment(labels, n_segments), strict=True)
    *estimates, overall = (
        replace(own, value=own.value + shift, error=max(own.error, of_rows.error)) for own, of_rows in pairs
    )
    values = values + shift
    if with_errors and search is not None:
        errors = np.array([each.error for each in estimates])
        if is_exact:
            errors = errors * search.widening(found, rng)[0, order]
        else:
            errors = np.sqrt(errors**2 + [_variance_of_kind(fitted, sizes, own) for own in members])
        estimates = [replace(each, error=float(error)) for each, error in zip(estimates, errors, strict=True)]

    n_rows = sums_by(rows.group, rows.counts, n_groups).astype(np.int64)
    probabilities = fitted.probabilities[:, order]
    groups = GroupEffects(question.group, n_rows, probabilities, values, np.sqrt(variances), spread, slopes.time)
    structure: Structure = "rules" if is_exact else "kinds"
    if n_segments == 1:
        structure = "continuum" if p_value < SIGNIFICANCE else "one effect"
    rules = [found.rules[k] for k in order] if is_exact else found.rules
    shares = np.eye(n_segments) if is_exact else fitted.mixture.shares[:, order]
    on_treated = tuple(arm.by_segment(labels, n_segments) for arm in study.treated)
    return Effects(structure, rules, shares, ((*estimates, overall),), on_treated, p_value, groups)


def _average(estimates: list[Estimate], sizes: Floats) -> Estimate:
    """Of independent estimates, with Satterthwaite's degrees of freedom."""
    shares = sizes / sizes.sum()
    values, errors, freedoms = np.array([(each.value, each.error, each.degrees_of_freedom) for each in estimates]).T
    variances = (shares * errors) ** 2
    parts = variances / variances.sum() if variances.any() else shares
    return Estimate(float(shares @ values), float(np.sqrt(variances.sum())), float(1 / (parts**2 / freedoms).sum()))


def _fit(slopes: Slopes, labels: Integers, n_segments: int = 1) -> FittedMixture:
    """The random-effects model with each group's segment known."""
    return SlopeMixture(slopes, labels, is_exact=True).fit(np.eye(n_segments)[labels])


def _rules_on_traits(
    slopes: Slopes, variance: float, traits: Floats, n_levels: Integers, question: Question
) -> tuple[Segmentation, TreeSearch | None]:
    """There is no search where the rules are the user's own."""
    if question.segments is not None:
        return Segmentation(list(question.segments.values()), 1.0), None
    informed = slopes.is_informed
    precision = 1 / (slopes.variances + variance)[informed]
    ones = np.ones(len(precision))
    evidence = EffectScore(precision, ones, slopes.values[informed], 0 * ones, precision, ones)
    columns = tuple(j for j in question.rule_columns if j in question.traits and n_levels[j] <= _MOST_TRAIT_LEVELS)
    search = TreeSearch.of(traits[informed], n_levels, [evidence], columns, _LEAST_GROUPS)
    return search.run(1, max(question.sizes)), search


def _chosen(
    found: Segmentation,
    by_rules: FittedMixture,
    differ: bool,
    question: Question,
    rng: np.random.Generator,
) -> tuple[Segmentation, FittedMixture]:
    """Choose by BIC between the rules as segments, and latent classes whose prior probabilities depend on the rules.

    Classes that were not asked for must also be well separated, or they would be slices of a continuum.
    """
    slopes = by_rules.problem.slopes
    problem = replace(by_rules.problem, is_exact=False)
    best = by_rules if len(found.rules) in question.sizes else None
    n_distinct = len(np.unique(slopes.values[slopes.is_informed]))
    for n_kinds in question.sizes:
        if n_kinds == 1 or n_kinds > n_distinct or (best is not None and not differ):
            continue
        labels = k_means_labels(slopes, by_rules.mixture.variance, n_kinds, rng)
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
    return _smallest(fitted) >= _LEAST_GROUPS and bool(gap**2 > _LEAST_SEPARATION**2 * fitted.mixture.variance)


def _as_labelled(problem: SlopeMixture, labels: Integers, n_kinds: int) -> FittedMixture:
    """For more classes than the data support: one EM step from the partition, undone if it empties a class."""
    probabilities = np.eye(n_kinds)[labels]
    mixture = problem.maximise((probabilities, 0.0))
    log_likelihood, (posterior, _) = problem.expect(mixture)
    fitted = FittedMixture(problem, mixture, posterior, log_likelihood)
    return fitted if _smallest(fitted) else replace(fitted, probabilities=probabilities)


def _mean_effect(slopes: Slopes, effects: Floats, spread: float, sizes: Floats, members: Integers) -> Estimate:
    """The mean effect of the members' rows. It is a weighted mean of slopes, so its sandwich error is over groups.

    For very few groups, the error comes from the noise within them.
    """
    if not len(members):  # the user's own segment, in a fold
        return Estimate(float(np.average(effects, weights=sizes)), 0.0, 1.0)
    share = sizes[members] / sizes[members].sum()
    value = float(share @ effects[members])
    variances = slopes.variances[members] + spread**2
    own = share * spread**2 / variances
    influence = own + (1 - own.sum()) / variances / (1 / variances).sum()
    if slopes.is_informed[members].sum() < _LEAST_SANDWICH_GROUPS:
        variance = influence**2 @ slopes.variances[members] + ((influence - share) ** 2).sum() * spread**2
        return Estimate(value, slopes.mean_factor * float(np.sqrt(variance)), slopes.common_freedom)
    sandwich = (influence**2 * (slopes.values[members] - value) ** 2 / np.maximum(1 - influence, 1e-3)).sum()
    error = slopes.mean_factor * np.sqrt(max(sandwich, influence**2 @ variances))
    return Estimate(value, float(error), float(max(1 / (influence @ influence) - 1, 1)))


def _variance_of_kind(fitted: FittedMixture, sizes: Floats, members: Integers) -> float:
    """The variance that uncertain class memberships add to the members' mean effect."""
    means, probabilities = fitted.mixture.means, fitted.probabilities[members]
    variances = (probabilities * (means - (probabilities @ means)[:, None]) ** 2).sum(axis=1)
    return float((sizes[members] / sizes[members].sum()) ** 2 @ variances)
