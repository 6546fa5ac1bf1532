"""A summary as text for a terminal."""

import math
import re
from collections.abc import Iterable
from typing import Any

from clusterwise._core.words import count
from clusterwise._summary.equations import equations_of
from clusterwise._summary.errors import (
    error_headings,
    error_rows,
    figures_by_target,
    interval_sentences,
    novel_errors,
    ranking_sentences,
)
from clusterwise._summary.findings import covariance_sentences
from clusterwise._summary.words import figure

_MOST_CLUSTERS = 8
_MOST_TERMS = 24
_MOST_TARGETS = 4
_INDENT = " " * 7


def render_text(summary: dict[str, Any], full: bool, width: int) -> str:
    clusters = summary["clusters"]
    shown = clusters if full else clusters[:_MOST_CLUSTERS]
    sections = [
        heading(summary),
        note_lines(summary["alarms"], width, "Caution: "),
        error_lines(summary, width),
        _criteria(summary),
    ]
    sections += [_cluster(summary, cluster, full, width) for cluster in shown]
    if len(shown) < len(clusters):
        share = sum(cluster["share"] for cluster in clusters[len(shown) :])
        sections.append(
            [f"The full summary has {count(len(clusters) - len(shown), 'more cluster')} ({share:.0%} of rows)."]
        )
    sections.append(_estimates(summary, full))
    sections.append(_wald_tests(summary) if full else [])
    sections.append(note_lines([note for note in summary["notes"] if note not in summary["alarms"]], width))
    return printable("\n\n".join("\n".join(lines) for lines in sections if lines))


def note_lines(notes: list[str], width: int, label: str = "Note: ") -> list[str]:
    return [line for note in notes for line in wrap(label, note.split(" "), width)]


def printable(text: str) -> str:
    """A cell must not be able to send commands to the terminal."""
    return re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", lambda match: repr(match[0])[1:-1], text)


def heading(summary: dict[str, Any]) -> list[str]:
    subject = f" of {summary.get('subject', summary['target'])}" if "target" in summary else ""
    sizes = f"{count(summary['n_rows'], 'row')}, {count(summary['n_clusters'], 'cluster')}"
    return [f"{summary['title']}{subject}: {sizes}", *covariance_sentences(summary)]


def error_lines(summary: dict[str, Any], width: int) -> list[str]:
    validation = summary.get("validation")
    training = _training_fit(summary, width)
    if not validation:
        return training
    heading = f"Error on {count(validation['n_rows'], 'unseen row')} ({validation['scheme']})"
    lines = [*wrap("", heading.split(" "), width), _error_line("", *error_headings(validation))]
    for name, figures in figures_by_target(summary):
        if name:
            lines.append(f" {name}")
        lines += [_error_line(*row) for row in error_rows(summary, figures)]
    if sentences := interval_sentences(summary) + ranking_sentences(validation):
        lines += wrap("  ", sentences, width)
    for title, figures in novel_errors(summary):
        lines += wrap("", f"{title} ({figures['scheme']})".split(" "), width)
        lines += [_error_line(*row) for row in error_rows(summary, figures)]
    return lines + training


def _error_line(label: str, first: str, second: str, third: str) -> str:
    return f"  {label:<20}{first:>11}{second:>11}{third:>10}"


def _training_fit(summary: dict[str, Any], width: int) -> list[str]:
    if "training" not in summary or summary["n_clusters"] == 1:
        return []
    mse = summary["training"]["mse"]
    heading = "Training fit, with each row's cluster chosen by its target (not a prediction)"
    return [
        *wrap("", heading.split(" "), width),
        f"  {'this model':<20}{figure(math.sqrt(mse)):>11}{figure(mse):>11}",
    ]


def _criteria(summary: dict[str, Any]) -> list[str]:
    if "log_likelihood" not in summary:
        return []
    columns = {
        "n_clusters": "classes",
        "log_likelihood": "log-lik.",
        "n_parameters": "df",
        "aic": "AIC",
        "bic": "BIC",
        "icl": "ICL",
        "cv": "CV",
    }
    table = summary["selection"] if len(summary["selection"]) > 1 else [summary]
    columns = {key: label for key, label in columns.items() if table[0].get(key) is not None}
    lines = [f"Family {summary['family']}, relative entropy {summary['entropy']:.2f}", _cells(columns.values())]
    for row in table:
        line = _cells(f"{row[key]:.2f}" if isinstance(row[key], float) else row[key] for key in columns)
        if len(table) > 1 and row["n_clusters"] == summary["n_clusters"]:
            line += " chosen"
        if not row["sound"]:
            line += " degenerate"
        lines.append(line)
    return lines


def _estimates(summary: dict[str, Any], full: bool) -> list[str]:
    """In short, only those that no equation above shows."""
    rows = [row for row in summary.get("estimates", ()) if full or row["equation"] == "membership"]
    lines = [_cells(["cluster", "estimate", "std. error", "p"]) + "  term"] if rows else []
    for row in rows:
        cells = _cells(["all" if row["cluster"] is None else row["cluster"], *estimate_cells(row)])
        lines.append(f"{cells}  {row['term']} in {row['equation'].replace('membership', 'the log odds to cluster 0')}")
    for row in summary.get("parameter_estimates", ()) if full else ():
        lines.append(f"{_cells([row['cluster'], *estimate_cells(row)[:2], '-'])}  {row['term']}")
    return lines


def _wald_tests(summary: dict[str, Any]) -> list[str]:
    tests = summary.get("wald_tests", ())
    lines = ["Wald tests that a coefficient is the same in all clusters", _cells(["statistic", "df", "p"]) + "  term"]
    lines += [
        f"{_cells([figure(test['statistic']), test['df'], _p_text(test['p_value'])])}  {test['term']}" for test in tests
    ]
    return lines if tests else []


