"""Reservoir sampling of a table in pieces. The sample has every level, and no column becomes constant in it."""

from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pandas as pd

from clusterwise._core.types import Floats, Integers, Mask
from clusterwise._data import dates, spelling
from clusterwise._data.chunks import Arguments, Stream, delayed_parts, joined, take
from clusterwise._data.frames import cells_of
from clusterwise._data.schema import MAX_LEVELS
from clusterwise.exceptions import InputError

_SPAWN_KEY = 0x5A3D1E  # arbitrary, and unlikely to be used by the user's own generator
_ROWS_EACH = 10  # of a rare value: enough for a fit to see that it has an effect
_FEW_VALUES = 3  # kept of a column that is no list of levels, so that it cannot be constant
_SCREENED_ROWS = 3 * MAX_LEVELS  # enough to recognise a continuous column without a full pass
_UNUSABLE = 1.0  # added to the key of an unusable row, so that it sorts after all the others


def sampling_generator(seed: int, piece: int = 0) -> np.random.Generator:
    """Independent of default_rng(seed), from which the user may have simulated a column."""
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=(_SPAWN_KEY, piece)))


@dataclass(frozen=True)
class Draw:
    """Of `n_rows` rows with random `keys`: those with the least keys, of all and of each value in a column of X.

    Two draws add up to the draw from all their rows. The `crowded` columns have too many values to follow them all.
    """

    arguments: Arguments
    keys: Floats
    places: Integers
    n_rows: int
    most: int
    crowded: frozenset[int] = frozenset()

    @classmethod
    def of(
        cls, arguments: Arguments, keys: Floats, is_usable: Mask, most: int, crowded: frozenset[int] = frozenset()
    ) -> "Draw":
        """From one piece, with keys between 0 and 1."""
        keys = np.where(is_usable, keys, keys + _UNUSABLE)
        return cls(arguments, keys, np.arange(len(keys)), len(keys), most, crowded)._reduced()

    def __add__(self, later: "Draw") -> "Draw":
        return Draw(
            joined([self.arguments, later.arguments]),
            np.append(self.keys, later.keys),
            np.append(self.places, self.n_rows + later.places),
            self.n_rows + later.n_rows,
            self.most,
            self.crowded | later.crowded,
        )._reduced()

    def finished(self, nominal: Collection[str] = ()) -> tuple[Arguments, Integers]:
        """The uniform sample, with extra rows for rare levels and near-constant columns, and the rows' positions."""
        if self.n_rows <= self.most:
            return self.arguments, self.places
        order = self._usable_order()
        if not len(order):  # so that the fit can say what is wrong with them
            return self.arguments, self.places
        chosen = [order[: self.most]]
        for j, (name, column) in enumerate(pd.DataFrame(self.arguments["X"]).items()):
            codes = _codes(column.iloc[order])
            if j not in self.crowded and (name in nominal or _holds_labels(column)):
                chosen.append(order[_first_of_each(codes)])
                continue
            drawn = codes[: self.most]
            commonest = np.bincount(drawn).argmax()
            if (drawn != commonest).sum() < _ROWS_EACH:
                chosen.append(order[codes != commonest][:_ROWS_EACH])
        kept = np.unique(np.concatenate(chosen))
        return take(self.arguments, kept), self.places[kept]

    def _usable_order(self) -> Integers:
        return np.argsort(self.keys, kind="stable")[: np.count_nonzero(self.keys < _UNUSABLE)]

    def _reduced(self) -> "Draw":
        if len(self.keys) <= self.most:
            return self
        order = self._usable_order()
        chosen = [np.argpartition(self.keys, self.most)[: self.most]]
        crowded = set(self.crowded)
        for j, (_, column) in enumerate(pd.DataFrame(self.arguments["X"]).items()):
            codes = _codes(column.iloc[order[:_SCREENED_ROWS]])
            if codes.max(initial=0) < MAX_LEVELS and (j not in crowded or codes.max(initial=0) < _FEW_VALUES):
                codes = _codes(column.iloc[order])
            if codes.max(initial=0) >= MAX_LEVELS:
                crowded.add(j)
            first = _first_of_each(codes)
            chosen.append(order[first[codes[first] < _FEW_VALUES] if j in crowded else first])
        kept = np.unique(np.concatenate(chosen))
        arguments = take(self.arguments, kept)
        return replace(
            self, arguments=arguments, keys=self.keys[kept], places=self.places[kept], crowded=frozenset(crowded)
        )


def _codes(column: pd.Series) -> Integers:
    """Each cell's value, numbered in the order of first appearance."""
    return pd.factorize(column, use_na_sentinel=False)[0]


def _first_of_each(codes: Integers) -> Integers:
    return np.flatnonzero(pd.Series(codes).groupby(codes, sort=False).cumcount() < _ROWS_EACH)


def _holds_labels(column: pd.Series) -> bool:
    cells = cells_of(column)
    if cells.text is None or cells.is_categorical:
        return cells.is_categorical
    try:
        return not dates.looks_like_dates(cells.text) and spelling.numbers_if_any("", cells.text) is None
    except InputError:  # numbers with a fault, which whoever reads them will name
        return False


def draw_from(arguments: Arguments, most: int, seed: int, prepare: Callable[[Arguments], Arguments] = dict) -> Draw:
    """In one pass over a table, a Dask collection or a stream. `prepare` is applied to each piece first."""
    X = arguments["X"]
    draw_part = partial(_part_draw, most=most, seed=seed, prepare=prepare)
    if parts := delayed_parts(arguments):
        import dask

        draws = [dask.delayed(draw_part)(part, number) for number, part in enumerate(parts)]
        while len(draws) > 1:
            draws = [dask.delayed(_sum)(*draws[at : at + 2]) for at in range(0, len(draws), 2)]
        draw = draws[0].compute()
    else:
        draw = draw_part(X.pieces() if isinstance(X, Stream) else [arguments], 0)
    if draw is None:
        raise InputError("X has no rows.")
    return draw


def _part_draw(
    pieces: Iterable[Arguments], number: int, most: int, seed: int, prepare: Callable[[Arguments], Arguments]
) -> Draw | None:
    rng = sampling_generator(seed, number)
    draw = None
    for piece in (prepare(piece) for piece in pieces if len(piece["X"])):
        # By the rows' content, as a shuffle leaves them in another order on every run.
        hashes = pd.util.hash_pandas_object(pd.DataFrame(piece["X"]), index=False).to_numpy()
        keys = np.empty(len(hashes))
        keys[np.argsort(hashes, kind="stable")] = rng.random(len(hashes))
        draw = _sum(draw, Draw.of(piece, keys, np.asarray(piece.get("sample_weight", 1)) != 0, most))
    return draw


def _sum(first: Draw | None, second: Draw | None = None) -> Draw | None:
    return first + second if first and second else first or second
