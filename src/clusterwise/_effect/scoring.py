"""How the effect estimator scores new rows, and measures its effects and its policy again on them."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from clusterwise._auto.fitting import EFFORTS
from clusterwise._base.scoring import FALSE_ALARMS, Scored, Scorer
from clusterwise._core.numbering import row_number
from clusterwise._core.parallel import single_threaded_libraries
from clusterwise._core.types import Floats
from clusterwise._data import spelling
from clusterwise._data.chunks import Arguments
from clusterwise._data.frames import Frame, cells_of
from clusterwise._data.rows import Rows
from clusterwise._effect.description import figures_of
from clusterwise._effect.evidence import CONFIDENCE, Study
from clusterwise._effect.method import analyse
from clusterwise._effect.model import EffectModel
from clusterwise._effect.policy import Gains
from clusterwise._effect.question import takes_every_value, usable_rows
from clusterwise._effect.reading import check_driver, plain_question
from clusterwise._effect.rollout import Imputed
from clusterwise._summary.words import figure
from clusterwise.exceptions import InputError

_LEAST_CHANGE = 0.2  # of an effect; a smaller change raises no alarm, even if it is significant


class EffectScorer(Scorer):
    """The groups may be no column of X, and the target may be a label."""

    def _for_predictions(self, data: Arguments) -> Arguments:
        return {} if self.estimator._outer_groups is None else {"groups": data.get("groups")}

    def _completed(self, frame: Frame, data: Arguments) -> Arguments:
        levels = self.fit.model.levels
        if levels is None or self.estimator._outer_groups is not None or "groups" in data:
            return data
        name = self.fit.schema.used[levels.column].name
        position = [column.name for column in self.fit.schema.columns].index(name)
        labels = frame.cells(frame.labels.index(name) if name in frame.labels else position).as_text()
        return data | {"groups": labels.mask(labels == "", "(no group)")}

    def _rows(self, frame: Frame, data: Arguments) -> Rows:
        return Rows.of_inputs(self.estimator._encode(data["X"], **self._for_predictions(data)))

    def _observed(self, rows: Rows, frame: Frame, data: Arguments) -> Rows:
        event = self.estimator._event
        return super()._observed(rows, frame, data) if event is None else replace(rows, y=_is_event(data["y"], event))

    def kept_for_effects(self, scored: Scored) -> dict[str, np.ndarray]:
        groups = {} if scored.groups is None else {"group": pd.util.hash_array(scored.groups)}
        return {"X": scored.rows.X, **groups}

    @single_threaded_libraries()
    def effect_findings(self, sample: dict[str, np.ndarray], cost: Any, maximize: bool) -> dict[str, Any]:
        """The design of the new rows is analysed afresh, as the driver may have been assigned in another way."""
        model: EffectModel = self.fit.model
        objective = model.objective(cost, maximize) if model.driver.states else None
        try:
            study = self._study(sample)
        except InputError as error:
            return {"notes": [f"The effects could not be measured again. {error}"]}
        n_arms = len(study.everyone)
        labels, predicted = study.rows.X[:, -n_arms - 1], study.rows.X[:, -n_arms:]
        effects, alarms, notes = [], [], []
        for k in range(self.n_clusters):
            members = np.flatnonzero(labels == k)
            is_imputed = isinstance(study.everyone[0], Imputed) and len(members) > 0  # from untreated rows
            if not (is_imputed or takes_every_value(study.rows.X[members], model.driver)):
                notes.append(f"In segment {k}, {model.driver.name!r} varies too little to measure its effect again.")
                continue
            for arm, evidence in enumerate(study.everyone):
                now, then = evidence.estimate([members]), model.effects.estimates[arm][k]
                expected = float(np.average(predicted[members, arm], weights=evidence.weight[members] + 1e-200))
                state = model.driver.states[arm + 1] if model.driver.states else None
                effects.append({"cluster": k, "arm": state, **figures_of(now), "at_fit": expected})
                change = replace(now, value=now.value - expected, error=float(np.hypot(now.error, then.error)))
                is_clear = change.p_value < FALSE_ALARMS / (self.n_clusters * n_arms)
                if is_clear and abs(change.value) > _LEAST_CHANGE * abs(expected):
                    where = f"In segment {k}, the" if self.n_clusters > 1 else "The"
                    cause = model.driver.name if n_arms == 1 else f"{model.driver.name} = {state}"
                    text = f"{where} effect of {cause} has gone from {figure(expected)} to {figure(now.value)}."
                    alarms.append({"kind": "effect", "cluster": k, "text": text})
        findings: dict[str, Any] = {"effects": effects, "alarms": alarms, "notes": notes}
        if objective is not None:
            table = Gains.of(study.everyone, predicted).table(model.driver, objective, CONFIDENCE)
            findings["policy"] = {str(name): row for name, row in table.to_dict("index").items()}
        return findings

    def _study(self, sample: dict[str, np.ndarray]) -> Study:
        """Of the target less the model's prediction at the mean treatment. X gains the groups, segments and effects."""
        model: EffectModel = self.fit.model
        schema, X, y = self.estimator._model_schema, sample["X"], sample["actual"]
        logs = model.smearing is not None
        if logs and (y <= 0).any():
            raise InputError("An elasticity needs targets above 0.")
        base, usual = model.at_usual_driver(X)
        effects = model.effects(X)
        left = (np.log(y) if logs else y) - base - (effects * (model.usual - usual)).sum(axis=1)
        group = np.unique(sample.get("group", np.zeros(len(X))), return_inverse=True)[1]
        n_levels = np.r_[schema.n_levels, group.max() + 1, np.zeros(1 + effects.shape[1], np.int64)]
        rows = Rows(
            np.column_stack([X, group, model.membership(X).argmax(axis=1), effects]), left, sample["weight"], n_levels
        )
        fitted_group = None if model.levels is None else model.levels.column
        question = plain_question(schema, model.driver, fitted_group, False, not model.bounds.is_open)
        question = replace(question, group=X.shape[1] if group.any() else None, is_rough=True)
        # Counted on the targets as they came, whose repeats show whether rows coincide by chance.
        observed = replace(rows, y=y)
        rows = usable_rows(replace(observed.counted(observed.weighting(self.estimator.weighting)), y=left), question)
        check_driver(rows, model.driver)
        effort = EFFORTS["quick"]
        return analyse(rows, question.with_traits(rows), effort, np.random.default_rng(0), self.estimator.n_jobs).study


def _is_event(y: Any, event: str) -> Floats:
    labels = spelling.tidy(cells_of(np.ravel(y)).as_text())
    others = labels[labels != event]
    if others.nunique() > 1 or not np.isnan(spelling.spelled_numbers(others[:1])).all():
        row = others.index[others != others.iloc[0]].append(others.index[:1])[0]
        raise InputError(f"The target is {labels[row]!r} in row {row_number(row)}; it had two labels, one {event!r}.")
    return (labels == event).to_numpy(float)
