"""Partial dependence plots of the default predictor's most important columns."""

import calendar
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from clusterwise._auto.description.drivers import value_words
from clusterwise._auto.drivers.measure import peers_along
from clusterwise._auto.drivers.model import Drivers, Profile
from clusterwise._core.types import Floats
from clusterwise._core.words import listing
from clusterwise._data.calendar import WEEKDAYS
from clusterwise._data.identifiers import POSTCODE
from clusterwise._data.schema import Column
from clusterwise._summary.colours import colour, marker
from clusterwise._summary.words import percent
from clusterwise.plots._style import (
    GREY,
    NothingToDrawError,
    date_ticks,
    effect_bar,
    effect_label,
    need,
    picture,
    short,
)

_INK = "#1d2329"
_PALE = "#dfe3e7"
_Z = 1.96
_DENSITY_HEIGHT = 0.18  # of the axes
_MOST_LEVELS_OF_A_FLAG = 2
_MOST_IN_LEGEND = 8  # more would leave no room for the picture; the summary has the same colours
_SHORT_NAME = 16  # characters; two fit side by side


class _Line(NamedTuple):
    """`heights` (3, values) are the estimates and the two ends of their band."""

    heights: Floats
    colour: str
    marker: str
    name: str
    segment: int | None = None


def _drivers(model: Any) -> Drivers:
    portrait = getattr(model._model, "portrait", None)
    return need(portrait and portrait.drivers, "drivers")


@picture
def plot_driver(model: Any, ax: Axes, column: str | None = None) -> None:
    """The partial dependence on one column, by default the most important.

    Where it differs between the segments, each has a line of its mean prediction, and no average is drawn.
    """
    columns = model._schema.used
    drawn = {columns[each.column].origin: each for each in _drivers(model).strongest if each.profile is not None}
    need(drawn, "drivers")
    if column is not None and column not in drawn:
        raise NothingToDrawError(f"The model has no picture of {column!r}; it has those of {listing(drawn, 10)}.")
    driver = drawn[column or next(iter(drawn))]
    profile = driver.profile
    assert profile is not None
    readable = model._model.readable
    link = readable.link
    own = columns[driver.column]
    is_of_levels = own.levels or POSTCODE.fullmatch(own.name) or len(profile.values) <= _MOST_LEVELS_OF_A_FLAG
    band = np.array([0, -_Z, _Z])[:, None]
    if np.isfinite(profile.by_segment).any():
        names = [short(cluster["name"], 40) for cluster in model.summary()["clusters"]]
        means = model._model.portrait.target_means
        errors = np.nan_to_num(profile.segment_errors)  # an older file has none
        lines = [
            _Line(readable.mean(link(means[k]) + line + band * errors[k]), colour(k), marker(k), names[k], k)
            for k, line in enumerate(profile.by_segment)
            if np.isfinite(line).any()
        ]
        label = f"{'chance of' if link.name == 'logit' else 'predicted'} {short(model._subject, 20)}"
    else:
        heights = profile.heights + band * profile.errors
        lines = [_Line(heights if link.name == "identity" else np.exp(heights), _INK, "o", "")]
        label = effect_label(link.name, model._subject)
        label += ", on average" if driver.column in readable.ruled_columns else ""
    if is_of_levels:
        _levels(ax, profile, own, lines)
        ax.set_xlabel(label)
    else:
        _steps(ax, profile, lines, peers_along(readable, driver.column))
        _curve(ax, profile, own, lines)
        ax.set_ylabel(label)
    names = [line.name for line in lines if line.name]
    if 0 < len(names) <= _MOST_IN_LEGEND:
        handles = [Line2D([], [], color=line.colour, marker=line.marker, markersize=4) for line in lines]
        n_columns = 2 if max(map(len, names)) <= _SHORT_NAME else 1
        ax.legend(handles, names, loc=(0, 1.02), ncols=n_columns, frameon=False, fontsize="small")
    elif not names:
        (ax.axvline if is_of_levels else ax.axhline)(int(link.name != "identity"), color=GREY, linewidth=0.8)


