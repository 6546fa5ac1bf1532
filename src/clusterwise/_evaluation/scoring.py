"""One piece of new rows as a model reads and predicts it. Only here do the methods differ."""

import inspect
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils import _safe_indexing

from clusterwise._base.dependence import entity_prints
from clusterwise._base.novelty import NewEntities
from clusterwise._core.numbering import row_number
from clusterwise._core.parallel import in_blocks
from clusterwise._core.types import Floats, Integers, Mask
from clusterwise._data import spelling
from clusterwise._data.chunks import Arguments
from clusterwise._data.exposure import as_rates
from clusterwise._data.frames import Frame, cells_of
from clusterwise._data.named_gaps import with_gaps
from clusterwise._data.rows import Rows
from clusterwise._data.training import check_lengths, read_groups, read_weights
from clusterwise._data.trees import Tree, names_in
from clusterwise._latent.estimator import LatentClassRegressor
from clusterwise._latent.reader import RowArguments
from clusterwise._latent.targets import target_and_trials
from clusterwise._parts.loss import SQUARED_ERROR, Loss
from clusterwise.exceptions import InputError

COVERAGE = 0.9
_FOR_EVERY_MODEL = ("X", "y", "sample_weight", "groups")
FURTHER_ARGUMENTS = ("exposure", "offset", "trials", "choice_sets")


@dataclass(frozen=True)
class Outcomes:
    """`actual` (n, q) is on the scale of the predictions, and has a `weight` of 0 where it is unknown.

    A model that has intervals tells which targets they have `covered`.
    """

    actual: Floats
    weight: Floats
    covered: Mask | None


@dataclass(frozen=True)
class Scored:
    """The `rows` have no targets, and the `predictions` (n, q) are per unit of any exposure or trial."""

    rows: Rows
    predictions: Floats
    clusters: Integers
    groups: np.ndarray | None
    outcomes: Outcomes | None


def loss_of(model: Any) -> Loss:
    """The one that its error at the fit was measured by."""
    loss: Loss = getattr(model, "_loss", SQUARED_ERROR)
    return loss


def arguments_of(model: Any) -> set[str]:
    return {*_FOR_EVERY_MODEL, *inspect.signature(model.predict).parameters}


def predictions_of(model: Any, rows: Rows) -> Floats:
    if isinstance(model, LatentClassRegressor):
        predictions = model._by_rows(model._model.predictions, replace(rows, trials=None))
    else:
        predictions = in_blocks(model._model.predict, rows.X, model._model.row_width)
    return predictions.reshape(len(rows), -1)


def scored(model: Any, piece: Arguments, with_targets: bool = True) -> Scored:
    frame = Frame(piece["X"])
    accepted = arguments_of(model)
    data = {name: value for name, value in piece.items() if value is not None and name in accepted}
    data = {name: frame.column(value) if _names_column(name, value) else value for name, value in data.items()}
    check_lengths(frame.n_rows, **{name: data.get(name) for name in _FOR_EVERY_MODEL[1:]})
    data = _with_columns_of_its_own(model, frame, data)
    given = _for_predictions(model, data)
    encoded = model._encode(data["X"], given["groups"]) if _takes_groups_apart(model) else model._encode(data["X"])
    weight = data.get("sample_weight")
    is_weightless = weight is not None and not np.any(np.asarray(weight) != 0)
    weight = np.zeros(frame.n_rows) if is_weightless else read_weights(weight, frame.n_rows)
    rows = replace(Rows.of_inputs(encoded), weight=weight)
    if isinstance(model, LatentClassRegressor):
        rows = replace(model._reader.new_rows(encoded, frame, RowArguments.of(given)), weight=weight)
        memberships = model._by_rows(model._model.shares, rows)
    else:
        memberships = in_blocks(model._model.membership, encoded, model._model.row_width)
    predictions = predictions_of(model, rows)
    outcomes = None
    if with_targets and "y" in data:
        outcomes = _outcomes(model, rows, frame, data, predictions.shape[1])
    return Scored(rows, predictions, memberships.argmax(axis=1), _groups(model, rows, data), outcomes)


def _names_column(argument: str, value: Any) -> bool:
    """An offset in text is a term of the model, which computes it itself."""
    return isinstance(value, str) and argument != "offset"


def _takes_groups_apart(model: Any) -> bool:
    return getattr(model, "_outer_groups", None) is not None


def _with_columns_of_its_own(model: Any, frame: Frame, data: Arguments) -> Arguments:
    """What the model found in X at the fit is looked for there again."""
    found: Arguments = {}
    if getattr(model, "_exposure", None) is not None:
        by_name = model._exposure if model._exposure in frame.labels else None
        if "y" in data and "exposure" not in data and by_name is None and model._exposure_position is None:
            raise InputError(f"The targets are totals over {model._exposure!r}; give that column, or the exposure.")
        found["exposure"] = model._given_exposure(frame, data.get("exposure", by_name)) if "y" in data else None
    elif "exposure" in data:
        raise InputError("The model was fitted without an exposure; give none here.")
    if isinstance(model, LatentClassRegressor):
        reader = model._reader
        found["groups"] = frame.column(reader.group_column) if reader.group_column in frame.labels else None
        response = reader._response(frame)
        if response is not None and set(names_in(response)) <= set(frame.labels):
            data = _with_left_side(frame, response, reader.family, data)
    elif getattr(model, "horizon", None) and "y" not in data:
        found["y"] = _end_of_curves(model, frame)
    return {name: value for name, value in found.items() if value is not None} | data


