"""Finding the readable model, step by step. It draws nothing from the seed, and the rows come in canonical order."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from clusterwise._auto.readable import Readable, Segment, TestedCut
from clusterwise._auto.request import Request
from clusterwise._auto.search.candidates import Candidates
from clusterwise._auto.search.cuts import CutFinder
from clusterwise._auto.search.finishing import terms_of
from clusterwise._auto.search.growth import (
    Finding,
    add_interactions,
    grow_segments,
    move_cut,
    take_segments,
)
from clusterwise._auto.search.search import Search
from clusterwise._base.cleaning import separate_far_values
from clusterwise._core.types import Floats, Integers
from clusterwise._data.cleaning import Cleaning
from clusterwise._data.design import Design
from clusterwise._data.rows import Rows
from clusterwise._data.schema import LEAST_POOL
from clusterwise._parts.conditions import EVERYWHERE, Paths

_SEARCHED_ROWS = 30_000  # a knot or an interaction must gain a share of the error, which this many rows show clearly
_CLEAR_LINK_GAIN = 0.02  # of the error


class _Segmented(NamedTuple):
    """A search that has found its segments, in the `searched` rows among `n_rows`. It began with `n_regions`."""

    finder: CutFinder
    findings: list[Finding]
    n_regions: int
    design: Design
    searched: Integers
    n_rows: int

    @property
    def strength(self) -> tuple[float, float]:
        """The deviance that its segments explain, and then the evidence for a cut."""
        gain = sum(each.test.trial.gain for each in self.findings if each.met is not None)
        return gain, max((each.test.evidence for each in self.findings), default=-np.inf)


def search_readable(rows: Rows, request: Request) -> tuple[Readable, Floats]:
    """The model, whose coefficients may be those of a sample, and the optimism of each row's score."""
    return _completed(_search_segments(rows, request))


def search_labels(by_label: list[Rows], request: Request) -> list[tuple[Readable, Floats]]:
    """The same for each label against the rest. All take the segments of the label whose own explain most."""
    searches = [_search_segments(rows, request) for rows in by_label]
    leader = max(searches, key=lambda each: each.strength)
    first, optimism = _completed(leader)

    def following(own: _Segmented) -> tuple[Readable, Floats]:
        search = own.finder.search
        if request.segments is None and len(first.rules) > 1:
            with search.details_fixed():
                search.remove_regions_from(own.n_regions)
                take_segments(own.finder, first.rules)
        model, optimism = _completed(own._replace(findings=[]))
        return replace(model, cuts=first.cuts), optimism

    return [(first, optimism) if each is leader else following(each) for each in searches]


def search_rules(tables: list[Rows], request: Request) -> list[Paths]:
    """Only the segments, for one target or for several labels."""
    searches = [_search_segments(rows, request) for rows in tables if np.ptp(rows.y) > 0]
    if not searches:
        return [EVERYWHERE]
    search = max(searches, key=lambda each: each.strength).finder.search
    return [search.rule(region) for region in search.segments]


def _search_segments(rows: Rows, request: Request) -> _Segmented:
    searched = _searched_positions(rows)
    with_far_terms = [j for j in range(rows.X.shape[1]) if request.may_have_far_terms(j) and j not in request.forms]
    far = separate_far_values(rows, with_far_terms)
    design = Design.fit(Cleaning(far)(rows))
    candidates = Candidates.of(rows, design, far, request)
    sample = replace(rows[searched], X=np.asfortranarray(rows.X[searched]))
    candidates = candidates.narrowed(sample)
    additive = [Search(sample, candidates, request, loss).fit_additive(far) for loss in request.losses]
    n_regions = len(additive[0].regions)
    return _Segmented(*_segmented_under_best_link(additive), n_regions, design, searched, len(rows))


