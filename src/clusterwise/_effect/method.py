"""One fit: a pilot estimate, the effects from cross-fitted residuals, and then the model that predicts the target."""

import logging
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy.special import chdtrc

from clusterwise._auto.correction.fit import Effort
from clusterwise._base.intervals import equal_tails
from clusterwise._base.method import HeldOut, Method
from clusterwise._core.notes import Note
from clusterwise._core.types import Floats
from clusterwise._core.weighted import mean_square, sums_by
from clusterwise._core.words import count
from clusterwise._data.design import Design
from clusterwise._data.rows import Rows
from clusterwise._effect.controls import Controls, NuisanceModel, baseline_in_logs, centred, narrowed
from clusterwise._effect.effects import Effects
from clusterwise._effect.evidence import CONFIDENCE, STRICT_SIGNIFICANCE, Study
from clusterwise._effect.model import Diagnostics, EffectModel, GroupIntercepts
from clusterwise._effect.persistence import dependent_clusters
from clusterwise._effect.policy import TreatmentRange, with_policy
from clusterwise._effect.question import MOST_ARMS, Question, takes_every_value, traits_of, usable_rows, varying_groups
from clusterwise._effect.reading import check_driver
from clusterwise._effect.residuals import PartialledOut
from clusterwise._effect.rollout import Rollout
from clusterwise._effect.segments import find_effects
from clusterwise._parts.bounds import Bounds
from clusterwise._parts.conditions import meets
from clusterwise._parts.level_effects import level_means
from clusterwise._parts.model import Constant, Model
from clusterwise.exceptions import InputError

log = logging.getLogger("clusterwise")

_LEAST_UNEXPLAINED = 0.02  # of the treatment's variance; less may be just the error of its prediction
_LEAST_UNEXPLAINED_OF_ARM = 0.1  # a deterministic assignment, mispredicted in one row of 50, leaves nearly as much
_ENOUGH_HELD_OUT_ROWS = 800  # they give a 90% interval's coverage to about 1%
_LEAST_ARM_ROWS = 10  # of each value of a number, for it to be tried as an arm


@dataclass(frozen=True)
class Analysis:
    """A table's `study`, and the `question` as adapted to the design that was found.

    `explained` is the controls' part of the target, without the group intercepts. `usual` predicts a continuous
    treatment.
    """

    question: Question
    controls: Controls
    study: Study
    explained: Floats
    diagnostics: Diagnostics
    usual: NuisanceModel | None = None


def analyse(
    rows: Rows, question: Question, effort: Effort | None, rng: np.random.Generator, n_jobs: int | None = 1
) -> Analysis:
    """Without an `effort`, the residuals are the readable model's in-sample ones, which suffice for a pilot."""
    controls = Controls.of(rows, question, rng)
    rows = controls.rows
    values = np.unique(rows.X[:, question.driver.column]).tolist()
    as_arms = question.with_arms(values) if question.may_be_arms and len(values) == 2 else question
    if (rollout := Rollout.find(rows, as_arms)) is not None:
        question = replace(as_arms, rule_columns=tuple(j for j in question.rule_columns if j != rollout.time))
        study, event_study = rollout.study(question, rng)
        effect = study.everyone[0].slope(np.arange(len(study.rows)))
        explained = controls.rough_surface(rows.y - effect * question.driver(rows.X)[:, 0], rng)(rows.X)
        return Analysis(question, controls, study, explained, Diagnostics(event_study=event_study))

    residuals = PartialledOut.rough(controls, question, rng)
    clusters = None
    if rows.group is None:
        clusters = dependent_clusters(rows, question, residuals.driver[:, -1], residuals.target)
    if clusters is not None and clusters.is_panel:
        # The units get fixed effects, as groups do. Predictions do not use them.
        units = replace(rows, group=clusters.codes)
        others = tuple(j for j in question.controls if j != clusters.column)
        panel = analyse(units, replace(question, controls=others).with_traits(units), effort, rng, n_jobs)
        diagnostics = replace(panel.diagnostics, clustered_by=clusters.column)
        return replace(panel, controls=controls, diagnostics=diagnostics, usual=residuals.surfaces[0])
    if clusters is not None:
        controls = replace(controls, cluster=clusters.codes)
        residuals = replace(residuals, controls=controls)
    _check_variation(residuals, _LEAST_UNEXPLAINED**2)
    study = residuals.study(rng)
    if question.may_be_arms and 2 < len(values) <= MOST_ARMS and _is_nonlinear(study, question.driver.column):
        return analyse(rows, question.with_arms(values), effort, rng, n_jobs)
    diagnostics = Diagnostics(controls.between is not None, None if clusters is None else clusters.column)
    if effort is None:
        return Analysis(question, controls, study, residuals.explained, diagnostics)

    log.info("Predicting the driver and the target from the controls")
    pilot = find_effects(study, question, rng, with_errors=False)(rows.X)
    residuals = residuals.cross_fitted(pilot, effort.for_validation, rng, n_jobs)
    _check_variation(residuals, _LEAST_UNEXPLAINED_OF_ARM if question.driver.states else _LEAST_UNEXPLAINED)
    study = residuals.study(rng)
    if question.driver.states:
        diagnostics = replace(diagnostics, without_overlap=residuals.without_overlap, balance=residuals.balance(study))
    return Analysis(question, controls, study, residuals.explained, diagnostics, residuals.surfaces[0])


