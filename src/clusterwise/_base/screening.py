"""Which of the values that stand apart are wild: those that the rest of their row does not bear out."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import sklearn

from clusterwise._base.validation import rough_baseline
from clusterwise._core.notes import Note
from clusterwise._core.numbering import row_number
from clusterwise._core.types import Floats, Integers, Mask
from clusterwise._core.weighted import sums_by
from clusterwise._core.words import count, listing
from clusterwise._data.chunks import Chunks
from clusterwise._data.rows import Rows
from clusterwise._data.schema import Column, Schema
from clusterwise._data.wild import LEAST_RECURRENCES, Screen, WildValues, suspects

_MOST_COPIES = 30  # of a weighted row; as many as the tail that is looked at
_LEAST_JUDGING_ROWS = 10  # with fewer rows free of suspects, the others join them
_SIGNIFICANT = 3.0  # standard errors
_BETTER = 0.5  # of the residual that a gap would leave
_MARGIN = 0.25  # of a column's range: how far beyond it an input must lie to account for a far target
_SCATTER_OF_AMOUNTS = np.log10(1.15)  # claims vary by more than 15% about their prediction, and most measures by less
_SLIP_NOISE = 4.0  # times the usual squared error, which the mean of three rows seldom exceeds
_JUDGING_ROWS = 4000  # they give that scatter to about 1%
_STEPS = 8  # few enough that they fit little of the noise
_EXTREME_VALUES = 60  # at each end of a column in chunks: the tail that is looked at, and as many slips beyond it
_REASON = "as they lie far from the rest of their columns"
_REMEDY = "keep_wild=True (--keep-wild) keeps them."
_NAMED_COLUMNS = 4  # in a note


def find_screen(rows: Rows, has_target: bool) -> Screen:
    if not rows.weight.all():
        rows = rows[rows.weight > 0]
    are_counts = rows.weight.max() > 1 and not (rows.weight % 1).any()
    copies = np.minimum(rows.weight, _MOST_COPIES).astype(np.int64) if are_counts else None
    inputs = {j: suspects(rows.X[:, j], copies, not has_target) for j in np.flatnonzero(rows.n_levels == 0).tolist()}
    screen = Screen(_found(inputs, rows.X))
    if not has_target:
        return Screen(_found(_lone_inputs(screen, rows.X), rows.X))
    # Successes are bounded by their trials, and a target of 0 is an outcome of its own.
    targets = {} if rows.trials is not None else dict(enumerate(suspects(y, copies, True) for y in rows.Y.T))
    targets = {t: wild.sparing(np.zeros(1)) for t, wild in targets.items()}
    screen = replace(screen, targets=_found(targets, rows.Y))
    if screen.inputs:
        screen = replace(screen, inputs=_found(_unfollowed_inputs(screen, rows), rows.X))
    for t, wild in screen.targets.items():
        if _may_be_claims(wild, replace(rows, X=screen.blanked(rows.X), y=rows.Y[:, t])):
            targets[t] = suspects(rows.Y[:, t], copies, True, are_amounts=True).sparing(np.zeros(1))
    screen = replace(screen, targets=_found(targets, rows.Y))
    if screen.targets:
        explained = _explained_targets(screen, rows)
        targets = {t: wild.sparing(_mostly(rows.Y[:, t], explained)) for t, wild in screen.targets.items()}
        screen = replace(screen, targets=_found(targets, rows.Y))
    return screen


def _found(columns: dict[int, WildValues], cells: Floats) -> dict[int, WildValues]:
    return {j: wild for j, wild in columns.items() if wild and wild.among(cells[:, j]).any()}


def _mostly(values: Floats, chosen: Mask) -> Floats:
    """The values of which most rows are chosen. Among the many rows of a code, a few always are by chance."""
    distinct, place = np.unique(values, return_inverse=True)
    return distinct[2 * sums_by(place, chosen.astype(float)) > np.bincount(place)]


def _may_be_claims(wild: WildValues, rows: Rows) -> bool:
    """Whether the target scatters about its prediction as amounts do, and its far values are no slips of the point.

    Such a slip, with the point put back, is what its row predicts. That shows only if the inputs say much.
    """
    is_wild = wild.among(rows.y)
    is_far = is_wild & (rows.y > max(wild.high, 0)) & ~np.isin(rows.y, wild.codes)
    usual = rows[~is_wild & (rows.y > 0)]
    if len(np.unique(rows.y[is_far])) < LEAST_RECURRENCES or len(usual) < _LEAST_JUDGING_ROWS:
        return False
    rng = np.random.default_rng(0)
    usual = replace(usual, y=np.log10(usual.y)).canonical()[0].sample(_JUDGING_ROWS, rng)
    predict = _line_and_steps(usual, rng)
    noise = np.average((usual.y - predict(usual.X)) ** 2, weights=usual.weight)
    if noise < _SCATTER_OF_AMOUNTS**2:
        return False
    decades = np.log10(rows.y[is_far]) - predict(rows.X[is_far])
    fit_their_rows = np.mean((decades - decades.round()) ** 2) < _SLIP_NOISE * noise
    return not (fit_their_rows and noise < _BETTER * usual.y.var())


def _line_and_steps(rows: Rows, rng: np.random.Generator) -> Callable[[Floats], Floats]:
    """A linear model and a small tree on its residuals, so that a few segments do not pass for noise."""
    line = rough_baseline(rows, rng)
    tree = sklearn.tree.DecisionTreeRegressor(
        max_leaf_nodes=_STEPS, min_samples_leaf=_LEAST_JUDGING_ROWS, random_state=0
    )
    # The tree works in single precision, whose range a large input could leave.
    tree.fit(np.arcsinh(rows.X), rows.y - line(rows.X)[:, 0], rows.weight)
    return lambda X: line(X)[:, 0] + tree.predict(np.arcsinh(X))


def _lone_inputs(screen: Screen, X: Floats) -> dict[int, WildValues]:
    """Without a target, a row that is far in several columns is a small cluster."""
    far = {j: replace(wild, codes=np.zeros(0)).among(X[:, j]) for j, wild in screen.inputs.items()}
    n_far = sum(far.values(), np.zeros(len(X)))
    return {j: wild.sparing(X[far[j] & (n_far > 1), j]) for j, wild in screen.inputs.items()}


def _unfollowed_inputs(screen: Screen, rows: Rows) -> dict[int, WildValues]:
    """A value is spared if its rows' targets lie beyond all the others, or much as a linear model says.

    One that recurs is also spared if its column explains the target better with it than with gaps.
    """
    blanked = screen.blanked(rows.X)
    is_suspect = (np.isnan(blanked) & ~np.isnan(rows.X)).any(axis=1)
    is_tame = ~screen.left_out(rows)
    is_clean = is_tame & ~is_suspect
    train = replace(rows, X=blanked)[is_clean if is_clean.sum() >= _LEAST_JUDGING_ROWS else is_tame]
    low = train.Y.min(axis=0)
    high = train.Y.max(axis=0)
    predict = rough_baseline(train.canonical()[0], np.random.default_rng(0))
    is_coded = np.zeros(len(rows), dtype=bool)  # a row of codes throughout bears nothing out
    for t, wild in screen.targets.items():
        is_coded |= np.isin(rows.Y[:, t], wild.codes)

    def followed(j: int, own: Mask) -> Floats:
        values, place = np.unique(rows.X[own, j], return_inverse=True)
        sizes = np.bincount(place)[:, None]

        def means(columns: Floats) -> Floats:
            return np.column_stack([sums_by(place, column) for column in columns.T]) / sizes

        X = blanked[own]
        as_gap = np.abs(means(rows.Y[own] - predict(X)))
        X[:, j] = rows.X[own, j]
        as_given = np.abs(means(rows.Y[own] - predict(X)))
        is_linear = as_given < _BETTER * as_gap
        is_beyond = means(((rows.Y[own] < low) | (rows.Y[own] > high)).astype(float)) > 0.5
        errors = train.Y - predict(np.where(np.arange(X.shape[1]) == j, np.nan, train.X))
        noise = np.sqrt(np.average(errors**2, axis=0, weights=train.weight))
        stands_out = as_gap * np.sqrt(sizes) > _SIGNIFICANT * noise
        is_followed = np.asarray((stands_out & (is_linear | is_beyond)).any(axis=1))
        for at in np.flatnonzero(stands_out.any(axis=1) & (sizes[:, 0] >= LEAST_RECURRENCES) & ~is_followed):
            is_followed[at] = explains_more(j, values[at])
        return values[is_followed]

    def explains_more(j: int, value: float) -> bool:
        X = blanked[is_tame]
        with_gaps = X[:, j].copy()
        with_value = np.where(rows.X[is_tame, j] == value, value, with_gaps)
        X[:, j] = np.nan
        left = rows.Y[is_tame] - predict(X)
        return bool((_explained_squares(with_value, left) > _explained_squares(with_gaps, left)).any())

    judged = {}
    for j, wild in screen.inputs.items():
        own = wild.among(rows.X[:, j]) & ~is_coded
        judged[j] = wild.sparing(followed(j, own)) if own.any() else wild
    return judged


def _explained_squares(x: Floats, Y: Floats) -> Floats:
    """Of each target, by a line in x."""
    centred = np.nan_to_num(x - np.nanmean(x))
    return (centred @ Y) ** 2 / (centred @ centred + 1e-300)


def _explained_targets(screen: Screen, rows: Rows) -> Mask:
    """The rows with a far target that are far in an input too, or of a level whose targets are all far."""
    is_far = screen.left_out(rows)
    explained = np.zeros(len(rows), dtype=bool)
    if is_far.all():
        return is_far
    X = screen.blanked(rows.X)
    for values in (*X.T[rows.n_levels == 0], *(each for each in (rows.exposure, rows.offset) if each is not None)):
        low = np.fmin.reduce(values[~is_far])
        high = np.fmax.reduce(values[~is_far])
        margin = _MARGIN * (high - low)
        explained |= ((values < low - margin) | (values > high + margin)).reshape(len(rows), -1).any(axis=1)
    for values in X.T[rows.n_levels > 0]:
        levels, sizes = np.unique(values[is_far], return_counts=True)
        explained |= np.isin(values, np.setdiff1d(levels[sizes > 1], values[~is_far]))
    return explained & is_far


def screen_of_chunks(chunks: Chunks, sample: Rows, has_target: bool) -> Screen:
    """From a sample and the ends of every column, where the wild cells lie that the sample missed."""
    ends = _extreme_rows(Rows.joined(chunks.results(_extreme_rows)))
    missed = ends[~np.isin(ends.prints(), sample.prints())]
    return find_screen(Rows.joined([sample, missed]), has_target)


def _extreme_rows(rows: Rows) -> Rows:
    chosen = []
    for values in (*rows.X.T[rows.n_levels == 0], *rows.Y.T):
        distinct, first = np.unique(values, return_index=True)
        first = first[~np.isnan(distinct)]
        chosen += [first[:_EXTREME_VALUES], first[-_EXTREME_VALUES:]]
    return rows[np.unique(np.concatenate(chosen))]


@dataclass(frozen=True)
class WildCells:
    """Of one column: how many there are, a few of their values and, where they are known, their rows."""

    n_cells: int
    values: Floats
    rows: Integers | None = None

    def __add__(self, other: "WildCells") -> "WildCells":
        return WildCells(self.n_cells + other.n_cells, np.union1d(self.values, other.values))


def wild_cells(screen: Screen, rows: Rows) -> list[WildCells]:
    """For each input of the screen, and then each target."""
    columns = [(wild, rows.X[:, j]) for j, wild in screen.inputs.items()]
    columns += [(wild, rows.Y[:, t]) for t, wild in screen.targets.items()]
    found = []
    for wild, values in columns:
        places = np.flatnonzero(wild.among(values) & (rows.weight > 0))
        found.append(WildCells(len(places), np.unique(values[places]), places))
    return found


def wild_cells_of_chunks(screen: Screen, chunks: Chunks) -> list[WildCells]:
    by_column = zip(*chunks.results(lambda rows: wild_cells(screen, rows)), strict=True)
    return [sum(cells, WildCells(0, np.zeros(0))) for cells in by_column]


def described(screen: Screen, cells: list[WildCells], schema: Schema, targets: list[str]) -> list[str]:
    columns = [schema.used[j] for j in screen.inputs] + [Column(targets[t], "number") for t in screen.targets]
    return [_clause(column, each) for column, each in zip(columns, cells, strict=True)]


def wild_notes(screen: Screen, cells: list[WildCells], schema: Schema, targets: list[str]) -> list[Note]:
    found = described(screen, cells, schema, targets)
    treatments = {
        "Taken for gaps": found[: len(screen.inputs)],
        "Left out with their rows": found[len(screen.inputs) :],
    }
    notes = []
    for treatment, own in treatments.items():
        if len(own) > _NAMED_COLUMNS:
            own = [*own[:_NAMED_COLUMNS], f"others in {count(len(own) - _NAMED_COLUMNS, 'more column')}"]
        if own:
            notes.append(Note(f"{treatment}, {_REASON}: {'; '.join(own)}. {_REMEDY}", "cells"))
    return notes


def without_cells(note: Note) -> Note:
    """For a model file, which holds no row's values."""
    if note.kind != "cells":
        return note
    return Note(f"{note.text.partition(':')[0]}: some cells, which only the fit itself names. {_REMEDY}")


