"""What the layouts share: how much to show, and the sections that several kinds of model have."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import Any

from clusterwise._core.words import count
from clusterwise._summary.blocks import (
    Block,
    Card,
    Details,
    Equation,
    Items,
    Paragraph,
    Picture,
    Section,
    TableBlock,
    Title,
    headed,
)
from clusterwise._summary.drivers import FEW_DRIVERS, leading_drivers
from clusterwise._summary.words import MOST_LISTED, figure, joined, noun

_MOST_CHARACTERS = 600_000  # of all the equations on a page
_LOOSE_RULE = 0.7


class Detail(IntEnum):
    """Each adds to the one before."""

    FEW_TERMS = 0
    OWN_TERMS = 1
    COMMON_TERMS = 2
    CURVES = 3
    HOUSEKEEPING = 4
    FACTORS = 5
    FULL = 6


@dataclass(frozen=True)
class View:
    """How much to show. A page has room for more than a terminal, and a report's page has pictures too.

    `effects` are the pictures of the default predictor's columns, and `story` those that show how its segments differ.
    The clusters differ most in the `parting_columns`. Three or more labels each have their pictures, `by_label`.
    """

    detail: Detail = Detail.FACTORS
    is_page: bool = False
    pictures: Sequence[Picture] = ()
    effects: Sequence[Picture] = ()
    story: Sequence[Picture] = ()
    parting_columns: Sequence[str] = ()
    by_label: Sequence[Sequence[Picture]] = ()

    @property
    def is_full(self) -> bool:
        return self.detail == Detail.FULL

    def on_page(self, *blocks: Block) -> Section:
        return list(blocks) if self.is_page else []

    def clusters(self, summary: dict[str, Any]) -> list[dict[str, Any]]:
        return list(summary["clusters"][: None if self.is_full or self.is_page else MOST_LISTED])


def sizes(summary: dict[str, Any]) -> str:
    return f"{count(summary['n_rows'], 'row')}, {summary['n_clusters']} {noun(summary, summary['n_clusters'])}"


def opening(summary: dict[str, Any], view: View) -> list[Section]:
    """The title and any alarms. A page goes on with the findings in words, and the caveats."""
    subject = f" of {summary.get('subject', summary['target'])}" if "target" in summary else ""
    sections: list[Section] = [
        [Title(summary["title"] + subject, sizes(summary)), *map(Paragraph, covariance_sentences(summary))],
        [Items(summary["alarms"], "Caution: ", "alarm")],
    ]
    if view.is_page:
        finding = Paragraph(findings(summary, view.parting_columns), "finding")
        story = Paragraph(summary["story"]["text"] if summary.get("story") else "", "finding")
        sections.append([finding, story, Items(caveats(summary), "Note: ", "caveats")])
    return sections


def closing_notes(summary: dict[str, Any], view: View) -> Section:
    """The notes that the opening has not given."""
    if view.is_page:
        return headed("For the record", Items(summary["housekeeping"], "Note: ", "aside"))
    hidden = [*summary["alarms"], *(summary["housekeeping"] if view.detail < Detail.HOUSEKEEPING else ())]
    return [Items([note for note in summary["notes"] if note not in hidden], "Note: ")]


def card(summary: dict[str, Any], cluster: dict[str, Any], blocks: Section, remark: str = "") -> Card:
    whole = ""
    if cluster["size"] != cluster["n_rows"]:
        whole = " of the exposure" if summary.get("exposure") else " of the weight"
    size = f"{count(cluster['n_rows'], 'row')} ({cluster['share']:.0%}{whole})"
    name = cluster.get("name") if summary["n_clusters"] > 1 else None
    return Card(cluster["cluster"], name, size, cluster["share"], blocks, remark, noun(summary))


def more_clusters(summary: dict[str, Any], view: View) -> list[str]:
    """A phrase for any that the view leaves out."""
    rest = summary["clusters"][len(view.clusters(summary)) :]
    share = sum(cluster["share"] for cluster in rest)
    return [f"{len(rest)} more {noun(summary, len(rest))} ({share:.0%} of rows)"] if rest else []


def rule_blocks(rule: dict[str, Any], view: View) -> Section:
    if view.is_full and "full_text" in rule:
        return [Equation(re.split(" (?=AND |OR )|(?<=,) ", rule["full_text"]), "IF")]
    levels = view.on_page(Details("Every level", [Paragraph(rule["full_text"])])) if "full_text" in rule else []
    return [Equation(re.split(" (?=AND |OR )", rule["text"]), "IF"), *levels]


def all_terms(equation: dict[str, Any]) -> list[str]:
    return re.split(r" (?=[+-] [0-9][0-9.e+-]* \* |\+ (?:own )?[a-z]+\()", equation["text"])


def first_terms(pieces: list[str], most: int) -> list[str]:
    if len(pieces) <= most + 2:
        return pieces
    return [*pieces[:most], f"+ {len(pieces) - most:,} more terms in the full summary"]


def every_term(summary: dict[str, Any], equations: list[dict[str, Any]], view: View, *more: Block) -> Section:
    """One cluster's equations in full, for a page that they would not make too large."""
    if sum(len(each["text"]) for each in equations) * summary["n_clusters"] >= _MOST_CHARACTERS:
        return []
    return view.on_page(Details("Every term", [*(Equation([each["text"]]) for each in equations), *more]))


def cluster_error(summary: dict[str, Any], cluster: dict[str, Any], view: View) -> Section:
    if cluster.get("unseen_mse") is None or "deviance" in (summary["validation"] or {}):
        return []
    rmse = figure(math.sqrt(cluster["unseen_mse"]))
    return view.on_page(Paragraph(f"The RMSE of its held-out rows is {rmse}.", "aside"))


