"""What a fit has to tell its user."""

import inspect
import warnings
from dataclasses import dataclass
from typing import Literal

from clusterwise.exceptions import ClusterwiseWarning

# In the order in which they are told.
Kind = Literal["alarm", "warning", "caveat", "assurance", "housekeeping"]


@dataclass(frozen=True)
class Note:
    """A caveat limits the model, and an assurance supports it. A warning is a caveat that `fit` also raises.

    An alarm questions the whole model. Housekeeping reports a routine step.

    A note that quotes cells of the table has a `stored_text` without them, for the model file.
    """

    text: str
    kind: Kind = "caveat"
    stored_text: str | None = None

    def for_storage(self) -> "Note":
        return Note(self.stored_text or self.text, self.kind)


def warn(message: str, category: type[Warning] = ClusterwiseWarning) -> None:
    """The warning points at the user's own line, however deep in this package it arises."""
    frame = inspect.currentframe()
    level = 1
    while frame is not None and frame.f_globals.get("__name__", "").startswith("clusterwise."):
        frame = frame.f_back
        level += 1
    warnings.warn(message, category, stacklevel=level)
