"""Rows that are never all in memory: on disk, or on Dask's workers."""

import operator
import pickle
import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial, reduce
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils import _safe_indexing

from clusterwise._core.numbering import rows_at
from clusterwise._core.parallel import BLOCK_CELLS, parallel_map, single_threaded_libraries
from clusterwise.exceptions import InputError

Arguments = dict[str, Any]
Part = Callable[[], Iterable[Arguments]]
CHUNK_ROWS = 100_000  # enough to hide the cost of a task, and few enough for every core to get some
_UNORDERED_STAGES = ("diskshuffle-", "p2pshuffle-", "hashjoinp2p-")  # they emit rows in the order of their arrival


@dataclass(frozen=True)
class Stream:
    """A table in pieces, for `refine`.

    Each part is a function that yields dictionaries of `fit`'s arguments, such as {"X": ..., "y": ...}. Its rows are
    kept in a temporary folder or, `on_dask`, on the workers. It is called again only if a new sample is needed.
    """

    parts: Sequence[Part]
    on_dask: bool = False

    def __post_init__(self) -> None:
        if not isinstance(self.parts, Sequence) or not all(map(callable, self.parts)):
            raise InputError("A Stream takes a list of functions, each of which yields pieces, as in Stream([pieces]).")

    def pieces(self) -> Iterator[Arguments]:
        """Yield the pieces of all the parts, in order."""
        return (piece for part in self.parts for piece in part())


def is_dask(value: Any) -> bool:
    return "dask" in sys.modules and sys.modules["dask"].is_dask_collection(value)


def _is_column(value: Any) -> bool:
    return not isinstance(value, str) and value is not None and (is_dask(value) or np.ndim(value) > 0)


def take(arguments: Arguments, rows: Any) -> Arguments:
    return {name: _safe_indexing(value, rows) if _is_column(value) else value for name, value in arguments.items()}


def joined(pieces: list[Arguments]) -> Arguments:
    def whole(values: list[Any]) -> Any:
        if isinstance(values[0], pd.DataFrame | pd.Series):
            return pd.concat(values, ignore_index=True)
        return np.concatenate(values) if _is_column(values[0]) else values[0]

    return {name: whole([piece[name] for piece in pieces]) for name in pieces[0]}


def dask_pieces(collection: Any) -> list[Any]:
    """One delayed piece for each run of rows."""
    if hasattr(collection, "rechunk") and collection.ndim == 2 and collection.numblocks[1] > 1:
        collection = collection.rechunk({1: -1})
    # Optimised apart, X and y would each get a shuffle of their own, which orders the rows differently.
    pieces = collection.to_delayed(optimize_graph=False)
    return list(pieces.ravel() if isinstance(pieces, np.ndarray) else pieces)


def dask_arguments(arguments: Arguments) -> list[Any]:
    """For each piece of X, a delayed list of one dictionary of arguments."""
    import dask

    X = arguments["X"]
    pieces = {}
    for name, value in arguments.items():
        if _is_column(value) and not is_dask(value):
            raise InputError(f"X is a Dask collection, so {name} must be one too, in the same pieces.")
        if (
            hasattr(value, "rechunk")
            and hasattr(X, "rechunk")
            and not np.isnan(X.shape[0])
            and value.shape[0] == X.shape[0]
        ):
            value = value.rechunk({0: X.chunks[0]})
        pieces[name] = dask_pieces(value) if is_dask(value) else [value] * len(dask_pieces(X))
        if len(pieces[name]) != len(pieces["X"]):
            raise InputError(f"X and {name} are in different numbers of pieces; take both from one Dask collection.")
        if is_dask(value) and name != "X" and _are_shuffled_apart(pieces["X"][0], pieces[name][0]):
            raise InputError(
                f"X and {name} each come from a shuffle of their own, so their rows would not match; give them as "
                "columns of one Dask data frame, or call persist() on it before taking arrays from it."
            )
    return [dask.delayed(bundled)(list(pieces), *own) for own in zip(*pieces.values(), strict=True)]


def delayed_parts(arguments: Arguments) -> list[Any]:
    """The table's parts as Dask tasks, or an empty list if it is not on Dask."""
    X = arguments["X"]
    if isinstance(X, Stream) and X.on_dask:
        import dask

        return [dask.delayed(part)() for part in X.parts]
    return dask_arguments(arguments) if is_dask(X) else []


def _are_shuffled_apart(one: Any, other: Any) -> bool:
    """Dask optimises a frame when it makes an array of it, so two arrays cannot share their frame's shuffle."""

    def shuffles(piece: Any) -> set[str]:
        names = {key[0] for key in piece.__dask_graph__() if isinstance(key, tuple)}
        return {name for name in names if str(name).startswith(_UNORDERED_STAGES)}

    own = shuffles(one)
    others = shuffles(other) if own else set()
    return bool(own - others and others - own)


