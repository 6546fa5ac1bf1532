"""Columns that are computed from each other, arranged as a chain of common table expressions."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field


@dataclass
class Stages:
    """Each column's SQL, the columns that it uses, and its stage. One that uses none is of the first stage."""

    _sql: dict[str, str] = field(default_factory=dict)
    _uses: dict[str, set[str]] = field(default_factory=dict)
    _stage: dict[str, int] = field(default_factory=dict)

    def __len__(self) -> int:
        return 1 + max(self._stage.values(), default=0)

    def add(self, name: str, sql: str, uses: Iterable[str] = (), earliest: int = 0) -> str:
        self._sql[name] = sql
        self._uses[name] = set(uses)
        self._stage[name] = max([earliest, *(self._stage[other] + 1 for other in self._uses[name])])
        return name

    def backwards(self, needed: set[str]) -> Iterator[tuple[list[str], list[str]]]:
        """From the last stage to the first: the columns that it carries on, and the SQL of those that it computes."""
        for stage in reversed(range(len(self))):
            own = [name for name in self._sql if name in needed and self._stage[name] == stage]
            needed = needed - set(own)
            yield [name for name in self._sql if name in needed], [f"{self._sql[name]} AS {name}" for name in own]
            needed = needed.union(*(self._uses[name] for name in own))
