"""What the user has asked of the readable model."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from clusterwise._parts.conditions import Path
from clusterwise._parts.loss import SQUARED_ERROR, Loss


@dataclass(frozen=True)
class Request:
    """Columns are positions in X. A second of the `losses` replaces the first only if it clearly predicts better.

    `family` is the loss that the user named, and by which errors are judged. `sizes` are the numbers of segments
    allowed, unless the `segments` are given. `rule_columns` of None is all.
    """

    losses: tuple[Loss, ...] = (SQUARED_ERROR,)
    sizes: Sequence[int] = range(1, 9)
    segments: Mapping[str, tuple[Path, ...]] | None = None
    rule_columns: tuple[int, ...] | None = None
    curves: bool = True
    monotone: Mapping[int, int] = field(default_factory=dict)
    dates: tuple[int, ...] = ()
    family: Loss = SQUARED_ERROR
