"""Reading X and the other arguments of `fit` into rows: in training, at prediction, and for new rows with targets."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from clusterwise._base import arguments
from clusterwise._base.rare_levels import salt_of, with_hidden_names
from clusterwise._core.notes import Note
from clusterwise._core.numbering import row_number
from clusterwise._core.types import Floats
from clusterwise._data.formula import Formula
from clusterwise._data.frames import Frame, cells_of
from clusterwise._data.level_keys import digest
from clusterwise._data.missing_values import MissingValues
from clusterwise._data.repeats import WEIGHTINGS
from clusterwise._data.rows import Rows, dense_ranks
from clusterwise._data.schema import LEAST_POOL, Schema
from clusterwise._data.spelling import MISSING_WORDS, in_natural_order
from clusterwise._data.training import check_lengths, name_of, read_groups, read_weights, training_rows
from clusterwise._data.trees import Tree, names_in
from clusterwise._latent.design import units
from clusterwise._latent.design.terms import Roles
from clusterwise._latent.design.units import with_sampling_weights
from clusterwise._latent.families.base import Family
from clusterwise._latent.families.categorical import ConditionalLogit
from clusterwise._latent.families.continuous import Censored
from clusterwise._latent.families.counts import with_zero_equation
from clusterwise._latent.families.joint import family_named
from clusterwise._latent.families.linked import with_link
from clusterwise._latent.reading.missing import (
    as_items,
    has_several_targets,
    read_all_targets,
    with_sentinel_codes,
    without_missing_levels,
)
from clusterwise._latent.reading.request import RequestedTerms
from clusterwise._latent.reading.targets import (
    Levels,
    columns_of,
    number_per_row,
    read_trials,
    target_and_trials,
    with_limits,
)
from clusterwise.exceptions import InputError


class RowArguments(NamedTuple):
    """The arguments beside X. Any of them but y and the weights may be the name of a column."""

    y: Any = None
    sample_weight: Any = None
    groups: Any = None
    offset: Any = None
    trials: Any = None
    known: Any = None
    times: Any = None
    choice_sets: Any = None
    censoring: Any = None

    @classmethod
    def of(cls, data: Mapping[str, Any]) -> "RowArguments":
        if unknown := data.keys() - cls._fields:
            raise InputError(f"{min(unknown)} is not an argument of fit.")
        return cls(**data)


@dataclass(frozen=True)
class LatentReader:
    """How training read the data, so that new rows are read alike. The `family` is in the user's units.

    With `sets_repeat`, a choice set's label is unique only within its group. `weighting` is None without weights. With
    several targets, `missing_values` has each one's codes for a missing value.
    """

    family: Family
    formula: str | None
    levels: Levels
    group_column: str | None
    group_labels: list[str] | None
    class_labels: list[str]
    takes_offset: bool
    set_column: str | None = None
    sets_repeat: bool = False
    takes_censoring: bool = False
    weighting: str | None = None
    missing_values: Levels = ()
    rare_groups: tuple[int, ...] = ()
    salt: str = ""
    has_digests: bool = False

    def for_storage(self) -> "LatentReader":
        """Replace the label of each of the `rare_groups` by a salted hash."""
        if self.group_labels is None or self.has_digests:
            return self
        rare = set(self.rare_groups)
        labels = [digest(label, self.salt) if at in rare else label for at, label in enumerate(self.group_labels)]
        return replace(self, group_labels=labels, has_digests=True)

    def new_rows(self, encoded: Floats, frame: Frame, given: RowArguments) -> Rows:
        """Rows to predict. Groups get their codes from training, and -1 if they are new."""
        rows = self._with_inputs(Rows.of_inputs(encoded), frame, given)
        if given.trials is not None:
            if not self.family.has_trials:
                raise InputError("trials belong to the binomial and multinomial families.")
            rows = replace(rows, trials=read_trials(_named(frame, given.trials), len(rows)))
        if given.groups is None:
            return rows
        if self.group_labels is None:
            raise InputError("The model was fitted without groups, so it knows none.")
        labels = cells_of(np.asarray(self._groups(frame, given))).as_text()
        known = pd.Index(self.group_labels)
        codes, distinct = pd.factorize(labels)
        found = known.get_indexer(distinct)
        found[found < 0] = known.get_indexer(pd.Index([digest(label, self.salt) for label in distinct[found < 0]]))
        return replace(rows, group=found[codes])

    def rows_to_simulate(self, encoded: Floats, frame: Frame, given: RowArguments) -> Rows:
        response = self._response(frame)
        if given.trials is None and response is not None and set(names_in(response)) <= set(frame.labels):
            given = given._replace(trials=target_and_trials(frame, response, self.family, None, None)[1])
        return self._in_units(self.new_rows(encoded, frame, given._replace(groups=None)), frame, given)

    def observed_rows(self, encoded: Floats, frame: Frame, given: RowArguments) -> Rows:
        """Rows with their targets. Groups are numbered afresh."""
        check_lengths(len(encoded), sample_weight=given.sample_weight)
        rows = replace(Rows.of_inputs(encoded), weight=read_weights(given.sample_weight, len(encoded)))
        rows = self.with_targets(rows, frame, given)
        weighting = rows.weighting(self.weighting or "auto")
        return with_sampling_weights(rows) if weighting == "sampling" else rows

    def with_targets(self, rows: Rows, frame: Frame, given: RowArguments) -> Rows:
        y, trials = target_and_trials(frame, self._response(frame), self.family, given.y, _named(frame, given.trials))
        targets = read_all_targets(y, trials, self.family, self.missing_values, self.levels)
        check_lengths(len(rows), y=targets.values)
        if targets.family.n_columns != self.family.n_columns:
            raise InputError(f"y must have the {self.family.n_columns} columns that it had in training.")
        return self.completed(replace(rows, y=targets.values, skipped=targets.skipped), targets.trials, frame, given)

    def completed(self, rows: Rows, trials: Floats | None, frame: Frame, given: RowArguments) -> Rows:
        """Add the offset, groups, choice sets, trials, known classes and censoring to rows that have their targets."""
        rows = self._in_units(self._with_inputs(rows, frame, given), frame, given)
        if self.family.has_trials:
            rows = replace(rows, trials=np.ones(len(rows)) if trials is None else trials)
        if given.known is not None:
            codes, labels = _read_known(_named(frame, given.known), len(rows))
            classes = np.append(pd.Index(self.class_labels).get_indexer(labels), -1)[codes.astype(np.int64)]
            rows = replace(rows, known=classes.astype(float))
        if given.censoring is not None or self.takes_censoring:
            rows = replace(rows, censoring=self._censoring(_named(frame, given.censoring), len(rows)))
        if rows.choice_set is not None:
            _check_choices(rows)
        return rows

    def _response(self, frame: Frame) -> Tree | None:
        return Formula.read(self.formula, frame.labels).response if self.formula else None

    def _groups(self, frame: Frame, given: RowArguments) -> Any:
        is_in_table = given.groups is None and self.group_column in frame.labels
        groups = _named(frame, self.group_column if is_in_table else given.groups)
        check_lengths(frame.n_rows, groups=groups)
        return groups

    def _in_units(self, rows: Rows, frame: Frame, given: RowArguments) -> Rows:
        groups = self._groups(frame, given)
        if groups is not None:
            return replace(rows, group=read_groups(groups)[0])
        if rows.choice_set is not None:
            return replace(rows, set_is_unit=True, group=units.sets_of(rows))
        return rows

    def _with_inputs(self, rows: Rows, frame: Frame, given: RowArguments) -> Rows:
        """Add the offset and the choice sets. An offset that was given as text is one of the model's terms instead."""
        offset = None if isinstance(given.offset, str) else given.offset
        if offset is None and self.takes_offset:
            raise InputError("The model was fitted with an offset; give one for these rows too, or offset=0.")
        if offset is not None:
            rows = replace(rows, offset=number_per_row("offset", offset, len(rows)))
        if isinstance(self.family, ConditionalLogit):
            return replace(
                rows, choice_set=self._choice_sets(frame, given), alternative=np.arange(len(rows), dtype=float)
            )
        if given.choice_sets is not None:
            raise InputError("choice_sets belong to the family 'conditional_logit'.")
        return rows

    def _choice_sets(self, frame: Frame, given: RowArguments) -> Floats:
        is_in_table = given.choice_sets is None and self.set_column in frame.labels
        sets = _named(frame, self.set_column if is_in_table else given.choice_sets)
        if sets is None:
            raise InputError("A conditional logit needs choice_sets (--choice-sets): the set that each row is in.")
        check_lengths(frame.n_rows, choice_sets=sets)
        keys = [read_groups(sets)[0]]
        if (groups := self._groups(frame, given)) is not None:
            keys.insert(0, read_groups(groups)[0])
        elif self.sets_repeat:
            raise InputError("In training, each group had its own choice sets under the same labels; give the groups.")
        return dense_ranks(keys).astype(float)

    def _censoring(self, censoring: Any, n: int) -> Floats:
        if not isinstance(self.family, Censored) or self.family.has_limits:
            raise InputError("censoring belongs to the family 'censored', without limits.")
        if censoring is None:
            raise InputError("The model was fitted with censoring; give it for these rows too, or censoring=0.")
        sides = number_per_row("censoring", censoring, n)
        if (wrong := ~np.isin(sides, (-1, 0, 1))).any():
            raise InputError(
                f"Row {row_number(np.argmax(wrong))} has the censoring {sides[wrong][0]:g}; give 1 where the true "
                "value lies above the target, -1 where it lies below, and 0 where it is exact."
            )
        return sides


