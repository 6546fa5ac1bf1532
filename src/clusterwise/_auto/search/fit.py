"""Fitting the readable model. It draws nothing from the seed, and the rows come in their canonical order."""

from dataclasses import dataclass, replace

import numpy as np

from clusterwise._auto.readable.model import Readable
from clusterwise._auto.search.assembly import assemble
from clusterwise._auto.search.balance import balancing_shift
from clusterwise._auto.search.candidates import Candidates
from clusterwise._auto.search.estimate import Estimate
from clusterwise._auto.search.grid import Grid
from clusterwise._auto.search.growth import grow_tree, take_segments
from clusterwise._auto.search.limits import prediction_bounds
from clusterwise._auto.search.refit import covariance, refitted
from clusterwise._auto.search.regions import GivenSegments, Tree
from clusterwise._auto.search.request import Request
from clusterwise._auto.search.revision import join_alike_segments, move_cuts
from clusterwise._auto.search.search import MOST_RULE_LEVELS, Search
from clusterwise._auto.search.wide import narrowed
from clusterwise._core.types import Floats
from clusterwise._data.chunks import Chunks
from clusterwise._data.design import Design
from clusterwise._data.rows import Rows
from clusterwise._parts.bounds import Bounds
from clusterwise._parts.conditions import Path
from clusterwise._parts.links import IDENTITY

_SEARCHED_ROWS = 30_000  # a segment or a knot must gain a share of the error, which this many rows show clearly
_ROWS_OF_EACH_LEVEL = 5  # added to that sample, so that it can judge a column whose levels are rare
_CLEAR_LINK_GAIN = 0.02  # of the error
_GREAT_LINK_GAIN = 0.1  # after it, only a great split can bring the identity link back
_CLEAR_SPLIT = 0.025  # of the error; smaller gains come and go with the sample
_GREAT_SPLIT = 0.15


@dataclass(frozen=True)
class ReadableFit:
    """`optimism` is how much nearer to its target each row's score is for the row having been fitted."""

    model: Readable
    estimate: Estimate
    optimism: Floats


def fit_readable(rows: Rows, request: Request, with_errors: bool) -> ReadableFit:
    design = Design.fit(rows)
    sample = _searched_sample(rows)
    search = _best_search(sample, design, Candidates.of(rows, design, request), request)
    estimate = search.estimate()
    chunks = Chunks.of(rows)
    if len(sample) < len(rows) or request.monotone:
        estimate = refitted(estimate, chunks)
    ends = np.nan_to_num([np.fmin.reduce(rows.X), np.fmax.reduce(rows.X)])
    model = readable_of(estimate, design, request, ends, covariance(estimate, chunks) if with_errors else None)
    model = replace(model, bounds=prediction_bounds(model, sample, estimate.censoring, request.family, rows.y))
    optimism = search.optimism if len(sample) == len(rows) else np.zeros(len(rows))
    return ReadableFit(balanced(model, estimate, chunks), estimate, optimism)


def find_rules(rows: Rows, request: Request) -> list[tuple[Path, ...]]:
    """Those that `fit_readable` would give."""
    design = Design.fit(rows)
    return _best_search(_searched_sample(rows), design, Candidates.of(rows, design, request), request).regions.rules


def readable_of(
    estimate: Estimate, design: Design, request: Request, ends: Floats, covariance: Floats | None
) -> Readable:
    segments, effects = assemble(estimate, design, request.dates, ends, covariance)
    if request.segments is not None:
        segments = [replace(segment, name=name) for segment, name in zip(segments, request.segments, strict=True)]
    return Readable(design, tuple(segments), tuple(effects), estimate.loss.link, Bounds())


def balanced(model: Readable, estimate: Estimate, chunks: Chunks) -> Readable:
    return model.shifted(balancing_shift(model.score, model.link, model.bounds, shift_unit(estimate), chunks))


def shift_unit(estimate: Estimate) -> float:
    return float(np.sqrt(estimate.noise)) if estimate.loss.link == IDENTITY else 1.0


def fit_line(rows: Rows, request: Request) -> Readable:
    """One generalised linear model, to compare with."""
    request = replace(request, curves=False, segments=None, monotone={})
    design = Design.fit(rows)
    sample = _searched_sample(rows)
    search = Search(sample, design, Candidates.of(rows, design, request), Grid.fit(sample, []), request, request.family)
    search.fit_line()
    return readable_of(search.estimate(), design, request, np.zeros((2, rows.X.shape[1])), None)


def _searched_sample(rows: Rows) -> Rows:
    if len(rows) > _SEARCHED_ROWS:
        rng = np.random.default_rng(0)
        chosen = [rows.sample_positions(_SEARCHED_ROWS, rng)]
        order = rng.permutation(len(rows))
        for j in np.flatnonzero(rows.n_levels):
            by_level = order[np.argsort(np.nan_to_num(rows.X[order, j]).astype(np.int16), kind="stable")]
            levels = rows.X[by_level, j]
            is_early = levels != np.append(np.full(_ROWS_OF_EACH_LEVEL, -1), levels[:-_ROWS_OF_EACH_LEVEL])
            chosen.append(by_level[is_early & ~np.isnan(levels)])
        rows = rows[np.unique(np.concatenate(chosen))]
    return replace(rows, X=np.asfortranarray(rows.X))


def _best_search(rows: Rows, design: Design, candidates: Candidates, request: Request) -> Search:
    """The log link is taken only where it clearly predicts better, both before and after the segments are found."""
    candidates = narrowed(candidates, rows)
    columns = np.flatnonzero(rows.n_levels <= MOST_RULE_LEVELS).tolist()
    plain = _additive(Search(rows, design, candidates, Grid.fit(rows, columns), request, request.losses[0]))
    if plain.is_crowded:
        grid = Grid.fit(rows, columns, is_fine=True)
        plain = _additive(Search(rows, design, candidates, grid, request, request.losses[0]))
    others = [_additive(Search(rows, design, candidates, plain.grid, request, loss)) for loss in request.losses[1:]]
    gain = 1 - others[0].expected_error() / plain.expected_error() if others else 0.0
    if gain < _CLEAR_LINK_GAIN:
        return _finished(_segmented(plain, _CLEAR_SPLIT))
    in_logs = _finished(_segmented(others[0], _CLEAR_SPLIT))
    _segmented(plain, _CLEAR_SPLIT if gain < _GREAT_LINK_GAIN else _GREAT_SPLIT)
    if gain >= _GREAT_LINK_GAIN and len(plain.regions.rules) == 1:
        return in_logs
    if gain >= _GREAT_LINK_GAIN:
        _segmented(plain, _CLEAR_SPLIT)
    _finished(plain)
    return in_logs if in_logs.expected_error() < (1 - _CLEAR_LINK_GAIN) * plain.expected_error() else plain


def _additive(search: Search) -> Search:
    search.fit_line()
    search.find_codes(only_rough=True)
    search.bend_curves(most_rounds=4)
    return search


def _segmented(search: Search, least_share: float) -> Search:
    if search.request.segments is None:
        grow_tree(search, least_share)
    elif isinstance(search.regions, Tree):
        take_segments(search, GivenSegments(list(search.request.segments.values())))
    return search


def _finished(search: Search) -> Search:
    search.find_pairs()
    if len(search.regions.rules) > 1 or search.system.tables:
        search.bend_curves(most_rounds=2)
    if isinstance(search.regions, Tree) and len(search.regions.cuts) > 1:
        move_cuts(search, list(range(len(search.regions.cuts))), most_rounds=2)
        join_alike_segments(search)
    search.find_codes(only_rough=False)
    search.finish()
    return search
