"""The features that a table's columns offer to the search."""

import math
from collections.abc import Hashable
from dataclasses import dataclass, field, replace
from itertools import compress
from typing import Literal, NamedTuple

import numpy as np

from clusterwise._auto.forms import MOST_LEVELS_AS_TERMS, Form
from clusterwise._auto.request import Request
from clusterwise._auto.terms import Axis, Basis, Curve, EffectTable, Intercept, Line, Source, Term
from clusterwise._core.types import Floats, Integers
from clusterwise._core.weighted import mean_square, sums_by
from clusterwise._data.calendar import YEAR, calendar_parts, usual_step
from clusterwise._data.design import Design
from clusterwise._data.outliers import OutlyingValues
from clusterwise._data.rows import Rows
from clusterwise._data.schema import LEAST_POOL
from clusterwise._parts.conditions import roundest
from clusterwise._parts.linear import fit_linear
from clusterwise._parts.mixed_model import UNSHRUNKEN

_REACH = 6.0  # standard deviations: a column with farther values is scaled down, so that penalties restrain it more
_MOST_TURNS = 6  # a year's waves, down to two months each
_LEAST_CHANGING_SHARE = 0.03  # of the rows, for a level to have its own effect in a segment
_TERMS_PER_ROW = 0.4  # with more, a cut or a knot that fits noise passes for real
_CLEARLY_BETTER = 0.7  # a ratio of leave-one-out errors, which are optimistic for selected columns


@dataclass(frozen=True, eq=False)
class Feature:
    """One number for each row, of about unit variance: a basis with the heights `shape`.

    The features of the kind "level" are kept or dropped with the others of their source. A number has its `ends`.
    One that `is_given` by the user is never dropped.
    """

    basis: Basis
    shape: Floats
    kind: Literal["intercept", "slope", "word", "knot", "wave", "level", "level mean"]
    ends: tuple[float, float] = (0.0, 0.0)
    is_given: bool = False

    @property
    def source(self) -> Source:
        return self.basis.sources[0] if self.basis.sources else Source(-1)

    @property
    def column(self) -> int:
        return self.source.column

    @property
    def at(self) -> float:
        """Where a knot bends."""
        assert isinstance(self.basis, Curve)
        return float(self.basis.x[1])

    def __call__(self, X: Floats) -> Floats:
        return self.basis(X, self.shape)

    def knot(self, at: float, values: Floats) -> "Feature":
        """For a line: how far a number lies beyond `at`, on the side where fewer of the `values` are."""
        assert isinstance(self.basis, Line)
        side = 1 if 2 * np.count_nonzero(values > at) <= len(values) else -1
        x = np.array([self.ends[0], at, self.ends[1]])
        shape = np.maximum(side * (x - at), 0) - max(side * (self.basis.centre - at), 0)
        # One scale for all of a column's knots would let the penalty flatten a short, steep end.
        spread = np.maximum(side * (values - at), 0).std()
        return Feature(Curve(self.source, x), shape / (spread or np.inf), "knot")


INTERCEPT = Feature(Intercept(), np.ones(1), "intercept")


class Placed(NamedTuple):
    """A feature that counts in one region of the rows. Region 0 is all of them."""

    feature: Feature
    region: int = 0

    @property
    def family(self) -> Hashable:
        kind = self.feature.kind
        if kind in ("intercept", "level mean") or (self.feature.is_given and kind != "knot"):
            return UNSHRUNKEN
        if kind in ("knot", "wave"):
            return kind, self.feature.column, self.region > 0
        if self.region:
            return "departure"
        return self.feature.source if kind == "level" else kind


