"""Dividing the rows: first into segments, by tests, and then further into interactions, by what they gain."""

from collections.abc import Iterable
from itertools import combinations
from typing import NamedTuple

import numpy as np

from clusterwise._auto.readable import Verdict
from clusterwise._auto.search.candidates import INTERCEPT, Feature, Placed
from clusterwise._auto.search.cuts import CutFinder, CutTrial, RegionRows, excess, log_choices, moved_threshold
from clusterwise._auto.search.knots import RAMP
from clusterwise._auto.search.pruning import prune
from clusterwise._auto.search.search import Region
from clusterwise._auto.search.significance import LABEL_PREFERENCE, SIGNIFICANCE, CutTest, independent_units
from clusterwise._core.arrays import with_ones
from clusterwise._core.parallel import stop_if_abandoned
from clusterwise._core.types import Floats, Integers
from clusterwise._core.weighted import sums_by
from clusterwise._parts.conditions import Condition, Paths
from clusterwise._parts.cuts import Cut

_TRIED_CUTS = 4
_TRIED_COLUMNS = 6  # whose effects may differ across one cut
_MOST_CONDITIONS = 4  # a longer rule is hard to read
# In a large table everything is significant. So a further cut must gain a share of what the cuts before it did, or
# half that share of the error that they left.
_FURTHER_CUT = 0.4
_LARGE_SHARE = 0.1  # of the error
_MOST_INTERACTIONS = 16
_LEAST_INTERACTION = 0.01  # of the error; smaller gains come and go with the sample


class Finding(NamedTuple):
    """What became of a tested cut. One that was kept made the region `met`."""

    test: CutTest
    verdict: Verdict
    slopes: tuple[float, float] | None
    met: int | None = None


def take_segments(finder: CutFinder, rules: Iterable[Paths]) -> None:
    """The user's own, or those of another label."""
    search = finder.search
    search.segments = [search.add_region(0, paths) for paths in rules]
    for segment in search.segments:
        search.add(Placed(feature, segment) for feature in finder.features if feature.kind != "knot")
        _allow_own_curves(finder, segment, [each.column for each in finder.features if each.kind == "knot"])
    search.model.solve(tuning_steps=3)
    prune(search.model)
    search.bend_curves(most_rounds=3)


def grow_segments(finder: CutFinder) -> list[Finding]:
    """The cuts that make the segments, and then the best one that was rejected."""
    search = finder.search
    n_regions = len(search.regions)
    findings = _grown(finder, first=None)
    kept = [
        each.test.trial.cut._replace(condition=search.regions[each.met].paths[0][0])
        for each in findings
        if each.met is not None
    ]
    for one, other in combinations(kept, 2):
        if np.mean(one.condition.holds(search.X) == other.condition.holds(search.X)) > 0.98:
            # A cut that two branches need may belong above them, where it can save a segment.
            search.remove_regions_from(n_regions)
            regrown = _grown(finder, first=one)
            # In all the rows together, its differences may cancel out.
            return regrown if len(search.segments) > 1 else _grown(finder, first=None)
    return findings


def _grown(finder: CutFinder, first: Cut | None) -> list[Finding]:
    """Make the clearest cut of any segment, for as long as one is significant and matters."""
    search = finder.search
    sizes = search.request.sizes
    unit = independent_units(search)
    findings: list[Finding] = []
    gained = 0.0
    while True:
        stop_if_abandoned()
        is_needed = len(search.segments) not in sizes
        least_gain = _FURTHER_CUT * min(gained, search.model.deviance / 2)
        open_ = [each for each in search.segments if is_needed or not (search.is_wide or _is_long(finder, each))]
        if first and not findings:
            trials = [_trial_of(finder, 0, first)]
        else:
            trials = [trial for each in open_ for trial in _trials(finder, each, least_gain * (not is_needed), True)]
        tests = sorted(
            (CutTest(trial, unit, len(open_)) for trial in trials), key=lambda each: -round(each.evidence, 4)
        )
        test = next((each for each in tests if _verdict(each, tests, least_gain) == "significant"), None)
        if test is None and is_needed:
            test = next((each for each in tests if each.differing), None) or _by_level(finder, unit)
        if test is None or len(search.segments) == max(sizes):
            break
        verdict: Verdict = "significant" if test.differing else "requested"
        findings.append(Finding(test, verdict, _slopes(test), len(search.regions)))
        gained += test.trial.gain
        _add_segment(test)
    if (test := test or next(iter(tests), None)) and test.log_p:
        verdict = _verdict(test, tests, least_gain)
        findings.append(Finding(test, "not requested" if verdict == "significant" else verdict, _slopes(test)))
    return findings


