"""Objects as JSON plus binary members, and those as records. Only the classes in the format's table can be saved."""

import io
import math
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator

from clusterwise._storage.classes import CLASSES, fields_of, state_of
from clusterwise._storage.foreign import dump_foreign, load_foreign
from clusterwise._storage.records import Record, splitter_from
from clusterwise.exceptions import ModelFileError

_TAG_OF_PATH = {f"clusterwise.{path}": tag for tag, path in CLASSES.items()}


class Encoder:
    def __init__(self) -> None:
        self.members: dict[str, bytes] = {}
        self.parts: list[tuple[str, Any]] = []

    def encode(self, value: Any) -> Any:
        if isinstance(value, np.generic):
            value = value.item()
        if isinstance(value, float) and not math.isfinite(value):
            return {"float": repr(value)}
        if value is None or isinstance(value, bool | int | float | str):
            return value
        if isinstance(value, list):
            return [self.encode(item) for item in value]
        if isinstance(value, tuple):
            return {"tuple": self.encode(list(value))}
        if isinstance(value, range):
            return {"range": [value.start, value.stop, value.step]}
        if isinstance(value, dict):
            return {"dict": [[self.encode(key), self.encode(item)] for key, item in value.items()]}
        if isinstance(value, np.random.RandomState | np.random.Generator):
            return None
        if isinstance(value, slice):
            return {"slice": self.encode([value.start, value.stop, value.step])}
        if isinstance(value, pd.Index | pd.Series):
            return self.encode(value.tolist())
        if isinstance(value, np.ndarray):
            return self._array(value)
        if tag := _TAG_OF_PATH.get(f"{type(value).__module__}:{type(value).__qualname__}"):
            return self._object(tag, value)
        if isinstance(value, BaseEstimator):
            return {"skops": self._member("skops", dump_foreign(value))}
        if hasattr(value, "get_n_splits"):
            return {"splitter": repr(value)}
        raise ModelFileError(f"A model that holds a {type(value).__name__} cannot be saved without pickle.")

    def _array(self, array: np.ndarray) -> Any:
        if array.dtype == object:
            return {"objects": self.encode(array.tolist())}
        stream = io.BytesIO()
        np.save(stream, array, allow_pickle=False)
        return {"array": self._member("npy", stream.getvalue())}

    def _object(self, tag: str, value: Any) -> Any:
        self.parts.append((tag, value))
        fields = {name: self.encode(getattr(value, attribute)) for name, attribute in fields_of(tag).items()}
        state = {name: self.encode(getattr(value, name)) for name in state_of(tag) if name in vars(value)}
        return {"type": tag, "fields": fields, "state": state} if state else {"type": tag, "fields": fields}

    def _member(self, extension: str, content: bytes) -> str:
        name = f"{len(self.members)}.{extension}"
        self.members[name] = content
        return name


def decode(node: Any, take: Callable[[str], bytes]) -> Any:
    """`take` returns a member's bytes."""
    match node:
        case list():
            return [decode(item, take) for item in node]
        case {"float": str(text)}:
            return float(text)
        case {"tuple": list(items)}:
            return tuple(decode(items, take))
        case {"range": [int(start), int(stop), int(step)]}:
            return range(start, stop, step)
        case {"slice": [start, stop, step]}:
            return slice(start, stop, step)
        case {"dict": list(pairs)}:
            return dict(decode(pairs, take))
        case {"objects": list(items)}:
            return np.array(decode(items, take), dtype=object)
        case {"array": str(name)}:
            return np.lib.format.read_array(io.BytesIO(take(name)), allow_pickle=False)
        case {"splitter": str(call)}:
            return splitter_from(call)
        case {"skops": str(name)}:
            return load_foreign(take(name))
        case {"type": str(tag), "fields": dict(fields)}:
            values = fields | node.get("state", {})
            return Record(tag, {name: decode(item, take) for name, item in values.items()})
        case dict():
            raise KeyError(list(node))
    return node