@dataclass(frozen=True)
class Candidates:
    """The `shared` features and the `tables` start in the model. Of the `levels`, each may differ by segment.

    By column, a number has one of the `lines`, and if it is positive and skewed one of the `logarithms`.
    `lone_levels` have one row each and are added last. Each would absorb its row's whole error, and so inflate the
    estimated variance between levels. The `fixed` terms have the user's slopes.
    """

    shared: list[Feature] = field(default_factory=list)
    tables: list[EffectTable] = field(default_factory=list)
    levels: list[Feature] = field(default_factory=list)
    lines: dict[int, Feature] = field(default_factory=dict)
    logarithms: dict[int, Feature] = field(default_factory=dict)
    lone_levels: list[Feature] = field(default_factory=list)
    fixed: list[Term] = field(default_factory=list)

    @classmethod
    def of(cls, rows: Rows, design: Design, far: dict[int, OutlyingValues], request: Request) -> "Candidates":
        """Without curves, only the terms of `design` are offered. A line leaves out its column's `far` values."""
        found = cls()
        for j, form in request.forms.items():
            found._add_given(rows, design, j, form)
        for j in sorted(set(range(rows.X.shape[1])) - request.given):
            if j in request.words:
                line = Line(Source(j), float(design.column_means()[j]))
                found.shared.append(Feature(line, np.array([2.0]), "word"))
            elif j in request.cycles:  # the date's own features have their effects
                continue
            elif j in design.known:
                found._add_levels(rows, Axis(Source(j), design.known[j].astype(float), is_exact=True), design.shares(j))
            elif j in request.codes:
                found._add_codes(rows, j)
            elif not rows.n_levels[j]:
                found._add_number(rows, Source(j, without=far.get(j, OutlyingValues())), j not in request.dates)
            if request.curves and not rows.n_levels[j]:
                found.shared.extend(_missing_flag(rows, j))
            if request.curves and j in request.dates and j not in request.monotone:
                found.shared.extend(_calendar(rows, j))
        return found

    def _add_given(self, rows: Rows, design: Design, j: int, form: Form) -> None:
        features = _given_features(rows, design, j, form)
        if form.kind == "slope":
            self.fixed.extend(Term(line.basis, np.array(form.numbers)) for line in features)
            return
        given = [replace(feature, is_given=True) for feature in features]
        self.shared.extend(given)
        if form.kind == "curve" and given:
            self.lines[j] = given[0]
        if form.kind == "by_segment":
            self.levels.extend(features)

    def _add_levels(self, rows: Rows, axis: Axis, shares: Floats) -> None:
        is_common = shares >= _LEAST_CHANGING_SHARE
        if len(shares) > MOST_LEVELS_AS_TERMS:
            self.tables.append(EffectTable((axis,)))
            self.levels.extend(_flag(axis, shares, at) for at in np.flatnonzero(is_common).tolist())
            return
        flags = _flags(axis, shares)
        self.levels.extend(flag for at, flag in enumerate(flags) if flag.kind == "slope" or is_common[at])
        is_lone = sums_by(axis.cells(rows.X), rows.counts, len(axis))[:-1] <= 1
        # Many lone levels are needed to tell how much levels differ.
        if is_lone.any() and shares @ is_lone < _LEAST_CHANGING_SHARE and (~is_lone).sum() > 2:
            self.lone_levels.extend(compress(flags, is_lone))
            flags = [replace(flag, shape=flag.shape * np.append(~is_lone, 0)) for flag in compress(flags, ~is_lone)]
        self.shared.extend(flags)

    def _add_codes(self, rows: Rows, j: int) -> None:
        """Rare codes are left out, as they could identify a person."""
        is_known = ~np.isnan(rows.X[:, j])
        codes, place = np.unique(rows.X[is_known, j], return_inverse=True)
        codes = codes[sums_by(place, rows.counts[is_known]) >= LEAST_POOL]
        if len(codes) > 1:
            self.tables.append(EffectTable((Axis(Source(j), codes, is_exact=True),)))

    def _add_number(self, rows: Rows, source: Source, may_be_logged: bool) -> None:
        if (line := line_of(source, rows)) is None:
            return
        self.lines[source.column] = line
        self.shared.append(line)
        least, median, most = np.nanquantile(source(rows.X), [0, 0.5, 1])
        # Within a narrower range, the logarithm is all but a straight line.
        if may_be_logged and least > 0 and most - median > 2 * (median - least) and most > 4 * least:
            self.logarithms[source.column] = _logarithm_of(source, rows) or line

    def is_wide(self, n_observations: float) -> bool:
        """Whether the noise cannot be measured beside all the slopes. Levels and waves are shrunk as a whole."""
        return sum(feature.kind == "slope" for feature in self.shared) > _TERMS_PER_ROW * n_observations

    def narrowed(self, rows: Rows) -> "Candidates":
        """Keep just a few columns of a wide table, if those predict clearly better than a ridge regression on all."""
        if not self.is_wide(rows.counts.sum()):
            return self
        Z = np.column_stack([feature(rows.X) for feature in self.shared])
        weight = rows.relative_weight
        chosen = _forward_selection(Z, rows.y, weight)
        if not chosen:
            return self
        of_few, of_all = (mean_square(fit_linear(each, rows.y, weight)[1], weight) for each in (Z[:, chosen], Z))
        if of_few > _CLEARLY_BETTER * of_all:
            return self
        columns = {self.shared[at].column for at in chosen} | {each.column for each in self.shared if each.is_given}
        shared, levels = ([each for each in own if each.column in columns] for own in (self.shared, self.levels))
        lines, logs = ({j: own[j] for j in own if j in columns} for own in (self.lines, self.logarithms))
        return replace(self, shared=shared, levels=levels, lines=lines, logarithms=logs)


