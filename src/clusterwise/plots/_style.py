"""What all the pictures share."""

from collections.abc import Callable
from functools import wraps
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.collections import QuadMesh
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import FuncFormatter, MaxNLocator, ScalarFormatter

from clusterwise._base.estimator import check_own
from clusterwise._core.types import Floats
from clusterwise._summary.colours import colour, marker
from clusterwise._summary.plot_data import Scatter
from clusterwise._summary.words import noun
from clusterwise.exceptions import InputError

WIDTH = 4.4
HEIGHT = 3.4  # inches: at a phone's width the text is still legible
GREY = "#7a848e"
_MOST_ROWS = 12
_LEGEND_COLUMNS = 6


class NothingToDrawError(InputError):
    """The model lacks what the picture shows."""


def picture(draw: Callable[..., None]) -> Callable[..., Axes]:
    @wraps(draw, assigned=("__module__", "__name__", "__qualname__", "__doc__"))
    def plot(model: Any, ax: Axes | None = None, **options: Any) -> Axes:
        check_own(model)
        with mpl.rc_context({"text.parse_math": False}):  # or a $ in a name would start a formula
            if ax is None:
                import matplotlib.pyplot as plt

                plot(model, Figure().subplots(), **options)  # a refusal must not leave an empty figure open
                ax = plt.subplots(figsize=(WIDTH * 1.3, HEIGHT * 1.3), layout="constrained")[1]
            ax.spines[["top", "right"]].set_visible(False)
            for axis, most in ((ax.xaxis, 4), (ax.yaxis, 5)):
                axis.set_major_locator(MaxNLocator(most, steps=[1, 2, 5, 10]))
                axis.set_major_formatter(FuncFormatter(_tick))
            draw(model, ax, **options)
            for axis, (low, high) in ((ax.xaxis, ax.get_xlim()), (ax.yaxis, ax.get_ylim())):
                if abs(high - low) < 1e-4 * abs(high) and getattr(axis.get_major_formatter(), "func", None) is _tick:
                    axis.set_major_formatter(ScalarFormatter())  # which shows the ticks' common part once
            for text in (ax.xaxis.label, ax.yaxis.label, *ax.get_yticklabels()):
                text.set_parse_math(False)
        return ax

    del plot.__wrapped__  # so that help() shows the optional axes
    return plot


def _tick(value: float, _: Any) -> str:
    for size, suffix in ((1e9, "bn"), (1e6, "M"), (1e3, "k")):
        if max(size, 1e4) <= abs(value) < 1e3 * size:
            return f"{value / size:.6g}{suffix}"
    return f"{value:.6g}"


def need(found: Any, lack: str) -> Any:
    if found is None or (isinstance(found, list | dict) and not found) or found is False:
        raise NothingToDrawError(f"This model has no {lack}, so there is nothing to draw.")
    return found


def short(name: str, most: int = 30) -> str:
    name = "".join(character if character.isprintable() else " " for character in name)
    return name if len(name) <= most else f"{name[: most // 2]}…{name[1 - most // 2 :]}"


def _distinctly_short(names: list[str], most: int) -> list[str]:
    """Names that would be cut to the same text are shown from where they begin to differ."""
    cut = [short(name, most) for name in names]
    for j, name in enumerate(names):
        alike = [other for other in names if other != name and short(other, most) == short(name, most)]
        if alike:
            same = min(
                next((at for at, pair in enumerate(zip(name, other, strict=False)) if pair[0] != pair[1]), len(other))
                for other in alike
            )
            cut[j] = short(f"…{name[max(same - 12, 0) :][: most - 2]}…", most)
    return cut


def _on_two_lines(name: str) -> str:
    breaks = [at for at in range(len(name) - 20, 21) if len(name) > 20 and name[at - 1] in " ._:"]
    return name if len(name) <= 20 else f"{name[: (at := max(breaks, default=17))]}\n{name[at:]}"


def date_ticks(axis: Axis) -> None:
    """Label an axis of days since 1970 with dates."""
    axis.set_major_locator(MaxNLocator(2))
    axis.set_major_formatter(FuncFormatter(lambda days, _: str(np.datetime64(int(days), "D"))))


def legend(ax: Axes, model: Any) -> None:
    n_clusters = model.n_clusters_
    if 1 < n_clusters <= 4 * _LEGEND_COLUMNS:
        order = sorted(range(n_clusters), key=lambda k: k % _LEGEND_COLUMNS)  # matplotlib fills columns first
        handles = [Line2D([], [], color=colour(k), marker=marker(k), linestyle="") for k in order]
        word = noun(model.summary())
        labels = [f"{word} {k}" if n_clusters < 4 or k == 0 else str(k) for k in order]
        options = {
            "frameon": False,
            "handletextpad": 0,
            "columnspacing": 0.5,
            "borderaxespad": 0.2,
            "fontsize": "small",
        }
        ax.legend(handles, labels, loc="lower right", bbox_to_anchor=(1, 1), ncols=_LEGEND_COLUMNS, **options)


def scatter(ax: Axes, model: Any, points: Scatter, x: Floats, y: Floats) -> None:
    for k in np.unique(points.labels).tolist():
        own = points.labels == k
        size = 3 if len(x) > 300 else 4.5
        ax.plot(x[own], y[own], marker(k), color=colour(k), markersize=size, markeredgewidth=0, alpha=0.6)
    legend(ax, model)


def dots(ax: Axes, model: Any, names: list[str], values: Floats, label: str, errors: Floats | None = None) -> None:
    """`values` (K, names): a row of dots for each of the names with the largest ones."""
    shown = [j for j in np.argsort(-np.abs(values).max(axis=0), kind="stable")[:_MOST_ROWS] if values[:, j].any()]
    need(shown, "slopes")
    for k, shift in enumerate(np.linspace(-0.3, 0.3, len(values) + 2)[1:-1]):
        spread = None if errors is None else np.nan_to_num(errors[k, shown])
        ax.errorbar(
            values[k, shown],
            np.arange(len(shown)) + shift,
            xerr=spread,
            fmt=marker(k),
            color=colour(k),
            markersize=4.5,
            linewidth=1,
        )
    for row in range(0, len(shown), 2):
        ax.axhspan(row - 0.5, row + 0.5, color="#f1f3f5", linewidth=0, zorder=0)
    labels = [_on_two_lines(name) for name in _distinctly_short([names[j] for j in shown], 34)]
    ax.set_yticks(range(len(shown)), labels, fontsize="small", linespacing=0.95)
    ax.set(ylim=(len(shown) - 0.5, -0.5), xlabel=label)
    ax.axvline(0, color=GREY, linewidth=0.8)
    legend(ax, model)


def effect_label(link: str, subject: str) -> str:
    verb = {"identity": "adds to", "log": "multiplies", "logit": "multiplies the odds of"}[link]
    return f"{verb} {short(subject, 20)}"


def effect_bar(ax: Axes, mesh: QuadMesh, link: str, subject: str) -> None:
    """A colour bar for effects on the link's scale."""

    def tick(score: float, _: Any) -> str:
        return _tick(score, None) if link == "identity" else f"{np.exp(score):.3g}"

    bar = ax.figure.colorbar(mesh, ax=ax, format=FuncFormatter(tick))
    bar.set_label(effect_label(link, subject), parse_math=False)
    bar.solids.set_rasterized(False)  # type: ignore[union-attr]
