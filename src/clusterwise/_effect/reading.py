"""From the estimator's arguments to a table and a question."""

import re
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from clusterwise._auto.request import roles_of
from clusterwise._auto.segments import MOST_SEGMENTS, parse_segments
from clusterwise._base import arguments
from clusterwise._base.fitting import TrainingTable
from clusterwise._core.notes import warn
from clusterwise._core.types import Floats
from clusterwise._core.words import count, listing
from clusterwise._data import spelling
from clusterwise._data.frames import Frame, cells_of
from clusterwise._data.labels import read_labels
from clusterwise._data.missing_values import MissingValues
from clusterwise._data.rows import Rows
from clusterwise._data.schema import LEAST_POOL, MISSING_LEVEL, Column, Schema
from clusterwise._data.spelling import as_index
from clusterwise._data.training import check_lengths, name_of, read_groups, read_targets, training_rows
from clusterwise._effect.controls import N_FOLDS, N_PARTS
from clusterwise._effect.question import (
    MOST_ARMS,
    Question,
    Treatment,
    check_positive,
    usable_rows,
    varies_within_groups,
)
from clusterwise._effect.rollout import Rollout
from clusterwise.exceptions import InputError

_USUAL_MOST_SEGMENTS = 8  # more do not fit on a page
_LEAST_ARM_UNITS = 2  # rows or whole groups; one has no variance
_UNTREATED = re.compile(r"(control|placebo|hold.?out|untreated|none|no)\b", re.IGNORECASE)


def one_column(role: str, given: Any, names: list[str]) -> str:
    found = arguments.columns(role, given, names)
    if len(found) != 1:
        raise InputError(f"{role} must be one column, by name or by position, not {given!r}.")
    return found[0]


def read_table(
    X: Any, y: Any, sample_weight: Any, groups: Any, times: Any, missing: Any, owner: str
) -> tuple[TrainingTable, str | None, str | None]:
    """The table, the name of its groups' column, and the label that counts as 1 in a target of two words.

    Groups that are no column of X become one more, after the others.
    """
    missing = MissingValues.read(missing, X, y)
    y, sample_weight = missing.leaving_out(y, sample_weight)
    targets, values, event = _read_target(y, owner)
    frame = Frame(X)
    name = None if groups is None else _column_of_groups(frame, groups)
    kinds = {name: "unused"} if name else None
    schema, rows = training_rows(X, values, sample_weight, owner, times=times, kinds=kinds, missing=missing)
    if groups is None:
        return TrainingTable(schema, rows, targets), None, event

    columns = list(schema.columns)
    if name is None:
        name = name_of(groups, "group")
        while name in frame.labels:
            name += "_"
        position = len(columns)
        columns.append(Column(name, "unused"))
    else:
        position = frame.labels.index(name)
        groups = frame.column(name)
    codes, labels = read_groups(groups)
    levels = tuple(spelling.in_natural_order(pd.Index(labels)[np.unique(codes[rows.weight > 0])]))
    codes = pd.Index(levels).get_indexer(labels)[codes]
    columns[position] = Column(name, "nominal", levels)
    schema = replace(schema, columns=tuple(columns))
    at = schema.used.index(columns[position])
    rows = replace(rows, X=np.insert(rows.X, at, np.where(codes < 0, np.nan, codes), axis=1), n_levels=schema.n_levels)
    return TrainingTable(schema, rows, targets), name, event


def _read_target(y: Any, owner: str) -> tuple[list[str], Floats, str | None]:
    """Of two words, the later in the alphabet counts as 1, as with yes and no."""
    text = None if y is None or np.asarray(y).ndim != 1 else cells_of(np.asarray(y)).text
    if text is None or text[text != ""].nunique() != 2 or not np.isnan(spelling.spelled_numbers(text)).all():
        return *read_targets(y, owner), None
    name = name_of(y, "y")
    labels = read_labels(text.mask(text == ""), name)
    event = max(set(labels), key=str.casefold)
    return [name], (labels == event).astype(float), event


def _column_of_groups(frame: Frame, groups: Any) -> str | None:
    """The one that is named, or else the one that holds these very values."""
    if isinstance(groups, str | int):
        return one_column("groups", groups, frame.labels)
    check_lengths(frame.n_rows, groups=groups)
    cells = cells_of(np.asarray(groups))
    values = np.asarray(cells.text if cells.numbers is None else cells.numbers)
    for position, name in enumerate(frame.labels):
        own = frame.cells(position)
        if np.array_equal(np.asarray(own.text if own.numbers is None else own.numbers), values):
            return name
    return None


def driver_of(given: Any, control: Any, X: Any, table: TrainingTable, elasticity: bool) -> Treatment:
    """Arms have no logarithm, so with `elasticity` their effects are on the log of the target alone."""
    schema, rows = table.schema, table.rows
    names = [column.name for column in schema.columns]
    name = one_column("driver", given, names)
    column = schema.columns[names.index(name)]
    states = [level for level in column.levels if level != MISSING_LEVEL]
    if column.kind in ("unused", "date") or len(states) > MOST_ARMS:
        holds = "dates" if column.kind == "date" else listing(states, 4) if states else "a new text in most rows"
        raise InputError(f"The driver must be a number or have up to {MOST_ARMS} values, but {name!r} holds {holds}.")
    driver = Treatment(schema.used.index(column), name, is_logged=elasticity and not column.levels)
    values = rows.X[rows.weight > 0, driver.column]
    values = np.unique(values[~np.isnan(values)]).tolist()
    if len(states or values) < 2 and len(rows) > 1:
        raise InputError(f"{name!r} never varies, so it shows no effect; choose another driver.")
    if states:
        is_ordered = Frame(X).cells(names.index(name)).declared_order or as_index(states, name).dtype.kind == "i"
        states = states if is_ordered else sorted(states, key=str.casefold)
        driver = replace(driver, states=tuple(states), codes=tuple(float(column.levels.index(each)) for each in states))
    elif control is not None and len(values) > MOST_ARMS:
        raise InputError(f"A control is for up to {MOST_ARMS} arms, but {name!r} has {len(values):,}; leave it out.")
    elif control is not None or values == [0, 1] or (values == [1, 2] and not elasticity):
        driver = driver.with_arms(values)
    if control is not None:
        return driver.with_control(control)
    untreated = [state for state in driver.states if _UNTREATED.match(state)]
    if untreated and driver.states[0] not in untreated:
        warn(
            f"{driver.states[0]!r} comes first in {name!r}, so it is the control: effects are measured against it, and "
            f"it has no cost. If {untreated[0]!r} means no treatment, name that as the control."
        )
    return driver


