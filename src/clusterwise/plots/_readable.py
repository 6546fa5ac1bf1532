"""The pictures of the default predictor's curves, tables and calibration."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from clusterwise._core.words import listing
from clusterwise._summary.colours import colour
from clusterwise._summary.readable import day_name, shared_effects
from clusterwise.exceptions import InputError
from clusterwise.plots._style import GREY, date_ticks, effect_bar, effect_label, need, picture, short

_MOST_TICKS = 7
_QUARTERS = (0, 90, 181, 273)


@picture
def plot_effect(model: Any, ax: Axes, name: str | None = None) -> None:
    """A shared curve or table, by its name in the summary, such as "curve(age)", or else the first."""
    summary = model.summary()
    effects = {effect["name"]: effect for effect in need(shared_effects(summary), "curves or tables")}
    if name is not None and name not in effects:
        raise InputError(f"The model has no effect {name!r}; it has {listing(effects)}.")
    effect = effects[name or next(iter(effects))]
    multiplies = summary["link"] != "identity"
    if len(effect.get("axes", ())) == 2:
        _grid(ax, effect, summary["link"], summary["subject"])
        return
    if "axes" in effect:
        _bars(ax, effect, multiplies)
    else:
        _line(ax, effect, next(each for each in summary["columns"] if each["name"] == effect["column"]), multiplies)
    ax.axhline(1 if multiplies else 0, color=GREY, linewidth=0.8)
    ax.set_ylabel(effect_label(summary["link"], summary["subject"]))


def _line(ax: Axes, curve: dict[str, Any], column: dict[str, Any], multiplies: bool) -> None:
    is_season = curve["name"].startswith("season")
    low, high = (0, 365) if is_season else column["range"]
    x = np.union1d(np.linspace(low, high, 200), np.clip(curve["x"], low, high))
    y = np.interp(x, curve["x"], curve["y"])
    ax.plot(x, np.exp(y) if multiplies else y, color=colour(0), linewidth=1.8)
    ax.set_xlabel(short(column["name"]))
    if is_season:
        ax.set_xticks(_QUARTERS, list(map(day_name, _QUARTERS)))
    elif column["kind"] == "date":
        date_ticks(ax.xaxis)


def _ticks(labels: list[str], most_characters: int) -> tuple[range, list[str]]:
    shown = range(0, len(labels), -(-len(labels) // _MOST_TICKS))
    return shown, [short(labels[position].removeprefix("up to "), most_characters) for position in shown]


def _bars(ax: Axes, table: dict[str, Any], multiplies: bool) -> None:
    (axis,) = table["axes"]
    effects = np.array(table["effects"][:-1])
    heights = np.expm1(effects) if multiplies else effects
    ax.bar(range(len(effects)), heights, bottom=1 if multiplies else 0, color=colour(0))
    labels = [label[:3] if axis["part"] == "weekday" else label for label in axis["labels"][:-1]]
    ax.set_xticks(*_ticks(labels, 7), fontsize="small", parse_math=False)
    ax.set_xlabel(short(axis["column"]))


def _grid(ax: Axes, table: dict[str, Any], link: str, subject: str) -> None:
    first, second = table["axes"]
    effects = np.array(table["effects"])[:-1, :-1]
    reach = np.abs(effects).max()
    mesh = ax.pcolormesh(*map(np.arange, effects.shape), effects.T, cmap="RdBu_r", vmin=-reach, vmax=reach)
    ax.set_xticks(*_ticks(first["labels"][:-1], 9), fontsize="small", rotation=30, parse_math=False)
    ax.set_yticks(*_ticks(second["labels"][:-1], 9), fontsize="small")
    ax.set(xlabel=short(first["column"]), ylabel=short(second["column"]))
    effect_bar(ax, mesh, link, subject)


@picture
def plot_calibration(model: Any, ax: Axes) -> None:
    """The mean target against the mean prediction, in each decile of the held-out rows' predictions."""
    summary = model.summary()
    bands = need((summary.get("validation") or {}).get("calibration"), "calibration on held-out rows")
    expected, actual = ([band[key] for band in bands] for key in ("expected", "actual"))
    ax.axline((expected[0], expected[0]), slope=1, color=GREY, linewidth=1)
    ax.plot(expected, actual, "o-", color=colour(0), markersize=5)
    if "confusions" in summary["validation"]:
        ax.set(xlabel="probability of the likeliest label", ylabel="share that is right")
    else:
        ax.set(xlabel=f"predicted {short(summary['subject'], 24)}", ylabel="actual")