def _clause(column: Column, cells: WildCells) -> str:
    shown = [
        str(np.datetime64(int(value), "D")) if column.kind == "date" else f"{value:.10g}" for value in cells.values[:3]
    ]
    values = ", ".join(shown) + (" and more" if len(cells.values) > len(shown) else "")
    if cells.rows is None:
        return f"{column.name!r} has {values} in {count(cells.n_cells, 'row')}"
    rows = "row" if cells.n_cells == 1 else "rows"
    return f"{column.name!r} has {values} in {rows} {listing(map(row_number, cells.rows))}"


def screened(screen: Screen, rows: Rows) -> Rows:
    """All the rows in their order. One that is left out has a weight of 0, and another row's target."""
    left_out = screen.left_out(rows)
    y = rows.y.copy()
    y[left_out] = y[np.argmin(left_out)]
    return replace(rows, X=screen.blanked(rows.X), y=y, weight=np.where(left_out, 0, rows.weight))


def with_codes(schema: Schema, screen: Screen) -> Schema:
    """So that the codes for a gap mean the same in new rows."""
    codes = {schema.used[j].name: tuple(wild.codes.tolist()) for j, wild in screen.inputs.items()}
    return replace(schema, columns=tuple(replace(each, gap_codes=codes.get(each.name, ())) for each in schema.columns))


def with_ranges(schema: Schema, rows: Rows) -> Schema:
    """With the ranges of these rows, and the gaps that they have."""
    columns = {column.name: column for column in schema.columns}
    for column, values in zip(schema.used, rows.X[rows.weight > 0].T, strict=True):
        seen = values[~np.isnan(values)]
        if not column.levels and len(seen):
            n_missing = len(values) - len(seen)
            columns[column.name] = replace(column, low=float(seen.min()), high=float(seen.max()), n_missing=n_missing)
    return replace(schema, columns=tuple(columns.values()))
