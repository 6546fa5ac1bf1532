"""The methods of `LatentClassRegressor` that take new rows: prediction, explanation, scoring and simulation."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import permutations
from typing import Any

import numpy as np
import pandas as pd
from sklearn.metrics import r2_score
from sklearn.utils import _safe_indexing
from sklearn.utils.validation import check_is_fitted

from clusterwise._base import arguments
from clusterwise._base.dask import predicts_dask
from clusterwise._base.intervals import equal_tails
from clusterwise._base.novelty import widened
from clusterwise._base.regressor import TableRegressor
from clusterwise._base.scoring import Scorer, stand_ins
from clusterwise._core.parallel import single_threaded_libraries
from clusterwise._core.types import Floats, Integers, Mask
from clusterwise._data.chunks import Arguments
from clusterwise._data.frames import Frame
from clusterwise._data.rows import Rows
from clusterwise._data.training import check_lengths, read_weights
from clusterwise._data.trees import Tree, names_in
from clusterwise._latent.families.categorical import Bernoulli, Multinomial, Ordinal
from clusterwise._latent.families.continuous import Gaussian, StudentT
from clusterwise._latent.inference.estimates import Names
from clusterwise._latent.model import Latent
from clusterwise._latent.reading.reader import LatentReader, RowArguments
from clusterwise._latent.reading.targets import target_and_trials
from clusterwise._parts.allocation.memberships import Rule
from clusterwise._parts.loss import MULTINOMIAL, SQUARED_ERROR, Loss
from clusterwise._summary.explanation import Explanation
from clusterwise.exceptions import InputError

_PREDICTIONS = 128  # per row, to explain it; this limits the orders of the inputs that are averaged


class LatentPredictor(TableRegressor):
    _reader: LatentReader

    @property
    def _loss(self) -> Loss:  # type: ignore[override]
        """One nominal or ordinal target is measured as a classifier's labels are."""
        return MULTINOMIAL if type(self._reader.family) in (Multinomial, Ordinal) else SQUARED_ERROR

    @property
    def _names(self) -> Names:
        check_is_fitted(self)
        return Names.of(self._model.structure, self._schema.used, list(self._results.targets))

    def _scorer(self) -> "LatentScorer":
        return LatentScorer(self, self._fit, self._loss)

    def _on_new_rows(self, function: Callable[..., Floats], X: Any, given: RowArguments, **options: Any) -> Floats:
        encoded = self._encode(X)
        rows = self._reader.new_rows(encoded, Frame(X), given)
        return self._by_rows(partial(function, self._model, **options), rows)

    def _by_rows(self, function: Callable[[Rows], Floats], rows: Rows) -> Floats:
        """Apply the function in blocks of rows, unless a block could split a choice set."""
        return function(rows) if self._model.is_choice else self._in_blocks(function, rows)

    def _observed_rows(self, X: Any, **data: Any) -> Rows:
        encoded = self._encode(X)
        return self._reader.observed_rows(encoded, Frame(X), RowArguments.of(data))

    @predicts_dask
    def predict(
        self, X: Any, offset: Any = None, trials: Any = None, groups: Any = None, choice_sets: Any = None
    ) -> Floats:
        """The mean of the target, from X alone. Without `trials`, a binomial or multinomial mean is a probability.

        With `groups`, a row of a group from training takes that group's posterior and random effects.
        """
        given = RowArguments(groups=groups, offset=offset, trials=trials, choice_sets=choice_sets)
        return self._on_new_rows(Latent.predictions, X, given)

    @predicts_dask
    def predict_membership(self, X: Any, groups: Any = None, choice_sets: Any = None) -> Floats:
        """Each row's memberships (n, K), from X alone. They sum to 1."""
        return self._on_new_rows(Latent.shares, X, RowArguments(groups=groups, offset=0, choice_sets=choice_sets))

    @predicts_dask
    def predict_per_cluster(self, X: Any, offset: Any = None, trials: Any = None, choice_sets: Any = None) -> Floats:
        """Each class's mean (n, K)."""
        return self._on_new_rows(Latent.means, X, RowArguments(offset=offset, trials=trials, choice_sets=choice_sets))

    @predicts_dask
    def predict_interval(
        self, X: Any, coverage: float = 0.9, offset: Any = None, trials: Any = None, groups: Any = None
    ) -> Floats:
        """The quantiles (n, 2) of the predicted mixture that leave equal tails."""
        return self.predict_quantile(X, equal_tails(arguments.share("coverage", coverage)), offset, trials, groups)

    @predicts_dask
    def predict_quantile(self, X: Any, q: Any, offset: Any = None, trials: Any = None, groups: Any = None) -> Floats:
        """The quantiles of the predicted mixture: (n,) for a number `q`, and (n, len(q)) for a list."""
        given = RowArguments(groups=groups, offset=offset, trials=trials)
        values = self._on_new_rows(self._quantiles, X, given, levels=arguments.shares("q", q))
        return values if np.ndim(q) else values[..., 0]

    def _quantiles(self, model: Latent, rows: Rows, levels: Floats) -> Floats:
        values = np.stack([model.quantile(rows, level) for level in levels], axis=-1)
        if self._fit.novelties and type(model.structure.likelihood.family) in (Gaussian, StudentT):
            return widened(values, model.predictions(rows), self._fit.novelties, rows.X, levels)
        return values

    def explain(self, X: Any, target: int = 0, offset: Any = None, choice_sets: Any = None) -> Explanation:
        """One baseline, and each input's contribution in the target's units. They add up to the prediction."""
        encoded = self._encode(X)
        if target not in range(len(self._results.targets)):
            raise InputError(f"target must be a position from 0 to {len(self._results.targets) - 1}, not {target!r}.")
        rows = self._reader.new_rows(encoded, Frame(X), RowArguments(offset=offset, choice_sets=choice_sets))
        parts = self._by_rows(partial(contributions, self._model, target=target), rows)
        prediction = self._by_rows(self._model.predictions, rows).reshape(len(rows), -1)[:, target]
        index = X.index if isinstance(X, pd.DataFrame) else None
        table = pd.DataFrame(parts[:, 1:], index, [*self._names.inputs, "offset"][: parts.shape[1] - 1])
        return Explanation(self._by_rows(self._model.shares, rows), parts[:, 0], table, np.zeros(len(rows)), prediction)

    def posterior(
        self, X: Any, y: Any = None, groups: Any = None, offset: Any = None, trials: Any = None, **data: Any
    ) -> Floats:
        """Each row's class probabilities (n, K) once its target is known. This is not a prediction."""
        rows = self._observed_rows(X, y=y, groups=groups, offset=offset, trials=trials, **data)
        with single_threaded_libraries():
            return self._model.posteriors(rows)

    def log_density(self, X: Any, y: Any = None, offset: Any = None, trials: Any = None, **data: Any) -> Floats:
        """The log of the predictive density (n,) at each row's value of y."""
        rows = self._observed_rows(X, y=y, offset=offset, trials=trials, **data)
        return self._by_rows(self._model.log_density, rows)

    def score(
        self, X: Any, y: Any = None, sample_weight: Any = None, offset: Any = None, trials: Any = None, **data: Any
    ) -> float:
        """R² of the predictions. Counts out of trials are scored as shares. `data` takes `choice_sets` and `groups`."""
        check_is_fitted(self)
        data.setdefault("censoring", 0 if self._reader.takes_censoring else None)
        rows = self._observed_rows(X, y=y, offset=offset, trials=trials, **data)
        check_lengths(len(rows), sample_weight=sample_weight)
        rows = replace(rows, weight=read_weights(sample_weight, len(rows)))
        predictions = self._model.predict_held_out(rows.without_target()).whole.reshape(rows.Y.shape)
        answered = [t for t in range(rows.Y.shape[1]) if rows.weight_for(t).any()]
        scores = [r2_score(rows.Y[:, t], predictions[:, t], sample_weight=rows.weight_for(t)) for t in answered]
        return float(np.mean(scores))

    def simulate(
        self, X: Any, groups: Any = None, offset: Any = None, trials: Any = None, random_state: Any = None, **data: Any
    ) -> tuple[Floats, Integers]:
        """Draw a class for each row or group, and a target from it. Returns the targets and the classes."""
        encoded = self._encode(X)
        given = RowArguments.of({"groups": groups, "offset": offset, "trials": trials, **data})
        rows = self._reader.rows_to_simulate(encoded, Frame(X), given)
        return self._model.simulate(rows, arguments.generator(random_state))


