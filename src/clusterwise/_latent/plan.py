"""Fitting a latent class regression: each number of classes, the choice among them, and the allocation."""

import logging
import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from typing import Any, NamedTuple

import numpy as np

from clusterwise._core.notes import Note
from clusterwise._core.types import Floats
from clusterwise._data.chunks import Chunks
from clusterwise._data.rows import Rows
from clusterwise._data.schema import Column
from clusterwise._data.statistics import TableStatistics
from clusterwise._latent.allocation import allocate
from clusterwise._latent.design.batch import Batch, BatchSource
from clusterwise._latent.design.structure import Structure
from clusterwise._latent.design.terms import Roles, fit_structure
from clusterwise._latent.design.units import copies_of, design_effect, divided
from clusterwise._latent.fitting.criteria import criteria_of, held_out_deviance, with_tuned_penalty
from clusterwise._latent.fitting.levels import RareLevels, with_level_variances, without_spurious_slopes
from clusterwise._latent.fitting.optimum import RunCounts, SearchData, optimum
from clusterwise._latent.fitting.search import MixtureRun, MixtureSearch
from clusterwise._latent.fitting.starts import single_class
from clusterwise._latent.inference.estimates import Names
from clusterwise._latent.inference.group_levels import shared_level_notes
from clusterwise._latent.inference.item_fit import with_g2
from clusterwise._latent.model import Latent
from clusterwise._latent.reading.missing import complete_rows
from clusterwise._latent.reading.sharing import with_cycles
from clusterwise._latent.results.describe import Outcome, describe
from clusterwise._latent.results.report import Criteria
from clusterwise._parts.allocation.memberships import Prior, Rule
from clusterwise._parts.model import Constant

log = logging.getLogger("clusterwise")


class Candidate(NamedTuple):
    """The fit of one number of classes. Its structure holds the penalty that it was fitted under."""

    structure: Structure
    run: MixtureRun
    criteria: Criteria