def _verdict(test: CutTest, tests: list[CutTest], least_gain: float) -> Verdict:
    """`tests` has its rivals, by falling evidence."""
    if not test.differing:
        return "chance"
    if test.trial.gain < least_gain or not test.trial.changes:
        return "small"
    if not test.trial.has_threshold:
        return "significant"
    best, *others = (each for each in tests if each.trial.has_threshold and each.trial.region is test.trial.region)
    if test is not best or not test.is_step:
        return "smooth"
    if test.trial.share > _LARGE_SHARE:
        return "significant"
    # If another column has a step with similar evidence, another sample could choose that one.
    has_rival = any(other.is_step for other in others if 2 * other.evidence > test.evidence)
    return "smooth" if has_rival or test.p_value > SIGNIFICANCE**2 else "significant"


def _slopes(test: CutTest) -> tuple[float, float] | None:
    """The slope of the most significant column on each side of the cut, from its partial residuals."""
    trial = test.trial
    search = trial.finder.search
    model = trial.model
    line = search.candidates.lines.get(min(test.log_p, key=lambda j: test.log_p[j], default=-1))
    if line is None or line.column in search.request.dates:
        return None
    own = search.where(lambda each, _: each.column == line.column)
    root = np.sqrt(model.curvature + 1e-12)
    residuals = ((model.coef[own] @ model.values[own]) * root + model.residual / root)[trial.region.members]
    terms = (with_ones(line(search.X)[:, None]) * root[:, None])[trial.region.members]
    met, unmet = (
        line.shape[0] * np.linalg.lstsq(terms[side], residuals[side])[0][0] for side in (trial.meets, ~trial.meets)
    )
    return float(met), float(unmet)


def _is_long(finder: CutFinder, region: int) -> bool:
    return max(map(len, finder.search.rule(region))) >= _MOST_CONDITIONS


def _trials(finder: CutFinder, region: int, least_gain: float, for_tests: bool) -> list[CutTrial]:
    """Try the most promising cuts. Those `for_tests` compare other columns' effects, and prefer nominal cuts."""
    search = finder.search
    screened = finder.screened(region, ignores_own_column=for_tests and search.request.curves)
    if not screened:
        return []
    merits = np.array([cut.merit for cut, _ in screened])
    # A column of many levels owes much of its merit to the many ways of parting them.
    surplus = merits - 2 * np.array([log_choices(cut) for cut, _ in screened])
    if for_tests:
        surplus[[finder.is_label(cut.condition.column) for cut, _ in screened] & (surplus > 0)] *= LABEL_PREFERENCE
    order = np.argsort(-surplus.round(4), kind="stable")[:_TRIED_CUTS]
    # The screening ignores what the model already holds, so it may understate a gain several times.
    is_promising = (surplus > surplus.max() / 4 - 6) & (6 * merits * search.model.noise > least_gain)
    is_promising[[order[0], merits.argmax()]] |= for_tests
    chosen = [screened[at] for at in order if is_promising[at]]
    rows = RegionRows(search, region) if chosen else None
    trials = [
        CutTrial(finder, rows, cut, _tried_features(finder, cut, scores, for_tests)) for cut, scores in chosen if rows
    ]
    if for_tests:
        trials = [trial.moved() for trial in trials]
    return [trial for trial in trials if not trial.parts_off_few_groups()]


