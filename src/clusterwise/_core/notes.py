"""What a fit has to tell its user."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Note:
    """A caveat is a reason for doubt, and an assurance one for trust. A warning is a caveat that `fit` also raises."""

    text: str
    kind: Literal["caveat", "assurance", "warning"] = "caveat"
