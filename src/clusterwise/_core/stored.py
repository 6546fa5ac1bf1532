"""The only classes that a model file may name."""

from collections.abc import Callable
from typing import TypeVar

Class = TypeVar("Class", bound=type)

CLASS_OF_TAG: dict[str, type] = {}
TAG_OF_CLASS: dict[type, str] = {}


def stored(tag: str) -> Callable[[Class], Class]:
    """Let a dataclass or an estimator be saved. The tag and the field names are part of the file format."""

    def register(cls: Class) -> Class:
        CLASS_OF_TAG[tag] = cls
        TAG_OF_CLASS[cls] = tag
        return cls

    return register
