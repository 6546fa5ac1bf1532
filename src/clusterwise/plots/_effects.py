"""The pictures of a treatment's effect."""

from textwrap import fill
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from clusterwise._summary.colours import colour, marker
from clusterwise.plots._style import GREY, legend, need, picture, short

_MOST_GROUPS = 300  # more bars would merge, so that many are drawn, evenly spaced by rank
_BALANCED = 0.1  # the usual limit of a standardised difference


def _label(model: Any) -> str:
    return fill(short(model.summary()["measure"], 70), 36)


@picture
def plot_segment_effects(model: Any, ax: Axes) -> None:
    """The treatment's effect in each segment and over all rows, with 95% intervals."""
    need(hasattr(model, "effect_table") and len(model.effect_table()) > 2, "segments of an effect")
    table = model.effect_table()
    if model.n_clusters_ == 1:
        table = table.loc[["all"]]
    labels = []
    for row, (name, effect) in enumerate(table.iterrows()):
        shade, shape = (GREY, "D") if name == "all" else (colour(name), marker(name))
        ax.errorbar(effect["estimate"], row, xerr=effect["upper"] - effect["estimate"], fmt=shape, color=shade)
        arm = f", {short(str(effect['arm']))}" if "arm" in table else ""
        labels.append(("all rows" if name == "all" else f"segment {name}") + arm)
    ax.set_yticks(range(len(table)), labels)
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
    legend(ax, model)


def _part(model: Any, key: str) -> Any:
    return need(model.summary()[key] if hasattr(model, "effect_table") else None, key.replace("_", " "))


@picture
def plot_balance(model: Any, ax: Axes) -> None:
    """How far the treated rows differ from the control's in each column, before and after weighting."""
    balance = _part(model, "balance")
    places = range(len(need(balance["columns"], "covariates")))
    ax.plot(balance["before"], places, "o", color=GREY, markerfacecolor="none", label="unweighted", clip_on=False)
    ax.plot(balance["after"], places, "o", color=colour(0), label="weighted", clip_on=False)
    ax.axvline(_BALANCED, color=GREY, linewidth=0.8)
    ax.set_yticks(places, [short(name) for name in balance["columns"]])
    ax.set(ylim=(len(places) - 0.5, -0.5), xlim=(0, None), xlabel="standardised difference")
    ax.legend(frameon=False)


@picture
def plot_overlap(model: Any, ax: Axes) -> None:
    """The distribution of the propensity score among the control's rows and among the others."""
    control, treated = _part(model, "balance")["propensities"]
    edges = np.linspace(0, 1, len(control) + 1)
    ax.stairs(control, edges, color=GREY, fill=True, alpha=0.4, label="control")
    ax.stairs(treated, edges, color=colour(0), linewidth=1.5, label="treated")
    ax.set(xlabel="propensity score", ylabel="share of the rows")
    ax.legend(frameon=False)


@picture
def plot_gain(model: Any, ax: Axes) -> None:
    """The Qini curve: the gain on held-out rows before costs, as those with the strongest effects are treated first."""
    gains = need(getattr(model._model, "gains", None), "arms")
    share, gain, lower, upper = gains.curve().T
    ax.fill_between(share, lower, upper, color=colour(0), alpha=0.2, linewidth=0)
    ax.plot(share, gain, color=colour(0), label="strongest effects first")
    ax.plot([0, 1], [0, gain[-1]], color=GREY, linestyle="--", label="in random order")
    summary = model.summary()
    target = f"log {summary['target']}" if summary["elasticity"] else summary["target"]
    ax.set(xlabel="share treated", ylabel=f"change in {short(target)} for each row")
    ax.legend(frameon=False)


@picture
def plot_event_study(model: Any, ax: Axes) -> None:
    """The effect by time since a group's start, with 95% intervals. Before the start there should be none."""
    study = _part(model, "event_study")
    for is_after, shade in ((False, GREY), (True, colour(0))):
        lag, estimate, lower, upper = (
            np.array(study[key])[(np.array(study["lag"]) >= 0) == is_after]
            for key in ("lag", "estimate", "lower", "upper")
        )
        ax.vlines(lag, lower, upper, color=shade, alpha=0.5, linewidth=1)
        ax.plot(lag, estimate, "o", color=shade, markersize=3)
    reach = 2 * np.abs(study["estimate"]).max() + np.median(np.subtract(study["upper"], study["lower"]))
    ax.set_ylim(*np.clip(ax.get_ylim(), -reach, reach))  # the first and last lags rest on a group or two
    ax.axhline(0, color=GREY, linewidth=0.8)
    ax.set(xlabel=f"steps of {short(study['column'])} since the start", ylabel=_label(model))
