"""Objects as JSON plus binary members, and back. Only registered classes can be built."""

import dataclasses
import io
import math
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator

from clusterwise._core.stored import CLASS_OF_TAG, TAG_OF_CLASS
from clusterwise._storage.foreign import dump_foreign, load_foreign
from clusterwise.exceptions import ModelFileError


class Encoder:
    def __init__(self) -> None:
        self.members: dict[str, bytes] = {}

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
        if isinstance(value, slice):
            return {"slice": self.encode([value.start, value.stop, value.step])}
        if isinstance(value, pd.Index | pd.Series):
            return self.encode(value.tolist())
        if isinstance(value, np.ndarray):
            return self._array(value)
        if type(value) in TAG_OF_CLASS:
            return self._object(value)
        if isinstance(value, BaseEstimator):
            return {"skops": self._member("skops", dump_foreign(value))}
        raise ModelFileError(f"A model that holds a {type(value).__name__} cannot be saved without pickle.")

    def _array(self, array: np.ndarray) -> Any:
        if array.dtype == object:
            return {"objects": self.encode(array.tolist())}
        stream = io.BytesIO()
        np.save(stream, array, allow_pickle=False)
        return {"array": self._member("npy", stream.getvalue())}

    def _object(self, value: Any) -> Any:
        if isinstance(value, BaseEstimator):
            fields = value.get_params(deep=False)
            if isinstance(fields.get("random_state"), np.random.RandomState | np.random.Generator):
                fields["random_state"] = None
            state = {name: self.encode(getattr(value, name)) for name in value._stored if name in vars(value)}
        else:
            fields = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
            state = {}
        encoded = {name: self.encode(item) for name, item in fields.items()}
        return {"type": TAG_OF_CLASS[type(value)], "fields": encoded, **({"state": state} if state else {})}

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
        case {"skops": str(name)}:
            return load_foreign(take(name))
        case {"type": str(tag), "fields": dict(fields)}:
            built = CLASS_OF_TAG[tag](**{name: decode(item, take) for name, item in fields.items()})
            for name, item in node.get("state", {}).items():
                if name not in built._stored:
                    raise KeyError(name)
                setattr(built, name, decode(item, take))
            return built
        case dict():
            raise KeyError(list(node))
    return node
