"""Segments of rows, which may be clustered."""

from dataclasses import replace
from itertools import combinations

import numpy as np

from clusterwise._core.types import Floats
from clusterwise._core.weighted import sums_by
from clusterwise._data.schema import LEAST_POOL
from clusterwise._effect.effects import Effects, Estimates, Rules, Structure
from clusterwise._effect.evidence import EffectScore, Study
from clusterwise._effect.question import Question
from clusterwise._effect.tree import Segmentation, TreeSearch, difference_p_value
from clusterwise._parts.conditions import columns_of, segment_of
from clusterwise._parts.shared_terms import crowded_columns

_USUAL_LEAST_ROWS = 30  # in a segment; with fewer, a sandwich error is itself too uncertain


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
