"""Where each number's curve should bend next, from sums over its bins. All the columns are searched at once."""

from dataclasses import dataclass

import numpy as np

from clusterwise._auto.search.grid import Grid
from clusterwise._auto.search.pruning import CURVE_PRICE, KNOT_PRICE, TERM_SHARE
from clusterwise._auto.search.system import System
from clusterwise._auto.search.terms import Knot, Slope
from clusterwise._core.types import Floats, Integers

_STEPS = 6  # knots that a column may gain in one round; a bump takes three before it pays
_LONG_TAIL = 8.0  # standard deviations
_TAIL_SHARES = np.array([0.75, 0.9, 0.98])
_LEAST_ROWS_BEYOND = 8  # fewer would set the slope of a whole tail


def _beyond(sums: np.ndarray) -> Floats:
    """From sums by bin (c, bins), those over all the bins from each one on."""
    return np.cumsum(sums[:, ::-1], axis=1)[:, ::-1]


class _Hinges:
    """Forward selection among the hinges (x - at)+ of each column. The first is the whole straight line."""

    def __init__(self, at: Floats, moments: list[Floats], pulls: list[Floats]) -> None:
        self.at = at
        self.mass, self.first, self.second = moments
        self.columns = np.arange(len(at))
        self.sizes = self.second - 2 * at * self.first + at**2 * self.mass
        self.floor = 1e-9 * self.sizes + 1e-300
        self.pulls = pulls[1] - at * pulls[0]
        self.factors: list[Floats] = []
        total = self.mass[:, :1] + 1e-300
        self._remove((self.first - at * self.mass) / np.sqrt(total), pulls[0][:, :1] / np.sqrt(total))

    def _remove(self, factor: Floats, pull: Floats) -> None:
        self.factors.append(factor)
        self.sizes = self.sizes - factor**2
        self.pulls = self.pulls - factor * pull

    def take(self, chosen: Integers) -> None:
        """Project one hinge of each column out of the others. Taking one twice does nothing."""
        own = self.columns, chosen
        later = self.columns[:, None], np.maximum(np.arange(self.at.shape[1]), chosen[:, None])
        at = self.at[own][:, None]
        cross = self.second[later] - (self.at + at) * self.first[later] + self.at * at * self.mass[later]
        cross = cross - sum(factor * factor[own][:, None] for factor in self.factors)
        root = np.sqrt(np.where(self.sizes[own] > self.floor[own], self.sizes[own], np.inf))[:, None]
        self._remove(cross / root, self.pulls[own][:, None] / root)

    def gains(self) -> Floats:
        return self.pulls**2 / np.where(self.sizes > self.floor, self.sizes, np.inf)


@dataclass(frozen=True)
class KnotFinder:
    """For the columns of some `slopes`: each row's value and cell (c, n), and where (`at`) a hinge may start."""

    slopes: list[Slope]
    edges: Floats
    at: Floats
    values: Floats
    cells: Integers
    allowed: np.ndarray
    sides: Integers

    @classmethod
    def of(cls, X: Floats, slopes: list[Slope], grid: Grid) -> "KnotFinder":
        edges = np.full((len(slopes), grid.width), np.nan)
        values = np.array([slope(X) for slope in slopes]).reshape(len(slopes), len(X))
        cells = np.empty(values.shape, dtype=np.int64)
        for c, slope in enumerate(slopes):
            position = grid.columns.index(slope.column)
            own = np.asarray(grid.edges[position])
            edges[c, 1 : 1 + len(own)] = own
            bins = grid.bins[:, position]
            cells[c] = np.where(bins == grid.width - 1, np.searchsorted(own, slope.mean), bins) + c * grid.width
        at = (edges - np.array([[slope.mean] for slope in slopes])) * np.array([[slope.scale] for slope in slopes])
        at[:, 0] = values.min(axis=1)
        above = _beyond(np.bincount(cells.ravel(), minlength=edges.size).reshape(edges.shape))
        allowed = np.minimum(above, len(X) - above) >= _LEAST_ROWS_BEYOND
        return cls(slopes, edges, np.nan_to_num(at), values, cells, allowed, np.where(2 * above <= len(X), 1, -1))

    def _sums(self, values: Floats) -> Floats:
        spread = np.broadcast_to(values, self.cells.shape)
        return _beyond(np.bincount(self.cells.ravel(), spread.ravel(), self.at.size).reshape(self.at.shape))

    def propose(self, system: System) -> list[Knot]:
        """For each column, the run of further knots that gains most above its price."""
        weighted = self.values * system.curvature
        moments = [self._sums(system.curvature), self._sums(weighted), self._sums(weighted * self.values)]
        hinges = _Hinges(self.at, moments, [self._sums(system.pull), self._sums(self.values * system.pull)])
        present = self._present(system)
        for chosen in present.T:
            hinges.take(chosen)
        price = max(KNOT_PRICE * system.noise, TERM_SHARE * system.stake)
        path = np.empty((len(self.slopes), _STEPS), dtype=np.int64)
        profits = np.zeros((len(self.slopes), 1 + _STEPS))
        for step in range(_STEPS):
            gains = np.where(self.allowed, hinges.gains(), 0)
            path[:, step] = np.argmax(gains >= gains.max(axis=1, keepdims=True) * (1 - 1e-7), axis=1)
            profits[:, step + 1] = profits[:, step] + gains.max(axis=1) - price
            hinges.take(path[:, step])
        profits[~present.any(axis=1), 1:] -= CURVE_PRICE * system.noise
        return [self._knot(c, k) for c, count in enumerate(profits.argmax(axis=1)) for k in path[c, :count]]

    def in_long_tails(self) -> list[Knot]:
        """Knots that let a long tail flatten from the start. Under a link, a straight line would saturate out there."""
        knots = []
        for c, values in enumerate(self.values):
            places = np.flatnonzero(self.allowed[c])
            for side in (1, -1):
                if len(places) and (side * values).max() > _LONG_TAIL * values.std():
                    marks = np.quantile(values, 0.5 + side * (_TAIL_SHARES - 0.5))
                    nearest = np.abs(self.at[c, places] - marks[:, None]).argmin(axis=1)
                    knots += [self._knot(c, k) for k in np.unique(places[nearest]) if self.at[c, k] > self.at[c, 0]]
        return list(dict.fromkeys(knots))

    def _present(self, system: System) -> Integers:
        """(c, most knots + 1): the positions of each column's knots, padded with the straight line's."""
        found: dict[int, list[float]] = {slope.column: [] for slope in self.slopes}
        for placed in system.terms:
            if isinstance(placed.term, Knot):
                found[placed.term.column].append(placed.term.at)
        present = np.zeros((len(self.slopes), 1 + max(map(len, found.values()))), dtype=np.int64)
        for c, own in enumerate(found.values()):
            present[c, 1 : 1 + len(own)] = 1 + np.searchsorted(self.edges[c, 1:], own)
        return present

    def _knot(self, c: int, k: int) -> Knot:
        slope = self.slopes[c]
        side = int(self.sides[c, k])
        # One scale for all of a column's knots would let the penalty flatten a short, steep end.
        spread = float(np.maximum(side * (self.values[c] - self.at[c, k]), 0).std())
        return Knot(slope.column, float(self.edges[c, k]), side, slope.mean, slope.scale / max(spread, 1e-12))