def _check_variation(residuals: PartialledOut, least: float) -> None:
    question, rows = residuals.question, residuals.controls.rows
    name = question.driver.name
    if (left := residuals.unexplained(rows.weight)) < least:
        raise InputError(
            f"The other columns predict {min(1 - left, 0.999):.1%} of the variation in {name!r}, so its effect "
            "cannot be separated from theirs; drop any that is computed from it, name as groups any that it was given "
            "to as a whole, or use rows in which it varies freely."
        )
    for segment, paths in (question.segments or {}).items():
        is_member = meets(paths, rows.X)
        is_varied = takes_every_value(rows.X[is_member], question.driver)
        if not is_varied or residuals.unexplained(rows.weight * is_member) < min(least, _LEAST_UNEXPLAINED):
            raise InputError(f"{name!r} hardly varies in segment {segment!r}, so it shows no effect; widen it.")


def _is_nonlinear(study: Study, column: int) -> bool:
    """A lack-of-fit test of a straight line, on the mean residuals at the few values of a numeric treatment."""
    rows = study.rows
    values, labels = np.unique(rows.X[:, column], return_inverse=True)
    if sums_by(labels, rows.counts).min() < _LEAST_ARM_ROWS:
        return False
    means = replace(study.precise[0], instrument=rows.weight, driver=np.ones(len(rows)), pilot=np.zeros(len(rows)))
    estimates = means.by_segment(labels, len(values))[:-1]
    errors = np.array([each.error for each in estimates]) + 1e-9 * rows.y.std() + 1e-150
    heights = np.array([each.value for each in estimates])
    misfit = (heights - np.polynomial.Polynomial.fit(values, heights, 1, w=errors.min() / errors)(values)) / errors
    return bool(chdtrc(len(values) - 2, misfit @ misfit) < STRICT_SIGNIFICANCE)


@dataclass(frozen=True)
class EffectMethod:
    question: Question
    effort: Effort
    n_jobs: int | None

    def method(self) -> Method:
        return Method(
            self._fit,
            self._fit_fold,
            self._describe,
            conformal=not self.question.is_probability,
            enough_rows=_ENOUGH_HELD_OUT_ROWS,
            baseline=partial(baseline_in_logs, self.question.driver) if self.question.logs_target else None,
        )

    def _fit(self, rows: Rows, rng: np.random.Generator) -> Model:
        analysis = analyse(usable_rows(rows, self.question), self.question, self.effort, rng, self.n_jobs)
        question, study, diagnostics = analysis.question, analysis.study, analysis.diagnostics
        log.info("Looking for segments")
        effects, gains = with_policy(find_effects(study, question, rng, with_errors=True), study, question, rng)
        if effects.groups is not None and effects.groups.offsets is None:
            # A group whose driver never varies takes its effect from the others, and counts in the mean.
            diagnostics = replace(diagnostics, without_overlap=0.0)
        support = None if question.driver.states else _support(analysis)
        model = _model(analysis, effects, self.effort, rng)
        return replace(model, diagnostics=diagnostics, gains=gains, support=support)

    def _fit_fold(self, rows: Rows, rng: np.random.Generator) -> Model:
        """A fold uses the pilot effects, which predict almost as well as the final ones."""
        usable = usable_rows(rows, self.question)
        try:
            check_driver(usable, self.question.driver)
            analysis = analyse(usable, self.question, None, rng)
        except InputError:
            return Constant(Design.fit(rows), np.asarray(rows.y.mean()), "The driver hardly varies")
        pilot = find_effects(analysis.study, analysis.question, rng, with_errors=False)
        return _model(analysis, pilot, self.effort.for_validation, rng)

    def _describe(
        self, model: EffectModel, rows: Rows, held: HeldOut | None, rng: np.random.Generator
    ) -> tuple[Model, list[Note]]:
        question, driver = self.question, model.driver
        name = driver.name
        notes = []
        if n_missing := int(rows.counts @ np.isnan(driver(rows.X)[:, 0])):
            notes.append(f"{count(n_missing, 'row')} without a value of {name!r} took no part in the effects.")
        n_found = len(model.equations)
        if question.segments is None and n_found < min(question.sizes):
            raise InputError(
                f"The rows cannot be cut into {min(question.sizes)} segments in which {name!r} varies; "
                f"the largest number that works is {n_found}."
            )
        if driver != question.driver and len(driver.states) > 2:
            notes.append(f"A straight line does not fit the {len(driver.states)} values of {name!r}, so they are arms.")
        if model.effects.groups is not None:
            n_constant = int(np.count_nonzero(~varying_groups(usable_rows(rows, question), driver)))
            if n_constant:
                notes.append(
                    f"{name!r} never varies in {count(n_constant, 'group')}, whose effect comes from the rest."
                )
        return model, [Note(text) for text in notes]