def criteria(summary: dict[str, Any], keys: Sequence[str]) -> TableBlock:
    """The information criteria of each number of latent classes that was tried."""
    labels = {"log_likelihood": "log-lik.", "n_parameters": "df", "adjusted_bic": "adj. BIC", "entropy": "entropy"}
    tried = summary["selection"] if len(summary["selection"]) > 1 else [summary]
    keys = [key for key in ("log_likelihood", "n_parameters", *keys) if all(row.get(key) is not None for row in tried)]
    rows = []
    for row in tried:
        label = str(row["n_clusters"])
        if len(tried) > 1 and row["n_clusters"] == summary["n_clusters"]:
            label += " chosen"
        if not row["sound"]:
            label += " degenerate"
        rows.append([label, *(f"{row[key]:.2f}" if isinstance(row[key], float) else str(row[key]) for key in keys)])
    return TableBlock(["classes", *(labels.get(key, key.upper()) for key in keys)], rows)


def p_text(p_value: float) -> str:
    return f"{p_value:.2g}" if p_value > 1e-9 else "<1e-09"


def estimate_cells(row: dict[str, Any]) -> list[str]:
    """The estimate, its standard error and its p-value."""
    estimate = row["estimate"]
    error = row["std_error"]
    if not error:
        return [figure(estimate), "-", "-"]
    return [figure(estimate), figure(error), p_text(math.erfc(abs(estimate) / error / math.sqrt(2)))]


def findings(summary: dict[str, Any], drivers: Sequence[str]) -> list[str]:
    shares = [cluster["share"] for cluster in summary["clusters"]]
    rows = count(summary["n_rows"], "row")
    if len(shares) == 1:
        sentences = [f"One model describes all {rows}."]
    elif "tree" in summary:
        sentences = []  # the story follows in a paragraph of its own
    else:
        smallest = f"{min(shares):.1%}" if min(shares) < 0.01 else f"{min(shares):.0%}"
        whole = "the exposure" if summary.get("exposure") else "them"
        sentences = [
            f"The {rows} fall into {len(shares)} {noun(summary, 2)}, the largest with {max(shares):.0%} "
            f"of {whole} and the smallest with {smallest}."
        ]
        if "grid" in summary:
            sentences.append("Each has its own kind of curve, or its own coefficient function.")
        elif drivers and any(cluster["rule"]["helps"] for cluster in summary["clusters"]):
            sentences.append(f"They differ most in {joined(drivers)}.")
        elif "target" in summary:
            sentences.append("No single input sets them apart: they differ in how the target follows from them.")
    accuracy = _accuracy(summary) if summary.get("validation") else []
    if leading := [driver["column"] for driver in leading_drivers(summary, FEW_DRIVERS)]:
        sentences.append(f"The predictions depend most on {joined(leading)}.")
    return [*accuracy, *sentences, *summary["assurances"]]


def covariance_sentences(summary: dict[str, Any]) -> list[str]:
    """For a Bayesian clustering, alone or within CPLR."""
    if "covariance" not in summary:
        return []
    relation = "correlated" if summary["covariance"] == "full" else "independent"
    return [f"Covariance {summary['covariance']}: within a cluster, the numeric columns are taken as {relation}."]


def _accuracy(summary: dict[str, Any]) -> list[str]:
    validation = summary["validation"]
    figures = validation
    if "by_target" in validation:
        figures = {key: values[0] for key, values in validation["by_target"].items()}
    models = "", "equations_", "baseline_"
    if "auc" in figures:
        claim = "has an AUC of {}"
        own, readable, line = (f"{figures[f'{model}auc']:.3f}" for model in models)
    elif "accuracy" in figures:
        claim = "gets {} of the labels right"
        own, readable, line = (f"{figures.get(f'{model}accuracy', 0):.1%}" for model in models)
    elif "deviance" in figures:
        claim = "has a mean deviance of {}"
        own, readable, line = (figure(figures[f"{model}deviance"]) for model in models)
    else:
        claim = "is off by {} (root mean square)"
        own, readable, line = (figure(math.sqrt(figures.get(f"{model}mse") or 0)) for model in models)
    rows = f"On {count(validation['n_rows'], 'held-out row')}"
    if "tree" in summary and summary["correction"]:
        sentence = f"{rows}, the readable model shown here {claim.format(readable)}, and with its correction {own}."
    else:
        sentence = f"{rows}, the model {claim.format(own)}."
    sentences = [sentence, f"For one linear model that figure is {line}."]
    if figures.get("lift"):
        top = figures["calibration"][-1]["share"]
        sentences.append(f"The {top:.0%} that it ranked highest came to {figures['lift']:.1f} times the average.")
    if "deviance" not in figures and figures["mse"] < figures["variance"]:
        r2 = min(1 - figures["mse"] / figures["variance"], 0.999)
        sentences.append(f"The model explains {r2:.1%} of the variance.")
    return sentences


def caveats(summary: dict[str, Any]) -> list[str]:
    """The summary's caveats, and what holds for any model of this kind."""
    rules = [cluster["rule"] for cluster in summary["clusters"]]
    told_elsewhere = {*summary["alarms"], *summary["assurances"], *summary["housekeeping"]}
    points = [note for note in summary["notes"] if note not in told_elsewhere]
    loose = [
        str(k) for k, rule in enumerate(rules) if rule["helps"] and min(rule["precision"], rule["recall"]) < _LOOSE_RULE
    ]
    if loose:
        points.append(f"The rule is only a rough guide to {noun(summary, len(loose))} {', '.join(loose)}.")
    if "target" in summary and not summary.get("validation"):
        points.append("The error on held-out rows was not measured.")
    if "target" in summary:
        points.append(
            "The equations show what goes together in this table, not what causes what, and only within its range."
        )
    return points
