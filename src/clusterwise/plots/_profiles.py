"""The picture of a latent class analysis."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from clusterwise._summary.colours import colour, marker
from clusterwise.plots._style import legend, need, picture, short

_MOST_ROWS = 30  # as many labels as the figure's height keeps apart


@picture
def plot_profiles(model: Any, ax: Axes) -> None:
    """Each class's probability of each answer or, without categorical items, its means. Bars are 95% intervals."""
    need(hasattr(model, "item_table") and ("items" in model.summary() or len(model.levels_) > 1), "items")
    table = model.item_table()
    has_levels = table["level"].notna().any()
    if has_levels:
        table = table[table["level"].notna()]
        by_item = table.groupby(["cluster", "item"])["level"]
        table = table[(by_item.transform("size") > 2) | (by_item.cumcount() == 1)]  # "no" only mirrors "yes"
    estimates, lower, upper = (
        table[column].to_numpy().reshape(model.n_clusters_, -1) for column in ("estimate", "lower", "upper")
    )
    shown = np.sort(np.argsort(-np.ptp(estimates, axis=0), kind="stable")[:_MOST_ROWS])
    heights = np.arange(len(shown))
    for k in range(model.n_clusters_):
        ax.plot(estimates[k, shown], heights, marker=marker(k), color=colour(k), markersize=4.5, linewidth=1)
        ax.hlines(heights, lower[k, shown], upper[k, shown], color=colour(k), linewidth=2.5, alpha=0.35)
    names = table["item"] + " = " + table["level"] if has_levels else table["item"]
    ax.set_yticks(heights, [short(name, 26) for name in names.iloc[shown]], fontsize="small" if len(shown) < 18 else 6)
    ax.set(ylim=(len(shown) - 0.5, -0.5), xlabel="mean")
    if has_levels:
        ax.set(xlim=(-0.02, 1.02), xlabel="probability")
    legend(ax, model)