class Training(NamedTuple):
    """The `rows` are in the user's order."""

    schema: Schema
    rows: Rows
    targets: list[str]
    roles: Roles
    reader: LatentReader
    notes: tuple[Note, ...]


def read_training(X: Any, given: RowArguments, params: Mapping[str, Any]) -> Training:
    """`params` are the estimator's."""
    frame = Frame(X)
    set_column = _column_of(given.choice_sets, frame)
    others = (given.groups, given.trials, given.known, given.censoring, set_column)
    request = RequestedTerms.read(frame.labels, params, given.offset, others)
    if given.groups is None:
        given = given._replace(groups=request.main.group)
    groups = _named(frame, given.groups)

    family = family_named(params["family"])
    missing = MissingValues.read(params["missing"], X, given.y)
    y, trials = target_and_trials(frame, request.main.response, family, given.y, _named(frame, given.trials))
    notes: tuple[Note, ...] = ()
    if y is not None and trials is None and not params["keep_wild"]:
        missing, notes = with_sentinel_codes(missing, y, family)
    missing_values = tuple(missing[str(column.name)] for column in columns_of(y)) if np.ndim(y) == 2 else ()
    family = as_items(y, trials, family, missing_values)
    weight = given.sample_weight
    if not has_several_targets(y, family):
        missing_values = ()
        y, weight = missing.leaving_out(y, weight)
    targets = read_all_targets(y, trials, family, missing_values, None)
    if targets.skipped is not None:  # a row without any answer has no information
        check_lengths(len(targets.skipped), sample_weight=weight)
        weight = read_weights(weight, len(targets.skipped)) * ~targets.skipped.all(axis=1)
    kinds = request.kinds(frame.labels)
    owner = "LatentClassRegressor"
    schema, rows = training_rows(X, targets.values, weight, owner, groups, given.times, kinds, missing)
    schema, rows = without_missing_levels(schema, rows)
    family = targets.family if given.censoring is not None else with_limits(targets.family, rows.Y, rows.weight)
    if request.zero:
        family = with_zero_equation(family)

    reader = LatentReader(
        family,
        params["formula"],
        targets.levels,
        group_column=given.groups if isinstance(given.groups, str) else None,
        group_labels=None if groups is None else read_groups(groups)[1],
        class_labels=[] if given.known is None else _read_known(_named(frame, given.known), len(rows))[1],
        takes_offset=given.offset is not None and not isinstance(given.offset, str),
        set_column=set_column,
        takes_censoring=given.censoring is not None,
        missing_values=missing_values,
    )
    rows = reader.completed(replace(rows, skipped=targets.skipped), targets.trials, frame, given)
    reader = replace(reader, weighting=rows.weighting(arguments.one_of("weighting", params["weighting"], WEIGHTINGS)))
    if reader.weighting == "sampling":
        rows = with_sampling_weights(rows)
    if rows.choice_set is not None:
        n_labels = len(read_groups(_named(frame, given.choice_sets))[1])
        reader = replace(reader, sets_repeat=bool(n_labels <= rows.choice_set.max()))
    if rows.group is not None and reader.group_labels is not None:
        is_rare = np.bincount(rows.group, rows.records(reader.weighting)) < LEAST_POOL
        reader = replace(reader, rare_groups=tuple(np.flatnonzero(is_rare).tolist()), salt=salt_of(rows, "groups"))
    if schema.nominal:  # a formula's terms are about to be named after the levels, so rare names are hidden first
        schema = with_hidden_names(schema, rows.counted(reader.weighting), {}, params)
    roles = request.roles(with_link(family, params["link"], rows.Y, rows.weight), frame, schema, rows)
    return Training(schema, rows, targets.names, roles, reader, notes)