def _steps(ax: Axes, profile: Profile, lines: list[_Line], peers: list[list[int]]) -> None:
    """Segments that the column itself divides are joined across their thresholds."""
    for group in dict.fromkeys(map(tuple, peers)):
        if len(parts := [line.heights[0] for line in lines if line.segment in group]) > 1:
            joined = np.fmax.reduce(parts)
            ax.plot(profile.values[np.isfinite(joined)], joined[np.isfinite(joined)], ":", color=GREY, linewidth=1)


def _curve(ax: Axes, profile: Profile, column: Column, lines: list[_Line]) -> None:
    x = profile.values
    for line in lines:
        is_drawn = np.isfinite(line.heights[0])
        middle, low, high = line.heights[:, is_drawn]
        ax.fill_between(x[is_drawn], low, high, color=line.colour, alpha=0.18, linewidth=0)
        marks: dict[str, Any] = {"marker": line.marker, "markersize": 3.5, "markevery": 2} if line.name else {}
        ax.plot(x[is_drawn], middle, color=line.colour, label=line.name, **marks)
    low, high = ax.get_ylim()
    ticks = [tick for tick in ax.get_yticks() if low <= tick <= high]
    ax.set_ylim(low - _DENSITY_HEIGHT * (high - low), high)
    if len(ticks) > 1:  # none beside the grey columns, where it could show a negative count
        ax.set_yticks(ticks)
    x, shares = x[profile.shares > 0], profile.shares[profile.shares > 0]
    density = _DENSITY_HEIGHT * 0.8 * shares / shares.max()
    ax.bar(x, density, 0.9 * np.median(np.diff(x)), color=_PALE, transform=ax.get_xaxis_transform(), zorder=0)
    ax.set_xlabel(short(column.name))
    if column.kind == "date":
        date_ticks(ax.xaxis)
    elif not (x % 1).any():
        ax.xaxis.set_major_locator(MaxNLocator(5, integer=True))


def _levels(ax: Axes, profile: Profile, column: Column, lines: list[_Line]) -> None:
    """Weekdays and months keep their own order, and other levels are sorted by their effect."""
    levels = [value_words(value, column) for value in profile.values.tolist()]
    order = np.argsort(profile.heights, kind="stable")
    for names in (WEEKDAYS, calendar.month_name[1:]):
        places = {spelling.lower(): at for at, name in enumerate(names) for spelling in (name, name[:3])}
        if all(level.lower() in places for level in levels):
            order = np.argsort([-places[level.lower()] for level in levels])
    y = np.arange(len(order))
    for line, shift in zip(lines, np.linspace(0.3, -0.3, len(lines) + 2)[1:-1], strict=True):
        middle, low, high = line.heights[:, order]
        errors = np.abs([middle - low, high - middle])
        ax.errorbar(middle, y + shift, xerr=errors, fmt=line.marker, color=line.colour, markersize=5, linewidth=1.2)
    ax.set_yticks(y, [f"{short(levels[at], 20)} ({percent(profile.shares[at])})" for at in order], fontsize="small")
    ax.set_ylim(-0.7, len(y) - 0.3)


@picture
def plot_place(model: Any, ax: Axes) -> None:
    """A map of the effect of location, through the coordinates and the columns that are correlated with them."""
    place = need(_drivers(model).place, "coordinates that matter")
    link = model._model.readable.link.name
    reach = np.nanquantile(np.abs(place.heights), 0.98)
    mesh = ax.pcolormesh(place.longitudes, place.latitudes, place.heights.T, cmap="RdBu_r", vmin=-reach, vmax=reach)
    longitude, latitude = (short(model._schema.used[j].name) for j in place.columns[:2])
    ax.set(xlabel=longitude, ylabel=latitude, facecolor="#e9ecef")
    if abs(place.latitudes).max() < 85:
        ax.set_aspect(1 / np.cos(np.radians(place.latitudes.mean())), adjustable="datalim")
    effect_bar(ax, mesh, link, model._subject)
