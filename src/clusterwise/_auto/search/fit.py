"""Fitting the readable model. It draws nothing from the seed, and the rows come in their canonical order."""

from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from clusterwise._auto.readable.model import Readable
from clusterwise._auto.search.assembly import assemble
from clusterwise._auto.search.balance import balancing_shift
from clusterwise._auto.search.candidates import Candidates
from clusterwise._auto.search.confounding import add_level_means
from clusterwise._auto.search.estimate import Estimate
from clusterwise._auto.search.grid import Grid
from clusterwise._auto.search.growth import grow_tree, take_segments
from clusterwise._auto.search.limits import prediction_bounds
from clusterwise._auto.search.recurrence import as_pieces, segment_tree
from clusterwise._auto.search.refit import Uncertainty, refitted, uncertainty_of
from clusterwise._auto.search.regions import GivenSegments, Tree
from clusterwise._auto.search.request import Request
from clusterwise._auto.search.revision import join_alike_segments, move_cuts
from clusterwise._auto.search.search import LEAST_SEGMENT_SHARE, USUAL_SEGMENT_ROWS, Search
from clusterwise._auto.search.wide import narrowed
from clusterwise._base.validation import informative_rows
from clusterwise._core.types import Floats, Integers
from clusterwise._core.weighted import sums_by
from clusterwise._data.chunks import Chunks
from clusterwise._data.design import Design
from clusterwise._data.rows import Rows
from clusterwise._parts.bounds import Bounds
from clusterwise._parts.links import IDENTITY
from clusterwise._parts.loss import Loss
from clusterwise._parts.splits import splits

_SEARCHED_ROWS = 30_000  # a segment or a knot must gain a share of the error, which this many rows show clearly
_ROWS_OF_HALVES = 14_000  # together; a cut that gains its share of the error is plain in each, unless events are rare
_USUAL_INFORMATIVE_ROWS = 2000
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
    uncertainty: Uncertainty | None


def fit_readable(rows: Rows, request: Request, with_errors: bool, halves: "HalfSamples | None" = None) -> ReadableFit:
    """Without `halves` to confirm them, all the leaves of the search are segments. The predictions are the same."""
    design = Design.fit(rows)
    searched = _searched_positions(rows)
    sample = _by_column(rows, searched)
    search = _best_search(sample, design, Candidates.of(rows, design, request), request)
    estimate = search.estimate()
    if halves is not None and estimate.tree is not None:
        sizes = sums_by(search.segment, sample.weight)
        segments, interactions = as_pieces(estimate.tree, halves.segments_of(estimate.tree, estimate.loss), sizes)
        estimate = replace(estimate, segments=segments, interactions=interactions)
    chunks = Chunks.of(rows)
    if len(sample) < len(rows) or request.monotone:
        estimate = refitted(estimate, chunks)
    ends = np.nan_to_num([np.fmin.reduce(rows.X), np.fmax.reduce(rows.X)])
    uncertainty = uncertainty_of(estimate, chunks) if with_errors else None
    model = readable_of(estimate, design, request, ends, uncertainty)
    model = replace(model, bounds=prediction_bounds(model, sample, estimate.censoring, request, rows.y))
    optimism = np.zeros(len(rows))  # a row that was not searched has common levels, and so hardly any
    optimism[searched] = search.optimism
    return ReadableFit(balanced(model, estimate, chunks), estimate, optimism, uncertainty)


def find_tree(rows: Rows, request: Request) -> Tree:
    """The one that `fit_readable` would find."""
    design = Design.fit(rows)
    tree = _best_search(_searched_sample(rows), design, Candidates.of(rows, design, request), request).regions
    assert isinstance(tree, Tree)
    return tree