def _named(frame: Frame, values: Any) -> Any:
    return frame.column(values) if isinstance(values, str) else values


def _column_of(values: Any, frame: Frame) -> str | None:
    """The name of the column of X that these values name or are equal to."""
    if values is None or isinstance(values, str):
        return values
    name = name_of(values, "")
    is_column = name in frame.labels and np.array_equal(read_groups(values)[0], read_groups(frame.column(name))[0])
    return name if is_column else None


def _read_known(known: Any, n: int) -> tuple[Floats, list[str]]:
    """Each row's class or -1, and the classes' labels. Whole numbers that include 0 are the classes' own numbers."""
    check_lengths(n, known=known)
    cells = cells_of(np.asarray(known))
    if cells.numbers is not None:
        codes = np.nan_to_num(cells.numbers, nan=-1)
        if ((codes >= -1) & (codes % 1 == 0) & (codes < arguments.MAX_CLUSTERS)).all() and (codes == 0).any():
            return codes, [str(k) for k in range(int(codes.max()) + 1)]
    text = cells.as_text()
    labels = in_natural_order(set(text[~text.str.lower().isin([*MISSING_WORDS, "-1"])]))
    return pd.Index(labels, dtype=object).get_indexer(text).astype(float), labels


def _check_choices(rows: Rows) -> None:
    sets = units.sets_of(rows)
    first = np.unique(sets, return_index=True)[1]
    if (uneven := rows.weight != rows.weight[first][sets]).any():
        raise InputError(
            f"Row {row_number(np.argmax(uneven))} has another weight than the rest of its choice set, or no target; "
            "give all the rows of a set one weight."
        )
    n_chosen = np.bincount(sets, rows.Y[:, 0])[sets]
    if (wrong := (n_chosen != 1) & (rows.weight > 0)).any():
        raise InputError(
            f"The choice set of row {row_number(np.argmax(wrong))} has {n_chosen[wrong][0]:g} chosen rows; "
            "each set needs exactly one."
        )
