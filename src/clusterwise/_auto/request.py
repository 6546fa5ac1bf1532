"""From the estimator's arguments to a request in terms of X's columns."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from numbers import Real
from typing import Any

import numpy as np

from clusterwise._auto.forms import Form, read_form
from clusterwise._auto.segments import MOST_SEGMENTS, parse_segments
from clusterwise._auto.terms import Source
from clusterwise._base import arguments
from clusterwise._core.numbering import row_number
from clusterwise._data.coordinates import coordinates_of
from clusterwise._data.identifiers import POSTCODE
from clusterwise._data.rows import Rows
from clusterwise._data.schema import LEAST_POOL, MISSING_LEVEL, Extract, Schema
from clusterwise._parts.conditions import Paths
from clusterwise._parts.links import IDENTITY, LOG
from clusterwise._parts.loss import SQUARED_ERROR, Loss
from clusterwise.exceptions import InputError

_USUAL_MOST_SEGMENTS = 8  # more do not fit on a page
# For a squared error under the log link. Its fit lets the errors grow with the mean, as they do where effects multiply.
_IN_LOGS = Loss("poisson", LOG, 1.0)


@dataclass(frozen=True)
class Request:
    """Columns are positions in X. A second of the `losses` replaces the first only if it clearly predicts better.

    `family` is the loss that the user named, and by which errors are judged. `sizes` are the numbers of segments
    allowed, unless the `segments` are given. `rule_columns` of None is all. `codes` are numbers that only name
    something, and `coordinates` a longitude and a latitude. Each of the `words` points to the first column of its name,
    and each of the `cycles`, which serve only in rules, to its date. The `forms` are those that the user gave. The
    search is one of `n_labels`, which its tests allow for.
    """

    losses: tuple[Loss, ...] = (SQUARED_ERROR,)
    sizes: Sequence[int] = range(1, 9)
    segments: Mapping[str, Paths] | None = None
    rule_columns: tuple[int, ...] | None = None
    curves: bool = True
    monotone: Mapping[int, int] = field(default_factory=dict)
    dates: tuple[int, ...] = ()
    nominal: tuple[int, ...] = ()
    codes: tuple[int, ...] = ()
    coordinates: tuple[int, ...] = ()
    words: Mapping[int, int] = field(default_factory=dict)
    cycles: Mapping[int, Source] = field(default_factory=dict)
    family: Loss = SQUARED_ERROR
    missing_levels: Mapping[int, int] = field(default_factory=dict)
    forms: Mapping[int, Form] = field(default_factory=dict)
    n_labels: int = 1

    @property
    def given(self) -> set[int]:
        """The columns that have a form, and their extracts. They enter the model in no other way."""
        return {*self.forms, *(j for j, source in self.extracts.items() if source in self.forms)}

    @property
    def constrained(self) -> set[int]:
        """The columns that are in no rule or interaction, which could break their form or their order."""
        return {*self.given, *self.monotone, *(j for j, date in self.cycles.items() if date.column in self.monotone)}

    def may_have_far_terms(self, j: int) -> bool:
        """Terms for a column's far values are neither linear nor monotone, and a far date is never a real one."""
        return self.curves and j not in (*self.monotone, *self.dates)

    @property
    def labelled(self) -> set[int]:
        """The columns whose values have no order."""
        return {*self.nominal, *self.codes}

    @property
    def extracts(self) -> dict[int, int]:
        """Each with the column that it belongs to."""
        return {**self.words, **{j: source.column for j, source in self.cycles.items()}}


def family_loss(family: Any, power: Any, link: Any) -> Loss:
    """The loss that the user named."""
    arguments.one_of("family", family, ("gaussian", "poisson", "gamma", "tweedie"))
    arguments.one_of("link", link, ("auto", "identity", "log"))
    if family == "gaussian":
        return Loss("gaussian", LOG if link == "log" else IDENTITY)
    if link == "identity":
        raise InputError(f"The {family} family has a log link; leave link out, or use family='gaussian'.")
    if family != "tweedie":
        return Loss(family, LOG, 1.0 if family == "poisson" else 2.0)
    if not isinstance(power, Real) or not 1 < float(power) < 2:
        raise InputError(f"power must lie between 1 (Poisson) and 2 (gamma), not {power!r}.")
    return Loss(family, LOG, float(power))


def check_range(rows: Rows, family: Loss, target: str) -> None:
    if family.link != LOG:
        return
    is_outside = (rows.y <= 0 if family.family == "gamma" else rows.y < 0) & (rows.weight > 0)
    if is_outside.any():
        row = int(np.argmax(is_outside))
        owner = "A log link" if family.family == "gaussian" else f"The {family.family} family"
        allowed = "above 0" if family.family == "gamma" else "of 0 or more"
        remedy = "use family='tweedie'" if rows.y[row] == 0 else "use family='gaussian' with link='identity'"
        raise InputError(
            f"{owner} needs a target {allowed}, but {target!r} is {rows.y[row]:g} in row {row_number(row)}; "
            f"correct that row, or {remedy}."
        )


def candidate_losses(family: Loss, may_choose_link: bool, rows: Rows) -> tuple[Loss, ...]:
    if family.family != "gaussian":
        return (family,)
    if family.link == LOG:
        return (_IN_LOGS,)
    return (SQUARED_ERROR, _IN_LOGS) if may_choose_link and rows.y.min() >= 0 else (SQUARED_ERROR,)


