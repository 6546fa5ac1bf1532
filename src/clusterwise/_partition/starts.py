"""Choosing among the starts of a search by their error on held rows (Saporta)."""

from dataclasses import replace

import numpy as np

from clusterwise._core import clock
from clusterwise._core.parallel import parallel_map
from clusterwise._core.types import Integers
from clusterwise._partition.report import Setting
from clusterwise._partition.search.heuristics import PartitionSearch
from clusterwise._partition.training_set import TrainingSet
from clusterwise._parts.allocation.memberships import Rule
from clusterwise._parts.splits import Split


def partitions_of_starts(
    training: TrainingSet,
    setting: Setting,
    search: PartitionSearch,
    seconds: float,
    rng: np.random.Generator,
    n_jobs: int | None,
) -> list[Integers]:
    """Each start is searched alone, with its share of the work or of the time."""

    def run(job: tuple[int, np.random.Generator]) -> Integers:
        number, start_rng = job
        alone = replace(search, n_init=1, first_start=number, effort=search.effort / search.n_init)
        return training.search(setting, alone, start_rng, 1, clock.now() + seconds / search.n_init)

    return parallel_map(run, enumerate(rng.spawn(search.n_init)), n_jobs)


def held_error(
    training: TrainingSet, setting: Setting, labels: Integers, folds: list[Split], allocation: str, rule: Rule
) -> float:
    """The local models and the allocation are refitted without each fold, whose rows are predicted from X alone."""
    rng = np.random.default_rng(rule.seed)
    error = 0.0
    for fold in folds:
        if len(np.unique(labels[fold.train])) < setting.n_clusters:
            return np.inf
        part = TrainingSet(
            training.rows[fold.train], training.specification, training.least, training.space, training.shared
        )
        (model,) = part.models(setting, labels[fold.train], [allocation], rule, rng)
        held = training.rows[fold.test]
        residuals = (held.Y - model.predict(held.X).reshape(held.Y.shape)) * training.target_scaling.factor
        error += float(held.weight @ (residuals**2).sum(axis=1))
    return error