def _tried_features(finder: CutFinder, cut: Cut, scores: Floats, by_column: bool) -> Integers:
    """The intercept, and those with the highest scores. A test must take all of a column's features or none."""
    columns = finder.column_of
    if not by_column:
        return np.union1d([0], np.argsort(-scores.round(6), kind="stable")[: 2 * _TRIED_COLUMNS])
    by_score = np.argsort(-sums_by(columns[1:], excess(scores[1:])).round(6), kind="stable")
    own = [] if finder.is_label(cut.condition.column) else [cut.condition.column]
    others = [j for j in by_score.tolist() if j in columns and j != cut.condition.column]
    return np.flatnonzero(np.isin(columns, [-1, *own, *others[:_TRIED_COLUMNS]]))


def _by_level(finder: CutFinder, unit: Integers | None) -> CutTest | None:
    """Where more segments are asked for than differ in an effect: the cut whose sides differ most in level."""
    segments = finder.search.segments
    cuts = [(segment, cut) for segment in segments for cut in finder.by_level_of_score(segment)]
    if not cuts:
        return None
    merits = [cut.merit * (LABEL_PREFERENCE if finder.is_label(cut.condition.column) else 1) for _, cut in cuts]
    return CutTest(_trial_of(finder, *cuts[int(np.argmax(merits))]), unit, len(segments))


def _trial_of(finder: CutFinder, region: int, cut: Cut) -> CutTrial:
    """Try a cut with every feature, as no screening has ranked them."""
    is_tried = (finder.column_of != cut.condition.column) | (not finder.is_label(cut.condition.column))
    return CutTrial(finder, RegionRows(finder.search, region), cut, np.flatnonzero(is_tried))


def _add_segment(test: CutTest) -> None:
    finder = test.trial.finder
    search = finder.search
    own = [each for each in finder.features if each.column in test.differing and each.kind != "knot"]
    changes = [(feature, side) for feature in own for side in (0, 1)]
    changes += [pair for pair in test.trial.changes if test.differing and pair[0].kind != "knot"]
    sides = _divide(test.trial, changes)
    search.segments = [*(each for each in search.segments if each != test.trial.region.number), *sides]
    for side in sides:
        _allow_own_curves(finder, side, test.differing)
    search.bend_curves(most_rounds=4)


def _allow_own_curves(finder: CutFinder, segment: int, columns: list[int]) -> None:
    search = finder.search
    bending = set(columns) & set(search.candidates.lines) - set(search.request.dates)
    search.allow_bends(segment, {j: search.candidates.lines[j] for j in sorted(bending)})


def _best_interaction(finder: CutFinder, region: int) -> CutTrial | None:
    """The region's cut with the largest net gain, or None if no cut gains enough."""
    model = finder.search.model
    trials = (
        []
        if _is_long(finder, region)
        else _trials(finder, region, _LEAST_INTERACTION * model.relevant_deviance, for_tests=False)
    )
    trials = [
        each
        for each in trials
        if each.gain > _LEAST_INTERACTION * min(model.deviance, model.relevant_deviance + each.gain)
    ]
    best = None
    for trial in trials:
        to_beat = 0.0 if best is None else best.net_gain * (1 + 1e-7)
        # The net gain takes a pass over all the rows, which its upper bound often spares.
        if trial.net_gain_at(trial.noise_after) > to_beat and trial.net_gain > to_beat:
            best = trial
    return best


