"""One fit: a pilot from the readable model, the effects from cross-fitted residuals, and then what predictions need."""

import logging
from dataclasses import dataclass
from functools import partial

import numpy as np

from clusterwise._auto.correction.fit import Effort
from clusterwise._base.method import HeldOut, Method
from clusterwise._core.notes import Note
from clusterwise._core.types import Floats
from clusterwise._core.weighted import mean_square
from clusterwise._core.words import count
from clusterwise._data.design import Design
from clusterwise._data.rows import Rows
from clusterwise._effect.baseline import baseline
from clusterwise._effect.by_groups import effects_of_groups, traits_of
from clusterwise._effect.by_rows import effects_of_rows
from clusterwise._effect.controls import (
    Controls,
    Residuals,
    Surface,
    centred,
    dealt,
    narrowed,
)
from clusterwise._effect.effects import Effects
from clusterwise._effect.model import EffectModel, Levels
from clusterwise._effect.question import Question, driver_moves, moving_groups, usable_rows
from clusterwise._parts.bounds import Bounds
from clusterwise._parts.conditions import meets
from clusterwise._parts.level_effects import level_means
from clusterwise._parts.model import Constant, Model
from clusterwise.exceptions import InputError

log = logging.getLogger("clusterwise")

_LEAST_UNEXPLAINED = 0.02  # of the driver's variance; what is left below that may be all the predictor's own error
_LEAST_UNEXPLAINED_OF_SWITCH = 0.1  # a rule that is missed in one row of 50 leaves nearly as much
_NOTABLE_SHARE = 0.1  # of rows without overlap; any strong confounder leaves a few in its tails
_ENOUGH_UNSEEN_ROWS = 800  # these place a 90% interval to about 1%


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
            enough_rows=_ENOUGH_UNSEEN_ROWS,
            baseline=partial(baseline, self.question),
        )

    def _fit(self, rows: Rows, rng: np.random.Generator) -> Model:
        controls = self._controls(rows, rng)
        rows = controls.rows
        driver = self.question.driver(rows.X)
        pilot, of_driver, of_target = self._pilot(controls, rng)
        log.info("Predicting the driver and the target from the controls")
        # Errors in predicting the driver would pull a slope toward 0. With the pilot taken out, they pull toward that.
        effect, moved = pilot(rows.X), centred(driver, rows)
        target = rows.y - effect * moved
        of_target = of_target - effect.mean() * of_driver
        targets = [controls.without_levels(driver, of_driver), controls.without_levels(target, of_target)]
        of_driver, of_target = controls.cross_fitted(targets, self.effort.for_validation, rng, self.n_jobs)
        residuals = Residuals(
            centred(driver - of_driver, rows), centred(target - of_target, rows), effect, moved, rows.counts
        )
        self._check_movement(rows, residuals)
        log.info("Looking for segments")
        effects = self._effects(rows, residuals, rng, with_errors=True)
        return self._model(controls, effects, of_target, self.effort, rng)

    def _fit_fold(self, rows: Rows, rng: np.random.Generator) -> Model:
        """The pilot's effects predict all but as well as the final ones."""
        if not driver_moves(usable_rows(rows, self.question), self.question):
            return Constant(Design.fit(rows), np.asarray(rows.y.mean()), "The driver is constant")
        controls = self._controls(rows, rng)
        pilot, of_driver, of_target = self._pilot(controls, rng)
        explained = of_target - pilot(controls.rows.X).mean() * of_driver
        return self._model(controls, pilot, explained, self.effort.for_validation, rng)

    def _controls(self, rows: Rows, rng: np.random.Generator) -> Controls:
        question = self.question
        return Controls(*dealt(usable_rows(rows, question), rng), question.controls, question.dates)

    def _pilot(self, controls: Controls, rng: np.random.Generator) -> tuple[Effects, Floats, Floats]:
        """Rough effects, and what the controls explain of the driver and of the target."""
        rows = controls.rows
        driver = self.question.driver(rows.X)
        of_driver, of_target = (controls.roughly_explained(values, rng) for values in (driver, rows.y))
        left, target, moved = (centred(values, rows) for values in (driver - of_driver, rows.y - of_target, driver))
        if mean_square(left, rows.weight) < _LEAST_UNEXPLAINED**2 * mean_square(moved, rows.weight):
            left, target = moved, centred(rows.y, rows)  # the final fit refuses such a driver, but a fold must go on
        slope = rows.weight @ (left * target) / (rows.weight @ left**2)
        residuals = Residuals(left, target - slope * left, np.full(len(rows), slope), moved, rows.counts)
        return self._effects(rows, residuals, rng, with_errors=False), of_driver, of_target

    def _effects(self, rows: Rows, residuals: Residuals, rng: np.random.Generator, with_errors: bool) -> Effects:
        find = effects_of_rows if rows.group is None else effects_of_groups
        return find(rows, residuals, self.question, rng, with_errors)

    def _check_movement(self, rows: Rows, residuals: Residuals) -> None:
        name = self.question.driver.name
        whole = mean_square(residuals.moved, rows.weight)
        left = mean_square(residuals.driver, rows.weight) / whole
        if left < (_LEAST_UNEXPLAINED_OF_SWITCH if self.question.driver.states else _LEAST_UNEXPLAINED):
            raise InputError(
                f"The other columns predict {min(1 - left, 0.999):.1%} of the variation in {name!r}, so its effect "
                "cannot be told from theirs; drop any that is computed from it, or use rows in which it varies freely."
            )
        for segment, paths in (self.question.segments or {}).items():
            weight = rows.weight * meets(paths, rows.X)
            is_still = not driver_moves(rows[weight > 0], self.question)
            if is_still or mean_square(residuals.driver, weight) < _LEAST_UNEXPLAINED * whole:
                raise InputError(f"{name!r} hardly varies in segment {segment!r}, so it shows no effect; widen it.")

    def _model(
        self, controls: Controls, effects: Effects, explained: Floats, effort: Effort, rng: np.random.Generator
    ) -> EffectModel:
        """`explained` is a guess at the controls' part of the target, by which the groups' levels are told from it."""
        question, rows = self.question, controls.rows
        driver = question.driver(rows.X)
        usual = float(np.average(driver, weights=rows.weight))
        rest = rows.y - effects(rows.X) * centred(driver, rows)
        surface = controls.surface(controls.without_levels(rest, explained), effort, rng)
        rest = rest - surface(rows.X)
        levels = None if rows.group is None else self._levels(rows, rest, effects, usual, rng)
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

    def _levels(self, rows: Rows, rest: Floats, effects: Effects, usual: float, rng: np.random.Generator) -> Levels:
        """For predictions, the level of a group with few rows is drawn toward what its traits suggest."""
        assert rows.group is not None and effects.groups is not None
        n_rows = effects.groups.n_rows
        own_usual = level_means(self.question.driver(rows.X), rows.group, rows.weight, len(n_rows))
        shift = effects.groups.values * (usual - own_usual)
        at_usual = level_means(rest, rows.group, rows.weight, len(n_rows)) + shift
        groups = Rows(traits_of(rows, len(n_rows)), at_usual, np.ones(len(n_rows)), rows.n_levels)
        of_traits = Surface.fit(groups[n_rows > 0], self.question.traits, self.question.dates, None, rng)
        departure = at_usual - of_traits(groups.X)
        freedom = max(n_rows.sum() - np.count_nonzero(n_rows), 1)
        noise = mean_square(centred(rest, rows), rows.weight) * n_rows.sum() / freedom / np.maximum(n_rows, 1)
        variance = max(float(np.mean((departure**2 - noise)[n_rows > 0])), 0.0)
        doubt = noise / (noise + variance + 1e-300)
        return Levels(at_usual - doubt * departure - shift, own_usual, of_traits, float(np.sqrt(variance)))

    def _describe(
        self, model: EffectModel, rows: Rows, held: HeldOut | None, rng: np.random.Generator
    ) -> tuple[Model, list[Note]]:
        question = self.question
        name = question.driver.name
        notes = []
        if n_gaps := int(rows.counts @ np.isnan(question.driver(rows.X))):
            notes.append(f"{count(n_gaps, 'row')} without a value of {name!r} took no part in the effects.")
        n_found = len(model.effects.segments)
        if question.segments is None and n_found < min(question.sizes):
            raise InputError(
                f"The rows cannot be cut into {min(question.sizes)} segments in which {name!r} varies; "
                f"the largest number that works is {n_found}."
            )
        if n_still := np.count_nonzero(~moving_groups(usable_rows(rows, question), question)):
            notes.append(f"{name!r} never varies in {count(int(n_still), 'group')}, whose effect comes from the rest.")
        controls = self._controls(rows, rng)
        if (share := self._fixed_share(controls, rng)) >= _NOTABLE_SHARE:
            notes.append(
                f"In at least {share:.0%} of the rows the other columns all but fix {name!r}, so those rows show no "
                "effect. Theirs is assumed to be that of the rows in which it varies."
            )
        return model, [Note(text) for text in notes]

    def _fixed_share(self, controls: Controls, rng: np.random.Generator) -> float:
        """Of the rows that a switch is all but sure to be off for, or on: those without overlap."""
        if not self.question.driver.states or self.question.group is not None:
            return 0.0
        weight = controls.rows.weight
        driver = self.question.driver(controls.rows.X)
        chance = controls.roughly_explained(driver, rng)
        least = _LEAST_UNEXPLAINED_OF_SWITCH * mean_square(centred(driver, controls.rows), weight)
        sure = weight * (chance * (1 - chance) < least)
        is_borne_out = sure @ (driver != (chance > 0.5)) < least * sure.sum()
        return float(sure.sum() / weight.sum()) if is_borne_out else 0.0
