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
    Table,
    Title,
    headed,
)
from clusterwise._summary.layout.findings import caveats, covariance_sentences, findings
from clusterwise._summary.words import figure, noun

MOST_TERMS = 24
_MOST_CLUSTERS = 8
_MOST_CHARACTERS = 600_000  # of all the equations on a page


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
        return list(summary["clusters"][: None if self.is_full or self.is_page else _MOST_CLUSTERS])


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
    return view.on_page(Paragraph(f"Unseen rows sent here are missed by {rmse}.", "aside"))


def criteria(summary: dict[str, Any], keys: Sequence[str]) -> Table:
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
    return Table(["classes", *(labels.get(key, key.upper()) for key in keys)], rows)


def p_text(p_value: float) -> str:
    return f"{p_value:.2g}" if p_value > 1e-9 else "<1e-09"


def estimate_cells(row: dict[str, Any]) -> list[str]:
    """The estimate, its standard error and its p-value."""
    estimate = row["estimate"]
    error = row["std_error"]
    p_value = math.erfc(abs(estimate) / error / math.sqrt(2)) if error else None
    return [
        figure(estimate),
        *(["-", "-"] if p_value is None else [figure(error), p_text(p_value)]),
    ]
