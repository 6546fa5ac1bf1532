"""Times with a zone, on the one clock by which a column's days, weekdays and hours are counted."""

import zoneinfo
from bisect import bisect_left
from collections import defaultdict
from dataclasses import dataclass
from datetime import datetime
from functools import cache

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from clusterwise._core.types import Floats, Mask

DAY = 86_400  # seconds
DAYLIGHT_SAVING = 3600
# In days, just over an hour: midnight in summer time is 23:00 of the day before in standard time.
MIDNIGHT_SLACK = 0.0417
_DAYS_TO_2100 = 47_482  # since 1970; a zone's clock is followed for that long
_DAYS_BEFORE = 3653  # ten years before the training rows, for new rows that are older
_TESTED_TIMES = 400  # spread over a column, they tell one zone's rules from another's
_ZONE = r"(?i):\d\d(?:\.\d+)?(?: ?[ap]m)? ?(?:z|utc|(?P<sign>[+-])(?P<hours>\d\d):?(?P<minutes>\d\d)?)$"


# Each second since 1970 at which a clock is set, with its seconds east of UTC from then on. The first holds before too.
Changes = tuple[tuple[int, int], ...]


@dataclass(frozen=True)
class Moments:
    """`days` since 1970, in UTC where a cell has a zone. `offsets` are its seconds east of UTC, or else NaN.

    `zone` is the name of the zone, where the column's type has one.
    """

    days: Floats
    offsets: Floats
    zone: str | None = None

    def __getitem__(self, rows: Mask) -> "Moments":
        return Moments(self.days[rows], self.offsets[rows], self.zone)

    def on_clock(self, offset: Floats | int) -> Floats:
        """Days on the clock that is so many seconds east of UTC. A time without a zone is on it already."""
        if not np.any(offset):
            return self.days
        # In whole seconds, or a full hour could come out just before itself.
        seconds = self.days * DAY
        seconds = np.where(np.round(seconds) / DAY == self.days, np.round(seconds), seconds)
        return np.where(np.isnan(self.offsets), self.days, (seconds + offset) / DAY)

    def on_changing_clock(self, changes: Changes) -> Floats:
        starts, offsets = np.array(changes).T
        return self.on_clock(offsets[np.searchsorted(starts[1:] / DAY, self.days, side="right")])

    def local_zone(self) -> str | None:
        """The named zone, or else one that changes its clock just where the offsets change between two seasons."""
        if np.isnan(self.offsets).all():
            return None
        if self.zone is not None:
            return self.zone
        is_local = np.isin(self.usual_offset() - self.offsets, (0, DAYLIGHT_SAVING))
        days, rows = np.unique(self.days[is_local], return_index=True)
        offsets = self.offsets[is_local][rows]
        before = np.flatnonzero(np.diff(offsets))[:_TESTED_TIMES]
        if not len(before):
            return None
        tested = np.r_[before, before + 1, : len(days) : len(days) // _TESTED_TIMES + 1]
        pairs = list(zip(np.round(days[tested] * DAY).tolist(), offsets[tested].tolist(), strict=True))
        # Of the zones that fit, those that most others agree with in the next two years.
        by_future = defaultdict(list)
        for name in sorted(_zone_names()):
            zone = zoneinfo.ZoneInfo(name)
            if all(_offset(zone, second) == offset for second, offset in pairs):
                by_future[tuple(_offset(zone, (days[-1] + day) * DAY) for day in range(730))].append(name)
        return max(by_future.values(), key=len)[0] if by_future else None

    def usual_offset(self) -> int:
        """The summer offset of the usual zone. Under it, a midnight in winter keeps its date."""
        has_zone = ~np.isnan(self.offsets)
        # Distinct ones, so that a weight of 2 is the row twice.
        offsets = pd.unique(self.days[has_zone] + 1j * self.offsets[has_zone]).imag
        if not len(offsets):
            return 0
        return int(offsets[offsets <= np.quantile(offsets, 0.5, method="lower") + DAYLIGHT_SAVING].max())

    def are_midnights(self) -> bool:
        """Whether they have a zone, and all stand for whole days in it."""
        if np.isnan(self.offsets).all():
            return False
        local = self.on_clock(self.offsets)
        # Where the clocks go forward at midnight, that day starts at 01:00.
        times = local[~np.isnan(local)] % 1
        return bool(times.max() < MIDNIGHT_SLACK and np.median(times) == 0)

    def as_series(self) -> pd.Series:
        """ISO text if there are zones, as a column of pandas can hold only one."""
        local = pd.Series(np.round(self.on_clock(self.offsets) * (DAY * 1e6)).astype("datetime64[us]"))
        if np.isnan(self.offsets).all():
            return local
        zones = pd.Series(self.offsets).map(offset_text, na_action="ignore").fillna("")
        return local.dt.strftime("%Y-%m-%d %H:%M:%S.%f") + zones


def _offset(zone: zoneinfo.ZoneInfo, second: float) -> int:
    offset = datetime.fromtimestamp(max(second, 0), zone).utcoffset()
    return 0 if offset is None else int(offset.total_seconds())


def changes_since(name: str, first_day: float) -> Changes:
    """From some years before that day. A model keeps them, so that it predicts alike wherever it is opened."""
    changes = _changes(name)
    n_earlier = bisect_left(changes, ((first_day - _DAYS_BEFORE) * DAY,))
    return changes[max(n_earlier - 1, 0) :]


@cache
def _changes(name: str) -> Changes:
    zone = zoneinfo.ZoneInfo(name)
    changes = [(0, _offset(zone, 0))]
    week = 7 * DAY  # no clock has been set twice in one
    for start in range(0, _DAYS_TO_2100 * DAY, week):
        if (offset := _offset(zone, start + week)) != changes[-1][1]:
            elapsed = bisect_left(range(start, start + week), True, key=lambda at: _offset(zone, at) == offset)
            changes.append((start + elapsed, offset))
    return tuple(changes)


def zone_of_times(times: pd.Series) -> str | None:
    """The name that the zone has in the database of zones, if the column's type gives one."""
    zone = getattr(getattr(times.dtype, "pyarrow_dtype", times.dtype), "tz", None)
    return str(zone) if zone is not None and str(zone) in _zone_names() else None


@cache
def _zone_names() -> frozenset[str]:
    return frozenset(zoneinfo.available_timezones())


def whole_days(days: Floats) -> Floats:
    return np.floor(days + MIDNIGHT_SLACK)


def offset_text(offset: float) -> str:
    hours, minutes = divmod(round(abs(offset) / 60), 60)
    return f"{'-' if offset < 0 else '+'}{hours:02}:{minutes:02}"


def offsets_of_times(times: pd.Series) -> Floats:
    if times.dtype == object:
        offsets = [cell.utcoffset() if getattr(cell, "tzinfo", None) else None for cell in times]
        return np.array([np.nan if offset is None else offset.total_seconds() for offset in offsets])
    if getattr(times.dtype, "pyarrow_dtype", None) is not None:
        times = pa.array(times).to_pandas(date_as_object=False)
    if times.dt.tz is None:
        return np.full(len(times), np.nan)
    return (times.dt.tz_localize(None) - times.dt.tz_convert(None)).dt.total_seconds().to_numpy(dtype=float)


def offsets_in_text(text: pd.Series) -> Floats:
    found = pc.extract_regex(pa.array(text, pa.large_string()), _ZONE)

    def number(part: str) -> Floats:
        digits = pc.utf8_lpad(pc.struct_field(found, part), 1, "0")
        return np.asarray(pc.cast(digits, pa.float64()), dtype=float)

    is_west = np.asarray(pc.equal(pc.struct_field(found, "sign"), "-").fill_null(False))
    return np.where(is_west, -60, 60) * (60 * number("hours") + number("minutes"))
