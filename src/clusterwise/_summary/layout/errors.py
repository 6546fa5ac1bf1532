"""The errors on held-out rows, as a section of the summary."""

import math
from collections.abc import Iterable
from dataclasses import replace
from itertools import permutations
from typing import Any

from clusterwise._core.words import count
from clusterwise._summary.blocks import Heading, Paragraph, Section, TableBlock, headed
from clusterwise._summary.words import MOST_LISTED, figure

_WIDTHS = (20, 9, 9, 8)  # so that the columns stand in the same place for every model


def error_section(summary: dict[str, Any]) -> Section:
    section: Section = []
    validation = summary.get("validation")
    if validation and "concordance" in validation:
        section += _censored_section(validation)
    elif validation:
        rows: list[tuple[str, ...]] = []
        for name, figures in _figures_by_target(summary):
            rows += [(name,)] * bool(name) + _error_rows(summary, figures)
        table = TableBlock(["", *_error_headings(validation)], rows, widths=_WIDTHS)
        section += [
            Heading(f"Error on {count(validation['n_rows'], 'held-out row')}", validation["scheme"]),
            table,
            Paragraph(_interval_sentences(summary) + _ranking_sentences(validation), "aside"),
        ]
        if "confusions" in validation:
            section += _confusions(validation["confusions"], summary.get("classes", summary["targets"]))
        for kind in ("new_entities", "later_dates"):
            if figures := validation.get(kind):
                title = f"Error on {kind.replace('_', ' ')}"
                section += [Heading(title, figures["scheme"]), replace(table, rows=_error_rows(summary, figures))]
    if "training" in summary and summary["n_clusters"] > 1:
        mse = summary["training"]["mse"]
        section += [
            Heading("Training fit, with each row's cluster chosen by its target", "not a prediction"),
            TableBlock(["", "RMSE", "MSE"], [["this model", figure(math.sqrt(mse)), figure(mse)]], widths=_WIDTHS[:3]),
        ]
    return section


def _censored_section(figures: dict[str, Any]) -> Section:
    """A squared error would be that against the censored values."""
    rows = [
        ("no inputs", figure(figures["null_log_likelihood"]), "0.500"),
        ("this model", figure(figures["log_likelihood"]), f"{figures['concordance']:.3f}"),
    ]
    heading = Heading(f"Fit to {count(figures['n_rows'], 'held-out row')}, with their censoring", figures["scheme"])
    return [heading, TableBlock(["", "log-likelihood a row", "concordance"], rows)]


def _confusions(shares: list[list[float]], labels: list[Any]) -> Section:
    """Of many labels, only the commonest mistakes."""
    heading = Heading("Confusions", "shares of those rows, by actual label and by predicted one")
    if len(labels) <= MOST_LISTED:
        rows = [[f"is {label}", *(f"{share:.1%}" for share in own)] for label, own in zip(labels, shares, strict=True)]
        return [heading, TableBlock(["", *(f"as {label}" for label in labels)], rows)]
    mistakes = [(shares[a][b], f"{labels[a]} as {labels[b]}") for a, b in permutations(range(len(labels)), 2)]
    rows = [[name, f"{share:.1%}"] for share, name in sorted(mistakes, reverse=True)[:MOST_LISTED] if share]
    return headed(heading, TableBlock(["", "share"], rows))


def _figures_by_target(summary: dict[str, Any]) -> list[tuple[str, dict[str, Any]]]:
    """Under no name where there is one target, or too many to list."""
    validation = summary["validation"]
    if "by_target" not in validation or len(summary["targets"]) > MOST_LISTED:
        return [("", validation)]
    figures = validation["by_target"].items()
    return [(name, {key: values[j] for key, values in figures}) for j, name in enumerate(summary["targets"])]


def _error_headings(figures: dict[str, Any]) -> list[str]:
    if "log_loss" in figures:
        return ["log loss", "AUC" if "auc" in figures else "accuracy", "explained"]
    return ["deviance", "RMSE", "explained"] if "deviance" in figures else ["RMSE", "MSE", "R²"]


def _error_rows(summary: dict[str, Any], figures: dict[str, Any]) -> list[tuple[str, ...]]:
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
    if "log_loss" in figures:
        share = figures[model + ("auc" if "auc" in figures else "accuracy")]
        return figure(figures[f"{model}log_loss"]), f"{share:.3f}", explained
    return figure(deviance), figure(math.sqrt(mse)), explained


def _explained(error: float, of_the_mean: float) -> str:
    return f"{1 - error / of_the_mean:.3f}" if error < 11 * of_the_mean else "-"


def _ranking_sentences(figures: dict[str, Any]) -> list[str]:
    """The lift and the balance, where they were measured."""
    if figures.get("lift") is None or figures["actual_over_expected"] is None:
        return []
    top = figures["calibration"][-1]["share"]
    return [
        f"Lift: the {top:.0%} with the highest predictions have {figures['lift']:.2f} times the mean.",
        f"Actual over expected: {figures['actual_over_expected']:.3f}.",
    ]


def _interval_sentences(summary: dict[str, Any]) -> list[str]:
    """The confidence intervals of the whole model's headline errors."""
    intervals = summary["validation"]["intervals"]
    shown: dict[str, Iterable[str]] = {}
    if measure := next((name for name in ("log_loss", "deviance") if name in intervals), None):
        shown[measure.replace("_", " ")] = map(figure, intervals[measure])
    elif "mse" in intervals and len(summary["targets"]) == 1:
        shown["RMSE"] = (figure(math.sqrt(end)) for end in intervals["mse"])
    if "auc" in intervals:
        shown["AUC"] = map("{:.3f}".format, intervals["auc"])
    ranges = [f"{name} {' to '.join(ends)}" for name, ends in shown.items()]
    return [f"95% interval for the last row: {'; '.join(ranges)}."] if ranges else []