def bundled(names: list[str], *values: Any) -> list[Arguments]:
    for name, value in zip(names, values, strict=True):
        if _is_column(value) and len(value) != len(values[0]):
            raise InputError(f"The pieces of X and {name} differ in their rows; take both from one Dask collection.")
        if _is_reordered(value, values[0]):
            raise InputError(f"The rows of X and {name} are in different orders; take both from one Dask collection.")
    if len(values[0]) == 0:
        return []
    return [dict(zip(names, values, strict=True))]


def _is_reordered(value: Any, X: Any) -> bool:
    if not isinstance(value, pd.DataFrame | pd.Series) or not isinstance(X, pd.DataFrame):
        return False
    return not value.index.equals(X.index) and bool(value.index.isin(X.index).all())


def _applied(function: Callable[[Any], Any], items: Iterable[Any]) -> list[Any]:
    with single_threaded_libraries():
        return list(map(function, items))


@dataclass(frozen=True)
class Chunks:
    """`results` applies a function to each chunk where it lies. Sums are taken in order, so they repeat exactly."""

    results: Callable[[Callable[[Any], Any]], list[Any]]

    @classmethod
    def of(cls, rows: Any) -> "Chunks":
        """Rows that are in memory, as one chunk."""
        return cls(lambda function: [function(rows)])

    def total(self, function: Callable[[Any], Any]) -> Any:
        return reduce(operator.add, self.results(function))

    def total_in_blocks(self, function: Callable[[Any], Any], width: int) -> Any:
        """For a function that makes `width` numbers of each row, which might not fit in memory for a whole chunk."""
        size = max(BLOCK_CELLS // (width + 1), 1)

        def of_chunk(rows: Any) -> Any:
            return reduce(operator.add, (function(rows[at : at + size]) for at in range(0, len(rows), size)))

        return self.total(of_chunk)

    def narrowed(self, select: Callable[[Any], Any]) -> "Chunks":
        """Of each chunk, only the rows that `select` returns. A chunk that is left with none gives no result."""

        def results(function: Callable[[Any], Any]) -> list[Any]:
            found = self.results(lambda chunk: [function(rows)] if len(rows := select(chunk)) else [])
            return [result for each in found for result in each]

        return Chunks(results)


@contextmanager
def kept(arguments: Arguments, encode: Callable[[Arguments], Any], n_jobs: int | None) -> Iterator[Chunks]:
    """Encode each piece once, for many passes. X is a table, a Dask collection or a stream."""
    X = arguments["X"]
    if pieces := delayed_parts(arguments):
        import dask

        encoded = [dask.delayed(_encoded_part)(encode, piece, number) for number, piece in enumerate(pieces)]
        # On a cluster, a lost worker's pieces are encoded again. Without one, keeping them would fill this process.
        if getattr(dask.base.get_scheduler(), "__module__", "").startswith("distributed"):
            encoded = list(dask.persist(*encoded))

        def on_workers(function: Callable[[Any], Any]) -> list[Any]:
            shipped = dask.delayed(partial(_applied, function))
            return [result for own in dask.compute(*map(shipped, encoded)) for result in own]

        yield Chunks(on_workers)
    elif isinstance(X, Stream):
        with tempfile.TemporaryDirectory(prefix="clusterwise-") as folder:
            paths = []
            for number, chunk in enumerate(encoded_pieces(encode, X.pieces())):
                paths.append(Path(folder, str(number)))
                paths[-1].write_bytes(pickle.dumps(chunk, pickle.HIGHEST_PROTOCOL))
            yield Chunks(
                lambda function: parallel_map(
                    lambda path: function(pickle.loads(path.read_bytes())), paths, n_jobs, local=True
                )
            )
    else:
        chunks = list(encoded_pieces(encode, in_runs(arguments)))
        yield Chunks(lambda function: parallel_map(function, chunks, n_jobs))


def in_runs(arguments: Arguments) -> Iterator[Arguments]:
    """A table in memory, a chunk at a time."""
    n = len(arguments["X"])
    if uneven := [name for name, value in arguments.items() if _is_column(value) and len(value) != n]:
        raise InputError(f"X has {n:,} rows, but {uneven[0]} has {len(arguments[uneven[0]]):,}; give one per row.")
    return (take(arguments, np.arange(at, min(at + CHUNK_ROWS, n))) for at in range(0, n, CHUNK_ROWS))


def encoded_pieces(encode: Callable[[Arguments], Any], pieces: Iterable[Arguments]) -> Iterator[Any]:
    first = 0
    for piece in pieces:
        if not isinstance(piece, dict) or "X" not in piece:
            raise InputError('Each piece of a Stream must be a dictionary such as {"X": ..., "y": ...}.')
        with rows_at(range(first, first := first + len(piece["X"]))):
            chunk = encode(piece) if len(piece["X"]) else None
        if chunk is not None:
            yield chunk


def _encoded_part(encode: Callable[[Arguments], Any], pieces: Iterable[Arguments], number: int) -> list[Any]:
    """A worker does not know how many rows come before its own."""

    def in_part(piece: Arguments) -> Any:
        try:
            return encode(piece)
        except InputError as error:
            raise InputError(f"Counting the rows of part {number + 1} alone: {error}") from None

    return list(encoded_pieces(in_part, pieces))
