"""An evaluation as one HTML page with pictures, in the style of a model's report."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from clusterwise._evaluation.result import laid_out
from clusterwise._report import drawn
from clusterwise._summary.colours import colour, marker
from clusterwise._summary.markup import render_html
from clusterwise.plots._style import GREY, short

_MOST_CELLS = 12  # rows of bars, beyond which their labels would touch
_MOST_PICTURED_SHIFTS = 6


def render_page(result: dict[str, Any]) -> str:
    errors = []
    if len(result.get("tenths", [])) > 1:
        caption = "The rows in deciles of their prediction. A calibrated model lies on the line."
        errors.append(drawn(plot_calibration, result, "Actual against predicted", caption))
    if result["n_with_target"] and len(result["clusters"]) > 1:
        title = f"The mean error in each {result['noun']}"
        errors.append(drawn(plot_cluster_errors, result, title, "The bars are 95% intervals."))
    shifts = [drawn(plot_shift, shift, shift["column"]) for shift in result["shifts"][:_MOST_PICTURED_SHIFTS]]
    return render_html(laid_out(result, errors, shifts), as_page=True)


def plot_calibration(result: dict[str, Any], ax: Axes) -> Axes:
    predicted, actual = ([each[key] for each in result["tenths"]] for key in ("predicted", "actual"))
    ends = min(*predicted, *actual), max(*predicted, *actual)
    ax.plot(ends, ends, color=GREY, linewidth=0.8)
    ax.plot(predicted, actual, "o-", color=colour(0))
    ax.set(xlabel="mean prediction", ylabel="actual mean")
    ax.locator_params(nbins=4)
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def plot_cluster_errors(result: dict[str, Any], ax: Axes) -> Axes:
    for each in result["clusters"]:
        k = each["cluster"]
        if each["mean_error"] is not None:
            ax.plot(each["mean_error_interval"] or [each["mean_error"]] * 2, [k, k], color=colour(k))
            ax.plot(each["mean_error"], k, marker(k), color=colour(k))
    n_clusters = len(result["clusters"])
    ax.axvline(0, color=GREY, linewidth=0.8)
    ax.set(xlabel="actual less predicted", ylabel=result["noun"], ylim=(n_clusters - 0.5, -0.5))
    ax.set_yticks(range(0, n_clusters, 1 + n_clusters // (_MOST_CELLS + 1)))
    ax.locator_params(axis="x", nbins=4)
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def plot_shift(shift: dict[str, Any], ax: Axes) -> Axes:
    cells = _joined(shift["cells"]) if shift["kind"] == "number" else _most_changed(shift["cells"])
    places = np.arange(len(cells))
    ax.barh(places - 0.2, [100 * (each["fit_share"] or 0) for each in cells], 0.4, color=GREY, label="in training")
    ax.barh(places + 0.2, [100 * each["share"] for each in cells], 0.4, color=colour(0), label="now")
    ax.set_yticks(places, [short(each["name"], 24) for each in cells], fontsize="small")
    ax.set(xlabel="% of rows", ylim=(len(cells) - 0.5, -0.5))
    ax.legend(loc="lower right", bbox_to_anchor=(1, 1), ncols=2, frameon=False, fontsize="small")
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def _most_changed(cells: list[dict[str, Any]]) -> list[dict[str, Any]]:
    return sorted(cells, key=lambda each: -abs(each["share"] - (each["fit_share"] or 0)))[:_MOST_CELLS]


def _joined(cells: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """Neighbouring bins in pairs, where there are too many."""
    if len(cells) <= _MOST_CELLS:
        return cells
    bins = [each for each in cells if "ends" in each]
    first = cells.index(bins[0])
    pairs = [
        {
            "name": f"{pair[0]['ends'][0]} to {pair[-1]['ends'][1]}",
            **{key: sum(each[key] for each in pair) for key in ("share", "fit_share")},
        }
        for pair in (bins[at : at + 2] for at in range(0, len(bins), 2))
    ]
    return [*cells[:first], *pairs, *cells[first + len(bins) :]]
