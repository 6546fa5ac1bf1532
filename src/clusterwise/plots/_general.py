"""The pictures that most methods have."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from clusterwise._summary.colours import colour
from clusterwise._summary.equations import equations_of
from clusterwise._summary.words import noun
from clusterwise.plots._style import GREY, date_ticks, dots, need, picture, scatter, short

_CRITERIA = {
    "mse": "error on held-out rows (MSE)",
    "evidence": "log evidence",
    "bic": "BIC",
    "aic": "AIC",
    "icl": "ICL",
    "cv": "deviance of held-out rows",
}


@picture
def plot_coefficients(model: Any, ax: Axes) -> None:
    """Each cluster's largest effects: a coefficient times its term's standard deviation, with any 95% intervals."""
    first = need(equations_of(model.summary()["clusters"][0]), "equations")[0]
    need(hasattr(model, "coef_"), "equation for every cluster")
    spreads = model._by_input(model._fit.plot_data.spreads)
    K = model.n_clusters_
    errors = 1.96 * model.coef_se_.reshape(K, -1)[:, : len(spreads)] * spreads if hasattr(model, "coef_se_") else None
    effects = model.coef_.reshape(K, -1)[:, : len(spreads)] * spreads
    dots(ax, model, model.term_names_, effects, f"effect on {short(first['name'], 20)}", errors)


@picture
def plot_map(model: Any, ax: Axes) -> None:
    """Training rows in the two columns that best tell their clusters apart."""
    points = need(model._fit.plot_data.map, "numeric column").unpooled()
    x, y = (points.values[:, ::2] + points.values[:, 1::2]).T / 2 if len(points.names) == 4 else points.values.T
    scatter(ax, model, points, x, y)
    for values, limit in ((x, ax.set_xlim), (y, ax.set_ylim)):
        low, high = np.nanquantile(values, [0.005, 0.995])
        near = values[np.abs(values - (low + high) / 2) <= high - low]
        if np.ptp(near) > 0:  # a few outliers would squeeze the rest into a corner
            limit(near.min() - 0.05 * np.ptp(near), near.max() + 0.05 * np.ptp(near))
    dated = {column["name"] for column in model.summary()["columns"] if column["kind"] == "date"}
    for axis, name in ((ax.xaxis, points.names[0]), (ax.yaxis, points.names[-1])):
        axis.set_label_text(short(name))
        if name in dated:
            date_ticks(axis)


@picture
def plot_predictions(model: Any, ax: Axes) -> None:
    """Predicted against actual, on held-out rows."""
    points = need(model._fit.plot_data.unseen, "errors on held-out rows").unpooled()
    actual, predicted = points.values.T
    scatter(ax, model, points, predicted, actual)
    ax.axline((predicted[0], predicted[0]), slope=1, color=GREY, linewidth=1)
    ax.set(xlabel=f"predicted {short(points.names[0], 24)}", ylabel="actual")


@picture
def plot_residuals(model: Any, ax: Axes) -> None:
    """The errors on held-out rows, against their predictions."""
    points = need(model._fit.plot_data.unseen, "errors on held-out rows").unpooled()
    actual, predicted = points.values.T
    scatter(ax, model, points, predicted, actual - predicted)
    ax.axhline(0, color=GREY, linewidth=1)
    ax.set(xlabel=f"predicted {short(points.names[0], 24)}", ylabel="residual")


@picture
def plot_selection(model: Any, ax: Axes) -> None:
    """The criterion at each number of clusters that was tried, with the chosen one ringed."""
    summary = model.summary()
    curve = summary.get("selection") or []
    need(len({point["n_clusters"] for point in curve}) > 1, "choice of the number of clusters")
    key = summary.get("criterion") or next(key for key in _CRITERIA if key in curve[0])
    sign = -1 if key == "evidence" else 1
    best = {point["n_clusters"]: point[key] for point in sorted(curve, key=lambda point: -sign * point[key])}
    sizes = sorted(best)
    ax.plot(sizes, [best[size] for size in sizes], "o-", color=GREY, markersize=4)
    chosen = min(sizes, key=lambda size: abs(size - summary["n_clusters"]))
    ax.plot(chosen, best[chosen], "o", color=colour(10), markersize=12, fillstyle="none")
    ax.xaxis.set_major_locator(MaxNLocator(8, integer=True))
    ax.set(xlabel=noun(summary, 2), ylabel=_CRITERIA[key])
    ax.margins(0.08)