def _with_left_side(frame: Frame, response: Tree, family: Any, data: Arguments) -> Arguments:
    """A formula's target is a gap where any of its columns is one."""
    columns = pd.concat([frame.column(name) for name in dict.fromkeys(names_in(response))], axis=1)
    is_known = (columns.notna() & (columns.astype(object) != "")).all(axis=1).to_numpy()
    if not is_known.any():
        return data
    stand_ins = _stand_ins(is_known)
    given = _safe_indexing(data["y"], stand_ins) if "y" in data else None
    y, trials = target_and_trials(Frame(columns.iloc[stand_ins]), response, family, given, data.get("trials"))
    y = pd.DataFrame(y).reset_index(drop=True).where(pd.Series(is_known), axis=0).squeeze("columns")
    return data | {"y": y} | ({} if trials is None else {"trials": trials})


def _stand_ins(is_known: Mask) -> Integers:
    """Each row's own position or, where it lacks a target, another's. Messages then still count the user's rows."""
    return np.where(is_known, np.arange(len(is_known)), is_known.argmax())


def _end_of_curves(model: Any, frame: Frame) -> pd.DataFrame | None:
    names = list(model._results.targets)
    return pd.concat([frame.column(name) for name in names], axis=1) if set(names) <= set(frame.labels) else None


def _for_predictions(model: Any, data: Arguments) -> Arguments:
    """The arguments beside X that its predictions take."""
    given = {name: data[name] for name in FURTHER_ARGUMENTS if name in data}
    if _takes_groups_apart(model) or (isinstance(model, LatentClassRegressor) and model._reader.group_labels):
        given["groups"] = data.get("groups")
    return given


def _groups(model: Any, rows: Rows, data: Arguments) -> np.ndarray | None:
    """A label for the rows whose errors go together: those given, a choice set, or the entities that the fit found."""
    if "groups" in data:
        codes, labels = read_groups(data["groups"])
        return np.array(labels, dtype=object)[codes]
    if rows.choice_set is not None:
        return rows.choice_set
    for novelty in model._fit.novelties:
        if isinstance(novelty, NewEntities):
            prints = entity_prints(rows.X, novelty.columns)
            # New levels have lost their names, and would all be one entity.
            is_nameless = np.isnan(rows.X[:, list(novelty.columns)]).all(axis=1)
            return None if is_nameless.any() else prints
    return None


def _outcomes(model: Any, rows: Rows, frame: Frame, data: Arguments, n_targets: int) -> Outcomes:
    has_target = _have_targets(model, data["y"])
    weight = rows.weight * has_target
    if not weight.any():
        nothing = np.zeros((len(rows), n_targets))
        return Outcomes(nothing, nothing, None)
    y = _safe_indexing(data["y"], _stand_ins(has_target))
    observed = _observed(model, replace(rows, weight=weight), frame, data | {"y": y})
    if observed.Y.shape[1] != n_targets:
        raise InputError(f"y must have the {n_targets} columns that it had in training.")
    rates = as_rates(observed)
    covered = _covered(model, observed, data)
    return Outcomes(rates.Y, np.column_stack([rates.weight_for(t) for t in range(n_targets)]), covered)


def _have_targets(model: Any, y: Any) -> Mask:
    """Latent classes can do with some of a row's answers, and the other methods need all."""
    table = pd.DataFrame(y if isinstance(y, pd.DataFrame | pd.Series) else np.asarray(y))
    names = model._results.targets if len(model._results.targets) == table.shape[1] else [""] * table.shape[1]
    is_known = []
    for (label, column), name in zip(table.items(), names, strict=True):
        named = model.missing.get(name, model.missing.get(label)) if isinstance(model.missing, dict) else model.missing
        cells = with_gaps(cells_of(column), [] if named is None else list(map(str, np.ravel(np.array(named, object)))))
        is_known.append(np.asarray(cells.text != "", dtype=bool) if cells.numbers is None else ~np.isnan(cells.numbers))
    takes_some = isinstance(model, LatentClassRegressor) and bool(model._reader.named_gaps)
    return np.any(is_known, axis=0) if takes_some else np.all(is_known, axis=0)


def _observed(model: Any, rows: Rows, frame: Frame, data: Arguments) -> Rows:
    if isinstance(model, LatentClassRegressor):
        reader = replace(model._reader, formula=None)  # whose left side has been read
        given = {name: data.get(name) for name in ("y", "groups", "offset", "trials", "choice_sets")}
        censoring = 0 if reader.takes_censoring else None
        return reader.with_targets(replace(rows, group=None), frame, RowArguments(**given, censoring=censoring))
    if getattr(model, "_event", None) is not None:
        return replace(rows, y=_is_event(data["y"], model._event))
    observed: Rows = model._with_target(rows, frame, data)
    return observed


def _is_event(y: Any, event: str) -> Floats:
    labels = spelling.tidy(cells_of(np.ravel(y)).as_text())
    others = labels[labels != event]
    if others.nunique() > 1 or not np.isnan(spelling.spelled_numbers(others[:1])).all():
        row = others.index[others != others.iloc[0]].append(others.index[:1])[0]
        raise InputError(f"The target is {labels[row]!r} in row {row_number(row)}; it had two labels, one {event!r}.")
    return (labels == event).to_numpy(float)


def _covered(model: Any, observed: Rows, data: Arguments) -> Mask | None:
    """By the intervals that the user gets, which are for totals."""
    given = _for_predictions(model, data)
    if not hasattr(model, "predict_interval") or observed.choice_set is not None:
        return None
    try:
        limits = model.predict_interval(data["X"], COVERAGE, **given).reshape(*observed.Y.shape, 2)
    except InputError:  # the rows have been read, so it is the model that has no intervals
        return None
    totals = observed.Y * observed.trials[:, None] if "trials" in given and observed.trials is not None else observed.Y
    slack = 1e-9 * np.abs(totals)  # a count that was a share in between must still meet its limit
    return (limits[..., 0] <= totals + slack) & (totals - slack <= limits[..., 1])
