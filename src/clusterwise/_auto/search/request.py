"""What the user has asked of the readable model."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from clusterwise._auto.readable.source import Source
from clusterwise._parts.conditions import Path
from clusterwise._parts.loss import SQUARED_ERROR, Loss


@dataclass(frozen=True)
class Request:
    """Columns are positions in X. A second of the `losses` replaces the first only if it clearly predicts better.

    `family` is the loss that the user named, and by which errors are judged. `sizes` are the numbers of segments
    allowed, unless the `segments` are given. `rule_columns` of None is all. `codes` are numbers that only name
    something, and `coordinates` a longitude and a latitude. Each of the `words` points to the first column of its name,
    and each of the `cycles`, which serve only in rules, to its date.
    """

    losses: tuple[Loss, ...] = (SQUARED_ERROR,)
    sizes: Sequence[int] = range(1, 9)
    segments: Mapping[str, tuple[Path, ...]] | None = None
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

    @property
    def extracts(self) -> dict[int, int]:
        """Each with the column that it belongs to."""
        return {**self.words, **{j: source.column for j, source in self.cycles.items()}}
