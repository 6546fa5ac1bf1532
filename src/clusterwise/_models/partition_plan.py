"""Choosing a partition's settings by cross-validated prediction from X alone, and then fitting it."""

import logging
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from itertools import product
from typing import Any

import numpy as np
from sklearn.metrics import adjusted_rand_score

from clusterwise._core.parallel import parallel_map
from clusterwise._core.types import Floats, Integers
from clusterwise._data.rows import Rows
from clusterwise._models.allocated import Rule, recognition, recognition_notes
from clusterwise._models.model import Constant
from clusterwise._models.partitioned import Partitioned, Setting, Workbench, training_report
from clusterwise._models.recipes import Recipe
from clusterwise._search.exact import prove
from clusterwise._search.partition import PartitionSearch
from clusterwise._selection.choice import advantage, simplest_that_does_as_well
from clusterwise._selection.splits import Split, splits
from clusterwise.exceptions import InputError

log = logging.getLogger("clusterwise")

_SELECTION_ROWS = 4000
_LEAST_SELECTION_ROWS = 8
_CLEAR_ADVANTAGE = 2.0  # standard errors, for the one allocation that stores training rows
_STABILITY = ((0.8, "stable"), (0.5, "only partly stable"), (-np.inf, "unstable: other rows would give other clusters"))


@dataclass(frozen=True)
class _Trial:
    """One setting on one fold: per allocation, the held rows' losses and memberships; and who fits each row best."""

    losses: list[Floats]
    memberships: list[Floats]
    held_labels: Integers
    train_labels: Integers


@dataclass(frozen=True)
class PartitionPlan:
    recipe: Recipe
    sizes: Sequence[int]
    passes: Sequence[int | None]
    localities: Sequence[float]
    allocations: Sequence[str]
    rule: Rule
    least: int | None
    search: PartitionSearch
    exact_method: str = "auto"
    deadline: float = np.inf
    held_rows: int = 1000
    constant: Constant | None = None

    def lighter(self) -> "PartitionPlan":
        """For a rehearsal, which a small table has five of."""
        method = "vns" if self.search.method == "exact" else self.search.method
        search = replace(self.search, method=method, effort=min(self.search.effort, 1) / 20)
        return replace(self, search=search, deadline=np.inf, held_rows=100)

    def fit(self, rows: Rows, rng: np.random.Generator, n_jobs: int | None) -> Partitioned:
        if self.constant is not None:
            flat = replace(rows, y=np.broadcast_to(np.median(rows.y, axis=0), rows.y.shape))
            model = replace(self, constant=None).fit(flat, rng, 1)
            return replace(model, report=model.report | training_report(model, rows) | self.constant.details())
        bench, tuning = Workbench(rows, self.recipe, self.least), rows.sample(_SELECTION_ROWS, rng)
        counts = self.recipe.component_counts(bench.sample[np.sort(rng.permutation(len(rows))[:_SELECTION_ROWS])], rng)
        sizes = [K for K in self.sizes if bench.carries(K)] or [1]
        settings = [Setting(1, count) for count in self.recipe.single_counts(counts) if 1 in sizes]
        settings += [
            Setting(*each) for each in product([K for K in sizes if K > 1], counts, self.passes, self.localities)
        ]
        enough = len(rows) >= _LEAST_SELECTION_ROWS and (len(settings) > 1 or sizes != [1])
        folds = splits(tuning, self.held_rows, rng) if enough else []
        trials = self._trials(tuning, folds, settings, rng, n_jobs)
        held = tuning[np.concatenate([fold.test for fold in folds])] if folds else tuning
        chosen, allocation, curve = self._choose(settings, trials, held, bench) if folds else (0, 0, [])
        setting, bench = settings[chosen], bench.with_components(settings[chosen].n_components)
        labels, report = self._partition(bench, setting, rng, n_jobs)
        if np.bincount(labels).min() < (self.least or 0) and setting.n_clusters > 1:
            raise InputError(
                f"The groups cannot make {setting.n_clusters} clusters of {self.least} rows; ask for fewer."
            )
        (model,) = bench.models(setting, labels, [self.allocations[allocation]], self.rule, rng)
        report |= {**training_report(model, rows), **asdict(setting), "selection": curve}
        report |= {"search": self.search.method, "allocation": self.allocations[allocation], "rule": self.rule.name}
        report |= {"stability": None, "recognition": None}
        if folds and setting.n_clusters > 1:
            report |= _diagnosis(model, tuning, folds, trials[chosen], allocation, held, tuning is rows)
        return replace(model, report={**report, "notes": _notes(report, len(sizes) > 1)})

    def _partition(
        self, bench: Workbench, setting: Setting, rng: np.random.Generator, n_jobs: int | None
    ) -> tuple[Integers, dict[str, Any]]:
        if self.search.method != "exact":
            return bench.search(setting, self.search, rng, n_jobs, self.deadline), {}
        labels = bench.search(setting, replace(self.search, effort=min(self.search.effort, 0.5)), rng, n_jobs)
        log.info("Looking for a proof")
        proof = prove(bench.criterion(setting, self.deadline), labels, self.exact_method, rng)
        unit = bench.rows.weight.mean() / bench.target_scaling.factor[0] ** 2
        return proof.labels, {"lower_bound": float(proof.lower_bound * unit), "proved": proof.is_complete}

    def _trials(
        self, rows: Rows, folds: list[Split], settings: list[Setting], rng: np.random.Generator, n_jobs: int | None
    ) -> list[list[_Trial]]:
        """By setting, then by fold."""
        benches = parallel_map(lambda fold: Workbench(rows[fold.train], self.recipe, self.least), folds, n_jobs)
        quick = replace(self.lighter().search, n_init=min(self.search.n_init, 4), effort=0.002)
        factor = self.recipe.target_scaling(rows).factor

        def run(job: tuple[tuple[Setting, int], np.random.Generator]) -> _Trial:
            (setting, f), job_rng = job
            bench, held = benches[f].with_components(setting.n_components), rows[folds[f].test]
            while not bench.carries(setting.n_clusters):
                setting = replace(setting, n_clusters=setting.n_clusters - 1)
            models = bench.models(setting, bench.search(setting, quick, job_rng), self.allocations, self.rule, job_rng)
            Z, errors = (
                bench.space.with_gaps(held.X),
                models[0].per_cluster(held.X).reshape(len(held), setting.n_clusters, -1),
            )
            errors = (errors - held.Y[:, None]) * factor
            memberships = [model.allocation.membership(Z) for model in models]
            losses = [
                (np.einsum("nk,nkq->nq", self.rule(each, held.X), errors) ** 2).mean(axis=1) for each in memberships
            ]
            return _Trial(losses, memberships, _best_fitting((errors**2).sum(axis=2), held), models[0].labels)

        jobs = list(product(settings, range(len(folds))))
        done = parallel_map(run, zip(jobs, rng.spawn(len(jobs)), strict=True), n_jobs)
        return [done[at * len(folds) : (at + 1) * len(folds)] for at in range(len(settings))]

    def _choose(
        self, settings: list[Setting], trials: list[list[_Trial]], held: Rows, bench: Workbench
    ) -> tuple[int, int, list[dict[str, Any]]]:
        """The positions of the setting and its allocation, and the whole curve."""
        losses = [np.vstack([np.column_stack(trial.losses) for trial in by_fold]) for by_fold in trials]
        picks = [self._best_allocation(each, held.weight) for each in losses]
        chosen = simplest_that_does_as_well(
            np.column_stack([each[:, pick] for each, pick in zip(losses, picks, strict=True)]), held.weight
        )
        unit, curve = float(np.mean(bench.target_scaling.factor**-2.0)), []
        for setting, each, pick in zip(settings, losses, picks, strict=True):
            errors = (unit * held.weight @ each / held.weight.sum()).tolist()
            by_allocation = dict(zip(self.allocations, errors, strict=True))
            curve.append(
                {
                    **asdict(setting),
                    "mse": errors[pick],
                    "allocation": self.allocations[pick],
                    "by_allocation": by_allocation,
                }
            )
        return chosen, picks[chosen], curve

    def _best_allocation(self, losses: Floats, weight: Floats) -> int:
        pick = simplest_that_does_as_well(losses, weight)
        if pick and self.allocations[pick] == "neighbours":
            rival = simplest_that_does_as_well(losses[:, :pick], weight)
            return pick if advantage(losses[:, pick], losses[:, rival], weight) > _CLEAR_ADVANTAGE else rival
        return pick


