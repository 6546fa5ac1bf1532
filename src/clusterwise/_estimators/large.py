"""Fitting a sample and refining on all the rows, and predicting on Dask collections."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial, wraps
from typing import Any, TypeVar, cast

import numpy as np
from sklearn.utils.validation import check_is_fitted

from clusterwise._core.types import Floats, Integers
from clusterwise._core.weighted import sums_by
from clusterwise._data.chunks import Chunks, Stream, dask_arguments, dask_sample, is_dask
from clusterwise._data.rows import Rows, fingerprints
from clusterwise._data.schema import Schema
from clusterwise._estimators import arguments
from clusterwise.exceptions import InputError

Method = TypeVar("Method", bound=Callable[..., Any])


def _named(method: Callable[..., Any], values: tuple[Any, ...], keywords: dict[str, Any]) -> dict[str, Any]:
    named = inspect.signature(method).bind(None, *values, **keywords).arguments
    return {name: value for name, value in list(named.items())[1:] if value is not None}


def fits_dask(fit: Method) -> Method:
    """On a Dask collection, `fit` learns from a sample of all its pieces and then refines on every row."""

    @wraps(fit)
    def wrapper(self: Any, X: Any, *values: Any, **keywords: Any) -> Any:
        if isinstance(X, Stream):
            raise InputError("A Stream can be read only once; fit a sample, then give the stream to refine.")
        if not is_dask(X):
            return fit(self, X, *values, **keywords)
        data = _named(fit, (X, *values), keywords)
        self.check_refinable(grouped="groups" in data)
        sample, is_all = dask_sample(data, self.sample_rows, arguments.generator(self.random_state))
        fit(self, **sample)
        return self if is_all else self.refine(**data)

    return cast(Method, wrapper)


def predicts_dask(method: Method) -> Method:
    """On a Dask collection, the method returns a lazy Dask array."""

    @wraps(method)
    def wrapper(self: Any, X: Any, *values: Any, **keywords: Any) -> Any:
        if not is_dask(X):
            return method(self, X, *values, **keywords)
        import dask
        import dask.array as da

        check_is_fitted(self)
        data = _named(method, (X, *values), keywords)
        simple = {name: value for name, value in data.items() if not is_dask(value) and not isinstance(value, str)}
        empty = method(
            self,
            np.full((1, self.n_features_in_), np.nan),
            **simple,
            **dict.fromkeys({"offset"} & data.keys() - simple.keys(), 0),
        )[:0]
        answer, model, pieces = (
            dask.delayed(partial(_answer, method.__name__, empty)),
            dask.delayed(self),
            dask_arguments(data),
        )
        sizes = X.chunks[0] if hasattr(X, "rechunk") else [np.nan] * len(pieces)
        blocks = [
            da.from_delayed(answer(model, piece), (size, *empty.shape[1:]), meta=empty)
            for piece, size in zip(pieces, sizes, strict=True)
        ]
        return da.concatenate(blocks, allow_unknown_chunksizes=True)

    return cast(Method, wrapper)


def _answer(name: str, empty: np.ndarray, model: Any, piece: list[dict[str, Any]]) -> np.ndarray:
    return getattr(model, name)(**piece[0]) if piece else empty


@dataclass(frozen=True)
class Census:
    """All the rows: their number and weight; each column's range, gaps and mean; and a sample of them."""

    n_rows: int
    weight: float
    schema: Schema
    means: Floats
    sample: Rows

    @classmethod
    def take(cls, chunks: Chunks, schema: Schema, most: int) -> "Census":
        def count(rows: Rows) -> tuple[int, float, Floats]:
            gaps = np.isnan(rows.X)
            ends = [np.fmin.reduce(rows.X, axis=0), np.fmax.reduce(rows.X, axis=0), gaps.sum(axis=0)]
            ends += [rows.weight @ np.where(gaps, 0, rows.X), rows.weight @ ~gaps]
            return len(rows), float(rows.weight.sum()), np.array(ends)

        counted = chunks.results(count)
        if not counted:
            raise InputError("There are no rows with a weight above 0.")
        sizes, weights, ends = zip(*counted, strict=True)
        lows, highs, gaps, totals, masses = np.array(ends).swapaxes(0, 1)
        found = iter(
            zip(
                np.nan_to_num(np.fmin.reduce(lows)).tolist(),
                np.nan_to_num(np.fmax.reduce(highs)).tolist(),
                gaps.sum(axis=0),
                strict=True,
            )
        )
        columns = []
        for column in schema.columns:
            low, high, n_missing = next(found) if column.kind != "unused" else (0.0, 0.0, 0)
            columns.append(column if column.levels else replace(column, low=low, high=high, n_missing=int(n_missing)))
        share = min(most / sum(sizes), 1)
        # By a hash of the row, so that the sample does not depend on where the chunks begin.
        sample = Rows.joined(
            chunks.results(lambda rows: rows[fingerprints(np.hstack([rows.X, rows.Y])) / 2.0**64 <= share])
        )
        sample = (
            sample
            if 10 < len(sample) <= 2 * most
            else Rows.joined(chunks.results(lambda rows: rows[:: int(1 / share)]))
        )
        return cls(
            sum(sizes),
            sum(weights),
            replace(schema, columns=tuple(columns)),
            totals.sum(axis=0) / (masses.sum(axis=0) + 1e-300),
            sample,
        )


def cluster_sizes(chunks: Chunks, labels_of: Callable[[Rows], Integers], n_clusters: int) -> Floats:
    """(2, K): each cluster's number of rows, and their weight."""

    def count(rows: Rows) -> Floats:
        labels = labels_of(rows)
        return np.array([np.bincount(labels, minlength=n_clusters), sums_by(labels, rows.weight, n_clusters)])

    return np.asarray(chunks.total(count))
