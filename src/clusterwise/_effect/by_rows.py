"""Segments of independent rows."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from clusterwise._core.weighted import sums_by
from clusterwise._data.rows import Rows
from clusterwise._effect.controls import Residuals
from clusterwise._effect.effects import Effects, Estimate, Rules, Structure, average
from clusterwise._effect.question import Question
from clusterwise._effect.tree import Evidence, Segmentation, TreeSearch, by_size, chance_of_differences
from clusterwise._parts.conditions import segment_of
from clusterwise._parts.shared_terms import crowded_columns

_USUAL_LEAST_ROWS = 30  # in a segment; with fewer, a sandwich error is itself too uncertain
LEAST_ROWS = 5  # where a small table must give as many segments as were asked for


def effects_of_rows(
    rows: Rows, residuals: Residuals, question: Question, rng: np.random.Generator, with_errors: bool
) -> Effects:
    """Unless `with_errors`, the errors take the rules as given."""
    information = rows.weight * residuals.driver**2
    product = rows.weight * residuals.driver * residuals.target + residuals.pilot * information
    evidence = Evidence(rows.X, rows.n_levels, information, product, residuals.count)
    if question.segments is None:
        rules, estimates, p_value = _searched(rows, evidence, question, rng, with_errors)
    else:
        rules = by_size(list(question.segments.values()), rows.X, rows.weight)
        estimates = _estimates(evidence, rules)
        values, errors = np.array([(each.value, each.error) for each in estimates]).T
        p_value = chance_of_differences(values, errors**2)
    overall = average(_estimates(evidence, rules), sums_by(segment_of(rules, rows.X), rows.weight, len(rules)))
    structure: Structure = "rules" if len(rules) > 1 else "one effect"
    return Effects(structure, rules, np.eye(len(rules)), tuple(estimates), overall, p_value)


def _searched(
    rows: Rows, evidence: Evidence, question: Question, rng: np.random.Generator, with_errors: bool
) -> tuple[Rules, list[Estimate], float]:
    """The rules, their effects, and the p-value of one effect for all.

    Sorting many levels by their effects also sorts them by their noise, which sets the segments too far apart. Such
    rules are chosen on one half of the rows, and measured on the other.
    """
    search, found = _search(evidence, question.rule_columns, question.sizes)
    p_value = found.p_value
    crowded = set(crowded_columns(rows))
    if any(condition.column in crowded for paths in found.rules for path in paths for condition in path):
        choosing, measuring = evidence.halves(rng)
        rules = by_size(_search(choosing, question.rule_columns, question.sizes)[1].rules, rows.X, rows.weight)
        sizes = sums_by(segment_of(rules, measuring.X), measuring.count, len(rules))
        if len(rules) > 1 and sizes.min() >= LEAST_ROWS:
            return rules, _estimates(measuring, rules), p_value
        search, found = _search(evidence, tuple(j for j in question.rule_columns if j not in crowded), question.sizes)
    rules = by_size(found.rules, rows.X, rows.weight)
    factors = search.widening(replace(found, rules=rules), rng) if with_errors else np.ones(len(rules))
    pairs = zip(_estimates(evidence, rules), factors, strict=True)
    return rules, [replace(each, error=float(each.error * factor)) for each, factor in pairs], p_value


def _search(evidence: Evidence, columns: tuple[int, ...], sizes: Sequence[int]) -> tuple[TreeSearch, Segmentation]:
    fewest = min(sizes)
    least = _USUAL_LEAST_ROWS
    if fewest > 1:
        least = int(np.clip(evidence.count.sum() / (2 * fewest), LEAST_ROWS, least))
    search = TreeSearch.of(evidence, columns, least)
    return search, search.run(fewest, max(sizes))


def _estimates(evidence: Evidence, rules: Rules) -> list[Estimate]:
    labels = segment_of(rules, evidence.X)
    return [evidence.estimate(np.flatnonzero(labels == k)) for k in range(len(rules))]