def _best_fitting(losses: Floats, rows: Rows) -> Integers:
    """The cluster with the least loss for each row or, with groups, for each row's whole group."""
    if rows.group is None:
        return losses.argmin(axis=1)
    return np.column_stack([np.bincount(rows.group, rows.weight * column) for column in losses.T]).argmin(axis=1)[
        rows.group
    ]


def _diagnosis(
    model: Partitioned,
    rows: Rows,
    folds: list[Split],
    trials: list[_Trial],
    allocation: int,
    held: Rows,
    is_whole: bool,
) -> dict[str, Any]:
    """How alike the folds' partitions are to the final one, and whether X can tell their clusters apart."""
    labels, K = model.labels, len(model.fits)
    if not is_whole:
        errors = (model.per_cluster(rows.X).reshape(len(rows), K, -1) - rows.Y[:, None]) * model.target_scaling.factor
        labels = _best_fitting((errors**2).sum(axis=2), rows)
    scores = [
        float(adjusted_rand_score(labels[fold.train], trial.train_labels))
        for fold, trial in zip(folds, trials, strict=True)
    ]
    memberships = [np.pad(each := trial.memberships[allocation], [(0, 0), (0, K - each.shape[1])]) for trial in trials]
    truth = np.eye(K)[np.concatenate([trial.held_labels for trial in trials])]
    return {
        "stability": {"adjusted_rand": float(np.mean(scores)), "resamples": scores},
        "recognition": recognition(np.vstack(memberships), truth, held.weight),
    }


def _notes(report: dict[str, Any], chose_size: bool) -> list[str]:
    notes = recognition_notes(report["recognition"])
    if chose_size and report["n_clusters"] == 1:
        notes.append(
            "No partition predicted better from X alone than one model. To see groups that only the target "
            "reveals, give the number of clusters, or fit latent classes."
        )
    if report["stability"] is not None:
        agreement = report["stability"]["adjusted_rand"]
        verdict = next(words for least, words in _STABILITY if agreement >= least)
        notes.append(f"The partition is {verdict} (adjusted Rand index {agreement:.2f} under resampling).")
    if "proved" in report:
        sse, bound = report["training"]["sse"], report["lower_bound"]
        notes.append(
            f"It is proved that no partition has a sum of squared errors under {sse:.8g}."
            if report["proved"]
            else f"The search ended without a proof: the least squared error lies from {bound:.8g} to {sse:.8g}."
        )
    return notes