def _p_text(p_value: float) -> str:
    return f"{p_value:.2g}" if p_value > 1e-9 else "<1e-09"


def estimate_cells(row: dict[str, Any]) -> list[str]:
    """The estimate, its standard error and its p-value."""
    estimate = row["estimate"]
    error = row["std_error"]
    p_value = math.erfc(abs(estimate) / error / math.sqrt(2)) if error else None
    return [
        figure(estimate),
        *(["-", "-"] if p_value is None else [figure(error), _p_text(p_value)]),
    ]


def _cells(values: Iterable[object]) -> str:
    return "".join(f" {value:>10}" for value in values)


def cluster_heading(summary: dict[str, Any], cluster: dict[str, Any]) -> str:
    name = f", {cluster['name']}" if summary["n_clusters"] > 1 and "name" in cluster else ""
    whole = ""
    if cluster["size"] != cluster["n_rows"]:
        whole = " of the exposure" if summary.get("exposure") else " of the weight"
    return f"Cluster {cluster['cluster']}{name}: {count(cluster['n_rows'], 'row')} ({cluster['share']:.0%}{whole})"


def rule_lines(rule: dict[str, Any], full: bool, width: int) -> list[str]:
    if full and "full_text" in rule:
        return wrap("  IF   ", re.split(" (?=AND |OR )|(?<=,) ", rule["full_text"]), width)
    return wrap("  IF   ", re.split(" (?=AND |OR )", rule["text"]), width)


def _cluster(summary: dict[str, Any], cluster: dict[str, Any], full: bool, width: int) -> list[str]:
    rule = cluster["rule"]
    has_rule = summary["n_clusters"] > 1
    title = cluster_heading(summary, cluster)
    if has_rule and not rule["helps"]:
        title += ". No simple rule on the inputs picks them out"
        has_rule = False
    if has_rule and not rule.get("exact"):
        title += f". The rule finds {rule['recall']:.0%} of them, and {rule['precision']:.0%} of its picks are right"
    lines = wrap("", title.split(" "), width)
    if has_rule:
        lines += rule_lines(rule, full, width)
    for position, pieces in enumerate(consequences(cluster, full)):
        lines += wrap("  THEN " if has_rule and not position else _INDENT, pieces, width)
    return lines + [line for pieces in cluster_facts(cluster, full) for line in wrap(_INDENT, pieces, width)]


def cluster_facts(cluster: dict[str, Any], full: bool) -> list[list[str]]:
    """The pieces of each line on what only some methods know of a cluster."""

    def strongest(values: dict[str, float]) -> list[tuple[str, float]]:
        return sorted(values.items(), key=lambda item: -abs(item[1]))[: None if full else 5]

    lines = []
    if "weight" in cluster:
        figures = {"weight": cluster["weight"], **cluster["parameters"], "mean posterior": cluster["mean_posterior"]}
        facts = [f"{name} {value:.4g};" for name, value in figures.items()] + [
            f"separation {cluster['separation']:.2f}"
        ]
        lines.append([f"known as {cluster['known_as']};", *facts] if "known_as" in cluster else facts)
    for kind in ("block", "variable") if "block_importance" in cluster else ():
        lines.append(
            [
                f"{kind} importance:",
                *(f"{name} {share:.0%}" for name, share in strongest(cluster[f"{kind}_importance"])),
            ]
        )
    if "centre_r2" in cluster:
        lines.append(
            [f"training R² {cluster['centre_r2']:.2f} for centres and {cluster['range_r2']:.2f} for half-ranges"]
        )
    for number, axis in enumerate(cluster.get("axes", ())):
        loadings = [f"{value:+.2f} {name}" for name, value in strongest(axis["loadings"])]
        lines.append([f"axis {number} ({axis['share']:.0%} of its variance):", *loadings])
    if round(cluster.get("divergence", 0), 2):  # a lone cluster differs from the whole in nothing
        influences = [f"{name} ({value:.2f})" for name, value in strongest(cluster["influence"])]
        lines.append([f"divergence {cluster['divergence']:.2f}, most from", *influences])
    return lines


def consequences(cluster: dict[str, Any], full: bool, most: int = _MOST_TERMS) -> list[list[str]]:
    """The pieces of each line after THEN."""
    equations = equations_of(cluster)
    if not equations:
        return [[f"a {cluster['model']} predicts"]] if "model" in cluster else []
    lines = []
    for equation in equations if full else equations[:_MOST_TARGETS]:
        pieces = (
            re.split(r" (?=[+-] [0-9][0-9.e+-]* \* |\+ [a-z]+\()", equation["text"]) if full else equation["pieces"]
        )
        if not full and len(pieces) > most + 2:
            pieces = [*pieces[:most], f"+ {len(pieces) - most:,} more terms in the full summary"]
        lines.append([*pieces, "+ smoother"] if "smoother" in cluster else pieces)
    if len(lines) < len(equations):
        lines.append([f"and {count(len(equations) - len(lines), 'more target')} in the full summary"])
    if "n_components" in cluster:
        lines.append([f"({cluster['model']} with {count(cluster['n_components'], 'component')})"])
    return lines


def wrap(label: str, pieces: list[str], width: int, indent: str = "  ") -> list[str]:
    """Fill lines with whole pieces, so that no term or condition is broken."""
    lines = [label + pieces[0]]
    for piece in pieces[1:]:
        if len(lines[-1]) + 1 + len(piece) > width:
            lines.append(" " * max(len(label), len(indent)) + piece)
        else:
            lines[-1] += f" {piece}"
    return lines