def add_interactions(finder: CutFinder) -> None:
    """Make the best cut of any region first. A region's best cut is searched again whenever it is the leader."""
    search = finder.search
    model = search.model
    net_gains = dict.fromkeys([0, *search.segments], np.inf)
    trials: dict[int, CutTrial] = {}
    for _ in range(_MOST_INTERACTIONS):
        while net_gains and (region := max(net_gains, key=lambda each: net_gains[each])) not in trials:
            stop_if_abandoned()
            if trial := _best_interaction(finder, region):
                trials[region] = trial
                net_gains[region] = trial.net_gain
            else:
                del net_gains[region]
        if not net_gains:
            return
        trial = trials[region]
        net_gains |= dict.fromkeys(_divide(trial, trial.changes), np.inf)
        if trial.gain > _LARGE_SHARE * model.deviance:
            search.bend_curves(most_rounds=1)
        trials = {}


def _divide(trial: CutTrial, changes: list[tuple[Feature, int]]) -> tuple[int, int]:
    """Add the cut's two sides as regions, with these features on them. Returns the two."""
    finder = trial.finder
    search = finder.search
    condition = trial.cut.condition
    met, unmet = sides = tuple(
        search.add_region(trial.region.number, ((each,),)) for each in (condition, condition.negated())
    )
    smaller = min(sides, key=lambda side: search.masks[side].sum())
    search.add([Placed(INTERCEPT, smaller), *(Placed(feature, sides[side]) for feature, side in changes)])
    search.model.solve()
    if condition.operator == "<=":
        _drop_ramp(finder, condition, (met, unmet))
        for _ in range(4):
            if not move_cut(finder, met):
                break
    prune(search.model)
    return met, unmet


def _drop_ramp(finder: CutFinder, cut: Condition, sides: tuple[int, int]) -> None:
    """Replace the knots near a cut by a slope on each side, which can make the same bend."""
    search = finder.search
    values = search.X[:, cut.column]
    share = np.mean(values <= cut.threshold)
    is_ramp = search.where(
        lambda each, region: (
            each.kind == "knot"
            and each.column == cut.column
            and region in search.ancestry(sides[0])[:-1]
            and bool(abs(np.mean(values <= each.at) - share) < RAMP)
        )
    )
    slopes = [each for each in finder.features if each.column == cut.column and each.kind == "slope"]
    if is_ramp.sum() > 1 or (is_ramp.any() and slopes):
        search.add(Placed(slope, side) for slope in slopes for side in sides)
        search.model.drop(np.append(is_ramp, np.zeros(len(search.model.terms) - len(is_ramp), bool)))
        search.model.solve()


def move_cut(finder: CutFinder, met: int) -> bool:
    """Move the threshold between a region and the next to where their terms part the rows best. False if it stays."""
    search = finder.search
    model = search.model
    parent, ((old,),) = search.regions[met]
    members = np.flatnonzero(search.masks[parent])
    X = search.X[members]
    reached = [search.masks_from(side, X) for side in (met, met + 1)]
    is_local = search.where(lambda _, region: region in reached[0] or region in reached[1])
    local = [placed for placed, own in zip(model.terms, is_local, strict=True) if own]
    coef = model.coef[is_local]
    shared = model.score[members] - coef @ model.values[is_local][:, members]
    parts = [(own * feature(X), region) for (feature, region), own in zip(local, coef, strict=True)]
    scores = [shared + sum(part * masks[region] for part, region in parts if region in masks) for masks in reached]
    cut = moved_threshold(finder, old, members, *scores)
    holds = cut.holds(X)
    inner = [mask & side for masks, side in zip(reached, (holds, ~holds), strict=True) for mask in masks.values()]
    if min(model.objective.count[members] @ mask for mask in inner) < finder.least_rows:
        return False
    search.regions[met : met + 2] = Region(parent, ((cut,),)), Region(parent, ((cut.negated(),),))
    if (holds == old.holds(X)).all():
        return False
    search.masks = search.masks_from(0, search.X)
    model.remove(is_local)
    search.add(local, coef)
    model.solve(tuning_steps=0)
    return True