@dataclass(frozen=True)
class LatentPlan:
    """The checked settings of a fit. `columns` and `targets` supply the names in the report.

    With `stops_early`, larger sizes are not tried once two in a row have failed to improve the criterion. A `brief` fit
    is for a validation fold, and has no report.
    """

    roles: Roles
    columns: list[Column]
    targets: list[str]
    sizes: Sequence[int]
    search: MixtureSearch
    criterion: str = "bic"
    allocation: str = "auto"
    rule: Rule = Rule()
    stops_early: bool = False
    cross_validates: bool = False
    tunes_penalty: bool = False
    tries_equal_variances: bool = False
    sandwich: bool = False
    brief: bool = False

    def lighter(self) -> "LatentPlan":
        return replace(self, search=self.search.lighter(), cross_validates=False, brief=True)

    def fit(self, rows: Rows, rng: np.random.Generator, n_jobs: int | None) -> Latent:
        constant = Constant.if_flat(rows) if self.roles.family.is_location_scale else None
        if constant is not None:
            return self._fit_flat(rows, constant, rng)
        return replace(self, roles=self._with_cycles(rows, rng, n_jobs))._fit(rows, rng, n_jobs)

    def _with_cycles(self, rows: Rows, rng: np.random.Generator, n_jobs: int | None) -> Roles:
        """Add seasonal terms of dates. A quick fit comes first, as differences between the classes could hide them."""
        if not (self.roles.takes_cycles and any(column.kind == "date" for column in self.columns)):
            return self.roles
        roles = with_cycles(self.roles, rows, self.columns)
        if max(self.sizes) == 1:
            return roles
        pilot = replace(self.lighter(), roles=roles, allocation="prior")._fit(rows, rng, n_jobs)
        return with_cycles(roles, rows, self.columns, pilot)

    def _fit(self, rows: Rows, rng: np.random.Generator, n_jobs: int | None) -> Latent:
        structure = fit_structure(rows, self.roles)
        complete = complete_rows(rows, structure.required)
        data = SearchData.of(structure, complete, max(self.sizes), rng).with_variances_of_one_class(
            self.search.lighter(), rng
        )
        candidates = self._candidates(data, rng, n_jobs)
        best = min(candidates, key=self._rank)
        chosen = self._without_spurious_slopes(best, data, rng)
        model = _numbered(chosen, self.rule, rows)
        allocated = allocate(model, complete, self.allocation, rng)
        model = replace(model, allocation=allocated.allocation)
        if self.brief:
            return model
        selection = tuple((chosen if each is best else each).criteria for each in candidates)
        outcome = Outcome(
            chosen.run,
            chosen.criteria,
            selection,
            self.criterion,
            allocated,
            self.search.algorithm,
            asked_ridge=bool(self.roles.ridge),
            n_incomplete=float(copies_of(rows).sum() - copies_of(complete).sum()),
        )
        names = Names.of(model.structure, self.columns, self.targets)
        report = describe(model, data.source, rows, outcome, names, self.sandwich)
        notes = [
            *shared_level_notes(model, data, self.roles, chosen.criteria),
            *self._variance_notes(chosen, data, rng),
        ]
        report = replace(report, notes=(*report.notes, *notes))
        return replace(model.with_training_units(rows, data.source.batches), report=report)

    def _variance_notes(self, chosen: Candidate, data: SearchData, rng: np.random.Generator) -> list[Note]:
        """Say so if one covariance of random slopes for all classes has a lower BIC, where that was not tried."""
        is_own = not (self.tries_equal_variances or self.roles.equal_extras)
        if not (self.roles.random and is_own and len(chosen.run.parameters) > 1):
            return []
        structure = data.with_equal_extras(True).structure
        start = structure.likelihood.layout.projected(chosen.run.parameters)
        run = self.search.lighter().climb(structure.likelihood, data.source, start, rng)
        if criteria_of(structure, run, data.source, data.row_weight).bic >= chosen.criteria.bic:
            return []
        text = (
            "One sigma and one covariance for all classes has a lower BIC. With one for each, the slopes' intervals "
            "may be too narrow; set equal_variances."
        )
        return [Note(text)]

    def _fit_flat(self, rows: Rows, constant: Constant, rng: np.random.Generator) -> Latent:
        """Fit one class without slopes, so that a constant target still has a likelihood."""
        roles = Roles(self.roles.family, (), derived=self.roles.derived, pooled=self.roles.pooled)
        flat = replace(rows, y=np.broadcast_to(constant.value, rows.y.shape), offset=None, known=None, censoring=None)
        model = replace(self, roles=roles, sizes=[1], tunes_penalty=False, brief=False)._fit(flat, rng, 1)
        return replace(model, report=replace(model.reported, notes=tuple(constant.notes())))

    def _rank(self, candidate: Candidate) -> tuple[bool, float]:
        return not candidate.criteria.sound, round(getattr(candidate.criteria, self.criterion) or 0.0, 4)

    def _candidates(self, data: SearchData, rng: np.random.Generator, n_jobs: int | None) -> list[Candidate]:
        found: list[Candidate] = []
        on_folds = self.search.lighter()
        layout = data.structure.likelihood.layout
        smaller = dict.fromkeys((False, True) if self.tries_equal_variances else (layout.equal_extras,), data.single)
        for size, size_rng in zip(self.sizes, rng.spawn(len(self.sizes)), strict=True):
            if not self.brief and len(self.sizes) > 1:
                log.info("Trying 1 class" if size == 1 else f"Trying {size} classes")
            rivals = []
            for is_equal in list(smaller)[: 1 if size == 1 else None]:
                rival = self._candidate(data.with_equal_extras(is_equal), size, smaller[is_equal], size_rng, n_jobs)
                if (len(self.sizes) > 1 or len(smaller) > 1) and (self.cross_validates or self.criterion == "cv"):
                    cv = held_out_deviance(data, rival.structure.likelihood, size, on_folds, self.rule.seed, rng)
                    rival = rival._replace(criteria=replace(rival.criteria, cv=cv))
                if rival.criteria.sound:
                    smaller[is_equal] = rival.run.parameters
                rivals.append(rival)
            found.append(min(rivals, key=self._rank))
            if found[-1].criteria.sound:
                data = data.with_levels_of(found[-1].structure.likelihood)
            if self.stops_early and not any(each is min(found, key=self._rank) for each in found[-2:]):
                break
        return found

    def _candidate(
        self, data: SearchData, size: int, smaller: Floats, rng: np.random.Generator, n_jobs: int | None
    ) -> Candidate:
        likelihood = data.structure.likelihood
        if self.tunes_penalty:
            likelihood = with_tuned_penalty(data, size, self.search.lighter(), self.rule.seed, rng)
        best = optimum(data, likelihood, size, smaller, self.search, rng, n_jobs)
        structure = replace(data.structure, likelihood=best.likelihood)
        criteria = with_g2(criteria_of(structure, best.run, data.source, data.row_weight), structure, data.rows)
        return Candidate(structure, best.run, replace(criteria, **best.counts._asdict()))

    def _without_spurious_slopes(self, candidate: Candidate, data: SearchData, rng: np.random.Generator) -> Candidate:
        structure = candidate.structure
        run = without_spurious_slopes(candidate.run, structure.likelihood, data.batch, data.source, self.search, rng)
        if run is candidate.run:
            return candidate
        of_search = {name: getattr(candidate.criteria, name) for name in ("cv", *RunCounts._fields)}
        criteria = criteria_of(structure, run, data.source, data.row_weight)
        return Candidate(structure, run, replace(criteria, **of_search))


