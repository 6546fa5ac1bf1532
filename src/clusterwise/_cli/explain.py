"""clusterwise explain."""

import math
import re
import textwrap
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import clusterwise
from clusterwise import InputError
from clusterwise._cli.console import about, progress
from clusterwise._cli.options import Reading, SavedModel, model_inputs, noting

if TYPE_CHECKING:
    from clusterwise import Explanation
    from clusterwise.files import Table

_WIDTH = 100


def explain(model: SavedModel, data: Path, /, *, row: int, most: int = 6, reading: Reading = Reading()) -> None:
    """Say in words why one row gets its prediction, or its likeliest label.

    Parameters
    ----------
    data
        A table with the model's input columns.
    row
        The row's number, where the first row below the header is 1.
    most
        The largest number of columns to list.
    """
    if row < 1 or most < 1:
        raise InputError("--row and --most must be 1 or more; the first row below the header is 1.")
    estimator = clusterwise.load(model)
    summary = estimator.summary()
    if len(summary.get("targets", ())) != 1:
        raise InputError(f"{model} does not predict one target, so there is no one prediction to explain.")
    with progress(), about(data):
        table, position = _piece_with(row, reading.tables(data, estimator.metadata_))
        with noting(table):
            X = model_inputs(table, summary["columns"]).iloc[[position]]
        multiplies = summary["method"] == "auto" and summary["link"] == "log"
        label = int(estimator.predict_proba(X).argmax()) if "labels" in summary else 0
        parts = estimator.explain(X, scale="link") if multiplies else estimator.explain(X, label)
        if "labels" in summary:
            summary["subject"] = summary["labels"][label]["subject"]
        cells = replace(table, cells=table.cells.iloc[[position]])
        values = {name: _cell(cells, name) for name in parts.contributions}
    for line in _lines(summary, parts, values, row, most, multiplies):
        printable = "".join(each if each.isprintable() else " " for each in line)
        print(textwrap.fill(printable, _WIDTH, subsequent_indent="    "))


def _piece_with(row: int, tables: Iterable["Table"]) -> tuple["Table", int]:
    n_before = 0
    for table in tables:
        if row <= n_before + len(table.cells):
            return table, row - 1 - n_before
        n_before += len(table.cells)
    raise InputError(f"There is no row {row:,}; the table has {n_before:,}.")


def _cell(table: "Table", name: str) -> str:
    """A cell's value for display, with numbers rounded. A term that a formula derives has no cell."""
    if not table.has(name):
        return "not average"
    name = table.find(name)
    if table.gaps(name)[0]:
        return "missing"
    text = str(table.cells[name].iloc[0]).removesuffix(" 00:00:00")
    return f"{float(text):.10g}" if re.fullmatch(r"-?\d{1,10}\.(0|\d{10,})", text) else text


def _lines(
    summary: dict[str, Any], parts: "Explanation", values: dict[str, str], row: int, most: int, multiplies: bool
) -> list[str]:
    is_probability = "classes" in summary

    def amount(value: float) -> str:
        return f"{value:.1%}" if is_probability else _number(math.exp(value) if multiplies else value)

    def change(value: float) -> str:
        if multiplies:
            return f"multiplies it by {math.exp(value):.3g}"
        size = f"{abs(100 * value):.1f} percentage points" if is_probability else _number(abs(value))
        return f"{'raises' if value > 0 else 'lowers'} it by {size}"

    subject = summary.get("subject", summary["target"])
    subject = f"chance of {subject}" if is_probability else f"prediction of {subject}"
    lines = [f"For row {row:,}, the {subject} is {amount(parts.prediction[0])}."]
    cluster = summary["clusters"][int(parts.memberships[0].argmax())]
    if summary["n_clusters"] > 1 and cluster["rule"].get("exact"):
        name, rule = cluster["name"], cluster["rule"]["text"]
        lines.append(f'It belongs to the segment "{name}"' + ("." if name == rule else f", whose rule is: {rule}."))
    elif summary["n_clusters"] > 1:
        noun = "class" if summary["method"] == "latent" else "cluster"
        lines.append(f"It most likely belongs to {noun} {cluster['cluster']} ({parts.memberships[0].max():.0%}).")
    lines.append(f"The baseline, for an average row, is {amount(parts.baseline[0])}.")
    contributions = parts.contributions.iloc[0]
    negligible = 1e-3 * contributions.abs().max()
    ranked = contributions[contributions.abs() > negligible].sort_values(key=abs, ascending=False)
    lines += [f"  {name} is {values[name]}, which {change(value)}." for name, value in ranked[:most].items()]
    if len(ranked) > most:
        lines.append(f"  Everything else in the row, taken together, {change(ranked[most:].sum())}.")
    if abs(parts.correction[0]) > max(negligible, 1e-9 * abs(parts.prediction[0])):
        lines.append(f"  The correction, with any bounds, {change(parts.correction[0])}.")
    return lines


def _number(value: float) -> str:
    return f"{value:,.0f}" if 1000 <= abs(value) < 1e15 else f"{value:.4g}"
