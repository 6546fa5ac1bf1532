"""Segments of independent rows."""

from dataclasses import replace

import numpy as np

from clusterwise._core.weighted import sums_by
from clusterwise._data.rows import Rows
from clusterwise._effect.controls import Residuals
from clusterwise._effect.effects import Effects, Structure, average
from clusterwise._effect.question import Question
from clusterwise._effect.tree import Evidence, TreeSearch, by_size, chance_of_differences
from clusterwise._parts.conditions import segment_of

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
        fewest = min(question.sizes)
        least = _USUAL_LEAST_ROWS
        if fewest > 1:
            least = int(np.clip(evidence.count.sum() / (2 * fewest), LEAST_ROWS, least))
        search = TreeSearch.of(evidence, question.rule_columns, least)
        found = search.run(fewest, max(question.sizes))
        rules = by_size(found.rules, rows.X, rows.weight)
    else:
        rules = by_size(list(question.segments.values()), rows.X, rows.weight)
    labels = segment_of(rules, rows.X)
    estimates = [evidence.estimate(np.flatnonzero(labels == k)) for k in range(len(rules))]
    overall = average(estimates, sums_by(labels, rows.weight, len(rules)))
    if question.segments is not None:
        values, errors = np.array([(each.value, each.error) for each in estimates]).T
        p_value = chance_of_differences(values, errors**2)
    else:
        p_value = found.p_value
        factors = search.widening(replace(found, rules=rules), rng) if with_errors else np.ones(len(rules))
        estimates = [replace(each, error=float(each.error * f)) for each, f in zip(estimates, factors, strict=True)]
    structure: Structure = "rules" if len(rules) > 1 else "one effect"
    return Effects(structure, rules, np.eye(len(rules)), tuple(estimates), overall, p_value)
