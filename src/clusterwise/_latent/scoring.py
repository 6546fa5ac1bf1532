"""How latent classes score new rows, which may have offsets, trials, groups, choice sets and skipped targets."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils import _safe_indexing

from clusterwise._base.scoring import Scorer, stand_ins
from clusterwise._core.types import Floats, Mask
from clusterwise._data.chunks import Arguments
from clusterwise._data.frames import Frame
from clusterwise._data.rows import Rows
from clusterwise._data.trees import Tree, names_in
from clusterwise._latent.families.categorical import Bernoulli
from clusterwise._latent.reading.reader import Reader, RowArguments
from clusterwise._latent.reading.targets import target_and_trials


class LatentScorer(Scorer):
    @property
    def _reader(self) -> Reader:
        reader: Reader = self.estimator._reader
        return reader

    @property
    def has_choice_sets(self) -> bool:
        return bool(self.fit.model.is_choice)

    @property
    def has_censoring(self) -> bool:
        return self._reader.takes_censoring

    def predictions(self, rows: Rows) -> Floats:
        predictions: Floats = self.estimator._by_rows(self.fit.model.predictions, replace(rows, trials=None))
        return predictions.reshape(len(rows), -1)

    def _completed(self, frame: Frame, data: Arguments) -> Arguments:
        reader = self._reader
        if reader.group_column in frame.labels:
            data = {"groups": frame.column(reader.group_column)} | data
        response = reader._response(frame)
        if response is not None and set(names_in(response)) <= set(frame.labels):
            return _with_left_side(frame, response, reader.family, data)
        return data

    def _for_predictions(self, data: Arguments) -> Arguments:
        return super()._for_predictions(data) | ({"groups": data.get("groups")} if self._reader.group_labels else {})

    def _rows(self, frame: Frame, data: Arguments) -> Rows:
        return self._reader.new_rows(super()._rows(frame, data).X, frame, RowArguments.of(self._for_predictions(data)))

    def _memberships(self, rows: Rows) -> Floats:
        memberships: Floats = self.estimator._by_rows(self.fit.model.shares, rows)
        return memberships

    def _observed(self, rows: Rows, frame: Frame, data: Arguments) -> Rows:
        reader = replace(self._reader, formula=None)  # whose left side has been read
        given = {name: data.get(name) for name in ("y", "groups", "offset", "trials", "choice_sets")}
        censoring = 0 if reader.takes_censoring else None
        return reader.with_targets(replace(rows, group=None), frame, RowArguments(**given, censoring=censoring))

    def _covered(self, observed: Rows, data: Arguments) -> Mask | None:
        """Censored rows do not show the true values that intervals are for, and an interval of labels means nothing."""
        is_binary = self._reader.family.has_trials and "trials" not in data
        has_labels = is_binary or any(self._reader.levels) or isinstance(self._reader.family, Bernoulli)
        return None if self.has_censoring or has_labels else super()._covered(observed, data)

    def _can_be_scored(self, is_known: Mask) -> Mask:
        """Where targets may be skipped, one that is known will do."""
        return np.any(is_known, axis=1) if self._reader.named_gaps else super()._can_be_scored(is_known)


def _with_left_side(frame: Frame, response: Tree, family: Any, data: Arguments) -> Arguments:
    """A formula's target is missing where any of its columns is."""
    columns = pd.concat([frame.column(name) for name in dict.fromkeys(names_in(response))], axis=1)
    is_known = (columns.notna() & (columns.astype(object) != "")).all(axis=1).to_numpy()
    if not is_known.any():
        return data
    positions = stand_ins(is_known)
    given = _safe_indexing(data["y"], positions) if "y" in data else None
    y, trials = target_and_trials(Frame(columns.iloc[positions]), response, family, given, data.get("trials"))
    y = pd.DataFrame(y).reset_index(drop=True).where(pd.Series(is_known), axis=0).squeeze("columns")
    return data | {"y": y} | ({} if trials is None else {"trials": trials})
