"""The checked settings of a latent class regression, and its fit: each number of classes, the choice and the report."""

import logging
import operator
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from typing import Any, NamedTuple

import numpy as np

from clusterwise._base import arguments
from clusterwise._core.notes import Note
from clusterwise._core.types import Floats
from clusterwise._data.chunks import Chunks
from clusterwise._data.design import Design
from clusterwise._data.rows import Rows
from clusterwise._data.schema import Column, Schema
from clusterwise._data.statistics import TableStatistics
from clusterwise._latent.allocation import allocate
from clusterwise._latent.design.batch import Batch, BatchSource
from clusterwise._latent.design.structure import Structure
from clusterwise._latent.design.terms import Roles, fit_structure
from clusterwise._latent.design.units import copies_of, design_effect, divided, thinned
from clusterwise._latent.families.continuous import Gaussian
from clusterwise._latent.families.joint import Joint
from clusterwise._latent.fitting.levels import RareLevels, with_level_variances, without_spurious_slopes
from clusterwise._latent.fitting.optimum import (
    Optimiser,
    SearchData,
    criteria_of,
    held_out_deviance,
    with_tuned_penalty,
)
from clusterwise._latent.fitting.search import MixtureRun, MixtureSearch, single_class
from clusterwise._latent.inference.estimates import Names
from clusterwise._latent.inference.group_levels import shared_level_notes
from clusterwise._latent.model import Criteria, Latent
from clusterwise._latent.reading.missing import complete_rows, required_columns
from clusterwise._latent.reading.request import with_cycles
from clusterwise._latent.results.describe import describe, fit_notes
from clusterwise._latent.results.profiles import with_g2
from clusterwise._parts.allocation.learned import LEARNERS
from clusterwise._parts.allocation.memberships import RULES, Prior, Rule
from clusterwise._parts.model import Constant
from clusterwise.exceptions import InputError

