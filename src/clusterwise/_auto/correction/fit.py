"""Fitting the correction: a network is blended with the readable model, and trees are boosted from there.

Trials on part of the rows show how long to train, and how much of each stage to take. Their networks are then carried
on to all the rows, and the trees are grown again. The settings were chosen on the benchmarks' development tables.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from clusterwise._auto.correction.model import Correction, CorrectionInputs, Network, Part
from clusterwise._auto.readable import Readable
from clusterwise._auto.request import Request
from clusterwise._auto.search.finishing import NEARLY_EXACT
from clusterwise._auto.terms import Curve, Source, Term
from clusterwise._core.arrays import with_ones
from clusterwise._core.parallel import parallel_map
from clusterwise._core.types import Floats
from clusterwise._core.weighted import mean_square
from clusterwise._data.calendar import calendar_parts
from clusterwise._data.rows import QUICK_SAMPLE, Rows
from clusterwise._parts.boosting import Boosting, Grower
from clusterwise._parts.bounds import Bounds
from clusterwise._parts.choice import advantage
from clusterwise._parts.features import Features, NumberFeature
from clusterwise._parts.linear import ridge_solve
from clusterwise._parts.links import IDENTITY, LOG
from clusterwise._parts.smoothing import LEAST_INFORMATIVE, Points, best_of, count_informative
from clusterwise._parts.splits import Split, splits
from clusterwise._parts.trees import Trees

# Shares of the deviance that leave nothing to correct.
_EXACT = 1e-10
_ALL_BUT_CERTAIN = 0.02
_MOST_ROWS_IN_FIFTHS = 6000  # and as many folds are held out as one fold of that many rows holds
_ALIKE = 0.75  # another fit's trial is reused if its rows and its unexplained deviance are within this ratio
_HEAVY_TAIL = 5.0  # standard deviations
_NOISY = 0.2  # of the deviance. With more left few trees are grown, so each can afford a smaller step on fewer rows
_ROWS_PER_LEAF = 40
_SCREENING = Boosting(rate=0.15, most_trees=40, n_leaves=16, least_rows=10)
_MOST_FEATURES = 48
_SCREENED_CELLS = 1_000_000
_STEPS = 900  # for up to 4,000 rows; beyond that, the steps grow as the fourth root of the rows
_ANNEALING = 0.5  # of the steps that a trial took, for which its network goes on
_DECAYS = ([500, 1200], [0.4, 0.07])  # of the weights, by the informative rows: few need a much stronger prior
_SHARES = np.linspace(0, 1, 11)
_LEAST_ADVANTAGE = 1.0  # standard errors; it is low because the readable model was fitted to the held-out rows too
# The trees start from this share of the blend, which has fitted their rows too well to leave them much to learn.
_START_SHARE = 0.85


@dataclass(frozen=True)
class Effort:
    """`work` multiplies the network's steps and the number of trees."""

    work: float
    most_rows: int
    n_members: int
    most_folds: int
    regrows: bool = True

    @property
    def for_validation(self) -> "Effort":
        """The same parts, with less averaging and the trial's own trees. Its error is then a little cautious."""
        return replace(self, n_members=1, most_folds=1, regrows=False)


@dataclass(frozen=True)
class TrialFit:
    """A `network` and `trees` that were stopped early, beside a readable model that left `unexplained` of the deviance.

    It trained on `n_rows`. The `held` points have as features their scores under that model, the network and the trees.
    """

    inputs: CorrectionInputs
    unexplained: float
    n_rows: int
    network: Network
    n_steps: int
    trees: Trees
    held: Points


