"""From a file's table and the options to the arguments of an estimator's `fit`."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise
from typing import TYPE_CHECKING, Any

import clusterwise
from clusterwise import InputError
from clusterwise._cli.console import note
from clusterwise._cli.options import Inputs, class_labels, find_columns, model_inputs
from clusterwise.exceptions import all_or_faults

if TYPE_CHECKING:
    import pandas as pd

    from clusterwise.files import Table

_NUMBERS_OR_LABELS = ("binomial", "bernoulli", "ordinal")  # families whose target may be either


@dataclass(frozen=True)
class Job:
    """`roles` maps further arguments of `fit` to their columns, and `given` holds the method's options.

    For a piece of a large file, `columns` describes the inputs of the model that its sample gave.
    """

    model: Any
    table: "Table"
    target: tuple[str, ...]
    options: Inputs
    roles: dict[str, str | None]
    given: dict[str, Any]
    quiet: bool = False
    columns: list[dict[str, Any]] | None = None
    has_text_classes: bool = False

    def classifying_if_labels(self) -> "Job":
        """With a classifier for a target of two values or of words, unless the options ask for a regression."""
        name = self.target_columns()[0]
        family = self.given.get("family")
        is_asked = family in ("binomial", "multinomial")
        for_regression = sorted(self.given.keys() & {"family", "link", "exposure"})
        if is_asked and self.given.keys() & {"link", "exposure"}:
            raise InputError(f"--family {family} takes neither --link nor --exposure with --method auto.")
        if for_regression and not is_asked:
            return self
        is_known = ~self.table.gaps(name)
        is_text = _is_text(self.table, name)
        values = self.table.frame([name], [name] if is_text else [])[name][is_known]
        # Text that starts with a number may be a measurement that is badly written.
        are_words = is_text and values.nunique() > 2 and not values.astype(str).str.contains(r"^\W*\d").any()
        if not (values.nunique() == 2 or is_asked or are_words):
            return self
        classifier = clusterwise.AutoClusterwiseClassifier()
        if self.model is not None:
            classifier.set_params(**{key: getattr(self.model, key) for key in classifier.get_params()})
        return replace(self, model=classifier, has_text_classes=is_text)

    def target_columns(self) -> list[str]:
        """Those that --target or the left side of a formula names."""
        if self.target:
            return find_columns(self.table, self.target)
        return _mentioned(self.table, self.given.get("formula", "").rpartition("~")[0])

    def usable_rows(self) -> "pd.Series":
        """Which rows have a target, and a weight other than 0."""
        import numpy as np

        with self.table.numbering():
            has_weight = self.options.weights(self.table) != 0
        names = self.target_columns()
        if self.given.get("family") in (*_NUMBERS_OR_LABELS, "multinomial"):  # among labels, None is a label
            answered = [self.table.labels(name).to_numpy() != "" for name in names]
        else:
            answered = [~self.table.gaps(name) for name in names]
        return has_weight & (np.any if self.may_skip_targets else np.all)(answered, axis=0)

    @property
    def may_skip_targets(self) -> bool:
        """Latent classes count a row with the targets that it has. A binomial's two columns are one target."""
        if not isinstance(self.model, clusterwise.LatentClassRegressor) or self.given.get("family") == "binomial":
            return False
        return bool(self.target) or self.given["formula"].lstrip().startswith("cbind")

    def nominal_columns(self) -> list[str]:
        """Those that hold levels even if they look like numbers."""
        has_labels = self.given.get("family") == "multinomial"
        return find_columns(self.table, self.options.nominal) + (self.target_columns() if has_labels else [])

    def arguments(
        self, targets: list[str], only: list[str] | None = None, labelled: Sequence[str] = ()
    ) -> dict[str, Any]:
        """`only` limits and orders the inputs. The `labelled` targets hold levels."""
        import pandas as pd

        table = self.table
        options = self.options
        role_columns = {role: table.find(name) for role, name in self.roles.items() if name is not None}
        if twice := {*role_columns.values(), options.weight and table.find(options.weight)} & {*targets}:
            raise InputError(
                f"Column {twice.pop()!r} is the target, so it cannot also weight, order or group the rows."
            )
        if len(targets) > 1 and self.target and not self.model.__sklearn_tags__().target_tags.multi_output:
            raise InputError("This method predicts one column; give one --target.")

        def read_targets() -> pd.DataFrame:
            return pd.DataFrame(all_or_faults({name: partial(read_target, name) for name in targets}))

        def read_target(name: str) -> Any:
            if self.has_text_classes:
                return class_labels(table, name)
            if name in labelled:
                return table.labels(name)
            numbers = table.numbers(name)
            has_codes = self.given.get("family") == "multinomial" and not (pd.Series(numbers).dropna() % 1).any()
            return pd.array(numbers, dtype="Int64") if has_codes else numbers

        def read_inputs() -> pd.DataFrame:
            # Time may itself explain the target. A group's name says nothing about new groups.
            taken = [*targets, *(name for role, name in role_columns.items() if role != "times")]
            return options.frame(table, taken, only) if self.columns is None else model_inputs(table, self.columns)

        def read_role(role: str, name: str) -> pd.Series:
            if role == "exposure":
                return pd.Series(table.numbers(name), table.cells.index, name=name)
            return table.frame([name], nominal=[name] if role in ("groups", "choice_sets") else [])[name]

        readers: dict[str, Any] = {"y": read_targets, "X": read_inputs, "weight": partial(options.weights, table)}
        read = all_or_faults(readers | {role: partial(read_role, role, name) for role, name in role_columns.items()})
        y = read["y"]
        answered = y.notna() & (y.astype(object) != "")
        known = answered.any(axis=1) if self.may_skip_targets else answered.all(axis=1)
        label = " or ".join(map(repr, targets[:4]))
        if self.may_skip_targets and len(targets) > 1:
            label = "every target"
        if not known.any() and self.columns is None:
            raise InputError(f"Every row lacks {label}; choose another target.")
        if not known.all() and not self.quiet:
            note(f"Note: Left out {(~known).sum():,} of {len(y):,} rows, where {label} is missing.")
        arguments = {"y": y if len(targets) > 1 else y[targets[0]]}
        arguments |= {role: read[role] for role in role_columns}
        # A weight of 0 leaves a row out while messages still count the file's own rows. Its cells are placeholders.
        source = known.index.where(known, known.idxmax())
        arguments = {role: values.loc[source].reset_index(drop=True) for role, values in arguments.items()}
        return {"X": read["X"], "sample_weight": read["weight"].where(known, 0), **arguments}


