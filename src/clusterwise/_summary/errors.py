"""The errors on unseen rows, as the rows of a table."""

import math
from collections.abc import Iterable
from typing import Any

from clusterwise._summary.words import figure

_MOST_TARGETS = 8


def novel_errors(summary: dict[str, Any]) -> list[tuple[str, dict[str, Any]]]:
    """The title and the figures of each further validation."""
    titles = {"new_entities": "Error on new entities", "later_dates": "Error on later dates"}
    return [(title, summary["validation"][kind]) for kind, title in titles.items() if kind in summary["validation"]]


def figures_by_target(summary: dict[str, Any]) -> list[tuple[str, dict[str, Any]]]:
    """Under no name where there is one target, or too many to list."""
    validation = summary["validation"]
    if "by_target" not in validation or len(summary["targets"]) > _MOST_TARGETS:
        return [("", validation)]
    figures = validation["by_target"].items()
    return [(name, {key: values[j] for key, values in figures}) for j, name in enumerate(summary["targets"])]


def error_headings(figures: dict[str, Any]) -> list[str]:
    if "auc" in figures:
        return ["log loss", "AUC", "explained"]
    return ["deviance", "RMSE", "explained"] if "deviance" in figures else ["RMSE", "MSE", "R²"]


def error_rows(summary: dict[str, Any], figures: dict[str, Any]) -> list[tuple[str, ...]]:
    """Each model's name, then its figures under the headings."""
    labels = {"baseline_": "one linear model", "equations_": "the equations alone", "": "this model"}
    if "tree" in summary:
        labels |= {"equations_": "the readable model", "": "with the correction"}
        if not summary["correction"]:
            del labels[""]
    return [
        (label, *_cells(figures, model)) for model, label in labels.items() if figures.get(f"{model}mse") is not None
    ]


def _cells(figures: dict[str, Any], model: str) -> tuple[str, str, str]:
    mse = figures[f"{model}mse"]
    if "deviance" not in figures:
        return figure(math.sqrt(mse)), figure(mse), _explained(mse, figures["variance"])
    deviance = figures[f"{model}deviance"]
    explained = _explained(deviance, figures["null_deviance"])
    if "auc" in figures:
        return figure(figures[f"{model}log_loss"]), f"{figures[f'{model}auc']:.3f}", explained
    return figure(deviance), figure(math.sqrt(mse)), explained


def _explained(error: float, of_the_mean: float) -> str:
    return f"{1 - error / of_the_mean:.3f}" if error < 11 * of_the_mean else "-"


def ranking_sentences(figures: dict[str, Any]) -> list[str]:
    """The lift and the balance, where they were measured."""
    if figures.get("lift") is None or figures["actual_over_expected"] is None:
        return []
    top = figures["calibration"][-1]["share"]
    return [
        f"Lift: the {top:.0%} with the highest predictions have {figures['lift']:.2f} times the mean.",
        f"Actual over expected: {figures['actual_over_expected']:.3f}.",
    ]


def interval_sentences(summary: dict[str, Any]) -> list[str]:
    """How sure the headline errors of the whole model are."""
    intervals = summary["validation"]["intervals"]
    shown: dict[str, Iterable[str]]
    if "auc" in intervals:
        shown = {"log loss": map(figure, intervals["log_loss"]), "AUC": map("{:.3f}".format, intervals["auc"])}
    elif "deviance" in intervals:
        shown = {"deviance": map(figure, intervals["deviance"])}
    elif "mse" in intervals and len(summary["targets"]) == 1:
        shown = {"RMSE": (figure(math.sqrt(end)) for end in intervals["mse"])}
    else:
        return []
    ranges = [f"{name} {' to '.join(ends)}" for name, ends in shown.items()]
    return [f"95% interval for the last row: {'; '.join(ranges)}."]
