"""The pictures of the default predictor's drivers."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import FuncFormatter, MaxNLocator

from clusterwise._auto.description.drivers import value_words
from clusterwise._auto.drivers.model import Drivers, Profile
from clusterwise._core.types import Floats
from clusterwise._core.words import listing
from clusterwise._data.identifiers import POSTCODE
from clusterwise._data.schema import Column
from clusterwise._summary.colours import colour, marker
from clusterwise._summary.words import percent
from clusterwise.plots._style import GREY, NothingToDrawError, effect_bar, effect_label, need, picture, short

_INK = "#1d2329"
_PALE = "#dfe3e7"
_Z = 1.96
_DENSITY_HEIGHT = 0.18  # of the axes
_MOST_LEVELS_OF_A_FLAG = 2
_SHORT_NAME = 16  # characters; two fit side by side


def _drivers(model: Any) -> Drivers:
    portrait = getattr(model._model, "portrait", None)
    return need(portrait and portrait.drivers, "drivers")


@picture
def plot_driver(model: Any, ax: Axes, column: str | None = None) -> None:
    """The whole effect of one of the ten strongest columns, or else of the first, with a line for each segment."""
    columns = model._schema.used
    drawn = {columns[each.column].origin: each for each in _drivers(model).strongest if each.profile is not None}
    need(drawn, "drivers")
    if column is not None and column not in drawn:
        raise NothingToDrawError(f"The model has no picture of {column!r}; it has those of {listing(drawn, 10)}.")
    driver = drawn[column or next(iter(drawn))]
    profile = driver.profile
    assert profile is not None
    readable = model._model.readable
    link = readable.link.name
    lines = profile.by_segment if driver.column in readable.differing_columns else profile.by_segment[:0]
    heights = profile.heights + np.multiply.outer([0, -_Z, _Z], profile.errors)
    if link != "identity":
        heights = np.exp(heights)
        lines = np.exp(lines)
    label = effect_label(link, model._subject)
    own = columns[driver.column]
    names = [short(cluster["name"], 32) for cluster in model.summary()["clusters"]]
    if own.levels or POSTCODE.fullmatch(own.name) or len(profile.values) <= _MOST_LEVELS_OF_A_FLAG:
        _levels(ax, profile, own, heights, lines, names)
        ax.axvline(int(link != "identity"), color=GREY, linewidth=0.8)
        ax.set_xlabel(label)
    else:
        _curve(ax, profile, own, heights, lines, names)
        ax.axhline(int(link != "identity"), color=GREY, linewidth=0.8)
        ax.set_ylabel(label)
    if drawn_lines := [line for line in ax.lines if line.get_label() in names]:
        labels = [str(line.get_label()) for line in drawn_lines]
        n_columns = 2 if max(map(len, labels)) <= _SHORT_NAME else 1
        ax.legend(drawn_lines, labels, loc=(0, 1.02), ncols=n_columns, frameon=False, fontsize="small")


def _curve(ax: Axes, profile: Profile, column: Column, heights: Floats, lines: Floats, names: list[str]) -> None:
    x = profile.values
    ax.fill_between(x, heights[1], heights[2], color=GREY, alpha=0.25, linewidth=0)
    ax.plot(x, heights[0], color=_INK, linewidth=2)
    for k, line in enumerate(lines):
        if np.isfinite(line).any():
            ax.plot(x, line, color=colour(k), marker=marker(k), markersize=3.5, linewidth=1.3, label=names[k])
    low, high = ax.get_ylim()
    ax.set_ylim(low - _DENSITY_HEIGHT * (high - low), high)
    density = _DENSITY_HEIGHT * 0.8 * profile.shares / profile.shares.max()
    ax.bar(x, density, 0.9 * np.diff(x).min(), color=_PALE, transform=ax.get_xaxis_transform(), zorder=0)
    ax.set_xlabel(short(column.name))
    if column.kind == "date":
        ax.xaxis.set_major_locator(MaxNLocator(2))
        ax.xaxis.set_major_formatter(FuncFormatter(lambda days, _: str(np.datetime64(int(days), "D"))))
    elif not (x % 1).any():
        ax.xaxis.set_major_locator(MaxNLocator(5, integer=True))


def _levels(ax: Axes, profile: Profile, column: Column, heights: Floats, lines: Floats, names: list[str]) -> None:
    order = np.argsort(profile.heights, kind="stable")
    y = np.arange(len(order))
    middle, low, high = heights[:, order]
    ax.errorbar(middle, y, xerr=[middle - low, high - middle], fmt="o", color=_INK, markersize=5, linewidth=1.2)
    for k, line in enumerate(lines):
        if np.isfinite(line).any():
            ax.plot(line[order], y - 0.2, marker(k), color=colour(k), markersize=4, label=names[k])
    is_flag = type(column) is Column and not column.levels and profile.values.tolist() == [0, 1]
    levels = ["no", "yes"] if is_flag else [value_words(value, column) for value in profile.values.tolist()]
    labels = [f"{short(levels[at], 20)} ({percent(profile.shares[at])})" for at in order]
    ax.set_yticks(y, labels, fontsize="small")
    ax.set_ylim(-0.7, len(y) - 0.3)


@picture
def plot_place(model: Any, ax: Axes) -> None:
    """A map of what a row's place does to its prediction, through the coordinates and the columns that go with them."""
    place = need(_drivers(model).place, "coordinates that matter")
    link = model._model.readable.link.name
    reach = np.nanquantile(np.abs(place.heights), 0.98)
    mesh = ax.pcolormesh(place.longitudes, place.latitudes, place.heights.T, cmap="RdBu_r", vmin=-reach, vmax=reach)
    longitude, latitude = (short(model._schema.used[j].name) for j in place.columns[:2])
    ax.set(xlabel=longitude, ylabel=latitude, facecolor="#e9ecef")
    if abs(place.latitudes).max() < 85:
        ax.set_aspect(1 / np.cos(np.radians(place.latitudes.mean())), adjustable="datalim")
    effect_bar(ax, mesh, link, model._subject)