def fit_arguments(method: str, job: Job) -> dict[str, Any]:
    """The arguments of `fit`. This also sets those of the model's parameters that name columns."""
    by_method = {
        "auto": _auto,
        "effect": _effect,
        "cluster": _cluster,
        "latent": _latent,
        "functional": _functional,
        "interval": _interval,
        "multiblock": _multiblock,
    }
    arguments = by_method[method](job) if method in by_method else job.arguments(find_columns(job.table, job.target))
    job.model.set_params(missing=job.options.missing_values(job.table, arguments))
    return arguments


def _is_text(table: "Table", name: str) -> bool:
    return bool(table.frame([name]).select_dtypes("number").empty)


def _set_rule_columns(job: Job) -> None:
    if "rule_columns" in job.given:
        job.model.set_params(rule_columns=find_columns(job.table, job.given["rule_columns"]))


def _term(table: "Table", text: str) -> tuple[str, Any]:
    """Parse COLUMN=FORM. The estimator validates the form."""
    name, _, form = (part.strip() for part in text.rpartition("="))
    if not name:
        raise InputError(f"--term must be COLUMN=FORM, such as age=linear, not {text!r}.")
    if ":" in form:
        groups = (group.partition(":") for group in form.split(";"))
        return table.find(name), {key.strip(): [each.strip() for each in own.split(",")] for key, _, own in groups}
    try:
        numbers = [float(each) for each in form.strip("[]").split(",")]
    except ValueError:
        return table.find(name), form
    return table.find(name), numbers if form.startswith("[") or numbers[1:] else numbers[0]


def _auto(job: Job) -> dict[str, Any]:
    table = job.table
    _set_rule_columns(job)
    if "terms" in job.given:
        terms = dict(_term(table, text) for text in job.given["terms"])
        if len(terms) < len(job.given["terms"]):
            raise InputError("--term names one column twice; give each column one form.")
        job.model.set_params(terms=terms)
    if "monotone" in job.given:
        items = [item for value in job.given["monotone"] for item in re.split(r"(?<=1),", value)]
        found = [re.fullmatch(r"(.+)[=:]\s*([+-]?1)", item.strip()) for item in items]
        signs = {table.find(each[1].strip()): int(each[2]) for each in found if each}
        if not all(found):
            raise InputError(f"--monotone must be COLUMN=1 or COLUMN=-1, not {items[found.index(None)]!r}.")
        job.model.set_params(monotone=signs)
    job = replace(job, roles={**job.roles, "exposure": job.given.get("exposure")})
    return job.arguments(find_columns(table, job.target))


