"""The spellings that an export reads. Any other is one that it cannot promise to read as the model does."""

import math
import unicodedata
from collections.abc import Sequence
from typing import Final

import pandas as pd

from clusterwise._base.rare_levels import mistakable_names
from clusterwise._data import durations, letter_case, spelling
from clusterwise._data.named_gaps import named_numbers
from clusterwise._data.schema import MISSING_LEVEL, Column
from clusterwise._export.program import Expression

# The patterns are for lower case. They have no backslash, on which databases disagree.
# The exponent stays where no cast overflows or underflows.
NUMERAL = "[-+]?([0-9]+[.]?[0-9]*|[.][0-9]+)(e([+]?0?[0-9]?[0-9]|-[0-2]?[0-9]?[0-9]))?"
# Such as $7 or 1,000, which the model may match to a level by its value.
DRESSED_NUMERAL = "[^a-df-z]*[0-9][^a-df-z]*"
_FORMS: Final = ("NFC", "NFD")  # of an accent: within its letter, or after it
SPACES = [code for code in range(0x3001) if chr(code).isspace()]


def level_reader(column: Column, rare: Sequence[int]) -> Expression:
    unknown = {column.levels[level] for level in rare}
    levels = [level for level in column.levels if level != MISSING_LEVEL and level not in unknown]
    strangers = mistakable_names(column, rare)
    spellings: dict[str, str | None] = {level: level for level in levels} | dict.fromkeys(strangers)
    for level in levels:
        for form in _FORMS:
            spellings.setdefault(unicodedata.normalize(form, level), level)
    names = pd.Series([*levels, *strangers], dtype=object)
    values = pd.Series(spelling.spelled_numbers(spelling.tidy(names)), names).drop_duplicates(keep=False)
    numbers = {level: value for level, value in values.items() if math.isfinite(value) and level not in unknown}
    gap = MISSING_LEVEL if MISSING_LEVEL in column.levels and MISSING_LEVEL not in unknown else None
    spellings |= dict.fromkeys(column.missing, gap)
    gap_codes = [] if gap is None else named_numbers(column.missing).tolist()
    known = letter_case.caseless(column.levels, column.shortest_word).items()
    caseless = {
        unicodedata.normalize(form, key): level for key, level in known if level not in unknown for form in _FORMS
    }
    return "level", column.name, spellings, numbers, gap, caseless, gap_codes


def word_forms(word: str) -> list[str]:
    """In lower case, with each form of its accents."""
    return list(dict.fromkeys(unicodedata.normalize(form, letter_case.key(word)) for form in _FORMS))


def number_reader(column: Column, codes: list[float]) -> Expression:
    if column.unit in durations.UNITS:
        return "hours", column.name, codes, int(column.unit == durations.MINUTES_FIRST)
    return "number", column.name, codes
