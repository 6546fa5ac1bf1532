"""The important features as plain data and in sentences, and the sentence that says how the segments differ."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy

from clusterwise._auto.drivers.model import Contrast, Driver, Drivers
from clusterwise._auto.readable import Readable
from clusterwise._core.types import Floats
from clusterwise._data.identifiers import POSTCODE
from clusterwise._data.schema import Column, Extract
from clusterwise._parts.links import IDENTITY, LOG
from clusterwise._summary.drivers import effect_text
from clusterwise._summary.rule_text import level_text, value_text
from clusterwise._summary.words import brief, factor_text, joined, percent

_MOST_EFFECTS = 4  # that are given for a segment, and segments that one sentence compares


@dataclass(frozen=True)
class DriverWords:
    """`subject` is what a prediction is, in the user's words."""

    model: Readable
    drivers: Drivers
    columns: list[Column]
    subject: str

    def described(self) -> list[dict[str, Any]]:
        return [
            {
                "column": self.columns[driver.column].origin,
                "importance": float(self.drivers.importances[driver.column]),
                **self._contrast(driver, driver.contrast),
                "moves_with": [self.columns[j].name for j in driver.moves_with],
                "differs": driver.column in self.model.differing_columns,
                "by_cluster": [each and self._contrast(driver, each) for each in driver.by_segment],
                "text": self._sentence(driver, driver.contrast) + self._remark(driver),
            }
            for driver in self.drivers.strongest
        ]

    def of_segment(self, k: int) -> list[str]:
        """The columns that move its rows most."""
        found = [(driver, own) for driver in self.drivers.strongest if (own := driver.by_segment[k]) and own.effect]
        found = sorted(found[: 2 * _MOST_EFFECTS], key=lambda pair: -abs(pair[1].effect))
        return [self._sentence(driver, contrast) for driver, contrast in found[:_MOST_EFFECTS]]

    def story(self, names: list[str], means: Floats) -> dict[str, Any] | None:
        """Of the column that is both important and unlike between the segments."""
        if len(names) == 1:
            return None
        driver = max(self.drivers.strongest, key=self._unlikeness, default=None)
        if driver and self._unlikeness(driver):
            lead = f"The segments differ in the effect of {self.columns[driver.column].name}, other things being equal"
            clauses = self._peaks(driver) or self._changes(driver)
        else:
            driver, lead = None, f"The segments differ in their mean of {self.subject}"
            clauses = {k: f"it is {brief(mean)}" for k, mean in enumerate(means)}
        places = [f"in {own.name!r}" if own.name else f"where {names[k]}" for k, own in enumerate(self.model.segments)]
        told = [f"{places[k]}, {clause}" for k, clause in clauses.items()]
        told[_MOST_EFFECTS:] = ["and the table has the others"] if told[_MOST_EFFECTS:] else []
        return {"column": driver and self.columns[driver.column].origin, "text": f"{lead}: {'; '.join(told)}."}

    def _unlikeness(self, driver: Driver) -> float:
        """Effects between different values are hard to compare, and count for less."""
        effects = [own.effect for own in driver.by_segment if own]
        if driver.column not in self.model.differing_columns or not any(effects):
            return 0.0
        n_pairs = len({(own.low, own.high) for own in driver.by_segment if own})
        difference = round(np.ptp(effects) / np.abs(effects).max(), 3)
        return float(self.drivers.importances[driver.column] * difference / n_pairs)

    def _peaks(self, driver: Driver) -> dict[int, str]:
        """Empty unless each segment's line has clear peaks, and those differ."""
        column, profile = self.columns[driver.column], driver.profile
        if profile is None or column.levels:
            return {}
        peaks = {}
        for k, line in enumerate(profile.by_segment):
            x, y = profile.values[~np.isnan(line)], line[~np.isnan(line)]
            if not len(y) or not len(tops := x[scipy.signal.find_peaks(y, prominence=np.ptp(y) / 5)[0]]):
                return {}
            peaks[k] = f"{self.subject} peaks at {column.name} = {joined([value_words(top, column) for top in tops])}"
        return peaks if len(set(peaks.values())) > 1 else {}

    def _changes(self, driver: Driver) -> dict[int, str]:
        """A change that an earlier clause has named is not repeated."""
        clauses, named = {}, None
        for k, own in enumerate(driver.by_segment):
            if own is not None:
                cause = "going from {} to {}".format(*self._ends(driver, own))
                if driver.moves_with and named is None:
                    cause += f" ({self._companions(driver)})"
                clauses[k] = f"{'that' if (own.low, own.high) == named else cause} {self._consequence(own)}"
                named = own.low, own.high
        return clauses

    def _contrast(self, driver: Driver, contrast: Contrast) -> dict[str, Any]:
        low, high = (_value(end, self.columns[driver.column]) for end in (contrast.low, contrast.high))
        change = " → ".join(self._ends(driver, contrast))
        return {"low": low, "high": high, "effect": contrast.effect, "change": change}

    def _ends(self, driver: Driver, contrast: Contrast) -> list[str]:
        return [value_words(end, self.columns[driver.column]) for end in (contrast.low, contrast.high)]

    def _companions(self, driver: Driver) -> str:
        return f"with {joined([self.columns[j].name for j in driver.moves_with], 2)} to match"

    def _sentence(self, driver: Driver, contrast: Contrast) -> str:
        column = self.columns[driver.column]
        low, high = self._ends(driver, contrast)
        cause = f"{column.name} = {high}, rather than {low},"
        if isinstance(column, Extract) and column.word:
            cause = f"{column.source} {high}, rather than without,"
        if driver.moves_with:
            cause += f" {self._companions(driver)},"
        # The odds of the two mean chances have another ratio, mostly nearer to 1.
        odds = f" (a row's odds ratio averages {factor_text(float(LOG.inverse(np.array(contrast.effect))))})"
        return f"{cause} {self._consequence(contrast)}{'' if self.model.link in (IDENTITY, LOG) else odds}."

    def _consequence(self, contrast: Contrast) -> str:
        if not contrast.effect:
            return "changes nothing"
        if self.model.link == IDENTITY:
            return f"{'raises' if contrast.effect > 0 else 'lowers'} {self.subject} by {brief(abs(contrast.effect))}"
        if self.model.link == LOG:
            return f"multiplies {self.subject} by {factor_text(float(LOG.inverse(np.array(contrast.effect))))}"
        return "takes the chance of {} from {} to {}".format(self.subject, *map(percent, contrast.predictions))

    def _remark(self, driver: Driver) -> str:
        own = self.columns[driver.column]
        read: list[Any] = [(source.column, source.part) for term in self.model.terms for source in term.basis.sources]
        read += [(j, each.part) for j in self.model.ruled_columns if isinstance(each := self.columns[j], Extract)]
        parts = {part for j, part in read if self.columns[j].origin == own.origin} - {getattr(own, "part", "value")}
        aspects = {"value": "date itself", "day_of_year": "season", "weekday": "weekday", "hour": "hour"}
        if (others := [f"the {aspects[part]}" for part in aspects if part in parts]) and not getattr(own, "word", ""):
            return f" It also goes by {joined(others)}."
        least, most = driver.contrast.spread
        if most - least > 2 * abs(driver.contrast.effect) and not driver.moves_with:
            ends = (effect_text(end, self.model.link.name) for end in (least, most))
            return " That is an average: from row to row it ranges from {} to {}.".format(*ends)
        return " Its effect both rises and falls." if driver.turns else ""


def _value(value: float, column: Column) -> float | str | None:
    if np.isnan(value):
        return None
    if isinstance(column, Extract) or column.kind == "date":
        return value_words(value, column)
    return column.levels[int(value)] if column.levels else value


def value_words(value: float, column: Column) -> str:
    if np.isnan(value):
        return "(missing)"
    if column.levels:
        return level_text(column.levels[int(value)])
    if isinstance(column, Extract):
        return f'{"with" if value else "without"} "{column.word}"' if column.word else f"{value:02.0f}:00"
    separator = "," if abs(value) >= 1e4 and not POSTCODE.fullmatch(column.name) else ""
    return value_text(value, column) if column.kind == "date" else f"{value:{separator}.10g}"
