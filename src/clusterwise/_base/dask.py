"""What lets `fit` and the predictions take Dask collections."""

import inspect
from collections.abc import Callable
from functools import partial, wraps
from typing import Any, TypeVar, cast

import numpy as np
from sklearn.utils.validation import check_is_fitted

from clusterwise._base import arguments
from clusterwise._core.numbering import rows_at
from clusterwise._data.chunks import Stream, dask_arguments, is_dask
from clusterwise._data.sampling import draw_from
from clusterwise.exceptions import InputError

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
        answer = dask.delayed(partial(_answer, method.__name__, empty))
        model = dask.delayed(self)
        pieces = dask_arguments(data)
        sizes = X.chunks[0] if hasattr(X, "rechunk") else [np.nan] * len(pieces)
        blocks = [
            da.from_delayed(answer(model, piece), (size, *empty.shape[1:]), meta=empty)
            for piece, size in zip(pieces, sizes, strict=True)
        ]
        return da.concatenate(blocks, allow_unknown_chunksizes=True)

    return cast(Member, wrapper)


def _answer(name: str, empty: np.ndarray, model: Any, piece: list[dict[str, Any]]) -> np.ndarray:
    return getattr(model, name)(**piece[0]) if piece else empty
