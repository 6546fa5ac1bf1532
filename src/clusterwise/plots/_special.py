"""The pictures that belong to one method."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import Rectangle

from clusterwise._summary.colours import colour
from clusterwise._summary.equations import equations_of
from clusterwise.plots._style import GREY, dots, legend, need, picture, short

_MOST_BOXES = 150
_MOST_POINTS = 600


def _lines(model: Any, ax: Axes, heights: Any, label: str) -> None:
    every = 1 + len(model.grid_) // _MOST_POINTS
    for k, line in enumerate(heights):
        ax.plot(model.grid_[::every], line[::every], color=colour(k), linewidth=1.3)
    ax.set(xlabel="t", ylabel=label)
    legend(ax, model)


@picture
def plot_beta(model: Any, ax: Axes) -> None:
    """Each cluster's coefficient function, for the first target."""
    need(hasattr(model, "beta_"), "coefficient functions")
    ax.axhline(0, color=GREY, linewidth=0.8)
    _lines(model, ax, [equations_of(cluster)[0]["beta"] for cluster in model.summary()["clusters"]], "β(t)")


@picture
def plot_curves(model: Any, ax: Axes) -> None:
    """Each cluster's mean curve."""
    need(hasattr(model, "beta_"), "curves")
    _lines(model, ax, model._fit.plot_data.means, "mean curve")


@picture
def plot_boxes(model: Any, ax: Axes) -> None:
    """Training rows as boxes: an input's interval by the target's."""
    need(hasattr(model, "range_coef_"), "intervals")
    points = need(model._fit.plot_data.map, "input that varies").unpooled()
    every = 1 + len(points.labels) // _MOST_BOXES
    for (left, right, bottom, top), k in zip(points.values[::every], points.labels[::every], strict=True):
        if np.isfinite(left + right):
            ax.add_patch(
                Rectangle((left, bottom), right - left, top - bottom, edgecolor=colour(k), facecolor=(colour(k), 0.12))
            )
    ax.autoscale_view()
    ax.set(
        xlabel=" to ".join(short(name, 17) for name in points.names[:2]),
        ylabel=" to ".join(short(name, 14) for name in points.names[2:]),
    )
    legend(ax, model)


@picture
def plot_blocks(model: Any, ax: Axes) -> None:
    """Each block's share of each cluster's components."""
    dots(ax, model, list(need(model.summary().get("blocks"), "blocks")), 100 * model.block_importance_, "importance, %")


@picture
def plot_influence(model: Any, ax: Axes) -> None:
    """How far each column in each cluster departs from that column overall."""
    need(hasattr(model, "influence_"), "influences")
    dots(ax, model, [column["name"] for column in model.summary()["columns"]], model.influence_, "divergence, nats")


@picture
def plot_rootogram(model: Any, ax: Axes) -> None:
    """Each class's posteriors above 0.0001, on a square root scale. Mass in the middle means overlap."""
    need(hasattr(model, "entropy_") and model.n_clusters_ > 1, "posteriors of several classes")
    for k, cluster in enumerate(model.summary()["clusters"]):
        counts = cluster["posterior_counts"]
        ax.stairs(np.sqrt(counts), np.linspace(0, 1, len(counts) + 1), color=colour(k), linewidth=1.5)
    ax.set(xlabel="posterior probability", ylabel="square root of the count")
    legend(ax, model)
