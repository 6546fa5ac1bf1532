"""Stored objects under the names that the file gives them."""

import ast
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import sklearn

from clusterwise._storage.classes import class_of, fields_of, state_of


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

    def build(self) -> Any:
        """Today's object, from a record of the current format."""
        state = {name: self[name] for name in state_of(self.tag) if name in self.values}
        if unknown := self.values.keys() - fields_of(self.tag) - state.keys():
            raise KeyError(unknown)
        built = class_of(self.tag)(**{attribute: self[name] for name, attribute in fields_of(self.tag).items()})
        vars(built).update(state)
        return built

    def changed(self, *removed: str, **values: Any) -> "Record":
        kept = {name: value for name, value in self.values.items() if name not in removed}
        return Record(self.tag, kept | values)


# By tag: how a record becomes one of the next format. The step for "estimator" serves those without their own.
Steps = dict[str, Callable[[Record], Record]]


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
