"""Whether some column's effect differs across a cut beyond chance."""

import numpy as np
from scipy import special

from clusterwise._auto.search.cuts import CutTrial, log_choices
from clusterwise._auto.search.search import Search
from clusterwise._core.parallel import cached_property
from clusterwise._core.types import Floats, Integers
from clusterwise._core.weighted import sums_by
from clusterwise._data.rows import dense_ranks
from clusterwise._parts.mixed_model import Trial

SIGNIFICANCE = 0.05
LABEL_PREFERENCE = 3.0  # either column of an interaction could be cut, and a rule on labels reads best
_LEAST_PERIODS = 30  # fewer distinct dates are more likely the waves of a study than a time series
_LEAST_JUMP = 0.4  # of the difference between the sides. It is 1 for a step, 2/3 for a stair, and 0 for a slope


def independent_units(search: Search) -> Integers | None:
    """The user's groups or, as noise may persist from one date to the next, periods of about equally many rows."""
    times = search.rows.time
    if times is None and search.request.dates:
        times = np.nan_to_num(search.X[:, search.request.dates[0]])
    if search.model.unit is not None or times is None or len(np.unique(times)) < _LEAST_PERIODS:
        return search.model.unit
    n_periods = max(_LEAST_PERIODS, int(np.sqrt(len(times))))
    return dense_ranks([np.searchsorted(np.quantile(times, np.arange(1, n_periods) / n_periods), times)])