def line_of(source: Source, rows: Rows) -> Feature | None:
    """None where the source is constant."""
    values = source(rows.X)
    is_known = ~np.isnan(values)
    known = values[is_known]
    if not len(known) or np.ptp(known) <= 1e-14 * np.abs(known).max():
        return None
    weight = rows.weight[is_known]
    centre = float(np.clip(weight @ known / weight.sum(), known.min(), known.max()))
    deviation = np.sqrt(weight @ (known - centre) ** 2 / rows.weight.sum())
    scale = 1 / max(deviation, np.abs(known - centre).max() / _REACH)
    return Feature(Line(source, centre), np.array([scale]), "slope", rounded_outward(known.min(), known.max()))


def _logarithm_of(source: Source, rows: Rows) -> Feature | None:
    least = np.fmin.reduce(source(rows.X))
    return line_of(replace(source, part="log", floor=roundest(least / 4, least / 2)), rows) if least > 0 else None


def _given_features(rows: Rows, design: Design, j: int, form: Form) -> list[Feature]:
    source = Source(j)
    if form.kind == "bands":
        return _group_flags(
            rows, Axis(source, np.array(form.numbers), is_exact=False), np.arange(len(form.numbers) + 1)
        )
    if rows.n_levels[j]:
        if j not in design.known:
            return []
        first_of_group = {level: own[0] for own in form.groups.values() for level in own}
        groups = np.array([first_of_group.get(level, level) for level in design.known[j].tolist()])
        return _group_flags(rows, Axis(source, design.known[j].astype(float), is_exact=True), groups)
    line = _logarithm_of(source, rows) if form.kind == "log" else line_of(source, rows)
    if line is None:
        return []
    if form.kind != "curve":
        return [line]
    known = rows.X[~np.isnan(rows.X[:, j]), j]
    quartiles = np.unique(np.quantile(known, [0.25, 0.5, 0.75], method="lower"))
    step = np.ptp(known) / 100
    places = {roundest(at - step, at + step) for at in quartiles.tolist()}
    return [line, *(line.knot(at, known) for at in sorted(places) if known.min() < at < known.max())]


