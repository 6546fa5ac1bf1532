"""Moving each column through the training rows, and watching the readable model's score."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from clusterwise._auto.drivers.model import Contrast, Driver, Drivers, Place, Profile
from clusterwise._auto.drivers.ties import Ties
from clusterwise._auto.drivers.values import bulk, grid_of, shares_near, shown_levels, typical_pair
from clusterwise._auto.readable import Readable
from clusterwise._auto.request import Request
from clusterwise._auto.shapley import Background, shapley_values
from clusterwise._core.types import Floats, Integers
from clusterwise._core.weighted import quantiles
from clusterwise._data.rows import Rows
from clusterwise._data.schema import LEAST_POOL

_MOST_ROWS = 20_000  # enough to meet a few hundred levels often
_MOST_CELLS = 1_000_000
_CONTRAST_ROWS = 4000  # they give an effect that differs by row to about 2% of its spread
_PROFILE_ROWS = 240
_MOST_DRIVERS = 50
_MOST_TIED = 30
_MOST_PROFILES = 10
_DUST = 1e-9  # of the importance
_TYPICAL_SHARE = 0.02  # of the rows, for a level to stand in a sentence
_LEAST_RANGE_KEPT = 0.3  # or such levels would be too alike to show why their column matters
_TURNS = 2.0  # times the effect between the two typical values, the range of the heights between them
_MAP_CELLS = 28  # on a side

# From rows at each of some values (values, n, p), and the shares of those values and rows, to each height's error.
Errors = Callable[[Floats, Floats, Floats], Floats]


def measure_drivers(model: Readable, background: Background, rows: Rows, request: Request, errors: Errors) -> Drivers:
    n_rows = min(_MOST_ROWS, max(_MOST_CELLS // rows.X.shape[1], _CONTRAST_ROWS))
    rows = rows[np.random.default_rng(0).permutation(len(rows))[:n_rows]]
    parts = shapley_values(model, background, rows.X)[:, 1:]
    parts = _with_extracts_gathered(parts, rows.weight, request)
    importances = rows.weight @ np.abs(parts)
    importances[importances < _DUST * importances.sum()] = 0
    importances /= importances.sum() or 1
    order = np.argsort(-importances, kind="stable")[: min(np.count_nonzero(importances), _MOST_DRIVERS)].tolist()
    labelled = {*np.flatnonzero(rows.n_levels).tolist(), *request.codes}
    tied = order[:_MOST_TIED]
    nominal = [j for j in tied if j in labelled]
    ties = Ties.of(rows.X, nominal, [j for j in tied if j not in labelled and j not in request.words], request)
    mover = _Mover(model, rows, model.labels(rows.X), parts, ties, errors)
    found = []
    for rank, j in enumerate(order):
        # A date is told by whichever moves the score most: itself, its weekday or its hour.
        aspects = [j, *(k for k, cycle in request.cycles.items() if cycle.column == j)]
        drivers = [
            mover.of_levels(k, with_profile=rank < _MOST_PROFILES)
            if k in labelled
            else mover.of_number(k, k in request.dates, with_profile=rank < _MOST_PROFILES)
            for k in aspects
        ]
        if driver := max(filter(None, drivers), key=lambda each: abs(each.contrast.effect), default=None):
            importances[[j, driver.column]] = importances[[driver.column, j]]
            found.append(driver)
    return Drivers(importances, tuple(found), _place(rows, parts, ties, request.coordinates))


def _with_extracts_gathered(parts: Floats, weight: Floats, request: Request) -> Floats:
    """Each counts for its column or, where a name counts only by its words, for the strongest of those."""
    parts = parts.copy()
    extracts = request.extracts
    for owner in set(extracts.values()):
        members = sorted({owner, *(j for j in extracts if extracts[j] == owner)})
        if owner in request.words:
            owner = members[int(np.argmax(weight @ np.abs(parts[:, members])))]
        total = parts[:, members].sum(axis=1)
        parts[:, members] = 0
        parts[:, owner] = total
    return parts


@dataclass(frozen=True)
class _Mover:
    """The `rows` are in random order. `labels` are their segments, and `parts` their Shapley values."""

    model: Readable
    rows: Rows
    labels: Integers
    parts: Floats
    ties: Ties
    errors: Errors

    def of_number(self, j: int, is_date: bool, with_profile: bool) -> Driver | None:
        values, weight = self._known(j)
        n_segments = len(self.model.segments)
        pair = typical_pair(values, weight, is_date)
        grid = grid_of(values, weight, is_date)
        profile = None
        turns = False
        contrast = self._contrast(j, pair)
        if with_profile and len(grid) > 1:
            profile = self._profile(j, grid, shares_near(grid, values, weight))
            usual = np.flatnonzero((grid >= pair[0]) & (grid <= pair[1]))
            heights = profile.heights[usual]
            turns = len(usual) > 2 and bool(np.ptp(heights) > _TURNS * abs(contrast.effect) + _DUST)
            if turns:
                pair = np.sort(grid[usual[[heights.argmin(), heights.argmax()]]])
                contrast = self._contrast(j, pair)
        if not contrast.effect and len(values) < len(self.rows):  # all that matters is whether it is missing
            return self._driver(j, self._contrast(j, np.array([pair[0], np.nan])), [None] * n_segments, False, None)
        pairs = [self._pair_within(k, j, pair, is_date) for k in range(n_segments)]
        return self._driver(j, contrast, pairs, turns, profile)

    def of_levels(self, j: int, with_profile: bool) -> Driver | None:
        codes, weight = self._known(j)
        together = [j, *self.ties.companions.get(j, ())]
        levels = shown_levels(codes, self.parts[~np.isnan(self.rows.X[:, j])][:, together].sum(axis=1))
        if len(levels) < 2:
            return None
        profile = self._profile(j, levels, np.array([weight @ (codes == level) for level in levels]) / weight.sum())
        choice = np.arange(len(levels))
        is_own = ~np.isin(levels, list(self.ties.recurring.get(j, ())))
        for is_better, least_kept in ((is_own, 0.0), (profile.shares >= _TYPICAL_SHARE, _LEAST_RANGE_KEPT)):
            better = choice[is_better[choice]]
            if len(better) and np.ptp(profile.heights[better]) > least_kept * np.ptp(profile.heights[choice]) + _DUST:
                choice = better
        pair = levels[choice[np.argsort(profile.heights[choice], kind="stable")[[0, -1]]]]
        pairs = [
            pair if np.isin(pair, self.rows.X[self.labels == k, j]).all() else None
            for k in range(len(self.model.segments))
        ]
        return self._driver(j, self._contrast(j, pair), pairs, False, profile if with_profile else None)

    def _driver(
        self, j: int, contrast: Contrast, pairs: list[Floats | None], turns: bool, profile: Profile | None
    ) -> Driver:
        by_segment: list[Contrast | None] = [contrast]
        if len(pairs) > 1:
            by_segment = [None if pair is None else self._contrast(j, pair, k) for k, pair in enumerate(pairs)]
        positions = self._sample(_PROFILE_ROWS)[0]
        at_low, at_high = (np.nan_to_num(self.ties.moved(positions, j, end)) for end in (contrast.low, contrast.high))
        changes = (at_low != at_high).mean(axis=0) > 0.5
        moves_with = tuple(
            k for k in self.ties.companions.get(j, ()) if changes[k] and k not in self.ties.request.words
        )
        return Driver(j, contrast, tuple(by_segment), moves_with, turns, profile)

    def _known(self, j: int, segment: int | None = None) -> tuple[Floats, Floats]:
        is_known = ~np.isnan(self.rows.X[:, j])
        if segment is not None:
            is_known &= self.labels == segment
        return self.rows.X[is_known, j], self.rows.weight[is_known]

    def _pair_within(self, k: int, j: int, pair: Floats, is_date: bool) -> Floats | None:
        """The same as for all rows, so that segments can be compared, unless it lies outside this one."""
        values, weight = self._known(j, k)
        if len(values) < LEAST_POOL or np.ptp(values) == 0:
            return None
        least, most = quantiles(values, weight, [0.005, 0.995])
        return pair if least <= pair[0] and pair[1] <= most else typical_pair(values, weight, is_date)

    def _sample(self, n_rows: int, segment: int | None = None) -> tuple[Integers, Floats]:
        """As many rows of each segment, or just one's, and the share of the table that each stands for."""
        segments = np.unique(self.labels).tolist()
        positions = []
        weights = []
        for k in segments if segment is None else [segment]:
            members = np.flatnonzero(self.labels == k)
            some = members[:: -(-len(members) * len(segments) // n_rows)]
            positions.append(some)
            weights.append(self.rows.weight[some] * self.rows.weight[members].sum() / self.rows.weight[some].sum())
        weight = np.concatenate(weights)
        return np.concatenate(positions), weight / weight.sum()

    def _contrast(self, j: int, pair: Floats, segment: int | None = None) -> Contrast:
        """Within a segment, its own equation is followed."""
        positions, share = self._sample(_CONTRAST_ROWS, segment)
        X = np.vstack([self.ties.moved(positions, j, value) for value in pair])
        scores = self.model.score(X) if segment is None else self.model.scores(X)[:, segment]
        scores = self.model.score_bounds(scores).reshape(2, -1)
        at_low, at_high = (self.model.mean(scores) @ share).tolist()
        return Contrast(float(pair[0]), float(pair[1]), float((scores[1] - scores[0]) @ share), (at_low, at_high))

    def _profile(self, j: int, values: Floats, shares: Floats) -> Profile:
        positions, share = self._sample(_PROFILE_ROWS)
        moved = np.array([self.ties.moved(positions, j, value) for value in values])
        scores = self.model.score_bounds(self.model.score(np.concatenate(moved))).reshape(len(values), -1)
        centre = shares / shares.sum()
        heights = scores @ share
        by_segment = np.full((len(self.model.segments), len(values)), np.nan)
        for k in [] if j in self.model.ruled_columns else np.unique(self.labels).tolist():
            own = self.labels[positions] == k
            seen = self._known(j, k)[0]
            if len(seen) >= LEAST_POOL:
                low, high = np.quantile(seen, [0.005, 0.995])
                is_seen = np.isin(values, seen) if self.rows.n_levels[j] else (values >= low) & (values <= high)
                line = scores[:, own] @ share[own] / share[own].sum()
                by_segment[k, is_seen] = (line - centre @ line)[is_seen]
        return Profile(values, shares, heights - centre @ heights, self.errors(moved, centre, share), by_segment)


def _place(rows: Rows, parts: Floats, ties: Ties, coordinates: tuple[int, ...]) -> Place | None:
    columns = list(dict.fromkeys([*coordinates, *(k for j in coordinates for k in ties.companions.get(j, ()))]))
    is_known = ~np.isnan(rows.X[:, coordinates]).any(axis=1)
    if not parts[:, columns].any() or not is_known.any():
        return None
    points = rows.X[is_known][:, coordinates]
    n_cells = int(np.clip(np.sqrt(len(points) / LEAST_POOL), 2, _MAP_CELLS))
    edges = [np.linspace(*bulk(values, np.ones(len(values))), n_cells + 1).round(4) for values in points.T]
    if any((np.diff(each) <= 0).any() for each in edges):
        return None
    sizes = np.histogramdd(points, edges)[0]
    totals = np.histogramdd(points, edges, weights=parts[is_known][:, columns].sum(axis=1))[0]
    if sizes.max() < LEAST_POOL:
        return None
    return Place(tuple(columns), edges[0], edges[1], totals / np.where(sizes >= LEAST_POOL, sizes, np.nan))
