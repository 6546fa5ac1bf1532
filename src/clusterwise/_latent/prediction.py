"""What a fitted latent class regression says about rows."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from sklearn.metrics import r2_score

from clusterwise._base import arguments
from clusterwise._base.dask import predicts_dask
from clusterwise._base.novelty import widened
from clusterwise._base.regressor import TableRegressor
from clusterwise._core.parallel import single_threaded_libraries
from clusterwise._core.types import Floats, Integers
from clusterwise._data.formula import Formula
from clusterwise._data.frames import Frame, cells_of
from clusterwise._data.rows import Rows
from clusterwise._data.training import check_lengths, read_groups, read_weights
from clusterwise._data.trees import names_in
from clusterwise._latent.families import FAMILIES
from clusterwise._latent.family import Family
from clusterwise._latent.inputs import (
    named,
    read_known,
    read_offset,
    read_response,
    read_trials,
    target_and_trials,
)
from clusterwise._latent.model import Latent
from clusterwise.exceptions import InputError


class LatentPrediction(TableRegressor):
    family: Any
    formula: str | None
    _model: Latent
    _group_labels: list[str] | None
    _group_column: str | None
    _class_labels: list[str]

    @property
    def _family(self) -> Family:
        """The fitted one, once there is one."""
        if hasattr(self, "_results"):
            return self._model.structure.likelihood.family
        return (
            self.family
            if isinstance(self.family, Family)
            else FAMILIES[arguments.one_of("family", self.family, FAMILIES)]
        )

    @property
    def _explainable(self) -> bool:
        return self._family.is_location_scale and not self._model.structure.takes_offset

    @property
    def _shows_spare_columns(self) -> bool:  # type: ignore[override]
        return self.formula is None

    def _with_known(self, rows: Rows, frame: Frame, known: Any) -> Rows:
        if known is None:
            return rows
        codes, labels = read_known(named(frame, known))
        classes = np.append(pd.Index(self._class_labels).get_indexer(labels), -1)[codes.astype(np.int64)]
        return replace(rows, extras=rows.extras | {"known": classes.astype(float)})

    def _offset(self, offset: Any, n: int) -> dict[str, Floats]:
        if offset is None and self._model.structure.takes_offset:
            raise InputError("The model was fitted with an offset; give one for these rows too, or offset=0.")
        return read_offset(offset, n)

    def _new_rows(self, X: Any, offset: Any = None, trials: Any = None, groups: Any = None) -> Rows:
        """Groups get their codes from training, and -1 if they are new."""
        rows = Rows.of_inputs(self._encode(X))
        extras = self._offset(offset, len(rows))
        if trials is not None:
            if not self._family.has_trials:
                raise InputError("trials belong to the binomial and multinomial families.")
            extras["trials"] = read_trials(named(Frame(X), trials), len(rows))
        if groups is not None:
            if self._group_labels is None:
                raise InputError("The model was fitted without groups, so it knows none.")
            groups = named(Frame(X), groups)
            check_lengths(len(rows), groups=groups)
            groups = pd.Index(self._group_labels).get_indexer(cells_of(np.asarray(groups)).as_text())
        return replace(rows, extras=extras, group=groups)

    def _observed_rows(
        self, X: Any, y: Any, offset: Any, trials: Any, groups: Any = None, sample_weight: Any = None
    ) -> Rows:
        rows = self._new_rows(X, offset)
        check_lengths(len(rows), sample_weight=sample_weight)
        return self._observed(replace(rows, weight=read_weights(sample_weight, len(rows))), Frame(X), y, trials, groups)

    def _observed(self, rows: Rows, frame: Frame, y: Any, trials: Any, groups: Any = None) -> Rows:
        main = Formula.read(self.formula, frame.labels) if self.formula else Formula(())
        groups = self._group_column if groups is None and self._group_column in frame.labels else groups
        groups, trials = (named(frame, each) for each in (groups, trials))
        y, trials = target_and_trials(frame, main.response, self._family, y, trials)
        _, values, extras = read_response(y, trials, self._family, list(self._results.targets))
        check_lengths(len(rows), y=values, groups=groups)
        if values.reshape(len(values), -1).shape[1] != len(self._results.targets):
            raise InputError(f"y must have the {len(self._results.targets)} columns that it had in training.")
        group = None if groups is None else read_groups(groups)[0]
        return replace(rows, y=values, group=group, extras=rows.extras | extras)

    @predicts_dask
    def predict(self, X: Any, offset: Any = None, trials: Any = None, groups: Any = None) -> Floats:
        """The mean of the target, from X alone. Without `trials`, a binomial or multinomial mean is a probability.

        With `groups`, a row of a group from training takes that group's posterior as its memberships.
        """
        rows = self._new_rows(X, offset, trials, groups)
        return self._in_blocks(self._model.predictions, rows)

    @predicts_dask
    def predict_membership(self, X: Any, groups: Any = None) -> Floats:
        """Each row's memberships (n, K), from X alone. They sum to 1."""
        rows = self._new_rows(X, 0, None, groups)
        return self._in_blocks(self._model.shares, rows)

    @predicts_dask
    def predict_per_cluster(self, X: Any, offset: Any = None, trials: Any = None) -> Floats:
        """Each class's mean (n, K)."""
        rows = self._new_rows(X, offset, trials)
        return self._in_blocks(self._model.means, rows)

    @predicts_dask
    def predict_interval(
        self, X: Any, coverage: float = 0.9, offset: Any = None, trials: Any = None, groups: Any = None
    ) -> Floats:
        """The quantiles (n, 2) of the predicted mixture that leave equal tails."""
        rows = self._new_rows(X, offset, trials, groups)
        tail = (1 - arguments.share("coverage", coverage)) / 2
        limits = self._in_blocks(
            lambda part: np.stack([self._model.quantile(part, level) for level in (tail, 1 - tail)], -1), rows
        )
        if self._novelties and self._family.is_location_scale:
            return widened(limits, self._in_blocks(self._model.predictions, rows), self._novelties, rows.X, coverage)
        return limits

    def posterior(self, X: Any, y: Any = None, groups: Any = None, offset: Any = None, trials: Any = None) -> Floats:
        """Each row's class probabilities (n, K) once its target is known. This is not a prediction."""
        rows = self._observed_rows(X, y, offset, trials, groups)
        with single_threaded_libraries():
            return self._model.posteriors(rows)

    def log_density(self, X: Any, y: Any = None, offset: Any = None, trials: Any = None) -> Floats:
        """The log of the predictive density (n,) at each row's value of y."""
        rows = replace(self._observed_rows(X, y, offset, trials), group=None)
        return self._in_blocks(self._model.log_density, rows)

    def score(self, X: Any, y: Any = None, sample_weight: Any = None, offset: Any = None, trials: Any = None) -> float:
        """R² of the predictions. Counts out of trials are scored as shares."""
        rows = self._observed_rows(X, y, offset, trials)
        return float(
            r2_score(rows.y, self._model.predict_held(rows.without_target()).whole, sample_weight=sample_weight)
        )

    def simulate(
        self, X: Any, groups: Any = None, offset: Any = None, trials: Any = None, random_state: Any = None
    ) -> tuple[Floats, Integers]:
        """Draw a class for each row or group, and a target from it. Returns the targets and the classes."""
        frame = Frame(X)
        response = Formula.read(self.formula, []).response if self.formula and "~" in self.formula else None
        if trials is None and response is not None and set(names_in(response)) <= set(frame.labels):
            trials = target_and_trials(frame, response, self._family, None, None)[1]
        rows = self._new_rows(X, offset, trials)
        groups = self._group_column if groups is None and self._group_column in frame.labels else groups
        check_lengths(len(rows), groups=(groups := named(frame, groups)))
        return self._model.simulate(
            replace(rows, group=None if groups is None else read_groups(groups)[0]), arguments.generator(random_state)
        )
