"""The report: one HTML file that needs no network and no JavaScript."""

import io
import os
import re
import warnings
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial
from html import escape
from typing import Any

import matplotlib as mpl
import matplotlib.style
import numpy as np
from matplotlib.figure import Figure

from clusterwise import plots
from clusterwise._base.estimator import check_own
from clusterwise._core.atomic import atomic_write
from clusterwise._data.coordinates import coordinates_of
from clusterwise._summary.blocks import Picture
from clusterwise._summary.drivers import differing_drivers, leading_drivers
from clusterwise._summary.layout.shared import View
from clusterwise._summary.markup import render_html
from clusterwise._summary.readable import shared_effects
from clusterwise._summary.summary import laid_out
from clusterwise._summary.words import joined, noun
from clusterwise.plots._effects import (
    plot_balance,
    plot_event_study,
    plot_gain,
    plot_group_effects,
    plot_overlap,
    plot_segment_effects,
)
from clusterwise.plots._style import HEIGHT, WIDTH, NothingToDrawError

_PICTURES = (
    (plot_segment_effects, "The effect in each segment", "The bars are 95% intervals."),
    (plot_group_effects, "The effect in each group", "The bars are 95% intervals, and the line is the mean effect."),
    (plot_event_study, "The effect by time since the start", "A trend before the start casts doubt on the effect."),
    (plot_gain, "The gain against the share treated", "On held-out rows and before costs, with a 95% band."),
    (plot_balance, "Balance", "After weighting, the arms should differ by less than the line in every column."),
    (plot_overlap, "Overlap", "Only where both kinds of row occur can an effect be measured."),
    (plots.plot_coefficients, "Coefficients", "Per standard deviation of a term. Any bars are 95% intervals."),
    (plots.plot_profiles, "Profiles", "The answers in which the classes differ most. The bars are 95% intervals."),
    (plots.plot_beta, "Coefficient functions", "How much each point of a curve counts in each cluster."),
    (plots.plot_blocks, "Block importance", "Each block's share of a cluster's components."),
    (plots.plot_influence, "What sets the clusters apart", "Each column's divergence from the whole table."),
    (plots.plot_map, "Map of the {groups}", "Some training rows, in the two columns that show the model best."),
    (plots.plot_curves, "Map of the clusters", "Each cluster's mean curve."),
    (plots.plot_boxes, "Map of the clusters", "Each box is a training row: an input's interval by the target's."),
    (plots.plot_rootogram, "Rootogram", "Classes are well separated where few posteriors lie between 0 and 1."),
    (plots.plot_predictions, "Predicted against actual", "Held-out rows. Exact predictions lie on the line."),
    (plots.plot_residuals, "Residuals", "A funnel means unequal variances, and a bend a missed pattern."),
    (plots.plot_calibration, "Calibration", "Held-out rows, by decile. A calibrated model lies on the line."),
    (plots.plot_selection, "The number of {groups}", "The ring marks the choice. A near tie favours fewer."),
)
_MOST_EFFECTS = 8  # the rest are given as numbers
_STORY_PICTURES = 2
_REPLACED = {
    "functional": (plots.plot_coefficients, plots.plot_map),
    "interval": (plots.plot_map,),
    "effect": (plots.plot_map,),
}


def _svg(plot: Callable[..., Any], model: Any, title: str) -> str:
    figure = Figure((WIDTH, HEIGHT), layout="constrained")
    stream = io.StringIO()
    ax = plot(model, figure.subplots())
    if plot in (plots.plot_coefficients, plots.plot_blocks, plots.plot_influence):
        figure.set_figheight(max(HEIGHT, 1.3 + len(ax.get_yticks()) * max(0.33, min(0.045 * model.n_clusters_, 0.5))))
    figure.savefig(stream, format="svg", metadata=dict.fromkeys(["Creator", "Date", "Format", "Type"]))
    svg = re.sub(r'<g id="[^"]*"', "<g", stream.getvalue())  # the groups' names would repeat in every picture
    return re.sub(
        r'^.*?<svg [^>]*?(viewBox="[^"]*")[^>]*>',
        lambda match: f'<svg role="img" aria-label="{escape(title)}" {match[1]}>',
        svg,
        flags=re.DOTALL,
    )