def _completed(found: _Segmented) -> tuple[Readable, Floats]:
    search = found.finder.search
    request = search.request
    _add_details(found.finder, found.findings)
    names = request.segments or [None] * len(search.segments)
    segments = [
        Segment(search.rule(region), tuple(map(search.rule, search.ancestry(region))), name)
        for region, name in zip(search.segments, names, strict=True)
    ]
    model = Readable(
        found.design,
        tuple(terms_of(search)),
        tuple(segments),
        search.model.loss,
        cuts=tuple(_tested_cut(search, finding) for finding in found.findings),
        censoring=search.model.objective.bounds,
        unit_weight=float(search.rows.weight.sum() / search.rows.counts.sum()),
        monotone=dict(request.monotone),
        forms=dict(request.forms),
    )
    optimism = np.zeros(found.n_rows)  # a row that was not searched has common levels, and so hardly any
    optimism[found.searched] = search.optimism()
    return model, optimism


def _searched_positions(rows: Rows) -> Integers:
    """A sample, with a few rows of every level so that it can judge a column whose levels are rare."""
    if len(rows) <= _SEARCHED_ROWS:
        return np.arange(len(rows))
    rng = np.random.default_rng(0)
    chosen = [rows.sample_positions(_SEARCHED_ROWS, rng)]
    order = rng.permutation(len(rows))
    for j in np.flatnonzero(rows.n_levels):
        by_level = order[np.argsort(np.nan_to_num(rows.X[order, j]).astype(np.int64), kind="stable")]
        levels = rows.X[by_level, j]
        is_early = levels != np.append(np.full(LEAST_POOL, -1), levels[:-LEAST_POOL])
        chosen.append(by_level[is_early & ~np.isnan(levels)])
    return np.unique(np.concatenate(chosen))


def _segmented_under_best_link(searches: list[Search]) -> tuple[CutFinder, list[Finding]]:
    """A second link must clearly predict better. It can imitate segments, so it must do so once both have them too."""
    is_contested = len(searches) > 1 and _predicts_better(searches[1], searches[0])
    first = _segmented(searches[0])
    if not is_contested:
        return first
    second = _segmented(searches[1])
    return second if _predicts_better(searches[1], searches[0]) else first


def _predicts_better(search: Search, rival: Search) -> bool:
    rival_errors = rival.left_out_errors()
    gains = rival_errors - search.left_out_errors()
    # Winsorised, so that an odd row or two cannot choose the link.
    return bool(np.clip(gains, *np.quantile(gains, [0.002, 0.998])).sum() > _CLEAR_LINK_GAIN * rival_errors.sum())


def _segmented(search: Search) -> tuple[CutFinder, list[Finding]]:
    with search.details_fixed():
        finder = CutFinder(search)
        if search.request.segments is None:
            return finder, grow_segments(finder)
        take_segments(finder, search.request.segments.values())
        return finder, []


def _add_details(finder: CutFinder, findings: list[Finding]) -> None:
    """Add interactions, tables of pairs and further knots, which improve predictions but make no segments."""
    search = finder.search
    with search.details_fixed():
        if any(form.kind == "by_segment" for form in search.request.forms.values()):
            search.divide_given_terms()
            finder = CutFinder(search)
        if search.request.curves and max(search.request.sizes) > 1 and not search.is_wide:
            add_interactions(finder)
        search.find_pairs()
        if len(search.regions) > 1 or search.model.tables:
            search.bend_curves(most_rounds=2)
        for finding in findings:
            if finding.met is not None:
                move_cut(finder, finding.met)
    search.finish()


def _tested_cut(search: Search, finding: Finding) -> TestedCut:
    test = finding.test
    condition = test.trial.cut.condition if finding.met is None else search.regions[finding.met].paths[0][0]
    clearest = sorted(test.log_p, key=lambda j: test.log_p[j])[:1]
    # A column that was only a proxy for another has had its terms pruned by now.
    sides = () if finding.met is None else (finding.met, finding.met + 1)
    changed = {each.column for each, region in search.model.terms if set(sides) & set(search.ancestry(region))}
    clearest += [j for j in test.differing[1:] if j in changed or not sides]
    within = search.rule(test.trial.region.number)
    return TestedCut(
        within, condition, test.p_value, test.trial.share, tuple(clearest), finding.verdict, finding.slopes
    )