def _orders(n_inputs: int) -> list[tuple[int, ...]]:
    if 2**n_inputs < _PREDICTIONS:  # each subset of the inputs is predicted once
        return list(permutations(range(n_inputs)))
    rng = np.random.default_rng(0)
    orders = [tuple(rng.permutation(n_inputs).tolist()) for _ in range(max(_PREDICTIONS // (2 * n_inputs), 1))]
    return orders + [order[::-1] for order in orders]


def contributions(model: Latent, rows: Rows, target: int) -> Floats:
    """(n, 1 + inputs): the baseline, each column's Shapley value, and that of any offset, in the target's units.

    The baseline is the prediction when every input is missing, and so average. Each input is credited with the change
    that inserting its value causes, averaged over all orders. Many inputs take a few orders and their reverses, which
    is still exact for sums and for products of two.
    """
    n_columns = rows.X.shape[1]
    n_inputs = n_columns + (rows.offset is not None)
    credits: dict[frozenset[int], Floats] = {frozenset(): np.eye(1 + n_inputs)[0]}
    orders = _orders(n_inputs)
    for order in orders:
        for at, j in enumerate(order):
            for known, sign in ((order[: at + 1], 1), (order[:at], -1)):
                credits.setdefault(frozenset(known), np.zeros(1 + n_inputs))[1 + j] += sign / len(orders)
    parts = np.zeros((len(rows), 1 + n_inputs))
    without_draws = replace(model, rule=Rule()) if model.rule.name == "random" else model
    for inputs, credit in credits.items():
        X = np.where(np.isin(np.arange(n_columns), list(inputs)), rows.X, np.nan)
        offset = rows.offset if n_columns in inputs else None
        predictor = model if len(inputs) == n_inputs else without_draws
        predictions = predictor.predictions(replace(rows, X=X, offset=offset)).reshape(len(rows), -1)[:, target]
        parts += np.outer(predictions, credit)
    return parts


class LatentScorer(Scorer):
    """Scores new rows that may have offsets, trials, groups, choice sets and skipped targets."""

    @property
    def _reader(self) -> LatentReader:
        reader: LatentReader = self.estimator._reader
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
        """Where targets may be skipped, a row needs only one of them."""
        return np.any(is_known, axis=1) if self._reader.missing_values else super()._can_be_scored(is_known)


def _with_left_side(frame: Frame, response: Tree, family: Any, data: Arguments) -> Arguments:
    """Compute y and the trials from the formula's left side. The target is missing where any of its columns is."""
    columns = pd.concat([frame.column(name) for name in dict.fromkeys(names_in(response))], axis=1)
    is_known = (columns.notna() & (columns.astype(object) != "")).all(axis=1).to_numpy()
    if not is_known.any():
        return data
    positions = stand_ins(is_known)
    given = _safe_indexing(data["y"], positions) if "y" in data else None
    y, trials = target_and_trials(Frame(columns.iloc[positions]), response, family, given, data.get("trials"))
    y = pd.DataFrame(y).reset_index(drop=True).where(pd.Series(is_known), axis=0).squeeze("columns")
    return data | {"y": y} | ({} if trials is None else {"trials": trials})
