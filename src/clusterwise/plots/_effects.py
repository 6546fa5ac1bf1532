"""The pictures of one column's effect."""

from textwrap import fill
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from clusterwise._summary.colours import colour, marker
from clusterwise.plots._style import GREY, legend, need, picture, short

_MOST_GROUPS = 300  # more bars would merge, so that many are drawn, evenly spaced by rank


def _label(model: Any) -> str:
    return fill(short(model.summary()["measure"], 70), 36)


@picture
def plot_segment_effects(model: Any, ax: Axes) -> None:
    """The driver's effect in each segment and over all rows, with 95% intervals."""
    need(hasattr(model, "effect_table") and model.n_clusters_ > 1, "segments of an effect")
    table = model.effect_table()
    for row, (name, effect) in enumerate(table.iterrows()):
        shade, shape = (GREY, "D") if name == "all" else (colour(row), marker(row))
        ax.errorbar(effect["estimate"], row, xerr=effect["upper"] - effect["estimate"], fmt=shape, color=shade)
    ax.set_yticks(range(len(table)), [*(f"cluster {k}" for k in table.index[:-1]), "all rows"])
    ax.set(ylim=(len(table) - 0.5, -0.5), xlabel=_label(model))
    ax.axvline(0, color=GREY, linewidth=0.8)


@picture
def plot_group_effects(model: Any, ax: Axes) -> None:
    """Each group's own effect with its 95% interval, from the lowest to the highest."""
    groups = need(model.summary().get("groups") if hasattr(model, "effect_table") else None, "effects by group")
    table = model.group_table().sort_values("estimate")
    table["rank"] = np.arange(len(table)) + 1
    table = table.iloc[np.linspace(0, len(table) - 1, min(len(table), _MOST_GROUPS)).round().astype(int)]
    for k, own in table.groupby("cluster"):
        ax.vlines(own["rank"], own["lower"], own["upper"], color=colour(k), alpha=0.35, linewidth=1)
        ax.plot(own["rank"], own["estimate"], marker(k), color=colour(k), markersize=3, markeredgewidth=0)
    ax.axhline(model.effect_table().loc["all", "estimate"], color=GREY, linewidth=0.8)
    ax.set(xlabel=f"{short(groups['column'])}, by rank", ylabel=_label(model))
    legend(ax, model.n_clusters_)