def _numbered(candidate: Candidate, rule: Rule, rows: Rows) -> Latent:
    """Number the classes by falling size, unless known rows or constraints have given them their numbers."""
    structure = candidate.structure
    likelihood = structure.likelihood
    parameters = candidate.run.parameters.copy()
    for each in likelihood.shrunken:
        if not each.trends.size:
            likelihood.layout.unpack(parameters)[0][:, np.flatnonzero(each.is_null)[:, None], each.terms] = 0
    if rows.known is None and not likelihood.layout.constraints:
        order = np.argsort(-candidate.run.statistics.sums.rows.round(6), kind="stable")
        parameters = parameters[order]
        if likelihood.proportions is not None:
            structure = replace(structure, likelihood=replace(likelihood, proportions=likelihood.proportions[order]))
    return Latent(structure, parameters, Prior(np.ones(1)), rule, rows.y.shape[1:])


@dataclass(frozen=True)
class _Streamed:
    chunks: Chunks
    structure: Structure
    mean_weight: float

    def total(self, function: Callable[[Batch], Any]) -> Any:
        structure = self.structure
        complete = self.chunks.narrowed(lambda rows: divided(complete_rows(rows, structure.required), self.mean_weight))
        return complete.total(lambda rows: reduce(operator.add, map(function, structure.batches(rows))))

    @cached_property
    def total_weight(self) -> float:
        return float(self.total(operator.attrgetter("total_weight")))


def refined(
    model: Latent,
    chunks: Chunks,
    statistics: TableStatistics,
    search: MixtureSearch,
    names: Names,
    asked_ridge: bool,
    rng: np.random.Generator,
) -> Latent:
    """Run EM on all the rows, starting from a sample's fit. Slopes that the sample's fit dropped stay at 0."""
    structure = replace(model.structure, design=model.design.with_means(statistics.means))
    mean_weight = statistics.weight / statistics.n_rows
    sample = divided(complete_rows(statistics.sample, structure.required), mean_weight)
    structure = replace(structure, likelihood=replace(structure.likelihood, weight_unit=design_effect(sample)))
    source: BatchSource = _Streamed(chunks, structure, mean_weight)
    likelihood = structure.likelihood
    if not likelihood.lasso:
        is_left_out = np.asarray(~likelihood.layout.unpack(model.parameters)[0].any(axis=1))
        for each in likelihood.shrunken:  # more rows may show their effects
            is_left_out[:, each.terms] = False
        dropped = tuple((k, j) for k, j in np.argwhere(is_left_out).tolist())
        likelihood = replace(likelihood, layout=replace(likelihood.layout, dropped=dropped))
    batch = structure.whole_batch(sample)
    run = replace(search, reports=True).climb(likelihood, source, model.parameters, rng, sample=batch)
    likelihood, run = with_level_variances(likelihood, run, source, search, rng)
    structure = replace(structure, likelihood=replace(structure.likelihood, shrunken=likelihood.shrunken))
    rare = RareLevels.of(structure, batch)
    if len(rare.indicators):
        run = rare.restarted(run, single_class(likelihood, batch), likelihood, source, search, rng, swaps=False)
    criteria = criteria_of(structure, run, source, float(sample.weight.mean()))
    old = model.reported
    model = _numbered(Candidate(structure, run, criteria), model.rule, sample)
    allocated = allocate(model, sample.canonical()[0], old.allocation, rng)
    model = replace(model, allocation=allocated.allocation)
    n_incomplete = (statistics.weight if sample.sampling_weight is None else statistics.n_rows) - source.total_weight
    outcome = Outcome(
        run, criteria, old.selection, old.criterion, allocated, search.algorithm, asked_ridge, n_incomplete
    )
    is_sandwich = old.is_sandwich or sample.sampling_weight is not None
    report = describe(model, source, divided(statistics.sample, mean_weight), outcome, names, is_sandwich)
    return replace(model, report=report)
