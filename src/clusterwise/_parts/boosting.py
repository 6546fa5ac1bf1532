"""Boosted trees from LightGBM, as a smoother of steps and interactions. They are kept as arrays of our own."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from clusterwise._core.arrays import snapped
from clusterwise._core.parallel import stop_if_abandoned
from clusterwise._core.types import Floats, Integers
from clusterwise._parts.smoothing import Points, best_of
from clusterwise._parts.splits import Split
from clusterwise._parts.trees import Trees, binned
from clusterwise.exceptions import InputError

_MOST_EDGES = 254  # a bin is a byte
_FEWEST_EDGES = 31
_ALL_EDGES = 3000  # of all the features together: a tree costs as much as they are many
_TREES_PER_CHECK = 10  # or a fifth more, if those are more
_PRIOR_ROWS = 3  # a leaf is shrunk as if it had this many more rows with nothing to learn
_SHARE_OF_FEATURES = 0.35  # that each split may use, which makes the trees differ more
OPENMP_REMEDY = "install the system's OpenMP library (apt install libgomp1, dnf install libgomp or brew install libomp)"


@dataclass(frozen=True)
class Boosting:
    """Each tree sees a `row_share` of the rows. With 5 `least_rows` or more, no leaf stands for a row or two."""

    rate: float
    most_trees: int = 300
    n_leaves: int = 56
    least_rows: int = 5
    row_share: float = 1.0


class Grower:
    """Boosts on any part of some points, from any start. `signs` are the features' monotone constraints."""

    def __init__(self, boosting: Boosting, points: Points, rng: np.random.Generator, signs: Sequence[int] = ()) -> None:
        try:
            import lightgbm  # only here, so that predicting does without it
        except (ImportError, OSError) as error:
            raise InputError(
                f"The correction needs LightGBM, which did not load ({str(error).splitlines()[0]}); {OPENMP_REMEDY}, "
                "or fit the readable model alone with correction=None (--correction none)."
            ) from None
        self._booster = lightgbm.Booster
        self._boosting = boosting
        self._points = points
        most_edges = int(np.clip(_ALL_EDGES // points.F.shape[1], _FEWEST_EDGES, _MOST_EDGES))
        self._edges = tuple(_edges(column, most_edges) for column in points.F.T)
        self._settings = _settings(boosting, points, signs, int(rng.integers(2**31)))
        # LightGBM then finds one bin for each of ours.
        self._bins = np.ascontiguousarray(binned(points.F, self._edges).T, dtype=np.float32)
        y = snapped(points.y) if points.loss.is_quadratic else points.y
        self._everything = lightgbm.Dataset(self._bins, y, weight=snapped(points.weight) + 1e-6, params=self._settings)
        self._everything.construct()  # before any threads share it

    def stopped_early(self, fold: Split, start: Floats) -> tuple[Trees, Floats]:
        """As many trees as suit the fold's held-out rows, and what they add to those rows' `start`."""
        held = replace(self._points, start=start)[fold.test]
        booster, bins = self._started(fold.train, start), self._bins[fold.test]

        def stages() -> Iterator[tuple[int, Floats]]:
            n_trees, added = 0, np.zeros(len(fold.test))
            yield n_trees, added
            while n_more := min(max(n_trees // 5, _TREES_PER_CHECK), self._boosting.most_trees - n_trees):
                n_before = booster.current_iteration()  # fewer than were asked for, once no split is left
                added = added + _grown(booster, n_more).predict(bins, n_before, raw_score=True, num_threads=1)
                n_trees += n_more
                yield n_trees, added

        n_trees, added = best_of(stages(), lambda stage: held.deviances(stage[1]).sum())
        return _as_arrays(booster, n_trees, self._edges), added

    def grow(self, start: Floats, n_trees: int) -> Trees:
        """On all the points."""
        return _as_arrays(_grown(self._started(np.arange(len(start)), start), n_trees), n_trees, self._edges)

    def _started(self, members: Integers, start: Floats) -> Any:
        part = self._everything.subset(members.tolist()).construct().set_init_score(snapped(start[members]))
        return self._booster(self._settings, part)


def _grown(booster: Any, n_trees: int) -> Any:
    for _ in range(n_trees):
        stop_if_abandoned()
        booster.update()
    return booster


def _settings(boosting: Boosting, points: Points, signs: Sequence[int], seed: int) -> dict[str, Any]:
    loss = points.loss
    curvature = float(loss.derivatives(points.y, points.start)[1].mean())
    of_amounts = "gamma" if loss.power == 2 else "tweedie"
    return {
        "objective": "regression" if loss.is_gaussian else "cross_entropy" if loss.is_binomial else of_amounts,
        "tweedie_variance_power": loss.power if 1 <= loss.power < 2 else None,
        "learning_rate": boosting.rate,
        "num_leaves": boosting.n_leaves,
        "min_data_in_leaf": boosting.least_rows,
        "lambda_l2": _PRIOR_ROWS * curvature,
        "max_delta_step": 0 if loss.is_quadratic else 2,
        "feature_fraction_bynode": _SHARE_OF_FEATURES,
        "bagging_fraction": boosting.row_share,
        "bagging_freq": 1,
        "monotone_constraints": list(signs) if any(signs) else None,
        "min_data_in_bin": 1,
        "feature_pre_filter": False,
        "boost_from_average": False,
        "seed": seed,
        "num_threads": 1,
        "deterministic": True,
        "force_col_wise": True,
        "verbose": -1,
    }


def _edges(column: Floats, most: int) -> Floats:
    ordered = np.sort(snapped(column[:: 1 + len(column) // 100_000])).astype(float)
    distinct = np.unique(ordered)
    at = np.arange(len(distinct) - 1)
    if len(distinct) > most:
        at = np.intersect1d(np.searchsorted(distinct, ordered[np.linspace(0, len(ordered) - 1, most).astype(int)]), at)
    # Off the midpoint, where a value that training lacked would sit on the edge itself.
    return distinct[at] + 0.4937 * (distinct[at + 1] - distinct[at])


def _as_arrays(booster: Any, n_trees: int, edges: tuple[Floats, ...]) -> Trees:
    """In LightGBM's text, split k has the children `left_child[k]` and `right_child[k]`, where ~c is leaf c."""
    blocks = booster.model_to_string().partition("end of trees")[0].split("Tree=")[1 : n_trees + 1]
    shape = len(blocks), 2 * booster.params["num_leaves"] - 1
    feature, value = np.zeros(shape, np.int16), np.zeros(shape, np.float32)
    threshold, child = np.zeros((2, *shape), np.uint8)
    for tree, block in enumerate(blocks):
        lines = dict(line.split("=") for line in block.splitlines()[1:] if line)
        children = np.array([lines["left_child"].split(), lines["right_child"].split()], dtype=np.int64).T.ravel()
        held = np.append(0 if len(children) else ~0, children)  # what each of our nodes holds
        inner, outer = np.flatnonzero(held >= 0), np.flatnonzero(held < 0)
        feature[tree, inner] = np.array(lines["split_feature"].split(), dtype=np.int64)[held[inner]]
        threshold[tree, inner] = np.array(lines["threshold"].split(), dtype=float)[held[inner]]
        child[tree, inner] = 2 * held[inner] + 1
        value[tree, outer] = np.array(lines["leaf_value"].split(), dtype=float)[~held[outer]]
    return Trees(edges, feature, threshold, child, value)