log = logging.getLogger("clusterwise")
_AUTO_CLASSES = 6  # more can seldom be distinguished or interpreted
_MOST_RANDOM_EFFECTS = 8  # their covariance has 36 entries in each class, and a step costs the square of that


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
        roles = self.roles
        if roles.family.is_location_scale and (constant := Constant.if_flat(rows)):
            return self._fit_flat(rows, constant, rng)
        if roles.takes_cycles and any(column.kind == "date" for column in self.columns):
            roles = with_cycles(roles, rows, self.columns)
            if max(self.sizes) > 1:  # differences between the classes can hide a season, so a quick fit removes them
                pilot = replace(self.lighter(), roles=roles, allocation="prior")._fit(rows, rng, n_jobs)
                roles = with_cycles(roles, rows, self.columns, pilot)
        return replace(self, roles=roles)._fit(rows, rng, n_jobs)

    def _fit(self, rows: Rows, rng: np.random.Generator, n_jobs: int | None) -> Latent:
        structure = fit_structure(rows, self.roles)
        complete = complete_rows(rows, structure.required)
        data = SearchData.of(structure, complete, max(self.sizes), rng)
        data = data.with_variances_of_one_class(self.search.lighter(), rng)
        candidates = self._candidates(data, rng, n_jobs)
        best = min(candidates, key=self._rank)
        chosen = self._without_spurious_slopes(best, data, rng)
        model = _numbered(chosen, self.rule, rows)
        allocated = allocate(model, complete, self.allocation, rng)
        model = replace(model, allocation=allocated.allocation)
        if self.brief:
            return model
        selection = tuple((chosen if each is best else each).criteria for each in candidates)
        names = Names.of(model.structure, self.columns, self.targets)
        report = describe(model, data.source, rows, chosen.run, chosen.criteria, allocated, names, self.sandwich)
        model = replace(model, report=replace(report, selection=selection, criterion=self.criterion))
        n_incomplete = float(copies_of(rows).sum() - copies_of(complete).sum())
        notes = (
            *fit_notes(model, data.source, rows, names, self.search.algorithm, n_incomplete, bool(self.roles.ridge)),
            *shared_level_notes(model, data, self.roles, chosen.criteria),
        )
        return replace(
            model.with_training_units(rows, data.source.batches), report=replace(model.reported, notes=notes)
        )

    def _fit_flat(self, rows: Rows, constant: Constant, rng: np.random.Generator) -> Latent:
        """Fit one class without slopes, so that a constant target still has a likelihood."""
        roles = Roles(self.roles.family, (), derived=self.roles.derived, pooled=self.roles.pooled)
        flat = replace(rows, y=np.broadcast_to(constant.value, rows.y.shape), offset=None, known=None, censoring=None)
        model = replace(self, roles=roles, sizes=[1], tunes_penalty=False, brief=False)._fit(flat, rng, 1)
        note = Note(f"{constant.reason}, so there is one class, without slopes.")
        return replace(model, report=replace(model.reported, notes=(note,)))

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
                data = data.with_likelihood(shrunken=found[-1].structure.likelihood.shrunken)
            if self.stops_early and not any(each is min(found, key=self._rank) for each in found[-2:]):
                break
        return found

    def _candidate(
        self, data: SearchData, size: int, smaller: Floats, rng: np.random.Generator, n_jobs: int | None
    ) -> Candidate:
        likelihood = data.structure.likelihood
        if self.tunes_penalty:
            likelihood = with_tuned_penalty(data, size, self.search.lighter(), self.rule.seed, rng)
        optimiser = Optimiser(data, likelihood, size, rng, n_jobs)
        run = optimiser.best(self.search, smaller)
        structure = replace(data.structure, likelihood=optimiser.likelihood)
        criteria = with_g2(criteria_of(structure, run, data.source, data.row_weight), structure, data.rows)
        return Candidate(structure, run, replace(criteria, **optimiser.counts))

    def _without_spurious_slopes(self, candidate: Candidate, data: SearchData, rng: np.random.Generator) -> Candidate:
        structure = candidate.structure
        run = without_spurious_slopes(candidate.run, structure.likelihood, data.batch, data.source, self.search, rng)
        if run is candidate.run:
            return candidate
        of_search = {name: getattr(candidate.criteria, name) for name in ("cv", "n_starts", "n_finished", "n_at_best")}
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
            structure = structure.with_likelihood(proportions=likelihood.proportions[order])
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
    structure = structure.with_likelihood(weight_unit=design_effect(sample))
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
    structure = structure.with_likelihood(shrunken=likelihood.shrunken)
    rare = RareLevels.of(structure, batch)
    run = rare.restarted(run, single_class(likelihood, batch), likelihood, source, search, rng, swaps=False)
    criteria = criteria_of(structure, run, source, float(sample.weight.mean()))
    old = model.reported
    model = _numbered(Candidate(structure, run, criteria), model.rule, sample)
    allocated = allocate(model, sample.canonical()[0], old.allocation, rng)
    model = replace(model, allocation=allocated.allocation)
    n_incomplete = (statistics.weight if sample.sampling_weight is None else statistics.n_rows) - source.total_weight
    is_sandwich = old.is_sandwich or sample.sampling_weight is not None
    rows = divided(statistics.sample, mean_weight)
    report = describe(model, source, rows, run, criteria, allocated, names, is_sandwich)
    model = replace(model, report=replace(report, selection=old.selection, criterion=old.criterion))
    notes = fit_notes(model, source, rows, names, search.algorithm, n_incomplete, asked_ridge)
    return replace(model, report=replace(model.reported, notes=notes))


def search_of(params: Mapping[str, Any]) -> MixtureSearch:
    return MixtureSearch(
        arguments.one_of("algorithm", params["algorithm"], ("em", "cem", "sem")),
        arguments.whole("n_init", params["n_init"], 1),
        arguments.whole("max_iter", params["max_iter"], 1),
        arguments.nonnegative("tol", params["tol"]),
    )


