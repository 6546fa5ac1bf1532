"""The spellings that an export reads. Any other is one that it cannot promise to read as the model does."""

import math
import unicodedata
from collections.abc import Sequence

import pandas as pd

from clusterwise._base.rare_levels import mistakable_names
from clusterwise._data import spelling
from clusterwise._data.schema import MISSING_LEVEL, Column
from clusterwise._export.program import Expression
from clusterwise.exceptions import InputError

# The patterns are for lower case. They have no backslash, on which databases disagree.
# The exponent stays where no cast overflows or underflows.
NUMERAL = "[-+]?([0-9]+[.]?[0-9]*|[.][0-9]+)(e([+]?0?[0-9]?[0-9]|-[0-2]?[0-9]?[0-9]))?"
# Such as $7 or 1,000, which the model may match to a level by its value.
DRESSED_NUMERAL = "[^a-df-z]*[0-9][^a-df-z]*"
SPACES = [code for code in range(0x3001) if chr(code).isspace()]


def level_reader(column: Column, rare: Sequence[int]) -> Expression:
    unknown = {column.levels[level] for level in rare}
    levels = [level for level in column.levels if level != MISSING_LEVEL and level not in unknown]
    strangers = mistakable_names(column, rare)
    spellings: dict[str, str | None] = {level: level for level in levels} | dict.fromkeys(strangers)
    for level in levels:
        for form in ("NFC", "NFD"):
            spellings.setdefault(unicodedata.normalize(form, level), level)
    names = pd.Series([*levels, *strangers], dtype=object)
    values = pd.Series(spelling.spelled_numbers(spelling.tidy(names)), names).drop_duplicates(keep=False)
    numbers = {level: value for level, value in values.items() if math.isfinite(value) and level not in unknown}
    gap = MISSING_LEVEL if MISSING_LEVEL in column.levels and MISSING_LEVEL not in unknown else None
    if column.missing and gap is not None:
        raise InputError(f"An export cannot follow missing= in the nominal column {column.name!r}; empty those cells.")
    return "level", column.name, spellings, numbers, gap
