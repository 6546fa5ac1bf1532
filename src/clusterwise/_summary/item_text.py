"""A latent class analysis, whose classes have no inputs, as tables and as text."""

from typing import Any, NamedTuple

from clusterwise._core.words import count
from clusterwise._summary.text import estimate_cells, note_lines, printable, wrap
from clusterwise._summary.words import figure

_MOST_PAIRS = 5
_LARGE_RESIDUAL = 3.84  # the 5% point of chi-squared with one degree of freedom, the usual rule of thumb
_LONGEST_LABEL = 40


class Table(NamedTuple):
    """The first cell of each row is its label."""

    title: str
    headings: list[str]
    rows: list[list[str]]


def heading(summary: dict[str, Any]) -> str:
    n_items = len({row["item"] for row in summary["items"]})
    classes = "1 class" if summary["n_clusters"] == 1 else f"{summary['n_clusters']} classes"
    return f"{summary['title']} of {count(n_items, 'item')}: {count(summary['n_rows'], 'row')}, {classes}"


def tables(summary: dict[str, Any], full: bool) -> list[Table]:
    found = [_criteria(summary), _profiles(summary), _membership(summary), _classification(summary)]
    return [table for table in [*found, _residuals(summary, full)] if table.rows]


def fit_sentences(summary: dict[str, Any]) -> list[str]:
    sentences = []
    if summary["n_clusters"] > 1 and summary["n_starts"]:
        sentences.append(
            f"Of {count(summary['n_starts'], 'start')}, {summary['n_finished']} ran to the end, and "
            f"{summary['n_at_best']} of those reached the best likelihood."
        )
    if summary["g2"] is not None and summary["g2_df"] > 0:
        test = "; the table is too sparse to test that"
        if summary["g2_p_value"] is not None:
            test = f" (p = {summary['g2_p_value']:.2g})"
        sentences.append(f"G² is {summary['g2']:,.1f} on {count(summary['g2_df'], 'degree')} of freedom{test}.")
    if residuals := [pair["residual"] for pair in summary["bivariate_residuals"]]:
        n_large = sum(residual > _LARGE_RESIDUAL for residual in residuals)
        sentences.append(
            f"In {n_large or 'none'} of {count(len(residuals), 'pair')}, the items go together beyond the classes, "
            f"by a bivariate residual above {_LARGE_RESIDUAL}."
        )
    return sentences


def _criteria(summary: dict[str, Any]) -> Table:
    columns = {
        "log_likelihood": "log-lik.",
        "n_parameters": "df",
        "aic": "AIC",
        "bic": "BIC",
        "adjusted_bic": "adj. BIC",
        "icl": "ICL",
        "cv": "CV",
        "entropy": "entropy",
    }
    tried = summary["selection"] if len(summary["selection"]) > 1 else [summary]
    columns = {key: label for key, label in columns.items() if all(row.get(key) is not None for row in tried)}
    rows = []
    for row in tried:
        label = str(row["n_clusters"])
        if len(tried) > 1 and row["n_clusters"] == summary["n_clusters"]:
            label += " chosen"
        if not row["sound"]:
            label += " degenerate"
        rows.append([label, *(f"{row[key]:.2f}" if isinstance(row[key], float) else str(row[key]) for key in columns)])
    return Table("Fit", ["classes", *columns.values()], rows)


def _with_error(row: dict[str, Any], is_share: bool) -> str:
    written = "{:.3f}".format if is_share else figure
    return f"{written(row['estimate'])} ({'-' if row['std_error'] is None else written(row['std_error'])})"


def _class_headings(summary: dict[str, Any]) -> list[str]:
    return [
        f"class {each['cluster']}" + (f", {each['known_as']}" if "known_as" in each else "")
        for each in summary["clusters"]
    ]


def _profiles(summary: dict[str, Any]) -> Table:
    """An item of two levels shows only the later one."""
    by_item: dict[str, dict[str | None, list[str]]] = {}
    for row in summary["items"]:
        cells = by_item.setdefault(row["item"], {}).setdefault(row["level"], [])
        cells.append(_with_error(row, is_share=row["level"] is not None))
    by_parameter: dict[str, list[str]] = {}
    for row in summary["parameter_estimates"]:
        if not row["term"].startswith("threshold"):  # the probabilities say the same
            by_parameter.setdefault(row["term"], []).append(_with_error(row, is_share=row["term"] == "weight"))
    rows = [["class weight", *by_parameter.pop("weight")]]
    for item, by_level in by_item.items():
        for level, cells in list(by_level.items())[1 if len(by_level) == 2 else 0 :]:
            rows.append([f"mean of {item}" if level is None else f"{item} = {level}", *cells])
    rows += [[name, *cells] for name, cells in by_parameter.items()]
    return Table("What each class answers, with standard errors", ["", *_class_headings(summary)], rows)


def _membership(summary: dict[str, Any]) -> Table:
    rows = [
        [f"class {row['cluster']}: {row['term']}", *estimate_cells(row)]
        for row in summary["estimates"]
        if row["equation"] == "membership"
    ]
    return Table("Who is in which: the log odds to class 0", ["", "estimate", "std. error", "p"], rows)


def _classification(summary: dict[str, Any]) -> Table:
    rows = []
    if summary["n_clusters"] > 1:
        for k, assigned in enumerate(summary["classification"] or ()):
            rows.append([f"class {k}", *(f"{each / (sum(assigned) or 1):.3f}" for each in assigned)])
    headings = [f"to {k}" for k in range(summary["n_clusters"])]
    return Table("Where the members of each class are assigned", ["", *headings], rows)


def _residuals(summary: dict[str, Any], full: bool) -> Table:
    pairs = summary["bivariate_residuals"][: None if full else _MOST_PAIRS]
    rows = [[f"{pair['item']} and {pair['other_item']}", f"{pair['residual']:.2f}"] for pair in pairs]
    return Table("Bivariate residuals, the largest first", ["", "X² / df"], rows)


def _lines(table: Table, width: int) -> list[str]:
    """Columns that do not fit the width go on below."""
    labels, *columns = zip(table.headings, *table.rows, strict=True)
    label_width = min(max(map(len, labels)), _LONGEST_LABEL)
    columns = [tuple(cell.rjust(max(map(len, column))) for cell in column) for column in columns]
    per_block = max((width - label_width - 2) // (max(len(column[0]) for column in columns) + 2), 1)
    if sum(len(column[0]) + 2 for column in columns) + label_width + 2 <= width:
        per_block = len(columns)
    lines = [table.title]
    for start in range(0, len(columns), per_block):
        for label, *cells in zip(labels, *columns[start : start + per_block], strict=True):
            lines.append("  ".join(["", label.ljust(label_width), *cells]))
    return lines


def render_item_text(summary: dict[str, Any], full: bool, width: int) -> str:
    sections = [[heading(summary)], *(_lines(table, width) for table in tables(summary, full))]
    sections.append([line for sentence in fit_sentences(summary) for line in wrap("", sentence.split(" "), width)])
    sections.append(note_lines(summary["notes"], width))
    return printable("\n\n".join("\n".join(lines) for lines in sections if lines))
