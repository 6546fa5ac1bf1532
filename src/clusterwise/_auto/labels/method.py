"""Fitting the model of three or more labels, whose rows have a target of 0 or 1 for each."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from clusterwise._auto.alarms import leakage_alarms
from clusterwise._auto.fitting import Draft, refit_auto
from clusterwise._auto.labels.model import Labels
from clusterwise._auto.method import DefaultMethod
from clusterwise._auto.request import Request
from clusterwise._auto.search.fit import search_labels
from clusterwise._auto.stability import by_target
from clusterwise._base.baseline import labels_baseline
from clusterwise._base.method import HeldOut, Method
from clusterwise._core.notes import Note
from clusterwise._core.parallel import parallel_map
from clusterwise._data.chunks import Chunks
from clusterwise._data.design import Design
from clusterwise._data.rows import Rows
from clusterwise._parts.loss import MULTINOMIAL, normalised
from clusterwise._parts.model import Constant, HeldOutPredictions, Model


@dataclass(frozen=True)
class _FoldLabels(Labels):
    """A label that the fold's rows lack has a constant for its member."""

    def predict_held_out(self, rows: Rows) -> HeldOutPredictions:
        held = [member.predict_held_out(rows) for member in self.members]
        whole = np.column_stack([each.whole for each in held])
        equations = np.column_stack([each.whole if each.equations is None else each.equations for each in held])
        rules = max((each.rules or [] for each in held), key=len)
        return HeldOutPredictions(normalised(whole), normalised(equations), rules, tuple(each.trials for each in held))


class LabelsMethod(DefaultMethod):
    def method(self) -> Method:
        return replace(super().method(), loss=MULTINOMIAL, baseline=labels_baseline)

    def _drafts(self, by_label: list[Rows], with_errors: bool) -> list[Draft]:
        found = zip(search_labels(by_label, self.request), by_label, strict=True) if by_label else ()
        return [Draft.of(*own, rows, self.request, with_errors) for own, rows in found]

    def _fit(self, rows: Rows, rng: np.random.Generator) -> list[Draft]:
        return self._drafts(by_target(rows), with_errors=True)

    def _fit_fold(self, rows: Rows, rng: np.random.Generator) -> Model:
        effort = self.effort.for_validation if self.is_corrected else None
        by_label = by_target(rows)
        drafts = iter(self._drafts([own for own in by_label if np.ptp(own.y)], with_errors=False))
        members: list[Any] = [next(drafts).corrected(effort, rng) if np.ptp(own.y) else _flat(own) for own in by_label]
        return _FoldLabels(tuple(members))

    def _finish(self, drafts: list[Draft], by_fold: list[HeldOutPredictions], rng: np.random.Generator) -> Model:
        rngs = rng.spawn(len(drafts))

        def corrected(label: int) -> Any:
            trials = [trial for each in by_fold for trial in each.trials[label]]
            return drafts[label].corrected(self.effort if self.is_corrected else None, rngs[label], trials)

        return Labels(tuple(parallel_map(corrected, range(len(drafts)), self.n_jobs, local=True)))

    def _describe(
        self, model: Labels, rows: Rows, held: HeldOut | None, rng: np.random.Generator
    ) -> tuple[Model, list[Note]]:
        stability = self._stability(model.members[0], rows, held)
        members = (replace(each, portrait=replace(each.portrait, stability=stability)) for each in model.members)
        # A column may well tell one label from the rest. It is suspect only if it tells every one.
        leaks = [leakage_alarms(own, model.importances, self.columns, self.request.family) for own in by_target(rows)]
        return Labels(tuple(members)), leaks[0] if all(leaks) else []


def _flat(rows: Rows) -> Constant:
    """With half an observation of each kind (Jeffreys), so that no label is impossible."""
    n = rows.counts.sum()
    return Constant(Design.fit(rows), np.asarray((rows.y[0] * n + 0.5) / (n + 1)), "The label is constant")


def _of_label(label: int, rows: Rows) -> Rows:
    return replace(rows, y=rows.Y[:, label])


def refit_labels(model: Labels, request: Request, chunks: Chunks, sample: Rows) -> Labels:
    members = []
    for label, member in enumerate(model.members):
        narrow = partial(_of_label, label)
        members.append(refit_auto(member, request, chunks.narrowed(narrow), narrow(sample), np.array([0.0, 1.0])))
    return Labels(tuple(members))
