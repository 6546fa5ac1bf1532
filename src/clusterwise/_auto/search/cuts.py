"""The best way to cut a segment in two.

Every cut of every column is screened by a score test, as in model-based recursive partitioning (Zeileis, Hothorn and
Hornik, 2008). The best few are then scored exactly, against all that is in the model.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.linalg import block_diag

from clusterwise._auto.search.grid import Grid
from clusterwise._auto.search.pruning import CHANGE_PRICE, CURVED_CHANGE_PRICE, TERM_SHARE
from clusterwise._auto.search.system import System
from clusterwise._auto.search.terms import Flag, Knot, Slope, Term, column_of
from clusterwise._core.types import Floats, Integers, Mask
from clusterwise._parts.conditions import Condition

_SCREENED_ROWS = 6000  # enough to rank the columns, and the exact score sees every row
_NULL_SCORE = 1.5  # noise variances that a term's score must pass to count, so that many idle terms add little
_LEVEL_PRICE = 1.4  # noise variances: twice the log of the two sides that each level can take

_LEAST_GROUPS = 8  # on each side
_SCORED_CUTS = 4  # the screening ignores what the model already holds, so its best is not always the best
_WITHOUT_THE_LABEL = 0.5  # of a cut's gain: with less left, the cut is about that label
_TRIED_CHANGES = 12  # terms that may differ across one cut; more would not be read
# In noise variances: what a cut must gain beyond the best of its rivals by chance, and what each change must.
_CUT_PRICE = 2.0
_CHANGE_PRICE = 6.0
_MOST_NOISE_BEFORE = 3  # times that after the changes, which is the truer figure where they explain nearly all


@dataclass(frozen=True)
class Cut:
    """The deviance that a cut gains with the `changes` (positions of terms), and that less the price of finding it.

    `rival_gain` is the most that a cut of another column gains. A cut that only prepares for another has the
    `rows_to_follow` on that one's smallest side.
    """

    condition: Condition
    changes: list[int]
    gain: float
    profit: float
    rival_gain: float = 0.0
    rows_to_follow: int | None = None


@dataclass(frozen=True)
class _Screened:
    condition: Condition
    score: float
    term_scores: Floats
    n_choices: float  # twice the log of the number of cuts that it was the best of


@dataclass(frozen=True)
class CutFinder:
    """`terms` may change at a cut, and have the `values` (n, terms). The first is the constant.

    A cut pays `price_share` of its price.
    """

    X: Floats
    grid: Grid
    positions: list[int]
    means: Floats
    terms: list[Term]
    values: Floats
    least_rows: int
    price_share: float = 1.0

    def best(self, system: System, members: Integers, allowed: list[int], fixed: Mask) -> Cut | None:
        """Of the rows in `members`, on the `allowed` positions of the grid. The `fixed` terms may not change."""
        if len(members) < 2 * self.least_rows or not allowed:
            return None
        screened = self._screen(system, members, allowed)
        screened.sort(key=lambda each: -float(f"{each.score:.7g}"))
        scorer = ChangeScorer(system, members, self.terms, self.values)
        X = self.X[members]
        best = None
        cuts = []
        for each in screened[:_SCORED_CUTS]:
            side = each.condition.holds(X)
            if min(side.sum(), (~side).sum()) < self.least_rows or _parts_off_few_groups(system, members, side):
                continue
            order = np.argsort(-np.where(fixed, -1, each.term_scores), kind="stable")[:_TRIED_CHANGES]
            changes, n_added, gain, noise = scorer.score(
                side, [0, *(j for j in np.sort(order).tolist() if j and not fixed[j])]
            )
            search_price = each.n_choices + 2 * np.log(len(allowed) * len(self.terms)) + _CUT_PRICE
            price = self.price_share * noise * (search_price + _CHANGE_PRICE * (n_added - 1))
            cut = Cut(each.condition, changes, gain, gain - price)
            if best is None or cut.profit > best.profit + 1e-7 * abs(best.profit):
                best = cut
            cuts.append(cut)
        return best and replace(best, rival_gain=max((cut.gain for cut in cuts if cut is not best), default=0.0))

    def by_label_first(self, system: System, members: Integers, cut: Cut) -> Cut | None:
        """Where a cut of a number mostly changes the effect of one label, as weight does for smokers: the label's cut.

        The number is then cut where it matters, and the rules name the label.
        """
        allowed = [self.grid.columns[position] for position in self.positions]
        labels = {
            j: term for j in cut.changes if isinstance(term := self.terms[j], Flag) and column_of(term) in allowed
        }
        if cut.condition.operator != "<=" or not labels:
            return None
        scorer = ChangeScorer(system, members, self.terms, self.values)
        X = self.X[members]
        side = cut.condition.holds(X)
        left = {j: scorer.score(side, [0, *(other for other in cut.changes if other != j)])[2] for j in labels}
        main = min(left, key=lambda j: left[j])
        condition = Condition(labels[main].source.column, "in", levels=(int(labels[main].level),))
        has_label = condition.holds(X)
        sizes = np.bincount(2 * has_label + side, minlength=4)
        if left[main] > _WITHOUT_THE_LABEL * cut.gain or 2 * sizes.min() < self.least_rows:
            return None
        return replace(cut, condition=condition, changes=[], rows_to_follow=int(sizes.min()))

    def _screen(self, system: System, members: Integers, allowed: list[int]) -> list[_Screened]:
        """Each column's best cut. A level has few rows, so it needs all of them."""
        nominal = [position for position in allowed if self.grid.edges[position] is None]
        ordered = [position for position in allowed if position not in nominal]
        some = members[:: 1 + len(members) // _SCREENED_ROWS]
        columns, whitening = self._scores(system, some, len(members))
        found = []
        for position, sums in zip(ordered, self.grid.sums(columns, some, ordered), strict=True):
            sums[:, :-2] = sums[:, :-2] @ whitening
            found.append(self._by_threshold(self.grid.columns[position], self.grid.edges[position], sums))
        if nominal and len(some) < len(members):
            columns, whitening = self._scores(system, members, len(members))
        for position in nominal:
            levels, sums = self.grid.level_sums(columns, members, position)
            sums[:, :-2] = sums[:, :-2] @ whitening
            found.append(self._by_level(self.grid.columns[position], levels, sums, len(members) / len(some)))
        return [each for each in found if each is not None]

    def _scores(self, system: System, rows: Integers, n_members: int) -> tuple[Floats, Floats]:
        """Each row's scores by term, its curvature and the rows that it stands for; and what whitens the scores."""
        curvature = system.curvature[rows]
        total = curvature.sum() + 1e-300
        Z = self.values.take(rows, axis=0)
        Z[:, 1:] -= curvature @ Z[:, 1:] / total
        variances, axes = np.linalg.eigh((Z.T * curvature) @ Z / total)
        whitening = axes / np.sqrt(np.maximum(variances, 0) + 0.01) @ axes.T / np.sqrt(system.noise)
        return np.column_stack([Z * system.pull[rows, None], curvature, np.full(len(Z), n_members / len(Z))]), whitening

    def _best_of(self, left: Floats, whole: Floats) -> tuple[int, float, Floats] | None:
        """`left` holds each cut's sums: scores by term, then the curvature and the rows."""
        share = left[:, -2] / (whole[-2] + 1e-300)
        valid = np.minimum(left[:, -1], whole[-1] - left[:, -1]) >= self.least_rows
        if not valid.any():
            return None
        size = whole[-2] * share * (1 - share) + 0.002 * whole[-2] + 1e-300
        term_scores = (left[:, :-2] - share[:, None] * whole[:-2]) ** 2 / size[:, None]
        scores = np.where(valid, np.maximum(term_scores - _NULL_SCORE, 0.01 * term_scores).sum(axis=1), -1)
        best = int(np.argmax(scores >= scores.max() * (1 - 1e-7)))
        return best, float(scores[best]), term_scores[best]

    def _by_threshold(self, column: int, edges: Any, sums: Floats) -> _Screened | None:
        below = np.cumsum(sums[: len(edges)], axis=0)
        gaps = sums[-1]
        has_gaps = gaps[-1] > 0
        left = np.vstack([below, below + gaps, gaps]) if has_gaps else below
        found = self._best_of(left, sums.sum(axis=0))
        if found is None:
            return None
        best, score, term_scores = found
        if best == 2 * len(edges):
            condition = Condition(column, "missing", takes_gaps=True)
        else:
            threshold = float(edges[best % len(edges)])
            takes_gaps = best >= len(edges) if has_gaps else self.means[column] <= threshold
            condition = Condition(column, "<=", threshold, takes_gaps=bool(takes_gaps))
        return _Screened(condition, score, term_scores, 2 * np.log(min(len(left), 10)))

    def _by_level(self, column: int, levels: Integers, sums: Floats, thinning: float) -> _Screened | None:
        """The levels are put in order along the direction in which their scores differ most, and cut like a number.

        The last `sums` are those of unknown levels. The score is that of one row in `thinning`, as the numbers' are.
        """
        if len(levels) < 2:
            return None
        own = sums[:-1]
        whole = sums.sum(axis=0)
        mass = own[:, -2:-1] + min(1e-3, 0.1 / len(levels)) * whole[-2] + 1e-300
        excess = (own[:, :-2] - own[:, -2:-1] / (whole[-2] + 1e-300) * whole[:-2]) / np.sqrt(mass)
        direction = np.linalg.svd(excess, full_matrices=False)[2][0]
        order = np.argsort((excess / np.sqrt(mass)) @ direction, kind="stable")
        found = self._best_of(np.cumsum(own[order], axis=0)[:-1], whole)
        if found is None:
            return None
        best, score, term_scores = found
        # The smaller side is named, so that a new level joins the larger.
        sides = [np.sort(side) for side in (order[: best + 1], order[best + 1 :])]
        named = min(sides, key=lambda side: (own[side, -1].sum(), side[0]))
        n_choices = _LEVEL_PRICE * (len(levels) - 2)
        return _Screened(
            Condition(column, "in", levels=tuple(levels[named].tolist())),
            (score - n_choices) / thinning,
            term_scores,
            n_choices,
        )


def _parts_off_few_groups(system: System, members: Integers, side: Mask) -> bool:
    """Such a side would only learn those groups' own effects, and its errors could not show that."""
    if system.unit is None:
        return False
    units = system.unit[members]
    return min(len(np.unique(units[side])), len(np.unique(units[~side]))) < min(
        _LEAST_GROUPS, (system.unit.max() + 1) // 3
    )


class ChangeScorer:
    """What it gains to let terms differ between the two sides of some rows, with all other terms fitted anew."""

    def __init__(self, system: System, members: Integers, terms: list[Term], values: Floats) -> None:
        self.system = system
        self.members = members
        self.model = system.values if len(members) == len(values) else system.values.take(members, axis=1)
        self.values = values if len(members) == len(values) else values.take(members, axis=0)
        self.pull = system.pull[members]
        self.curvature = system.curvature[members]
        weighted = self.values * self.curvature[:, None]
        self.whole = self.model @ weighted, self.values.T @ weighted, self.pull @ self.values
        self.marks = system.marks if len(members) == len(values) or not system.tables else system.marks[:, members]
        self.whole_cells = self._by_cell(weighted)
        curved = {placed.term.column for placed in system.terms if isinstance(placed.term, Knot)}
        prices = [
            CURVED_CHANGE_PRICE if isinstance(term, Slope) and term.column in curved else CHANGE_PRICE for term in terms
        ]
        self.prices = np.maximum(np.array(prices) * system.noise, TERM_SHARE * system.stake)

    def _by_cell(self, columns: Floats) -> Floats:
        return self.marks @ columns if self.system.tables else np.zeros((0, columns.shape[1]))

    def score(self, side: Mask, candidates: list[int]) -> tuple[list[int], int, float, float]:
        """The candidates that earn a change, the gain, and the noise that the gain is to be judged against."""
        system = self.system
        Z = self.values.take(candidates, axis=1)
        met = Z * side[:, None]
        weighted = met * self.curvature[:, None]
        cross = self.model @ weighted
        gram = met.T @ weighted
        pulls = self.pull @ met
        cross = np.hstack([cross, self.whole[0][:, candidates] - cross])
        gram = block_diag(gram, self.whole[1][np.ix_(candidates, candidates)] - gram)
        pulls = np.append(pulls, self.whole[2][candidates] - pulls)
        cell_cross = self._by_cell(weighted)
        trial = system.trial(cross, np.hstack([cell_cross, self.whole_cells[:, candidates] - cell_cross]))
        penalties = np.tile([system.penalty("changes" if j else "intercepts") for j in candidates], 2)
        information = gram - trial.explained + np.diag(penalties)
        gradient = pulls - trial.pending
        pull = self.pull
        chosen, gain = _forward_selection(information, gradient, np.tile(self.prices[candidates], 2))
        coef = np.zeros(len(gradient))
        coef[chosen] = np.linalg.lstsq(information[np.ix_(chosen, chosen)], gradient[chosen])[0]
        change = np.where(side, *(Z @ coef.reshape(2, -1).T).T) - (trial.by_terms @ coef) @ self.model
        if system.tables:
            change -= self.marks.T @ (trial.by_cells @ coef)
        before = system.noise_along(change[None], pull, self.members)[0]
        after = system.noise_along(change[None], pull - system.curvature[self.members] * change, self.members)[0]
        noise = min(before, _MOST_NOISE_BEFORE * after)
        changes = sorted({candidates[position % len(candidates)] for position in chosen} - {0})
        return (
            changes,
            len(chosen),
            gain,
            max(float(noise), system.noise * max(1 - gain / (system.deviance + 1e-300), 0.0)),
        )


def _forward_selection(information: Floats, gradient: Floats, prices: Floats) -> tuple[list[int], float]:
    """Take the first term, and then the most profitable one for as long as it pays."""
    sizes = information.diagonal().copy()
    floor = 1e-9 * sizes.max()
    gradient = gradient.copy()
    factors = np.empty_like(information)
    chosen: list[int] = []
    gain = 0.0
    best = 0
    while True:
        root = np.sqrt(max(sizes[best], floor))
        factors[len(chosen)] = (information[best] - factors[: len(chosen), best] @ factors[: len(chosen)]) / root
        pull = gradient[best] / root
        gain += pull**2
        gradient -= factors[len(chosen)] * pull
        sizes -= factors[len(chosen)] ** 2
        chosen.append(best)
        sizes[chosen] = 0
        profits = gradient**2 / np.where(sizes > floor, sizes, np.inf) - prices
        best = int(np.argmax(profits >= profits.max() - 1e-7 * abs(profits.max())))
        if profits[best] <= 0:
            return chosen, float(gain)