def _effect(job: Job) -> dict[str, Any]:
    """The groups become a column, which the model then looks for at prediction."""
    _set_rule_columns(job)
    targets = find_columns(job.table, job.target)
    driver = job.table.find(job.given["driver"])
    job.model.set_params(driver=driver)
    labels = job.table.labels(targets[0])[~job.table.gaps(targets[0])]
    has_text_classes = _is_text(job.table, targets[0]) and labels.nunique() == 2
    arguments = replace(job, has_text_classes=has_text_classes).arguments(targets)
    if driver not in arguments["X"]:
        raise InputError(f"Column {driver!r} is dropped or has another role, so it cannot be the treatment.")
    if "groups" in arguments:
        column = arguments["groups"]
        arguments |= {"X": arguments["X"].assign(**{column.name: column.array}), "groups": column.name}
    return arguments


def _cluster(job: Job) -> dict[str, Any]:
    X = job.options.frame(job.table, ()) if job.columns is None else model_inputs(job.table, job.columns)
    return {"X": X, "sample_weight": job.options.weights(job.table)}


def _mentioned(table: "Table", text: str) -> list[str]:
    return [name for name in table.names if _first_mention(text, name) >= 0]


def _terms(table: "Table", given: tuple[str, ...]) -> list[str]:
    """Names as the table spells them, and anything with brackets or operators as it is."""
    items = [
        item.strip()
        for value in given
        for item in ([value] if value in table.names else re.split(r",(?![^(]*\))", value))
    ]
    is_term = [item not in table.names and bool(re.search(r"[()+:^~]|\S\s*\*\s*\S", item)) for item in items]
    return [
        each
        for item, term in zip(items, is_term, strict=True)
        for each in ([item] if term else find_columns(table, (item,)))
    ]


def _first_mention(text: str, name: str) -> int:
    found = re.search(rf"(?<![\w.]){re.escape(name)}(?![\w.])", text)
    return found.start() if found else -1


def _labelled(table: "Table", targets: list[str], family: Any) -> list[str]:
    """The targets that hold levels. Ordered ones whose order was not given must be numbers, which have one."""
    if family == "multinomial":
        are_counts = len(targets) > 1 and not any(_is_text(table, name) for name in targets)
        return [] if are_counts else targets
    families = family if isinstance(family, list) else [family] * len(targets)
    labelled = []
    for target, each in zip(targets, families, strict=False):
        name = getattr(each, "name", each)
        is_text = name in _NUMBERS_OR_LABELS and _is_text(table, target)
        if is_text and each == "ordinal":
            raise InputError(f"The order of the levels of {target!r} is unknown; list them with --levels.")
        if is_text or name == "multinomial":
            labelled.append(target)
    return labelled


def _latent(job: Job) -> dict[str, Any]:
    """A column that nothing mentions is not read."""
    model = job.model
    table = job.table
    given = job.given
    lists = {
        role: _terms(table, given[role])
        for role in ("features", "shared", "concomitant", "zero_features")
        if role in given
    }
    model.set_params(**lists)
    offset = _terms(table, (given["offset"],))[0] if "offset" in given else None
    left, _, right = (model.formula or "").rpartition("~")
    targets = find_columns(table, job.target) or _mentioned(table, left)
    only = None
    if not targets:
        raise InputError(f"The left side of the formula must be spelt {table.find(left.strip(' `'))!r}.")
    if "features" in lists or (right and not re.search(r"(?<![\w.`])\.(?![\w.`])", right)):
        listed = [item for items in lists.values() for item in items]
        only = _mentioned(table, " ".join([right, offset or "", model.random or "", *listed]))
    if dropped := sorted({*find_columns(table, job.options.drop)} & {*(only or ())}):
        raise InputError(f"Column {dropped[0]!r} is both dropped and named as a term; choose one.")
    roles = {role: given.get(role) for role in ("trials", "known", "choice_sets", "censoring")}
    in_order = sorted(targets, key=lambda name: _first_mention(left, name))
    labelled = _labelled(table, in_order, model.family)
    arguments = replace(job, roles=job.roles | roles).arguments(targets, only, labelled)
    if "groups" in arguments and _first_mention(" ".join(lists.get("shared", ())), arguments["groups"].name) >= 0:
        column = arguments["groups"]  # the group is also a term, for an intercept of each group
        arguments["X"] = arguments["X"].assign(**{column.name: column.array})
    if roles["choice_sets"]:  # as columns, which the model then looks for at prediction
        for role in arguments.keys() & {"choice_sets", "groups"}:
            column = arguments[role]
            arguments |= {"X": arguments["X"].assign(**{column.name: column}), role: column.name}
    if not job.target:
        arguments["X"] = arguments["X"].drop(columns=targets, errors="ignore").join(arguments.pop("y"))
    if model.formula and only is not None:  # empty columns, so that a misspelt name is answered with the right one
        arguments["X"] = arguments["X"].reindex(columns=table.names)
    return {**arguments, "offset": offset}