def _support(analysis: Analysis) -> TreatmentRange:
    rows, usual = analysis.controls.compared_rows, analysis.usual
    assert usual is not None
    driver = analysis.question.driver(rows.X)[:, 0]
    left = driver - usual(rows.X)
    column = None if rows.group is None else analysis.question.group
    offsets = np.full(1 if column is None else rows.n_levels[column] + 1, np.average(left, weights=rows.weight))
    if rows.group is not None:
        offsets[rows.group] = left - centred(left, rows)
    reach = np.quantile(centred(left, rows), equal_tails(CONFIDENCE), method="nearest")
    return TreatmentRange(usual, column, offsets, reach, np.array([driver.min(), driver.max()]))


def _model(analysis: Analysis, effects: Effects, effort: Effort, rng: np.random.Generator) -> EffectModel:
    question, controls = analysis.question, analysis.controls
    rows = controls.rows
    driver = question.driver(rows.X)
    usual = np.average(driver, axis=0, weights=rows.weight)
    rest = rows.y - (effects(rows.X) * centred(driver, rows)).sum(axis=1)
    surface = controls.surface(controls.without_levels(rest, analysis.explained), effort, rng)
    rest = rest - surface(rows.X)
    levels = None if rows.group is None else _levels(rows, question, rest, effects, usual, rng)
    smearing = None
    if question.logs_target:
        smearing = float(np.average(np.exp(rest if levels is None else centred(rest, rows)), weights=rows.weight))
    names = {paths: name for name, paths in (question.segments or {}).items()}
    return EffectModel(
        question.driver,
        usual,
        effects,
        surface,
        levels,
        smearing,
        names=tuple(names[paths] for paths in effects.rules) if names else (),
        design=Design.fit(narrowed(rows, ())),
        bounds=Bounds(0.0, 1.0) if question.is_probability else Bounds(),
    )


def _levels(
    rows: Rows, question: Question, rest: Floats, effects: Effects, usual: Floats, rng: np.random.Generator
) -> GroupIntercepts:
    """The group intercepts, shrunk by empirical Bayes toward their prediction from the groups' traits."""
    assert rows.group is not None and question.group is not None
    n_rows = sums_by(rows.group, rows.counts, rows.n_levels[question.group]).astype(np.int64)
    means = partial(level_means, cells=rows.group, weight=rows.weight, n_cells=len(n_rows))
    own_usual = np.column_stack([means(arm) for arm in question.driver(rows.X).T])
    shift = means((effects(rows.X) * (usual - own_usual[rows.group])).sum(axis=1))
    at_usual = means(rest) + shift
    groups = Rows(traits_of(rows, len(n_rows)), at_usual, np.ones(len(n_rows)), rows.n_levels)
    of_traits = NuisanceModel.fit(groups[n_rows > 0], question.traits, question.dates, None, rng)
    departure = at_usual - of_traits(groups.X)
    freedom = max(n_rows.sum() - np.count_nonzero(n_rows), 1)
    noise = mean_square(centred(rest, rows), rows.weight) * n_rows.sum() / freedom / np.maximum(n_rows, 1)
    variance = max(float(np.mean((departure**2 - noise)[n_rows > 0])), 0.0)
    values = at_usual - noise / (noise + variance + 1e-300) * departure - shift
    return GroupIntercepts(question.group, n_rows, values, own_usual, of_traits, float(np.sqrt(variance)))