def _group_flags(rows: Rows, axis: Axis, groups: Integers) -> list[Feature]:
    """The cells of the axis lie in these `groups`. The commonest group needs no flag."""
    mass = sums_by(axis.cells(rows.X), rows.weight, len(axis))[:-1]
    shares = sums_by(groups, mass) / (mass.sum() or 1)
    flagged = [group for group in np.flatnonzero(shares) if group != shares.argmax()]
    return [
        Feature(EffectTable((axis,)), np.append((groups == group) - shares[group], 0), "slope") for group in flagged
    ]


def rounded_outward(low: float, high: float) -> tuple[float, float]:
    """Widen a range by under 1% to round numbers, which read better and reveal no row's values."""
    decimals = 2 - math.floor(math.log10(high - low))
    step = 10.0**-decimals
    return round(math.floor(low / step) * step, decimals), round(math.ceil(high / step) * step, decimals)


def _flag(axis: Axis, shares: Floats, position: int) -> Feature:
    """Whether a row has one level, less the share of rows that do. An unknown level gives 0."""
    shape = np.append((np.arange(len(shares)) == position) - shares[position], 0)
    return Feature(EffectTable((axis,)), shape, "level")


def _flags(axis: Axis, shares: Floats) -> list[Feature]:
    """Two levels need one flag, which is then a slope like any other."""
    if len(shares) == 2:
        flag = _flag(axis, shares, int(np.argmin(shares)))
        return [Feature(flag.basis, 2 * flag.shape, "slope")]
    return [_flag(axis, shares, at) for at in range(len(shares))] if len(shares) > 2 else []


def _missing_flag(rows: Rows, j: int) -> list[Feature]:
    n_missing = rows.counts @ np.isnan(rows.X[:, j])
    if min(n_missing, rows.counts.sum() - n_missing) < LEAST_POOL:
        return []
    # Not centred, so that a row with a value gets nothing from it.
    return [
        Feature(EffectTable((Axis(Source(j, "is_missing"), np.ones(1), is_exact=True),)), np.array([2.0, 0]), "slope")
    ]


def _calendar(rows: Rows, j: int) -> list[Feature]:
    features = []
    is_known = ~np.isnan(rows.X[:, j])
    for part in calendar_parts(rows.X[:, j]):
        source = Source(j, part)
        if part == "day_of_year":
            # A point every ten days keeps a broken line within 0.4% of the yearly wave.
            season = Curve(source, np.linspace(0, YEAR, 37))
            for turns in range(1, min(_MOST_TURNS, round(YEAR / usual_step(rows.X[:, j]) / 2)) + 1):
                angles = 2 * np.pi * turns * season.x / YEAR
                features += [Feature(season, np.sqrt(2) * wave(angles), "wave") for wave in (np.cos, np.sin)]
        else:
            levels, place = np.unique(source(rows.X)[is_known], return_inverse=True)
            mass = sums_by(place, rows.weight[is_known])
            features += _flags(Axis(source, levels, is_exact=True), mass / mass.sum())
    return features


def _forward_selection(Z: Floats, y: Floats, weight: Floats) -> list[int]:
    """As far along the greedy path as the extended BIC of Chen and Chen (2008) asks."""
    n, p = Z.shape
    root = np.sqrt(weight)
    Z = (Z - weight @ Z / n) * root[:, None]
    residuals = (y - weight @ y / n) * root
    floor = 1e-12 * (residuals @ residuals)
    path: list[int] = []
    criteria = [n * np.log(residuals @ residuals)]
    for size in range(1, min(n // 5, p) + 1):
        gains = (residuals @ Z) ** 2 / (np.square(Z).sum(axis=0) + 1e-6 * n)
        path.append(int(np.argmax(gains >= gains.max() * (1 - 1e-9))))
        direction = Z[:, path[-1]] / (np.linalg.norm(Z[:, path[-1]]) + 1e-12)
        residuals = residuals - direction * (direction @ residuals)
        Z = Z - np.outer(direction, direction @ Z)
        criteria.append(n * np.log(residuals @ residuals + floor) + size * (np.log(n) + 2 * np.log(p)))
    return path[: int(np.argmin(criteria))]
