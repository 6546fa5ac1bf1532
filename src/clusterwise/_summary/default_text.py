"""The default predictor's summary as text, in the reader's order: how good, what matters, where it differs, and how."""

import re
from enum import IntEnum
from typing import Any

from clusterwise._core.words import count
from clusterwise._summary import drivers, readable
from clusterwise._summary.text import cluster_heading, error_lines, heading, note_lines, printable, rule_lines, wrap
from clusterwise._summary.words import joined, percent

_MOST_LINES = 60  # a screen, or a printed page
_MOST_CLUSTERS = 8
_MOST_TERMS = 24
_FEW_TERMS = 4
_INDENT = " " * 7


class _Detail(IntEnum):
    """Each adds to the one before."""

    FEW_TERMS = 0
    OWN_TERMS = 1
    COMMON_TERMS = 2
    HOUSEKEEPING = 3
    CURVES = 4
    FACTORS = 5
    FULL = 6


def render_default_text(summary: dict[str, Any], full: bool, width: int) -> str:
    """Unless `full`, with as much detail as fits on a page."""
    for detail in [_Detail.FULL] if full else reversed(list(_Detail)[:-1]):
        text = "\n\n".join("\n".join(lines) for lines in _sections(summary, detail, width) if lines)
        if text.count("\n") < _MOST_LINES:
            break
    return printable(text)


def _sections(summary: dict[str, Any], detail: _Detail, width: int) -> list[list[str]]:
    full = detail == _Detail.FULL
    clusters = summary["clusters"][: None if full else _MOST_CLUSTERS]
    hidden = [*summary["alarms"], *(summary["housekeeping"] if detail < _Detail.HOUSEKEEPING else ())]
    notes = note_lines([note for note in summary["notes"] if note not in hidden], width)
    return [
        heading(summary),
        note_lines(summary["alarms"], width, "Caution: "),
        error_lines(summary, width),
        _drivers(summary, full, width),
        _differences(summary, full, width),
        *(_cluster(summary, cluster, detail, width) for cluster in clusters),
        _shared(summary, detail, width),
        notes + _left_out(summary, detail, len(clusters), width),
    ]


def _drivers(summary: dict[str, Any], full: bool, width: int) -> list[str]:
    shown = summary["drivers"] if full else drivers.leading_drivers(summary)
    lines = [
        line for each in shown for line in wrap(f"{percent(each['importance']):>6}  ", each["text"].split(" "), width)
    ]
    return ["What matters most (its share of what moves the predictions)", *lines] if lines else []


def _differences(summary: dict[str, Any], full: bool, width: int) -> list[str]:
    rows = drivers.differences(summary, full)
    if not rows:
        return []
    rows.insert(0, ["", *(f"cluster {cluster['cluster']}" for cluster in summary["clusters"])])
    sizes = [max(map(len, cells)) for cells in zip(*rows, strict=True)]
    lines = [f"Where the effect on {drivers.effect_of(summary)} differs"]
    if sum(sizes) + 2 * len(sizes) > width:
        for label, *cells in rows[1:]:
            pieces = [f"{cell} in {k}" for k, cell in enumerate(cells) if cell != "-"]
            lines += wrap("  ", readable.listed(f"{label}, by cluster:", pieces), width, "    ")
        return lines
    for label, *cells in rows:
        lines.append("  ".join(["", label.ljust(sizes[0]), *map(str.rjust, cells, sizes[1:])]))
    return lines


def _cluster(summary: dict[str, Any], cluster: dict[str, Any], detail: _Detail, width: int) -> list[str]:
    full = detail == _Detail.FULL
    equation = cluster["equation"]
    is_one_of_several = summary["n_clusters"] > 1
    lines = wrap("", cluster_heading(summary, cluster).split(" "), width)
    if full:
        pieces = re.split(r" (?=[+-] [0-9][0-9.e+-]* \* |\+ [a-z]+\()", equation["text"])
    elif is_one_of_several:
        pieces = _cut(summary["own_pieces"][cluster["cluster"]], detail) + ["+ common terms"] * bool(
            summary["common_pieces"]
        )
    else:
        pieces = _cut(equation["pieces"], detail)
    if is_one_of_several:
        lines += rule_lines(cluster["rule"], full, width)
    lines += wrap("  THEN " if is_one_of_several else _INDENT, pieces, width)
    remarks = [readable.segment_facts(summary, cluster)]
    if detail >= _Detail.FACTORS:
        remarks.append(readable.factor_pieces(summary, cluster, None if full else _MOST_TERMS))
    if full and "standard_errors" in equation:
        errors = {"intercept": equation["intercept_error"], **equation["standard_errors"]}
        pieces = [f"{term} {error:.3g}" for term, error in errors.items()]
        remarks.append(readable.listed("Standard errors, conditional on the segments:", pieces))
    return lines + [line for pieces in remarks if pieces for line in wrap(_INDENT, pieces, width)]


def _cut(pieces: list[str], detail: _Detail) -> list[str]:
    most = _FEW_TERMS if detail == _Detail.FEW_TERMS else _MOST_TERMS
    if len(pieces) <= most + 2:
        return pieces
    return [*pieces[:most], f"+ {len(pieces) - most:,} more terms in the full summary"]


def _shared(summary: dict[str, Any], detail: _Detail, width: int) -> list[str]:
    full = detail == _Detail.FULL
    lines = []
    if _Detail.COMMON_TERMS <= detail < _Detail.FULL and summary["n_clusters"] > 1 and summary["common_pieces"]:
        lines += wrap("", ["Common terms:", *_cut(summary["common_pieces"], detail)], width)
    if detail >= _Detail.CURVES:
        for title, entries in readable.shared_parts(summary, full).items():
            lines += wrap("", f"{title}:".split(" "), width)
            lines += [line for pieces in entries for line in wrap("  ", pieces, width, "    ")]
    if sentence := readable.stability_sentence(summary):
        lines += wrap("", sentence.split(" "), width)
    return lines


def _left_out(summary: dict[str, Any], detail: _Detail, n_shown: int, width: int) -> list[str]:
    parts = []
    if rest := summary["clusters"][n_shown:]:
        parts.append(f"{count(len(rest), 'more cluster')} ({sum(each['share'] for each in rest):.0%} of rows)")
    if detail < _Detail.COMMON_TERMS and summary["n_clusters"] > 1 and summary["common_pieces"]:
        parts.append("the common terms")
    if detail < _Detail.CURVES and readable.shared_effects(summary):
        parts.append("the curves")
    if detail < _Detail.CURVES and summary["interactions"]:
        parts.append(count(len(summary["interactions"]), "interaction"))
    if detail < _Detail.HOUSEKEEPING and summary["housekeeping"]:
        parts.append(count(len(summary["housekeeping"]), "more note"))
    return wrap("", f"The full summary (--full) has {joined(parts)}.".split(" "), width) if parts else []
