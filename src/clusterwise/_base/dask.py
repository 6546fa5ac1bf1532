"""What lets `fit` and the predictions take Dask collections."""

import copy
import inspect
import math
import warnings
from collections.abc import Callable
from functools import partial, wraps
from typing import Any, TypeVar, cast

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted

from clusterwise._base import arguments
from clusterwise._core.numbering import rows_at
from clusterwise._data.chunks import Stream, bundled, dask_arguments, is_dask
from clusterwise._data.sampling import draw_from
from clusterwise.exceptions import ClusterwiseWarning, InputError

Member = TypeVar("Member", bound=Callable[..., Any])


def _named(method: Callable[..., Any], values: tuple[Any, ...], keywords: dict[str, Any]) -> dict[str, Any]:
    named = inspect.signature(method).bind(None, *values, **keywords).arguments
    return {name: value for name, value in list(named.items())[1:] if value is not None}


def fits_dask(fit: Member) -> Member:
    """On a Dask collection, `fit` learns from a sample of all its pieces and then refines on every row."""

    @wraps(fit)
    def wrapper(self: Any, X: Any, *values: Any, **keywords: Any) -> Any:
        if isinstance(X, Stream):
            raise InputError("fit does not take a Stream; fit a sample, then give the stream to refine.")
        if not is_dask(X):
            return fit(self, X, *values, **keywords)
        data = _named(fit, (X, *values), keywords)
        self.check_refinable(grouped="groups" in data)
        seed = int(arguments.generator(self.random_state).integers(2**31))
        draw = draw_from(data, self.sample_rows, seed)
        sample, places = draw.finished()
        with rows_at(places):
            fit(self, **sample)
        return self if len(places) == draw.n_rows else self.refine(**data)

    return cast(Member, wrapper)


def predicts_dask(method: Member) -> Member:
    """On a Dask collection, the method returns a lazy one of the same kind."""

    @wraps(method)
    def wrapper(self: Any, X: Any, *values: Any, **keywords: Any) -> Any:
        if not is_dask(X):
            return method(self, X, *values, **keywords)
        check_is_fitted(self)
        data = _named(method, (X, *values), keywords)
        pieces = dask_arguments(data)
        empty = _empty_result(method, self, data)
        model = copy.copy(self)  # a later fit must not reach into this result
        if hasattr(X, "rechunk"):
            return _as_array(partial(_answer, method.__name__, empty), model, pieces, X.chunks[0], empty)
        return _as_frame(partial(_indexed_answer, method.__name__, empty, model), data, empty)

    return cast(Member, wrapper)


def _empty_result(method: Callable[..., Any], model: Any, data: dict[str, Any]) -> np.ndarray:
    """It has the type and the shape of the result, from one row of missing values."""
    simple = {name: value for name, value in data.items() if not is_dask(value) and not isinstance(value, str)}
    if "offset" in data:
        simple["offset"] = 0
    if "exposure" in inspect.signature(method).parameters and model._exposure is not None:
        simple["exposure"] = 1
    with warnings.catch_warnings(action="ignore", category=ClusterwiseWarning):
        return method(model, np.full((1, model.n_features_in_), np.nan), **simple)[:0]


def _as_array(answer: Callable[..., Any], model: Any, pieces: list[Any], sizes: Any, empty: np.ndarray) -> Any:
    import dask
    import dask.array as da

    shared = dask.delayed(model)
    blocks = [
        da.from_delayed(dask.delayed(answer)(shared, piece), (size, *empty.shape[1:]), meta=empty)
        for piece, size in zip(pieces, sizes, strict=True)
    ]
    return da.concatenate(blocks, allow_unknown_chunksizes=True)


def _as_frame(answer: Callable[..., Any], data: dict[str, Any], empty: np.ndarray) -> Any:
    """It stays in X's own plan. An array would get a second run of any shuffle, which orders the rows differently."""
    import dask.dataframe as dd

    X = data["X"]
    simple = {name: value for name, value in data.items() if not is_dask(value)}
    columns = {
        name: dd.from_dask_array(value, index=X.index) if hasattr(value, "rechunk") else value
        for name, value in data.items()
        if is_dask(value)
    }
    meta = _indexed(empty, X._meta.index)
    return dd.map_partitions(partial(answer, list(columns), simple), *columns.values(), meta=meta)


def _answer(name: str, empty: np.ndarray, model: Any, piece: list[dict[str, Any]]) -> np.ndarray:
    return getattr(model, name)(**piece[0]) if piece else empty


def _indexed_answer(
    name: str, empty: np.ndarray, model: Any, names: list[str], simple: dict[str, Any], *columns: Any
) -> Any:
    piece = [each | simple for each in bundled(names, *columns)]
    return _indexed(_answer(name, empty, model, piece), columns[0].index)


def _indexed(result: np.ndarray, index: pd.Index) -> pd.Series | pd.DataFrame:
    if result.ndim == 1:
        return pd.Series(result, index)
    return pd.DataFrame(result.reshape(len(result), math.prod(result.shape[1:])), index)
