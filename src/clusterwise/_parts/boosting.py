"""Boosted trees from LightGBM, as a smoother of steps and interactions. They are kept as arrays of our own."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from clusterwise._core.arrays import snapped
from clusterwise._core.parallel import stop_if_abandoned
from clusterwise._core.types import Floats, Integers
from clusterwise._parts.loss import LEAST_MEAN, Loss
from clusterwise._parts.smoothing import Points, best_of
from clusterwise._parts.splits import Split
from clusterwise._parts.trees import Trees, binned
from clusterwise.exceptions import InputError

_MOST_EDGES = 254  # a bin is a byte
_FEWEST_EDGES = 31
_ALL_EDGES = 3000  # of all the features together: a tree costs as much as they are many
_PRIOR_ROWS = 3  # a leaf is shrunk as if it had this many more rows with nothing to learn
_SHARE_OF_FEATURES = 0.35  # that each split may use, which makes the trees differ more


OPENMP_REMEDY = "install the system's OpenMP library (apt install libgomp1, dnf install libgomp or brew install libomp)"


class NoBoosting(InputError):
    """LightGBM cannot run on this machine."""


@dataclass(frozen=True)
class Boosting:
    """Each tree sees a `row_share` of the rows. With 5 `least_rows` or more, no leaf stands for a row or two."""

    rate: float
    most_trees: int = 300
    n_leaves: int = 56
    least_rows: int = 5
    row_share: float = 1.0


def _library() -> Any:
    """Imported only here, so that predicting does without it."""
    try:
        import lightgbm
    except (ImportError, OSError) as error:
        raise NoBoosting(
            f"The correction needs LightGBM, which did not load ({str(error).splitlines()[0]}); {OPENMP_REMEDY}, "
            "or fit the readable model alone with correction=None (--correction none)."
        ) from None
    return lightgbm


class Grower:
    """Boosts on any part of some points, from any start. `signs` are the features' monotone constraints."""

    def __init__(self, boosting: Boosting, points: Points, rng: np.random.Generator, signs: Sequence[int] = ()) -> None:
        self._lightgbm = lightgbm = _library()
        self._boosting = boosting
        self._points = points
        most_edges = int(np.clip(_ALL_EDGES // points.F.shape[1], _FEWEST_EDGES, _MOST_EDGES))
        self._edges = tuple(_edges(column, most_edges) for column in points.F.T)
        self._settings = _settings(boosting, points, signs, int(rng.integers(2**31)))
        # LightGBM then finds one bin for each of ours.
        self._everything: Any = lightgbm.Dataset(
            np.ascontiguousarray(binned(points.F, self._edges).T, dtype=np.float32),
            label=snapped(points.y) if points.loss.is_quadratic else points.y,
            weight=snapped(points.weight) + 1e-6,
            params=self._settings,
        ).construct()

    def stopped_early(self, fold: Split, start: Floats) -> tuple[Trees, Floats]:
        """As many trees as suit the fold's held-out rows, and the scores that those rows then get."""
        booster = self._lightgbm.Booster(self._settings, self._part(fold.train, start))
        booster.add_valid(self._part(fold.test, start), "held")
        held = self._points[fold.test]

        def stages() -> Iterator[tuple[int, Floats]]:
            n_trees = 0
            yield n_trees, start[fold.test]
            while n_more := min(max(n_trees // 5, 10), self._boosting.most_trees - n_trees):
                n_trees += n_more
                yield n_trees, self._held_scores(_grown(booster, n_more))

        n_trees, scores = best_of(stages(), lambda stage: held.deviances(stage[1] - held.start).sum())
        return self._trees(booster, n_trees), scores

    def grow(self, start: Floats, n_trees: int) -> Trees:
        """On all the points."""
        booster = self._lightgbm.Booster(self._settings, self._part(np.arange(len(start)), start))
        return self._trees(_grown(booster, n_trees), n_trees)

    def _trees(self, booster: Any, n_trees: int) -> Trees:
        return _as_arrays(booster.model_to_string(n_trees) if n_trees else "", self._edges, self._boosting.n_leaves)

    def _part(self, members: Integers, start: Floats) -> Any:
        return self._everything.subset(members).construct().set_init_score(snapped(start[members]))

    def _held_scores(self, booster: Any) -> Floats:
        # LightGBM shows its running predictions only to a measure.
        means = booster.eval_valid(lambda shown, _: ("", shown.copy(), False))[0][2]
        loss = self._points.loss
        return loss.link(np.clip(means, LEAST_MEAN, 1 - LEAST_MEAN) if loss.is_binomial else means)


def _grown(booster: Any, n_trees: int) -> Any:
    for _ in range(n_trees):
        stop_if_abandoned()
        booster.update()
    return booster


def _settings(boosting: Boosting, points: Points, signs: Sequence[int], seed: int) -> dict[str, Any]:
    curvature = float(points.loss.derivatives(points.y, points.start)[1].mean())
    return {
        **_objective(points.loss),
        "learning_rate": boosting.rate,
        "num_leaves": boosting.n_leaves,
        "min_data_in_leaf": boosting.least_rows,
        "lambda_l2": _PRIOR_ROWS * curvature,
        "max_delta_step": 0 if points.loss.is_quadratic else 2,
        "feature_fraction_bynode": _SHARE_OF_FEATURES,
        "bagging_fraction": boosting.row_share,
        "bagging_freq": 1,
        "monotone_constraints": list(signs) if any(signs) else None,
        "min_data_in_bin": 1,
        "feature_pre_filter": False,
        "boost_from_average": False,
        "metric": "none",
        "seed": seed,
        "num_threads": 1,
        "deterministic": True,
        "force_col_wise": True,
        "verbose": -1,
    }


def _objective(loss: Loss) -> dict[str, Any]:
    if loss.is_gaussian:
        return {"objective": "regression"}
    if loss.is_binomial:
        return {"objective": "cross_entropy"}
    if loss.power == 2:
        return {"objective": "gamma"}
    return {"objective": "tweedie", "tweedie_variance_power": loss.power}


def _edges(column: Floats, most: int) -> Floats:
    ordered = np.sort(snapped(column[:: 1 + len(column) // 100_000])).astype(float)
    distinct = np.unique(ordered)
    at = np.arange(len(distinct) - 1)
    if len(distinct) > most:
        at = np.intersect1d(np.searchsorted(distinct, ordered[np.linspace(0, len(ordered) - 1, most).astype(int)]), at)
    # Off the midpoint, where a value that training lacked would sit on the edge itself.
    return distinct[at] + 0.4937 * (distinct[at + 1] - distinct[at])


def _as_arrays(text: str, edges: tuple[Floats, ...], n_leaves: int) -> Trees:
    """In LightGBM's text, split k has the children `left_child[k]` and `right_child[k]`, where ~c is leaf c."""
    blocks = text.partition("end of trees")[0].split("Tree=")[1:]
    shape = len(blocks), 2 * n_leaves - 1
    feature = np.zeros(shape, np.int16)
    threshold = np.zeros(shape, np.uint8)
    child = np.zeros(shape, np.uint8)
    value = np.zeros(shape, np.float32)
    for tree, block in enumerate(blocks):
        lines = dict(line.split("=") for line in block.splitlines()[1:] if line)
        leaves = np.array(lines["leaf_value"].split(), dtype=float)
        children = np.array([lines["left_child"].split(), lines["right_child"].split()], dtype=np.int64).T.ravel()
        held = np.append(0 if len(children) else ~0, children)  # what each of our nodes holds
        is_split = held >= 0
        nodes = np.arange(len(held))
        feature[tree, nodes[is_split]] = np.array(lines["split_feature"].split(), dtype=np.int64)[held[is_split]]
        threshold[tree, nodes[is_split]] = np.array(lines["threshold"].split(), dtype=float)[held[is_split]]
        child[tree, nodes[is_split]] = 2 * held[is_split] + 1
        value[tree, nodes[~is_split]] = leaves[~held[~is_split]]
    return Trees(edges, feature, threshold, child, value)