def _functional(job: Job) -> dict[str, Any]:
    import numpy as np

    arguments = job.arguments(
        find_columns(job.table, job.target), find_columns(job.table, job.given.get("curve", ())) or None
    )
    names = list(arguments["X"])
    if len({re.sub(r"[-+]?\d[\d.,]*", "", name) for name in names}) > 1 and "curve" not in job.given:
        raise InputError("The inputs' names do not look like the points of one curve; name those with --curve.")
    times = [
        float(found[-1].replace(",", "."))
        for name in names
        if (found := re.findall(r"(?:(?<!\w)-)?\d+(?:[.,]\d+)?", name))
    ]
    if "grid" in job.given:
        if not (ends := re.fullmatch(r"(-?\d+\.?\d*):(-?\d+\.?\d*)", job.given["grid"])):
            raise InputError(f"--grid must be a first and a last time, such as 850:1050, not {job.given['grid']!r}.")
        job.model.set_params(grid=np.linspace(float(ends[1]), float(ends[2]), len(names)))
    elif len(times) == len(names) and len({np.sign(b - a) for a, b in pairwise(times)} ^ {0}) == 2:
        job.model.set_params(grid=times)
    else:
        note("Note: The columns' names give no times in order, so the curves' points are taken as evenly spaced.")
    return arguments


def _interval(job: Job) -> dict[str, Any]:
    table = job.table
    suffixes = job.given.get("suffixes", "_lower,_upper").split(",")
    if len(suffixes) != 2:
        raise InputError("--suffixes must be two endings with a comma between, such as _min,_max.")

    def pairs(variables: list[str]) -> list[str]:
        return [table.find(variable.strip() + suffix) for variable in variables for suffix in suffixes]

    named = ",".join(job.target).split(",")
    targets = pairs(named) if len(named) == 1 else find_columns(table, job.target)
    variables = [name for value in job.given.get("intervals", ()) for name in value.split(",")]
    dropped = {*targets, *find_columns(table, job.options.drop)}
    every = [name.removesuffix(suffixes[0]) for name in table.names if name.endswith(suffixes[0])]
    inputs = pairs(variables or [variable for variable in every if not dropped & {*pairs([variable])}])
    others = [name for name in table.names if name not in {*inputs, *dropped, *job.roles.values(), job.options.weight}]
    if not inputs:
        raise InputError(f"No input has a pair of columns that end in {' and '.join(suffixes)}; check --suffixes.")
    if others and not variables:
        note(f"Note: Left out the columns that are not intervals: {', '.join(others[:5])}.")
    return job.arguments(targets, inputs)


def _multiblock(job: Job) -> dict[str, Any]:
    targets = find_columns(job.table, job.target)
    blocks: dict[str, list[str]] = {}
    for value in job.given.get("block", ()):
        name, _, columns = value.partition("=")
        if not columns:
            raise InputError(f"--block must be NAME=COLUMNS, such as soil=ph,clay or soil=ph..clay, not {value!r}.")
        blocks.setdefault(name, []).extend(find_columns(job.table, (columns,)))
    arguments = job.arguments(targets, [name for columns in blocks.values() for name in columns] or None)
    if not blocks:
        outcomes = {name.partition(".")[0] for name in targets if "." in name}
        if siblings := [name for name in arguments["X"] if name.partition(".")[0] in outcomes]:
            note(f"Note: Left out {', '.join(siblings[:5])}, which are in the target's own block.")
            arguments["X"] = arguments["X"].drop(columns=siblings)
        for column in arguments["X"]:
            if "." not in column:
                raise InputError(
                    f"Column {column!r} is not named Block.variable; drop it, or name the blocks with --block."
                )
            blocks.setdefault(column.partition(".")[0], []).append(column)
    job.model.set_params(
        blocks={name: [each for each in columns if each in arguments["X"]] for name, columns in blocks.items()}
    )
    return arguments
