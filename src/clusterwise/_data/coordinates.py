"""The two columns that give a place."""

import re

from clusterwise._data.schema import Column

# With the doubled letters of common misspellings.
_LATITUDE = re.compile(r"(?i:(?:.*[_. ])?lat(?:t?itude)?)")
_LONGITUDE = re.compile(r"(?i:(?:.*[_. ])?(?:lng|lon|long(?:t?itude)?))")


def coordinates_of(columns: list[Column]) -> tuple[int, ...]:
    """The positions of the first longitude and the first latitude, or none."""

    def named(pattern: re.Pattern[str]) -> list[int]:
        return [j for j, column in enumerate(columns) if column.kind == "number" and pattern.fullmatch(column.name)]

    return next(zip(named(_LONGITUDE), named(_LATITUDE), strict=False), ())