def report_html(model: Any) -> str:
    """The report of a fitted model, as the text of one page."""
    check_own(model)
    summary = model.summary()
    replaced: tuple[Callable[..., Any], ...] = _REPLACED.get(summary["method"], ())
    is_effect_on_label = summary["method"] == "effect" and summary["bounds"] == [0, 1]
    if is_effect_on_label or "calibration" in (summary.get("validation") or {}):
        # Single rows of a label or a count lie in stripes, which show nothing.
        replaced = (plots.plot_map, plots.plot_predictions, plots.plot_residuals)
    if summary.get("drivers") or "labels" in summary:
        replaced = (*replaced, plots.plot_coefficients, plots.plot_map)
    groups = noun(summary, 2)
    wanted = [
        (plot, title.format(groups=groups), caption) for plot, title, caption in _PICTURES if plot not in replaced
    ]
    pictures = _drawable(model, wanted)
    if "labels" in summary:
        by_label = [_label_pictures(model._of_label(at), own) for at, own in enumerate(summary["labels"])]
        return render_html(laid_out(summary, View(is_page=True, pictures=pictures, by_label=by_label)), as_page=True)
    effects = _effect_pictures(model, summary) if "tree" in summary else []
    differing = [row["column"] for row in differing_drivers(summary)[:_STORY_PICTURES]]
    story = [picture for name in differing for picture in effects if picture.title == name]
    effects = [picture for picture in effects if picture not in story]
    view = View(
        is_page=True, pictures=pictures, effects=effects, story=story, parting_columns=model._fit.plot_data.drivers
    )
    return render_html(laid_out(summary, view), as_page=True)


def _drawable(model: Any, wanted: Iterable[tuple[Callable[..., Any], str, str]]) -> list[Picture]:
    """Draw each plot with its title and caption, and skip those that do not apply to the model."""
    pictures = []
    for plot, title, caption in wanted:
        with suppress(NothingToDrawError):
            pictures.append(drawn(plot, model, title, caption))
    return pictures


def _label_pictures(model: Any, summary: dict[str, Any]) -> list[Picture]:
    """The effects of the most important columns on one label among several."""
    names = [driver["column"] for driver in leading_drivers(summary, _STORY_PICTURES)]
    subject = summary["subject"]
    return _drawable(model, [(partial(plots.plot_driver, column=name), f"{name}, for {subject}", "") for name in names])


def _effect_pictures(model: Any, summary: dict[str, Any]) -> list[Picture]:
    """The effects of the most important columns, the map, the calendar's effects and the tables of two columns."""
    wanted = []
    differing = differing_drivers(summary)[:_STORY_PICTURES]
    covered = {driver["column"] for driver in differing}
    if differing:  # the pictures of the segments say more than the average effect of a column that makes them
        covered |= {each["column"] for each in summary["drivers"] if not any(each["by_cluster"])}
    for driver in [
        *differing,
        *(each for each in leading_drivers(summary, _MOST_EFFECTS) if each["column"] not in covered),
    ]:
        caption = f"With {joined(driver['moves_with'], 4)} to match." if driver["moves_with"] else ""
        wanted.append((partial(plots.plot_driver, column=driver["column"]), driver["column"], caption))
    wanted.append(
        (partial(plots.plot_place), "Place", "Through the coordinates, and the columns correlated with them.")
    )
    columns = model._schema.used
    mapped = f"table({', '.join(columns[j].name for j in coordinates_of(columns))})"
    others = [
        each
        for each in shared_effects(summary)
        if not summary["drivers"] or (_is_calendar_or_pair(each) and each["name"] != mapped)
    ]
    for effect in sorted(others, key=_range_of_effect, reverse=True)[:_MOST_EFFECTS]:
        wanted.append((partial(plots.plot_effect, name=effect["name"]), effect["name"], ""))
    return _drawable(model, wanted)


def _is_calendar_or_pair(effect: dict[str, Any]) -> bool:
    return bool(effect["name"].startswith(("season(", "weekday(", "hour("))) or len(effect.get("axes", ())) == 2


def _range_of_effect(effect: dict[str, Any]) -> float:
    return float(np.ptp(effect["effects"] if "effects" in effect else effect["y"]))


def drawn(plot: Callable[..., Any], model: Any, title: str, caption: str = "") -> Picture:
    style = {"svg.fonttype": "none", "svg.hashsalt": title, "text.parse_math": False, "font.size": 10.5}
    with mpl.style.context(["default", style]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # the browser's fonts draw the text
        return Picture(title, caption, _svg(plot, model, title))


def write_report(model: Any, path: str | os.PathLike[str]) -> None:
    """Write the report of a fitted model. If writing fails, an existing file is left unchanged."""
    page = report_html(model).encode(errors="replace")
    with atomic_write(path) as stream:
        stream.write(page)
