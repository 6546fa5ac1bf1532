"""The layout for a latent class analysis, whose classes have no inputs."""

from typing import Any

from clusterwise._core.words import count
from clusterwise._summary.blocks import Items, Paragraph, Pictures, Section, TableBlock, Title, headed
from clusterwise._summary.layout.shared import View, criteria, estimate_cells, sizes
from clusterwise._summary.words import MOST_LISTED, figure

_LARGE_RESIDUAL = 3.84  # the 5% point of chi-squared with one degree of freedom, the usual rule of thumb


def items_layout(summary: dict[str, Any], view: View) -> list[Section]:
    n_items = len({row["item"] for row in summary["items"]})
    title = Title(f"{summary['title']} of {count(n_items, 'item')}", sizes(summary))
    tables = [
        headed("Fit", criteria(summary, ["aic", "bic", "adjusted_bic", "icl", "cv", "entropy"])),
        _profiles(summary),
        _membership(summary),
        _classification(summary),
        _residuals(summary, view.is_full),
    ]
    if not view.is_page:
        return [[title], *tables, list(map(Paragraph, _fit_sentences(summary))), [Items(summary["notes"], "Note: ")]]
    finding = Paragraph(_fit_sentences(summary) + summary["assurances"], "finding")
    caveats = Items([note for note in summary["notes"] if note not in summary["assurances"]], "Note: ", "caveats")
    return [[title, finding, caveats], headed("In pictures", Pictures(view.pictures)), *tables]


def _fit_sentences(summary: dict[str, Any]) -> list[str]:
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


def _with_error(row: dict[str, Any], is_share: bool) -> str:
    written = "{:.3f}".format if is_share else figure
    return f"{written(row['estimate'])} ({'-' if row['std_error'] is None else written(row['std_error'])})"


def _profiles(summary: dict[str, Any]) -> Section:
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
    names = [", ".join(filter(None, [f"class {k['cluster']}", k.get("known_as")])) for k in summary["clusters"]]
    return headed("What each class answers, with standard errors", TableBlock(["", *names], rows))


def _membership(summary: dict[str, Any]) -> Section:
    rows = [
        [f"class {row['cluster']}: {row['term']}", *estimate_cells(row)]
        for row in summary["estimates"]
        if row["equation"] == "membership"
    ]
    return headed("Who is in which: the log odds to class 0", TableBlock(["", "estimate", "std. error", "p"], rows))


def _classification(summary: dict[str, Any]) -> Section:
    rows = []
    if summary["n_clusters"] > 1:
        for k, assigned in enumerate(summary["classification"] or ()):
            rows.append([f"class {k}", *(f"{each / (sum(assigned) or 1):.3f}" for each in assigned)])
    headings = [f"to {k}" for k in range(summary["n_clusters"])]
    return headed("Where the members of each class are assigned", TableBlock(["", *headings], rows))


def _residuals(summary: dict[str, Any], full: bool) -> Section:
    pairs = summary["bivariate_residuals"][: None if full else MOST_LISTED]
    rows = [[f"{pair['item']} and {pair['other_item']}", f"{pair['residual']:.2f}"] for pair in pairs]
    return headed("Bivariate residuals, the largest first", TableBlock(["", "X² / df"], rows))