class CutTest:
    """For each other column of a trial, a Wald test with a sandwich variance that it has one effect on both sides.

    `log_p` is by column, after Bonferroni's correction for all the cuts of `n_regions` regions and all the columns.
    Without curves there is no other way to bend or step, so the cut's own column is tested too.
    """

    def __init__(self, trial: CutTrial, unit: Integers | None, n_regions: int) -> None:
        self.trial = trial
        self.unit = unit
        finder = trial.finder
        own = trial.cut.condition.column
        columns = finder.column_of[trial.tried]
        columns[0] = own
        is_tested = (columns != own) | (not finder.search.request.curves and not finder.is_label(own))
        # From the features on each side to those on one side, less all that the rest of the trial can follow.
        one_side = np.eye(len(columns), 2 * len(columns))
        rest = np.vstack([one_side + np.roll(one_side, len(columns), axis=1), one_side[~is_tested]])
        information = trial.trial.information
        inverse = np.linalg.pinv(rest @ information @ rest.T, rcond=1e-9, hermitian=True)
        contrasts = one_side - one_side @ information @ rest.T @ inverse @ rest
        are_knots = finder.are_knots[trial.tried]
        n_columns = max(len(set(finder.column_of[1:].tolist()) - {own}), 1)
        n_searches = n_regions * finder.search.request.n_labels
        log_tests = log_choices(trial.cut) + np.log(n_searches * len(finder.columns) * n_columns)
        self.log_p: dict[int, float] = {}
        for j in np.unique(columns[is_tested]).tolist():
            # A slope alone is the more powerful test where only that differs.
            blocks = [columns == j, (columns == j) & ~are_knots][: 1 + are_knots[columns == j].any()]
            self.log_p[j] = min(self._log_p(contrasts[block], log_tests + np.log(len(blocks))) for block in blocks)

    @property
    def p_value(self) -> float:
        return float(np.exp(min([0, *self.log_p.values()])))

    @property
    def differing(self) -> list[int]:
        """The clearest first."""
        return sorted((j for j, own in self.log_p.items() if own < np.log(SIGNIFICANCE)), key=lambda j: self.log_p[j])

    @property
    def evidence(self) -> float:
        """Summed over the columns that differ, so that a cut which explains several differences comes first."""
        if not self.differing:
            return np.log(SIGNIFICANCE) - min(self.log_p.values(), default=np.inf)
        preference = LABEL_PREFERENCE if self.trial.finder.is_label(self.trial.cut.condition.column) else 1.0
        return -preference * sum(self.log_p[j] for j in self.differing)

    @cached_property
    def _changes(self) -> Floats:
        """Of the rows' scores, by each of the trial's coefficients."""
        return self.trial.trial.changes(np.eye(len(self.trial.coef)))

    @cached_property
    def _hc3_residual(self) -> Floats:
        """After the trial, and enlarged for each row's leverage (HC3)."""
        trial = self.trial
        model = trial.model
        values = self._changes[trial.chosen]
        directions = np.linalg.inv(trial.information[np.ix_(trial.chosen, trial.chosen)]) @ values
        leverage = (directions * values).sum(axis=0) * model.curvature / model.objective.count
        leverage += model.degrees / model.totals.n_observations / 2
        return trial.residual_after / np.maximum(1 - leverage, 0.1)

    def _log_p(self, contrasts: Floats, log_tests: float) -> float:
        """By Hotelling's T², whose degrees of freedom are fewer where a few units carry the contrasts."""
        trial = self.trial
        model = trial.model
        sizes, axes = np.linalg.eigh(contrasts @ trial.trial.information @ contrasts.T)
        contrasts = (axes / np.sqrt(np.maximum(sizes, 1e-300))).T[sizes > 1e-3 * model.penalty_unit] @ contrasts
        q = len(contrasts)
        if not q:
            return log_tests
        scores = contrasts @ trial.trial.gradient
        # Separated rows have no residuals and so no sandwich variance. The model-based test must pass too.
        plain = scores @ scores / trial.noise_after
        if _log_chi2_tail(plain, q) + log_tests > 0:
            return _log_chi2_tail(plain, q) + log_tests
        values = contrasts @ self._changes
        by_unit = model.by_unit(values * self._hc3_residual, self.unit)
        of_prior = trial.noise_after * (np.eye(q) - (values * model.curvature) @ values.T)
        robust = scores @ np.linalg.lstsq(by_unit @ by_unit.T + of_prior, scores)[0]
        statistic = max(min(robust, plain), 0.0)
        leverage = np.square(values).sum(axis=0) * model.curvature
        squares = leverage**2 / model.objective.count if self.unit is None else sums_by(self.unit, leverage) ** 2
        freedom = q * (q + 1) / (2 * squares.sum() + 1e-300)  # Pustejovsky and Tipton (2018)
        return _log_chi2_tail(max(freedom - q / 2, 0) * np.log1p(statistic / freedom), q) + log_tests

    @cached_property
    def is_step(self) -> bool:
        """Whether the effects jump at the threshold. If they change smoothly, other rows would put it elsewhere."""
        finder = self.trial.finder
        j = self.trial.cut.condition.column
        trial = self.trial
        of_others = ~np.isin(finder.column_of[trial.tried], [-1, j])
        difference = (np.subtract(*trial.coef.reshape(2, -1)) * of_others) @ trial.values
        values = np.nan_to_num(trial.numbers, nan=trial.cut.condition.threshold)
        ordered = np.sort(values)
        rank = (np.searchsorted(ordered, values) + np.searchsorted(ordered, values, "right")) / len(ordered) - 1
        # Ranks hide how far out the tails lie.
        tails = (values - np.clip(values, *np.quantile(ordered, [0.1, 0.9]))) / ordered.std()
        smooth = [rank, rank**2, rank**3, tails][: len(np.unique(ordered)) - 2]
        shapes = [trial.meets, 1.0, *smooth]
        terms = np.array([*(difference * shape for shape in shapes), trial.meets])
        found = Trial(trial.model, terms, trial.region.members, trial.region.values)
        covariance = np.linalg.pinv(found.information, rcond=1e-9, hermitian=True)
        coef = covariance @ found.gradient
        jump_gain = coef[0] ** 2 / (covariance[0, 0] + 1e-300)
        smooth_gain = coef[2:-1] @ np.linalg.pinv(covariance[2:-1, 2:-1], hermitian=True) @ coef[2:-1]
        # A jump is either significant beside the smooth terms, or explains more than all of them.
        return bool(coef[0] > _LEAST_JUMP and jump_gain > min(9 * trial.noise_after, smooth_gain))


def _log_chi2_tail(statistic: float, degrees: int) -> float:
    """Beyond where the exact one underflows, by its leading term."""
    if statistic < 1000:
        return float(np.log(special.chdtrc(degrees, statistic)))
    return float((degrees / 2 - 1) * np.log(statistic / 2) - statistic / 2 - special.gammaln(degrees / 2))