def fit_correction(
    rows: Rows,
    model: Readable,
    optimism: Floats,
    request: Request,
    effort: Effort,
    rng: np.random.Generator,
    earlier: Sequence[TrialFit] = (),
    n_jobs: int | None = 1,
) -> tuple[Correction | None, list[TrialFit]]:
    """The correction, or None if it does not beat the readable model on held-out rows, and its trials.

    `earlier` trials, from fits to most of these rows, take the place of new ones.
    """
    scores = model.score_bounds(model.score(rows.X) - optimism)
    loss = model.loss
    mean = float(np.average(rows.y, weights=rows.weight))
    left, total = (rows.weight @ loss.deviance(rows.y, each) for each in (model.mean(scores), np.full(len(rows), mean)))
    unexplained = float(left / total)
    if unexplained < (_ALL_BUT_CERTAIN if loss.is_binomial else _EXACT):
        return None, []
    given = model.given.score(rows.X)
    edges, span = _reach(rows, model, scores - given, is_nearly_exact=unexplained < NEARLY_EXACT)
    used = rows.sample_positions(effort.most_rows, rng)
    rows = replace(rows, cv=None)[used]
    n_folds = 5 if len(rows) < _MOST_ROWS_IN_FIFTHS else 10
    folds = splits(rows, _MOST_ROWS_IN_FIFTHS / n_folds * effort.work, rng, n_folds)[: effort.most_folds]
    if sum(count_informative(rows.y[fold.test], request.family) for fold in folds) < LEAST_INFORMATIVE:
        return None, []

    centre = float(loss.link(np.array(mean)))
    scale = float(np.sqrt(mean_square(rows.y - mean, rows.weight))) if loss.link == IDENTITY else 1.0
    y = (rows.y - mean) / scale if loss.link == IDENTITY else rows.y / (mean if loss.link == LOG else 1)
    # The given terms are an offset, which no part may change.
    offset = (given[used] - given.mean()) / scale
    start = offset + (centre if loss.is_binomial else 0.0)
    base = (scores[used] - centre) / scale - offset
    inputs = _fit_inputs(rows, request, model)
    points = Points(inputs.features.cross_fitted(inputs(rows.X), rows, rng), y, rows.relative_weight, start, loss)
    inputs, points = _screened(inputs, points, start + _START_SHARE * base, rng)
    signs = [request.monotone.get(each.column, 0) * isinstance(each, NumberFeature) for each in inputs.features.parts]
    grower = Grower(_boosting(len(rows), unexplained, effort.work), points, rng, signs + [0] * len(inputs.calendar))
    stages = _Stages(inputs, points, base, unexplained, grower, request, effort)

    alike = [
        replace(trial, network=_transferred(trial, inputs, rows.sample(QUICK_SAMPLE, rng).X))
        for trial in earlier[: effort.most_folds]
        if trial.held.loss == loss
        and trial.n_rows > _ALIKE * len(folds[0].train)
        and _ALIKE < trial.unexplained / unexplained < 1 / _ALIKE
    ]
    tasks = list(zip(folds, rng.spawn(len(folds)), strict=True))[len(alike) :]
    trials = alike + parallel_map(lambda task: stages.tried(*task), tasks, n_jobs, local=True)
    kept, parts = stages.parts(trials, rng, n_jobs)
    span = Bounds(*(None if end is None else end - model.intercept for end in (span.low, span.high)))
    shift = (1 - kept) * (centre - given.mean() - model.intercept)
    return Correction(inputs, edges, span, scale, kept, tuple(parts), shift) if parts else None, trials


def _fit_inputs(rows: Rows, request: Request, readable: Readable) -> CorrectionInputs:
    """Of the words, only those that the readable model found to matter."""
    useful = {j for term in readable.terms for j in term.columns}
    unwanted = request.given | (request.extracts.keys() - useful)
    columns = [j for j in range(rows.X.shape[1]) if j not in unwanted]
    calendar = []
    for j in request.dates:
        for part in () if j in request.constrained else calendar_parts(rows.X[:, j]):
            values = Source(j, part)(rows.X)
            ends = np.array([np.nanmin(values), np.nanmax(values)])
            calendar.append(Term(Curve(Source(j, part), ends), np.sqrt(3) * np.array([-1.0, 1.0])))
    return CorrectionInputs(Features.fit(rows, columns), tuple(calendar))


