"""A smooth estimate of the effect, for decisions where it changes gradually: an R-learner (Nie and Wager, 2021).

Effects are far noisier than targets, so every column's curve is shrunk by empirical Bayes and none is simply selected.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import softmax

from clusterwise._core.types import Floats, Integers
from clusterwise._core.weighted import sums_by
from clusterwise._data.schema import LEAST_POOL
from clusterwise._effect.evidence import TINY, EffectScore
from clusterwise._parts.cuts import Grid
from clusterwise._parts.features import LevelFeature, NumberFeature
from clusterwise._parts.level_effects import level_means

N_BINS = 20
_ROUNDS = 2  # of backfitting
_LENGTHS = (0.25, 0.6, 2.0)  # of a curve's Gaussian process prior, as shares of the rows
_SIGNALS = np.geomspace(2, 2e5, 16)  # a curve's prior variance, over the squared error of the overall effect
_LEAST_POSTERIOR = 0.2  # a column's posterior inclusion probability, for it to be kept


@dataclass(frozen=True)
class SmoothEffect:
    """The `mean`, the `curves`, and their products in pairs times one `interaction` coefficient (Tukey, 1949).

    It has this `share` in a row's effect, and the row's segment has the rest.
    """

    mean: float
    curves: tuple[NumberFeature | LevelFeature, ...]
    interaction: float = 0.0
    share: float = 0.0

    def __call__(self, X: Floats) -> Floats:
        total, products = self._sums(X)
        return self.mean + total + self.interaction * products

    def _sums(self, X: Floats) -> tuple[Floats, Floats]:
        total, products = np.zeros((2, len(X)))
        for curve in self.curves:
            heights = curve(X)
            products += total * heights
            total += heights
        return total, products

    @classmethod
    def fit(cls, X: Floats, grid: Grid, arm: EffectScore, members: Integers) -> "SmoothEffect":
        """To the `members` among the rows of X."""
        X, information, scores = X[members], arm.information[members], arm.scores(members)
        whole = information.sum() + TINY
        noise = scores**2 @ (1 / arm.count[members]) / whole
        trend = cls(arm.slope(members), ())
        if noise <= 0:
            return trend
        curves: dict[int, NumberFeature | LevelFeature] = {}
        for j in _ROUNDS * list(grid.bins):
            if j in curves:
                scores = scores + information * curves.pop(j)(X)
            bins = grid.bins[j][members]
            precision, totals = (sums_by(bins, each / noise, grid.n_bins[j]) for each in (information, scores))
            heights = _posterior_mean(precision, totals, is_ordered=j in grid.edges)
            if heights is None:
                continue
            if j in grid.edges:
                # A saved knot must not be one row's value.
                filled = np.flatnonzero(np.bincount(bins, minlength=len(heights))[:-1] >= LEAST_POOL)
                if not len(filled):
                    continue
                knots = level_means(np.nan_to_num(X[:, j]), bins, np.ones(len(X)))[filled]
                curves[j] = NumberFeature(j, knots, heights[filled], float(heights[-1]))
            else:
                curves[j] = LevelFeature(j, heights, is_score=True)
            scores = scores - information * curves[j](X)
        trend = replace(trend, mean=float(trend.mean + scores.sum() / whole), curves=tuple(curves.values()))
        products = trend._sums(X)[1]
        centre = information @ products / whole
        spread, total = information @ (products - centre) ** 2, scores @ (products - centre)
        if total**2 <= noise * spread:
            return trend
        interaction = float(total / spread - noise / total)  # least squares, shrunk by empirical Bayes
        return replace(trend, mean=float(trend.mean - interaction * centre), interaction=interaction)


def _posterior_mean(precision: Floats, totals: Floats, is_ordered: bool) -> Floats | None:
    """Of each bin's height, averaged over the priors. It is None if the column's inclusion probability is low.

    A bin's estimate is its total over its precision. Levels, and the last bin of missing values, are independent.
    """
    shares, root = precision / precision.sum(), np.sqrt(precision)
    standardised = (totals - shares * totals.sum()) / (root + 1e-150)
    means, evidences = [], []
    for length in _LENGTHS if is_ordered else (0.0,):
        sizes, vectors = shares, None
        if is_ordered:
            place = np.cumsum(shares) - shares / 2
            kernel = np.exp(-(((place[:, None] - place) / length) ** 2) / 2)
            kernel[-1, :-1] = kernel[:-1, -1] = 0
            centring = np.eye(len(shares)) - shares
            kernel = centring @ kernel @ centring.T
            sizes, vectors = np.linalg.eigh(kernel * np.sqrt(np.outer(shares, shares)))
        rotated = standardised if vectors is None else vectors.T @ standardised
        ratios = np.outer(_SIGNALS, np.maximum(sizes, 0) / (sizes.sum() + TINY))
        evidences.append((rotated**2 * ratios / (1 + ratios) - np.log1p(ratios)).sum(axis=1) / 2)
        shrunk = rotated * ratios / (1 + ratios)
        means.append(shrunk if vectors is None else shrunk @ vectors.T)
    evidence = np.concatenate(evidences)
    # Before the data, a column is as likely to matter as not.
    posterior = softmax(np.append(evidence - np.log(len(evidence)), 0))[:-1]
    if posterior.sum() < _LEAST_POSTERIOR:
        return None
    return np.divide(posterior @ np.concatenate(means), root, out=np.zeros(len(root)), where=root > 1e-9 * root.max())
