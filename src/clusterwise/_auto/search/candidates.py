"""Which terms a table's columns offer."""

from dataclasses import dataclass
from itertools import compress

import numpy as np

from clusterwise._auto.readable.effects import Axis
from clusterwise._auto.readable.source import Source
from clusterwise._auto.search.request import Request
from clusterwise._auto.search.terms import Flag, Slope, Term, Wave, Word
from clusterwise._core.types import Floats
from clusterwise._core.weighted import sums_by
from clusterwise._data.calendar import YEAR, calendar_parts, usual_step
from clusterwise._data.design import Design
from clusterwise._data.rows import Rows
from clusterwise._data.schema import LEAST_POOL

MOST_LEVELS_AS_TERMS = 32  # up to here, dense terms give the same effects sooner than a sparse table
_REACH = 6.0  # standard deviations: a column with farther values is scaled down, so that penalties restrain it more
_MOST_LONE_SHARE = 0.02  # of the rows; with more, the lone levels are needed to tell how much levels differ
_LEAST_GAPS = 5
_MOST_TURNS = 6  # a year's waves, down to two months each
_LEAST_CHANGING_SHARE = 0.03  # of the rows, for a level to have its own effect in a segment


@dataclass(frozen=True)
class Candidates:
    """`shared` terms start in the model, and `changing` ones may differ by segment. `many_levels` start as tables.

    `lone_levels` come last. Such a term would take in its one row's whole error, which the curves then never see and
    which would pass for a sign that the column's levels differ widely.
    """

    slopes: list[Slope]
    shared: list[Term]
    changing: list[Term]
    many_levels: list[Axis]
    lone_levels: list[Flag]

    @classmethod
    def of(cls, rows: Rows, design: Design, request: Request) -> "Candidates":
        """Without curves, only the terms of `design` are offered."""
        slopes = []
        shared: list[Term] = []
        changing: list[Term] = []
        many_levels = []
        lone_levels = []
        for j in range(rows.X.shape[1]):
            if j in request.cycles:  # the date's own terms have their effects
                continue
            if j in request.words:
                shared.append(Word(j, float(design.fill[design.column == j][0]), 2.0))
            elif len(design.known.get(j, ())) > MOST_LEVELS_AS_TERMS:
                many_levels.append(Axis(Source(j), design.known[j].astype(float), is_exact=True))
                changing += _common_flags(design, j)
            elif j in design.known:
                flags, lone = _level_flags(rows, design, j)
                lone_levels += lone
                shared += flags
                changing += [flag for flag in flags if flag.alone or flag.share >= _LEAST_CHANGING_SHARE]
            elif j in request.codes:
                many_levels += _common_codes(rows, j)
            elif not rows.n_levels[j] and (slope := _slope(rows, j, float(design.fill[design.column == j][0]))):
                slopes.append(slope)
            if request.curves and not rows.n_levels[j]:
                shared += _gap_flag(rows, j)
            if request.curves and j in request.dates and j not in request.monotone:
                shared += _calendar(rows, j)
        return cls(slopes, [*slopes, *shared], [*slopes, *changing], many_levels, lone_levels)


def _slope(rows: Rows, j: int, mean: float) -> Slope | None:
    distance = np.nan_to_num(rows.X[:, j] - mean)
    farthest = float(np.abs(distance).max())
    if farthest <= 1e-14 * abs(mean) or np.ptp(distance) == 0:
        return None
    deviation = float(np.sqrt(np.average(distance**2, weights=rows.weight)))
    return Slope(j, mean, 1 / max(deviation, farthest / _REACH))


def _flags(source: Source, levels: Floats, shares: Floats) -> list[Flag]:
    known = tuple(levels.tolist())
    if len(levels) == 2:
        rarer = int(np.argmin(shares))
        return [Flag(source, known[rarer], float(shares[rarer]), known, scale=2.0, alone=True)]
    if len(levels) < 2:
        return []
    return [Flag(source, level, share, known) for level, share in zip(known, shares.tolist(), strict=True)]


def _level_flags(rows: Rows, design: Design, j: int) -> tuple[list[Flag], list[Flag]]:
    """Those of the usual levels, and those of a few levels with one row, to which the first give nothing."""
    levels = design.known[j].astype(float)
    shares = design.shares(j)
    flags = _flags(Source(j), levels, shares)
    codes = rows.X[:, j]
    counts = np.bincount(codes[~np.isnan(codes)].astype(np.int64))
    is_lone = counts[design.known[j]] == 1
    if not is_lone.any() or is_lone.sum() > _MOST_LONE_SHARE * counts.sum() or (~is_lone).sum() < 3:
        return flags, []
    usual = _flags(Source(j), levels[~is_lone], shares[~is_lone] / shares[~is_lone].sum())
    return usual, list(compress(flags, is_lone))


def _common_codes(rows: Rows, j: int) -> list[Axis]:
    """A rare one would point to a person."""
    codes, sizes = np.unique(rows.X[~np.isnan(rows.X[:, j]), j], return_counts=True)
    return [Axis(Source(j), codes[sizes >= LEAST_POOL], is_exact=True)] if (sizes >= LEAST_POOL).sum() > 1 else []


def _common_flags(design: Design, j: int) -> list[Flag]:
    known = tuple(design.known[j].astype(float).tolist())
    pairs = zip(known, design.shares(j).tolist(), strict=True)
    return [Flag(Source(j), level, share, known) for level, share in pairs if share >= _LEAST_CHANGING_SHARE]


def _observed_flags(rows: Rows, source: Source) -> list[Flag]:
    values = source(rows.X)
    known = ~np.isnan(values)
    levels, position = np.unique(values[known], return_inverse=True)
    return _flags(source, levels, sums_by(position, rows.weight[known]) / rows.weight[known].sum())


def _gap_flag(rows: Rows, j: int) -> list[Flag]:
    n_gaps = int(np.isnan(rows.X[:, j]).sum())
    if min(n_gaps, len(rows) - n_gaps) < _LEAST_GAPS:
        return []
    # Not centred, so that a row with a value gets nothing from it.
    return [Flag(Source(j, "is_missing"), 1.0, 0.0, (1.0,), scale=2.0, alone=True)]


def _calendar(rows: Rows, j: int) -> list[Term]:
    terms: list[Term] = []
    for part in calendar_parts(rows.X[:, j]):
        if part == "day_of_year":
            most_turns = min(_MOST_TURNS, round(YEAR / usual_step(rows.X[:, j]) / 2))
            terms += [Wave(j, turns, lag) for turns in range(1, most_turns + 1) for lag in (0.0, 0.25)]
        else:
            terms += _observed_flags(rows, Source(j, part))
    return terms
