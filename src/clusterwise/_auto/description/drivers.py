"""The drivers as plain data and in sentences."""

import math
from dataclasses import dataclass
from typing import Any, TypeGuard

import numpy as np

from clusterwise._auto.drivers.model import Contrast, Driver, Drivers
from clusterwise._auto.readable import Readable
from clusterwise._data.schema import Column, Extract
from clusterwise._parts.links import IDENTITY, LOG
from clusterwise._summary.rule_text import level_text, value_text
from clusterwise._summary.words import brief, factor_text, joined, percent

_MOST_COMPANIONS_NAMED = 2
_MOST_EFFECTS = 4  # of a segment
_ASPECTS = {"value": "the date itself", "day_of_year": "the season", "weekday": "the weekday", "hour": "the hour"}


@dataclass(frozen=True)
class DriverWords:
    """`subject` is what a prediction is, in the user's words."""

    model: Readable
    drivers: Drivers | None
    columns: list[Column]
    subject: str

    def described(self) -> list[dict[str, Any]]:
        if self.drivers is None:
            return []
        differing = self.model.differing_columns
        return [
            {
                "column": self.columns[driver.column].origin,
                "importance": float(self.drivers.importances[driver.column]),
                **self._contrast(driver, driver.contrast),
                "moves_with": [self.columns[j].name for j in driver.moves_with],
                "differs": driver.column in differing,
                "by_cluster": [each and self._contrast(driver, each) for each in driver.by_segment],
                "text": self._sentence(driver, driver.contrast) + self._shape(driver),
            }
            for driver in self.drivers.strongest
        ]

    def of_segment(self, k: int) -> list[str]:
        """The columns that move its rows most."""
        drivers = () if self.drivers is None else self.drivers.strongest
        found = [(driver, own) for driver in drivers if (own := driver.by_segment[k]) and own.effect]
        found = sorted(found[: 2 * _MOST_EFFECTS], key=lambda pair: -abs(pair[1].effect))
        return [self._sentence(driver, contrast) for driver, contrast in found[:_MOST_EFFECTS]]

    def _contrast(self, driver: Driver, contrast: Contrast) -> dict[str, Any]:
        column = self.columns[driver.column]
        return {
            "low": _value(contrast.low, column),
            "high": _value(contrast.high, column),
            "effect": contrast.effect,
            "change": " → ".join(_ends_in_words(contrast, column)),
        }

    def _sentence(self, driver: Driver, contrast: Contrast) -> str:
        column = self.columns[driver.column]
        low, high = _ends_in_words(contrast, column)
        cause = f"{column.name} = {high}, rather than {low},"
        if _is_word(column):
            cause = f"{column.source} {high}, rather than without,"
        if driver.moves_with:
            names = [self.columns[j].name for j in driver.moves_with]
            cause += f" with {joined(names, _MOST_COMPANIONS_NAMED)} to match,"
        return f"{cause} {self._consequence(contrast)}."

    def _consequence(self, contrast: Contrast) -> str:
        verb = "raises" if contrast.effect > 0 else "lowers"
        if not contrast.effect:
            return "changes nothing"
        if self.model.link == IDENTITY:
            return f"{verb} {self.subject} by {brief(abs(contrast.effect))}"
        factor = factor_text(float(LOG.inverse(np.array(contrast.effect))))
        if self.model.link == LOG:
            return f"multiplies {self.subject} by {factor}"
        before, after = map(percent, contrast.predictions)
        # The odds of the two mean chances have another ratio, mostly nearer to 1.
        return f"takes the chance of {self.subject} from {before} to {after} (a row's odds ratio averages {factor})"

    def _shape(self, driver: Driver) -> str:
        if others := self._other_aspects(driver.column):
            return f" It also goes by {joined(others)}."
        if self._picks_other_slopes(driver.column):
            return " That is an average: it also changes the effects of other columns."
        return " Its effect both rises and falls." if driver.turns else ""

    def _other_aspects(self, column: int) -> list[str]:
        """Those of a date that the model reads, apart from the one that this column stands for."""
        own = self.columns[column]
        sources = [source for term in self.model.terms for source in term.basis.sources]
        parts: set[str] = {source.part for source in sources if self.columns[source.column].name == own.origin}
        for j, each in enumerate(self.columns):
            if isinstance(each, Extract) and each.origin == own.origin and j in self.model.ruled_columns:
                parts.add(each.part)
        parts.discard(own.part if isinstance(own, Extract) else "value")
        return [words for part, words in _ASPECTS.items() if part in parts]

    def _picks_other_slopes(self, column: int) -> bool:
        return column in self.model.ruled_columns and bool(self.model.differing_columns - {column})


def _is_word(column: Column) -> TypeGuard[Extract]:
    return isinstance(column, Extract) and column.part == "word"


def _value(value: float, column: Column) -> float | str | None:
    if math.isnan(value):
        return None
    if isinstance(column, Extract):
        return value_words(value, column)
    if column.levels:
        return column.levels[int(value)]
    return value_text(value, column) if column.kind == "date" else value


def _ends_in_words(contrast: Contrast, column: Column) -> list[str]:
    is_flag = (
        type(column) is Column
        and column.kind == "number"
        and (contrast.low, contrast.high) == (column.low, column.high) == (0, 1)
    )
    return ["no", "yes"] if is_flag else [value_words(contrast.low, column), value_words(contrast.high, column)]


def value_words(value: float, column: Column) -> str:
    if math.isnan(value):
        return "(missing)"
    if _is_word(column):
        return f'{"with" if value else "without"} "{column.word}"'
    if isinstance(column, Extract) and column.part == "hour":
        return f"{value:02.0f}:00"
    if column.levels:
        return level_text(column.levels[int(value)])
    return value_text(value, column) if column.kind == "date" else f"{value:.10g}"