def plan_of(params: Mapping[str, Any], roles: Roles, schema: Schema, targets: list[str], rows: Rows) -> LatentPlan:
    """Check the estimator's `params` against the canonical `rows`."""
    penalty = arguments.one_of("penalty", params["penalty"], (None, "ridge", "lasso"))
    tunes_penalty = isinstance(params["alpha"], str) and params["alpha"] == "cv"
    if tunes_penalty and penalty is None:
        raise InputError("alpha='cv' chooses the strength of a penalty; add penalty='lasso' or 'ridge'.")
    alpha = 1.0 if tunes_penalty else arguments.nonnegative("alpha", params["alpha"])
    equal_variances = arguments.one_of("equal_variances", params["equal_variances"], (None, "auto", True, False))
    roles = replace(
        roles,
        equal_extras=equal_variances not in (None, "auto", False),
        proportions=_proportions(params["proportions"], roles),
        ridge=alpha if penalty == "ridge" else 0.0,
        lasso=alpha if penalty == "lasso" else 0.0,
    )
    design = Design.fit(thinned(rows), roles.derived)
    _check_roles(roles, rows, design)
    asked = _asked_classes(params["n_clusters"], roles)
    seed = int(arguments.generator(params["random_state"]).integers(2**31))
    errors = arguments.one_of("standard_errors", params["standard_errors"], ("observed", "sandwich"))
    sizes = _sizes(asked, roles, complete_rows(rows, required_columns(rows, roles.pooled)), design)
    has_random_effects = bool(roles.random) or roles.has_random_intercept
    tries_equal_variances = equal_variances == "auto" and bool(roles.family.extras)
    if equal_variances is None:
        tries_equal_variances = has_random_effects and len(sizes) > 1
    return LatentPlan(
        roles,
        schema.used,
        targets,
        sizes,
        search_of(params),
        arguments.one_of("criterion", params["criterion"], ("bic", "adjusted_bic", "aic", "icl", "cv")),
        arguments.one_of("allocation", params["allocation"], ("auto", *LEARNERS)),
        Rule(arguments.one_of("rule", params["rule"], RULES), seed),
        stops_early=arguments.is_auto(asked),
        cross_validates=bool(params["validate"]),
        tunes_penalty=tunes_penalty,
        tries_equal_variances=tries_equal_variances,
        sandwich=errors == "sandwich" or rows.sampling_weight is not None,
    )


def _proportions(given: Any, roles: Roles) -> Floats | None:
    if given is None:
        return None
    proportions = np.array([arguments.nonnegative("A proportion", each) for each in np.ravel(given)])
    if roles.concomitant or not proportions.all() or abs(proportions.sum() - 1) > 0.02:
        raise InputError("proportions must be positive and sum to 1, and cannot be given with concomitant.")
    return proportions / proportions.sum()


def _check_roles(roles: Roles, rows: Rows, design: Design) -> None:
    family = roles.family
    has_own_scales = isinstance(family, Joint) or (family.is_location_scale and family.n_columns > 1)
    if has_own_scales and (roles.offsets or rows.offset is not None):
        raise InputError("An offset needs a single target; subtract it from the targets instead.")
    if roles.zero and not roles.has_intercept:
        raise InputError("zero_features need a model with an intercept; leave out the formula's 0 or - 1.")
    n_random = int(np.isin(design.column, roles.random).sum()) + roles.has_random_intercept
    if not n_random:
        return
    if family != Gaussian(1):
        raise InputError("Random effects need one Gaussian target, under the identity link.")
    if rows.group is None:
        raise InputError("Random effects need groups; name their column, as in (1 | id), or give fit the groups.")
    if n_random > _MOST_RANDOM_EFFECTS:
        raise InputError(f"There are {n_random} random effects, over the limit of {_MOST_RANDOM_EFFECTS}; use fewer.")
    if np.bincount(rows.group, np.maximum(copies_of(rows), 1)).max() <= n_random:
        raise InputError("No group has more rows than random effects, so they cannot be told from noise; use fewer.")


def _asked_classes(n_clusters: Any, roles: Roles) -> Any:
    """Proportions and constraints have an entry for each class, which settles the number."""
    labels = roles.constraints[0][1] if roles.constraints else None
    for name, entries in (("proportions", roles.proportions), ("labels in a constraint", labels)):
        if entries is not None:
            if not arguments.is_auto(n_clusters) and not np.array_equal(n_clusters, len(entries)):
                raise InputError(f"There are {len(entries)} {name}, so n_clusters must be that number.")
            n_clusters = len(entries)
    return n_clusters


def _sizes(asked: Any, roles: Roles, rows: Rows, design: Design) -> list[int]:
    n_own = int(np.isin(design.column, roles.own).sum())
    n_groups = None if rows.group is None else len(np.unique(rows.group))
    # Discrete targets repeat, so a few distinct rows can represent many observations.
    n_rows = max(len(rows), int(rows.weight.sum())) if roles.family.is_discrete else len(rows)
    rows_each = 3 if roles.ridge or roles.lasso else n_own + 1 + len(roles.family.extras[:1])
    sizes = arguments.cluster_counts(asked, _AUTO_CLASSES, n_rows, rows_each, n_groups)
    n_known = int(rows.known.max()) + 1 if rows.known is not None else 0
    if max(sizes) < n_known:
        raise InputError(
            f"The known classes are numbered from 0 to {n_known - 1}, so ask for {n_known} clusters or more."
        )
    return [size for size in sizes if size >= n_known]