def _screened(
    inputs: CorrectionInputs, points: Points, start: Floats, rng: np.random.Generator
) -> tuple[CorrectionInputs, Points]:
    """Of very many features, those that a short run of boosting from that `start` splits on most."""
    n_features = len(inputs.features)
    if n_features <= _MOST_FEATURES:
        return inputs, points
    some = np.sort(rng.permutation(len(points.y))[: max(_SCREENED_CELLS // n_features, QUICK_SAMPLE)])
    sample = replace(points, F=points.F[:, :n_features])[some]
    trees = Grower(_SCREENING, sample, rng).grow(start[some], _SCREENING.most_trees)
    uses = np.bincount(trees.feature[trees.child > 0], minlength=n_features)
    kept = np.sort(np.argsort(-uses, kind="stable")[:_MOST_FEATURES])
    F = np.hstack([points.F[:, kept], points.F[:, n_features:]])
    return replace(inputs, features=inputs.features[kept]), replace(points, F=F)


def _boosting(n_rows: int, unexplained: float, work: float) -> Boosting:
    usual = Boosting(rate=0.1, row_share=0.7) if unexplained > _NOISY else Boosting(rate=0.13)
    n_leaves = int(np.clip(n_rows // _ROWS_PER_LEAF, 6, usual.n_leaves))
    return replace(usual, rate=usual.rate / work**0.5, most_trees=int(usual.most_trees * work), n_leaves=n_leaves)


def _transferred(trial: TrialFit, inputs: CorrectionInputs, X: Floats) -> Network:
    """Adapt a trial's network to slightly different inputs, by regressing its own inputs on them."""
    new, old = with_ones(inputs(X)), with_ones(trial.inputs(X))
    first, *others = trial.network.weights
    return Network(((ridge_solve(new.T @ new, new.T @ old, penalty=1.0) @ first).astype(np.float32), *others))


def _reach(rows: Rows, model: Readable, scores: Floats, is_nearly_exact: bool) -> tuple[Floats, Bounds]:
    """The edges (2, p) beyond which the readable trend carries on, and the span of the scores within them.

    Far out in a heavy tail a trend is a guess, and several such guesses add up. So unless the readable model is all but
    exact, a heavy tail has no edge, and a score may not pass those of the training rows.
    """
    edges = np.array([np.fmin.reduce(rows.X), np.fmax.reduce(rows.X)])
    is_open = (rows.n_levels > 0) | np.isnan(edges)
    is_open[:, list(model.forms)] = True
    span = Bounds() if model.forms else model.score_bounds
    for j in () if is_nearly_exact else np.flatnonzero(~is_open[0]):
        is_open[:, j] = np.abs(edges[:, j] - np.nanmean(rows.X[:, j])) > _HEAVY_TAIL * np.nanstd(rows.X[:, j])
        if is_open[:, j].any():
            span = Bounds(float(scores.min()), float(scores.max()))
    # Only a trend needs its edges. Those of a column of codes would put two people's codes in the model file.
    is_open |= ~np.isin(np.arange(len(edges.T)), [term.columns[0] for term in model.trends])
    return np.where(is_open, [[-np.inf], [np.inf]], edges), span


@dataclass(frozen=True)
class _Stages:
    """`base` is the readable score of the `points`, less their start."""

    inputs: CorrectionInputs
    points: Points
    base: Floats
    unexplained: float
    grower: Grower
    request: Request
    effort: Effort

    def tried(self, fold: Split, rng: np.random.Generator) -> TrialFit:
        held = self.points[fold.test]
        network, n_steps = Network.untrained(held.F.shape[1], rng), 0
        smooth = self.base
        if not self.request.monotone:  # a network cannot be held to that
            rates = np.ones(int(self.effort.work * _STEPS * max(len(smooth) / 4000, 1) ** 0.25))
            stages = self._train(network, self.points[fold.train], rates, rng)
            network, n_steps = best_of(stages, lambda stage: held.deviances(stage[0].predict(held.F)).sum())
            smooth = network.predict(self.points.F)
        blend = self.base + self._best_share(held, self.base[fold.test], smooth[fold.test]) * (smooth - self.base)
        trees, added = self.grower.stopped_early(fold, self.points.start + _START_SHARE * blend)
        scores = np.column_stack([self.base[fold.test], smooth[fold.test], _START_SHARE * blend[fold.test] + added])
        return TrialFit(
            self.inputs, self.unexplained, len(fold.train), network, n_steps, trees, replace(held, F=scores)
        )

    def parts(
        self, trials: Sequence[TrialFit], rng: np.random.Generator, n_jobs: int | None
    ) -> tuple[float, list[Part]]:
        """The share of the readable score that is kept, and the parts. There are none unless they clearly help."""
        held = Points.joined([trial.held for trial in trials])
        alone, smooth, boosted = held.F.T
        of_network = self._best_share(held, alone, smooth)
        blend = alone + of_network * (smooth - alone)
        # The rows that the trials did not train on allow as large a share of further steps and trees.
        more = 2 - float(np.mean([trial.n_rows for trial in trials])) / len(self.base)
        n_trees = round(more * np.mean([len(trial.trees.value) for trial in trials]))
        of_trees = self._best_share(held, blend, boosted) if n_trees else 0.0
        # By the loss that was fitted, as a few large targets would decide a squared error.
        deviances = held.deviances(blend + of_trees * (boosted - blend))
        if advantage(deviances, held.deviances(alone), np.ones(len(alone))) < _LEAST_ADVANTAGE:
            return 1.0, []
        of_blend = 1 - of_trees + of_trees * _START_SHARE
        starts = [(trial.network, _ANNEALING * trial.n_steps) for trial in trials] if of_network else []
        while 0 < len(starts) < self.effort.n_members:
            starts.append((Network.untrained(self.points.F.shape[1], rng), trials[0].n_steps))
        tasks = [(network, more * n, own) for (network, n), own in zip(starts, rng.spawn(len(starts)), strict=True)]
        networks = parallel_map(lambda task: self._annealed(*task), tasks, n_jobs, local=True)
        parts = [Part("network", of_blend * of_network, tuple(networks))] if networks else []
        kept = of_blend * (1 - of_network)
        if of_trees and self.effort.regrows:
            blend = (kept * self.base + sum(part(self.points.F) for part in parts)) / of_blend
            trees = self.grower.grow(self.points.start + _START_SHARE * blend, n_trees)
            parts.append(Part("trees", of_trees, (trees,)))
        elif of_trees:
            parts.append(Part("trees", of_trees, tuple(trial.trees for trial in trials)))
        return kept, parts

    def _annealed(self, network: Network, n_steps: float, rng: np.random.Generator) -> Network:
        """Trained on all the points, at a rate that falls to 0."""
        return [*self._train(network, self.points, np.linspace(1, 0, round(n_steps) + 1), rng)][-1][0]

    def _train(
        self, start: Network, points: Points, rates: Floats, rng: np.random.Generator
    ) -> Iterator[tuple[Network, int]]:
        from clusterwise._auto.correction.training import train  # only here, so that predicting does without numba

        decay = np.interp(count_informative(self.points.y, points.loss), *_DECAYS)
        return train(start, points, rates, float(decay), rng)

    def _best_share(self, held: Points, old: Floats, new: Floats) -> float:
        """How far to go from the old scores to the new, by the loss that the user asked for."""
        held = replace(held, loss=replace(self.request.family, link=held.loss.link))
        return round(float(min(_SHARES, key=lambda share: held.deviances(old + share * (new - old)).sum())), 1)