def roles_of(schema: Schema) -> Request:
    """With all that the columns themselves decide."""
    columns = dict(enumerate(schema.used))
    position = {column.name: j for j, column in columns.items()}
    words = {}
    cycles = {}
    for j, column in columns.items():
        if isinstance(column, Extract) and column.part == "word":
            words[j] = position.setdefault(column.source, j)
        elif isinstance(column, Extract) and column.part != "word":
            cycles[j] = Source(position[column.source], column.part)
    return Request(
        dates=tuple(j for j, column in columns.items() if column.kind == "date"),
        nominal=schema.nominal,
        codes=tuple(j for j, column in columns.items() if column.kind == "number" and POSTCODE.fullmatch(column.name)),
        coordinates=coordinates_of(schema.used),
        words=words,
        cycles=cycles,
        missing_levels={
            j: each.levels.index(MISSING_LEVEL) for j, each in columns.items() if MISSING_LEVEL in each.levels
        },
    )


def request_of(estimator: Any, schema: Schema, rows: Rows, family: Loss, losses: tuple[Loss, ...]) -> Request:
    sizes = arguments.cluster_counts(estimator.n_clusters, _USUAL_MOST_SEGMENTS, len(rows), LEAST_POOL)
    if max(sizes) > MOST_SEGMENTS:
        raise InputError(f"{max(sizes)} clusters are too many; the largest number that works is {MOST_SEGMENTS}.")
    monotone = monotone_signs(estimator.monotone, schema)
    roles = roles_of(schema)
    forms = _forms(estimator.terms, schema, rows, monotone)
    rule_columns = None
    if estimator.rule_columns is not None:
        named = _positions("rule_columns", estimator.rule_columns, schema)
        if both := set(named) & set(forms):
            raise InputError(f"{schema.used[min(both)].name!r} has a form in terms, so leave it out of rule_columns.")
        rule_columns = (*named, *(j for j, source in roles.cycles.items() if source.column in named))
    segments = None
    ruled = set(rule_columns or ())
    if estimator.segments is not None:
        if rule_columns is not None or not arguments.is_auto(estimator.n_clusters):
            raise InputError("segments fixes the rules, so leave out n_clusters and rule_columns.")
        segments = parse_segments(estimator.segments, schema.used, rows)
        ruled = {condition.column for paths in segments.values() for path in paths for condition in path}
    if both := {roles.cycles[j].column if j in roles.cycles else j for j in ruled} & set(monotone):
        name = schema.used[min(both)].name
        raise InputError(
            f"A rule on {name!r} would make a step that may break its monotone constraint; drop one of the two."
        )
    curves = bool(arguments.one_of("curves", estimator.curves, (True, False)))
    return replace(
        roles,
        # A slope that is given is on the link's scale, so the data may not choose that.
        losses=losses[:1] if any(form.kind == "slope" for form in forms.values()) else losses,
        sizes=sizes,
        segments=segments,
        rule_columns=rule_columns,
        curves=curves,
        monotone=monotone,
        codes=tuple(j for j in roles.codes if curves and j not in (*monotone, *ruled, *forms)),
        family=family,
        forms=forms,
        n_labels=rows.Y.shape[1],
    )


def _forms(given: Any, schema: Schema, rows: Rows, monotone: dict[int, int]) -> dict[int, Form]:
    positions = given_columns(given, schema)
    forms = {
        j: read_form(own, schema.used[j], rows.X[:, j])
        for j, own in zip(positions, (given or {}).values(), strict=True)
    }
    for j, form in forms.items():
        if form.kind == "slope" and form.numbers[0] * monotone.get(j, 0) < 0:
            raise InputError(f"The slope of {schema.used[j].name!r} runs against its monotone constraint; drop one.")
    return forms


def given_columns(terms: Any, schema: Schema) -> list[int]:
    if terms is not None and not isinstance(terms, Mapping):
        raise InputError(
            f"terms must be a dictionary from columns to forms, such as {{'age': 'linear'}}, not {terms!r}."
        )
    return _positions("terms", list(terms), schema) if terms else []


def _positions(role: str, given: Any, schema: Schema) -> list[int]:
    used = [column.name for column in schema.used]
    names = arguments.columns(role, given, [column.name for column in schema.columns])
    for column in schema.columns:
        if column.name in names and column.name not in used:
            raise InputError(f"{role} names a column that is no input. {column.note}")
    return [used.index(name) for name in names]


def monotone_signs(given: Any, schema: Schema) -> dict[int, int]:
    if given is None:
        return {}
    if not isinstance(given, Mapping) or not all(
        isinstance(sign, Real) and sign in (-1, 0, 1) for sign in given.values()
    ):
        raise InputError(f"monotone must be a dictionary from columns to 1 (rising) or -1 (falling), not {given!r}.")
    signs = dict(zip(_positions("monotone", list(given), schema), given.values(), strict=True))
    for j, sign in signs.items():
        if sign and schema.used[j].levels:
            raise InputError(
                f"Column {schema.used[j].name!r} is nominal, so it has no order to be monotone in; give it as numbers."
            )
    return {j: int(sign) for j, sign in signs.items() if sign}
