"""Where each number's curve should bend next, from sums over its bins. All the columns are searched at once."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from clusterwise._auto.search.candidates import Feature, Placed
from clusterwise._auto.terms import Curve, Line
from clusterwise._core.lookup import positions_among
from clusterwise._core.types import Floats, Integers, Mask
from clusterwise._core.weighted import sums_by
from clusterwise._parts.conditions import Condition, roundest
from clusterwise._parts.cuts import best_threshold, round_edges
from clusterwise._parts.mixed_model import MixedModel

_STEPS = 6  # knots that a column may gain in one round; a bump needs three before the error falls
_LONG_TAIL = 8.0  # standard deviations
RAMP = 0.08  # of the rows: knots this near a threshold may only be imitating a step there
_LEAST_ROWS_BEYOND = 8  # fewer would set the slope of a whole tail


class _Hinges:
    """Forward selection among the hinges (x - at)+ of each column. The first is the whole straight line."""

    def __init__(self, at: Floats, moments: list[Floats], residual_sums: list[Floats]) -> None:
        self.at = at
        self.mass, self.first, self.second = moments
        self.columns = np.arange(len(at))
        self.sizes = self.second - 2 * at * self.first + at**2 * self.mass
        self.floor = 1e-9 * self.sizes + 1e-300
        self.residual_sums = residual_sums[1] - at * residual_sums[0]
        self.factors: list[Floats] = []
        total = self.mass[:, :1] + 1e-300
        self._remove((self.first - at * self.mass) / np.sqrt(total), residual_sums[0][:, :1] / np.sqrt(total))

    def _remove(self, factor: Floats, residual: Floats) -> None:
        self.factors.append(factor)
        self.sizes = self.sizes - factor**2
        self.residual_sums = self.residual_sums - factor * residual

    def take(self, chosen: Integers) -> None:
        """Project one hinge of each column out of the others. Taking one twice does nothing."""
        own = self.columns, chosen
        later = self.columns[:, None], np.maximum(np.arange(self.at.shape[1]), chosen[:, None])
        at = self.at[own][:, None]
        cross = self.second[later] - (self.at + at) * self.first[later] + self.at * at * self.mass[later]
        cross = cross - sum(factor * factor[own][:, None] for factor in self.factors)
        root = np.sqrt(np.where(self.sizes[own] > self.floor[own], self.sizes[own], np.inf))[:, None]
        self._remove(cross / root, self.residual_sums[own][:, None] / root)

    def gains(self) -> Floats:
        return self.residual_sums**2 / np.where(self.sizes > self.floor, self.sizes, np.inf)


class KnotFinder:
    """Proposes knots for the columns of the `lines`, at the edges of up to `n_bins` bins of the rows X."""

    def __init__(self, X: Floats, counts: Floats, lines: list[Feature], n_bins: int) -> None:
        self.lines = lines
        bases = [line.basis for line in lines if isinstance(line.basis, Line)]
        centres = np.array([[basis.centre] for basis in bases])
        scales = np.array([line.shape for line in lines])
        numbers = np.array([basis.source(X) for basis in bases])
        edges = [round_edges(own, n_bins) for own in numbers]
        self.numbers = np.where(np.isnan(numbers), centres, numbers)
        self.values = (self.numbers - centres) * scales
        self.edges = np.full((len(lines), 1 + max(map(len, edges))), np.nan)
        self.cells = np.empty(numbers.shape, dtype=np.int64)
        for c, own in enumerate(edges):
            self.edges[c, 1 : 1 + len(own)] = own
            self.cells[c] = positions_among(own, self.numbers[c]) + c * self.edges.shape[1]
        self.at = np.nan_to_num((self.edges - centres) * scales)
        self.at[:, 0] = self.values.min(axis=1)
        above = self._sums(counts)
        self.allowed = np.minimum(above, counts.sum() - above) >= _LEAST_ROWS_BEYOND

    def _sums(self, values: Floats) -> Floats:
        """(c, bins): over all the bins from each one on."""
        spread = np.broadcast_to(values, self.cells.shape)
        sums = sums_by(self.cells.ravel(), spread.ravel(), self.edges.size).reshape(self.edges.shape)
        return np.cumsum(sums[:, ::-1], axis=1)[:, ::-1]

    def propose(
        self, residual: Floats, curvature: Floats, knots: list[Feature], cost: float, first_cost: float
    ) -> list[Feature]:
        """For each column, the run of further knots that gains most. A curve's first knot costs `first_cost` more."""
        weighted = self.values * curvature
        moments = [self._sums(curvature), self._sums(weighted), self._sums(weighted * self.values)]
        hinges = _Hinges(self.at, moments, [self._sums(residual), self._sums(self.values * residual)])
        present = self._positions(knots)
        for chosen in present.T:
            hinges.take(chosen)
        path = np.empty((len(self.lines), _STEPS), dtype=np.int64)
        net_gains = np.zeros((len(self.lines), 1 + _STEPS))
        for step in range(_STEPS):
            gains = np.where(self.allowed, hinges.gains(), 0)
            path[:, step] = np.argmax(gains >= gains.max(axis=1, keepdims=True) * (1 - 1e-7), axis=1)
            net_gains[:, step + 1] = net_gains[:, step] + gains.max(axis=1) - cost
            hinges.take(path[:, step])
        net_gains[~present.any(axis=1), 1:] -= first_cost
        return [self._knot(c, k) for c, count in enumerate(net_gains.argmax(axis=1)) for k in path[c, :count]]

    def near_quantiles(self, c: int, shares: Floats) -> list[Feature]:
        """The knots of one line that lie nearest to these quantiles of its column."""
        places = np.flatnonzero(self.allowed[c] & (self.at[c] > self.at[c, 0]))
        if not len(places):
            return []
        nearest = np.abs(self.at[c, places] - np.quantile(self.values[c], shares)[:, None]).argmin(axis=1)
        return [self._knot(c, k) for k in np.unique(places[nearest])]

    def in_long_tails(self) -> list[Feature]:
        """Knots that let a long tail flatten from the start. Under a link, a straight line would saturate out there."""
        knots = []
        for c, values in enumerate(self.values):
            sides = [side for side in (1, -1) if (side * values).max() > _LONG_TAIL * values.std()]
            if sides:
                knots += self.near_quantiles(c, 0.5 + np.outer(sides, [0.25, 0.4, 0.48]).ravel())
        return knots

    def _positions(self, knots: list[Feature]) -> Integers:
        """(c, most knots + 1): those of each column's knots among its edges, padded with the straight line's."""
        found = [[knot.at for knot in knots if knot.column == line.column] for line in self.lines]
        present = np.zeros((len(self.lines), 1 + max(map(len, found))), dtype=np.int64)
        for c, own in enumerate(found):
            present[c, 1 : 1 + len(own)] = np.searchsorted(self.edges[c, 1:], own, side="right")
        return present

    def _knot(self, c: int, k: int) -> Feature:
        return self.lines[c].knot(float(self.edges[c, k]), self.numbers[c])