class HalfSamples:
    """Searches of halves of the rows, in pairs that share none. Each is run when it is first asked for."""

    def __init__(self, rows: Rows, request: Request) -> None:
        self._rows = replace(rows, time=None, cv=None)
        self._request = request
        self._trees: dict[tuple[int, Loss], Tree] = {}

    @cached_property
    def _sample(self) -> Rows:
        sample = _searched_sample(self._rows)
        most = _ROWS_OF_HALVES * max(1, informative_rows(sample) / _USUAL_INFORMATIVE_ROWS)
        return sample.sample(int(most), np.random.default_rng(0))

    def segments_of(self, tree: Tree, loss: Loss) -> Tree:
        """Without curves there are no shared terms, so every cut makes a segment."""
        if not self._request.curves or not tree.cuts:
            return tree
        return segment_tree(tree, self._sample, partial(self._tree, loss), self._request.sizes)

    def _tree(self, loss: Loss, number: int) -> Tree:
        if (number, loss) not in self._trees:
            pair = splits(self._sample, np.inf, np.random.default_rng(number // 2), n_folds=2)
            half = self._sample[pair[number % len(pair)].train] if pair else self._sample
            request = replace(self._request, sizes=range(1, max(self._request.sizes) + 1), losses=(loss,))
            self._trees[number, loss] = _tree_of_half(half, request)
        return self._trees[number, loss]


def _tree_of_half(rows: Rows, request: Request) -> Tree:
    if np.ptp(rows.y) == 0:
        return Tree()
    rows = replace(rows, X=np.asfortranarray(rows.X))
    design = Design.fit(rows)
    candidates = narrowed(Candidates.of(rows, design, request), rows)
    search = Search(rows, design, candidates, Grid.fit(rows, _grid_columns(rows, request)), request, request.losses[0])
    search.least_rows = max(min(search.least_rows, USUAL_SEGMENT_ROWS // 2), int(LEAST_SEGMENT_SHARE * len(rows)))
    grow_tree(_additive(search), _CLEAR_SPLIT, is_half=True)
    _revise_tree(search)
    assert isinstance(search.regions, Tree)
    return search.regions


def readable_of(
    estimate: Estimate, design: Design, request: Request, ends: Floats, uncertainty: Uncertainty | None
) -> Readable:
    segments, effects, interactions = assemble(estimate, design, request.dates, ends, uncertainty)
    if request.segments is not None:
        segments = [replace(segment, name=name) for segment, name in zip(segments, request.segments, strict=True)]
    return Readable(design, tuple(segments), tuple(effects), estimate.loss.link, Bounds(), tuple(interactions))


def balanced(model: Readable, estimate: Estimate, chunks: Chunks) -> Readable:
    return model.shifted(balancing_shift(model.score, model.link, model.bounds, shift_unit(estimate), chunks))


def shift_unit(estimate: Estimate) -> float:
    return float(np.sqrt(estimate.noise)) if estimate.loss.link == IDENTITY else 1.0


def _searched_sample(rows: Rows) -> Rows:
    return _by_column(rows, _searched_positions(rows))


def _by_column(rows: Rows, positions: Integers) -> Rows:
    chosen = rows[positions] if len(positions) < len(rows) else rows
    return replace(chosen, X=np.asfortranarray(chosen.X))


def _searched_positions(rows: Rows) -> Integers:
    if len(rows) <= _SEARCHED_ROWS:
        return np.arange(len(rows))
    rng = np.random.default_rng(0)
    chosen = [rows.sample_positions(_SEARCHED_ROWS, rng)]
    order = rng.permutation(len(rows))
    for j in np.flatnonzero(rows.n_levels):
        by_level = order[np.argsort(np.nan_to_num(rows.X[order, j]).astype(np.int64), kind="stable")]
        levels = rows.X[by_level, j]
        is_early = levels != np.append(np.full(_ROWS_OF_EACH_LEVEL, -1), levels[:-_ROWS_OF_EACH_LEVEL])
        chosen.append(by_level[is_early & ~np.isnan(levels)])
    return np.unique(np.concatenate(chosen))


def _best_search(rows: Rows, design: Design, candidates: Candidates, request: Request) -> Search:
    """The log link is taken only where it clearly predicts better, both before and after the segments are found."""
    candidates = narrowed(candidates, rows)
    columns = _grid_columns(rows, request)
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


def _grid_columns(rows: Rows, request: Request) -> list[int]:
    return [j for j in range(rows.X.shape[1]) if j not in request.words]


def _additive(search: Search) -> Search:
    search.fit_line()
    search.find_codes(only_rough=True)
    add_level_means(search)
    search.bend_curves(most_rounds=4)
    search.find_place()
    search.hold_details()
    return search


def _segmented(search: Search, least_share: float) -> Search:
    if search.request.segments is None:
        grow_tree(search, least_share)
    elif isinstance(search.regions, Tree):
        take_segments(search, GivenSegments(list(search.request.segments.values())))
    return search


def _revise_tree(search: Search) -> None:
    if isinstance(search.regions, Tree) and len(search.regions.cuts) > 1:
        move_cuts(search, list(range(len(search.regions.cuts))), most_rounds=2)
        join_alike_segments(search)


def _finished(search: Search) -> Search:
    search.find_pairs()
    if len(search.regions.rules) > 1 or search.system.tables:
        search.bend_curves(most_rounds=2)
    _revise_tree(search)
    search.system.take_back()
    search.find_codes(only_rough=False)
    add_level_means(search)
    search.finish()
    return search
