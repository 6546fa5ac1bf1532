"""How the effect estimator scores new rows, whose groups may be no column of X and whose target may be a label."""

from dataclasses import replace
from typing import Any

import numpy as np

from clusterwise._base.scoring import Scorer
from clusterwise._core.numbering import row_number
from clusterwise._core.types import Floats
from clusterwise._data import spelling
from clusterwise._data.chunks import Arguments
from clusterwise._data.frames import Frame, cells_of
from clusterwise._data.rows import Rows
from clusterwise.exceptions import InputError


class EffectScorer(Scorer):
    def _for_predictions(self, data: Arguments) -> Arguments:
        return {} if self.estimator._outer_groups is None else {"groups": data.get("groups")}

    def _rows(self, frame: Frame, data: Arguments) -> Rows:
        return Rows.of_inputs(self.estimator._encode(data["X"], **self._for_predictions(data)))

    def _observed(self, rows: Rows, frame: Frame, data: Arguments) -> Rows:
        event = self.estimator._event
        return super()._observed(rows, frame, data) if event is None else replace(rows, y=_is_event(data["y"], event))


def _is_event(y: Any, event: str) -> Floats:
    labels = spelling.tidy(cells_of(np.ravel(y)).as_text())
    others = labels[labels != event]
    if others.nunique() > 1 or not np.isnan(spelling.spelled_numbers(others[:1])).all():
        row = others.index[others != others.iloc[0]].append(others.index[:1])[0]
        raise InputError(f"The target is {labels[row]!r} in row {row_number(row)}; it had two labels, one {event!r}.")
    return (labels == event).to_numpy(float)