def steps_for_ramps(model: MixedModel, X: Floats, masks: dict[int, Mask]) -> Iterator[Placed]:
    """A step between each two near knots that bend opposite ways, where it parts the rows between them best."""
    knots = [
        (placed, coef) for placed, coef in zip(model.terms, model.coef, strict=True) if placed.feature.kind == "knot"
    ]
    knots.sort(key=lambda pair: (pair[0].region, pair[0].feature.column, pair[0].feature.at))
    for ((first, region), bend), ((second, other_region), other_bend) in pairwise(knots):
        if (first.source, region) != (second.source, other_region) or bend * other_bend >= 0:
            continue
        values = first.source(X)
        ramp = np.flatnonzero(masks[region] & (values >= first.at) & (values <= second.at))
        values = values[ramp]
        if len(np.unique(values)) < 4 or len(ramp) > 2 * RAMP * masks[region].sum():
            continue
        own = np.array([placed.feature.source == first.source and placed.region == region for placed in model.terms])
        heights = model.coef[own] @ model.values[own][:, ramp]
        costs = model.objective[ramp].costs
        low, high = (costs(model.score[ramp] - heights + heights[end]) for end in (values.argmin(), values.argmax()))
        at = best_threshold(Condition(first.column, "<="), values, low - high, 1, 2 * model.noise).threshold
        assert isinstance(first.basis, Curve)
        nearest = values[values > at].min() - at
        x = np.array([first.basis.x[0], at, roundest(at + nearest / 1000, at + nearest / 10), first.basis.x[-1]])
        # Like any knot, it adds nothing at the column's mean, where a missing value counts.
        is_mean_above = np.nanmean(first.source(X)) > at
        yield Placed(Feature(Curve(first.source, x), 2 * (np.array([0.0, 0, 1, 1]) - is_mean_above), "knot"), region)
