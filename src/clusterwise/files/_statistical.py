"""The files of SPSS, Stata and SAS, through pyreadstat."""

import io
import re
from collections import Counter
from typing import Any

import numpy as np
import pandas as pd

from clusterwise._core.words import listing
from clusterwise._data.durations import as_clock
from clusterwise.exceptions import InputError
from clusterwise.files._source import TableSource
from clusterwise.files._table import Table, labelled

_READERS = {".sav": "sav", ".zsav": "sav", ".dta": "dta", ".sas7bdat": "sas7bdat", ".xpt": "xport"}
# By the start of its display format, what a number counts since the program's first day. Pyreadstat's own
# conversion leaves months and quarters as numbers, and drops the whole days of a duration.
_TIME_UNITS = {
    "SPSS": {"[AEJS]?DATE|YMDHMS|MOYR|QYR|WKYR": "s", "[DM]?TIME": "duration"},
    "Stata": {"%-?t?d": "D", "%-?t[cC]": "ms", "%-?tw": "W", "%-?tm": "M", "%-?tq": "3M", "%-?th": "6M"},
    "SAS": {
        "DATETIME|DATEAMPM|(?:[BE]|IS)8601D[TNZ]": "s",
        "DATE|DDMMYY|MMDDYY|MMYY|YYMM|YYMON|YYQ|MONYY|WEEKDAT|WORDDAT|JULIAN|(?:[BE]|IS)8601DA": "D",
        "TIME|TOD|HHMM|MMSS|(?:[BE]|IS)8601TM": "duration",
    },
}


def read_statistical(source: TableSource, encoding: str | None) -> Table:
    """Declared missing values are NaN, and a column whose other values all have labels is categorical."""
    import pyreadstat

    read = getattr(pyreadstat, f"read_{_READERS[source.suffix]}")
    try:
        cells, metadata = read(io.BytesIO(source.read()), encoding=encoding, disable_datetime_conversion=True)
    except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError, UnicodeError) as error:
        raise InputError(
            f"It cannot be read as a file of {source.format} ({error}); save it again, or give its --encoding."
        ) from None
    value_labels = {name: _distinct(labels) for name, labels in metadata.variable_value_labels.items()}
    notes = []
    for name, column in cells.items():
        display = metadata.original_variable_types.get(name) or ""
        units = [unit for pattern, unit in _TIME_UNITS[source.format].items() if re.match(pattern, display)]
        labels = value_labels.get(name, {})
        has_label = column.dropna().isin(list(labels))
        if units and pd.api.types.is_numeric_dtype(column):
            cells[name] = _times(column, units[0], "1582-10-14" if source.format == "SPSS" else "1960-01")
        elif has_label.any() and (has_label.all() or not pd.api.types.is_numeric_dtype(column)):
            cells[name] = labelled(column, labels)
        elif has_label.any():
            used = [f"{code:g} = {labels[code]}" for code in sorted(column.dropna()[has_label].unique())]
            notes.append(
                f"Column {name!r} stays numeric, as only some of its values have labels ({listing(used, 3)}); "
                "use --missing for codes that mean no answer, or --nominal if it holds categories."
            )
    return Table(cells, notes, value_labels=value_labels)


def _distinct(labels: dict[Any, str]) -> dict[Any, str]:
    """Codes that share a label remain different levels."""
    uses = Counter(labels.values())
    return {
        code: label if label and uses[label] == 1 else f"{label} ({str(code).removesuffix('.0')})".strip()
        for code, label in labels.items()
    }


def _times(column: pd.Series, unit: str, origin: str) -> pd.Series:
    if unit == "duration":
        return column.map(as_clock, na_action="ignore")
    counts = column.to_numpy(dtype=float)
    if unit == "W":  # Stata starts week 1 on each 1 January, and has 52 weeks a year
        years = np.datetime64(origin) + (counts // 52).astype("m8[Y]")
        times = years.astype("M8[D]") + (counts % 52).astype("m8[W]")
    elif unit == "s":
        times = np.datetime64(origin) + np.round(1000 * counts).astype("m8[ms]")
    else:
        times = np.datetime64(origin) + counts.astype(f"m8[{unit}]")
    return pd.Series(times.astype("M8[ms]"))