def plain_question(schema: Schema, driver: Treatment, group: int | None, logs: bool, is_probability: bool) -> Question:
    """Of one effect for all."""
    controls = tuple(j for j in range(len(schema.used)) if j not in (driver.column, group))
    return Question(driver, logs, is_probability, controls, roles_of(schema).dates, group, rule_columns=controls)


def question_of(
    estimator: Any, schema: Schema, rows: Rows, driver: Treatment, group_name: str | None, elasticity: bool
) -> Question:
    group = None if group_name is None else [column.name for column in schema.used].index(group_name)
    if group == driver.column:
        raise InputError(f"{driver.name!r} cannot be both the driver and the groups.")
    question = plain_question(schema, driver, group, elasticity, set(np.unique(rows.y)) == {0, 1})
    question = replace(question, may_be_arms=not (driver.states or elasticity))
    _check_times(rows, question)
    rows = usable_rows(rows, question)
    check_driver(rows, driver)
    question = question.with_traits(rows)
    n_groups = None if group is None else len(np.unique(rows.X[:, group]))
    n_rows = int(rows.counts.sum())
    least = LEAST_POOL if group is None else 2
    sizes = arguments.cluster_counts(estimator.n_clusters, _USUAL_MOST_SEGMENTS, n_rows, least, n_groups)
    if max(sizes) > MOST_SEGMENTS:
        raise InputError(f"{max(sizes)} clusters are too many; the largest number that works is {MOST_SEGMENTS}.")
    return _with_rules(replace(question, sizes=sizes), estimator, schema, rows)


def _check_times(rows: Rows, question: Question) -> None:
    """`times` only choose the held-out rows. A rollout along them would be taken for a plain before and after."""
    if rows.time is None:
        return
    dated = replace(rows, X=np.column_stack([rows.X, rows.time]), n_levels=np.append(rows.n_levels, 0))
    dated = usable_rows(dated, question)
    by_times = replace(question, controls=(rows.X.shape[1],))
    if len(dated) and Rollout.find(dated, by_times) and not Rollout.find(dated, question):
        raise InputError(f"Groups change {question.driver.name!r} over the times, so give those as a column of X too.")


def check_logs(table: TrainingTable, driver: Treatment) -> None:
    """While the rows are in the user's order, so that a message can name one."""
    is_present = table.rows.weight > 0
    check_positive(table.targets[0], np.where(is_present, table.rows.y, np.nan))
    driver(np.where(is_present[:, None], table.rows.X, np.nan))


def check_driver(rows: Rows, driver: Treatment) -> None:
    name = driver.name
    if rows.counts.sum() < N_PARTS or len(rows) < N_FOLDS:
        raise InputError(
            f"An effect needs at least {N_PARTS} rows with a value of {name!r}, "
            f"but the table has {count(len(rows), 'such row')} (n_samples={len(rows)})."
        )
    values = rows.X[:, driver.column]
    if not np.ptp(values):
        raise InputError(f"{name!r} never varies, so it shows no effect; choose another driver.")
    unit, sizes = "row", rows.counts
    if rows.group is not None and not varies_within_groups(rows, driver):
        unit, sizes = "group", 1 / np.bincount(rows.group)[rows.group]
    if sizes.sum().round() < 2 * _LEAST_ARM_UNITS:
        raise InputError(f"{name!r} never varies within a group, and the groups are too few to compare; add groups.")
    for state, code in zip(driver.states, driver.codes, strict=True):
        if (size := round(sizes @ (values == code))) < _LEAST_ARM_UNITS:
            raise InputError(
                f"{name!r} is {state!r} in only {count(size, unit)}, which is too few to estimate an effect; "
                "correct that value, leave it out or add data."
            )


def _with_rules(question: Question, estimator: Any, schema: Schema, rows: Rows) -> Question:
    used = [column.name for column in schema.used]
    allowed = question.rule_columns
    ruled: list[str] = []
    if estimator.segments is not None:
        if estimator.rule_columns is not None or not arguments.is_auto(estimator.n_clusters):
            raise InputError("segments fixes the rules, so leave out n_clusters and rule_columns.")
        segments = parse_segments(estimator.segments, schema.used, rows)
        ruled = [used[condition.column] for paths in segments.values() for path in paths for condition in path]
        allowed = allowed if question.group is None else (*allowed, question.group)
        question = replace(question, segments=segments)
    elif estimator.rule_columns is not None:
        ruled = arguments.columns("rule_columns", estimator.rule_columns, [column.name for column in schema.columns])
        question = replace(question, rule_columns=tuple(j for j in allowed if used[j] in ruled))
    for name in ruled:
        if name not in [used[j] for j in allowed]:
            raise InputError(f"A rule needs a control, which {name!r} is not; use another column.")
    return question
