"""Stored objects under the names that the file gives them, and the entries that map those to classes."""

import ast
import json
from collections.abc import Callable
from dataclasses import dataclass
from importlib import import_module, resources
from typing import Any

import sklearn


@dataclass(frozen=True)
class Record:
    """`values` holds the fields and, for an estimator, its fitted state."""

    tag: str
    values: dict[str, Any]

    @classmethod
    def of(cls, tag: str, /, **values: Any) -> "Record":
        return cls(tag, values)

    def __getitem__(self, name: str) -> Any:
        return self.values[name]

    def changed(self, *removed: str, **values: Any) -> "Record":
        kept = {name: value for name, value in self.values.items() if name not in removed}
        return Record(self.tag, kept | values)


# By tag: how a record becomes one of the next format.
Steps = dict[str, Callable[[Record], Record]]


def released_names(version: int) -> dict[str, set[str]]:
    """The tags of an earlier format, each with the names of its fields and of an estimator's state."""
    table = resources.files("clusterwise._storage") / "names" / f"format_{version}.json"
    return {tag: set(names.split()) for tag, names in json.loads(table.read_bytes()).items()}


def _attributes(names: str) -> dict[str, str]:
    return {name.partition("=")[0]: name.rpartition("=")[2] for name in names.split()}


class Entry:
    """`path` is "module:Class" within the package. A name is the attribute's own, or else a `stored=attribute` pair."""

    def __init__(self, path: str, fields: str, state: str = "") -> None:
        self.path = f"clusterwise.{path}"
        self.fields = _attributes(fields)
        self.state = _attributes(state)

    @property
    def names(self) -> set[str]:
        return {*self.fields, *self.state}

    @property
    def cls(self) -> type:
        """Imported only now, so that loading a model pays for its own method alone."""
        module, _, name = self.path.partition(":")
        found: type = getattr(import_module(module), name)
        return found

    def build(self, record: Record) -> Any:
        built = self.cls(**{attribute: record[name] for name, attribute in self.fields.items()})
        for name, attribute in self.state.items():
            if name in record.values:
                setattr(built, attribute, record[name])
        return built


def splitter_from(call: str) -> Any:
    """A scikit-learn splitter from its repr, which is parsed and never run. Any other splitter gives None."""
    try:
        match ast.parse(call, mode="eval").body:
            case ast.Call(ast.Name(name), [], keywords) if hasattr(getattr(sklearn.model_selection, name), "split"):
                arguments = {str(keyword.arg): ast.literal_eval(keyword.value) for keyword in keywords}
                return getattr(sklearn.model_selection, name)(**arguments)
    except (SyntaxError, ValueError, TypeError, AttributeError):
        pass
    return None
