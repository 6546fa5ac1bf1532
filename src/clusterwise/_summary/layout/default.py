"""The layout for the default predictor, in the reader's order: how good, what matters, where it differs, and how."""

from typing import Any

from clusterwise._core.words import count
from clusterwise._summary import drivers, readable
from clusterwise._summary.blocks import (
    Card,
    Cards,
    Details,
    Equation,
    Heading,
    Paragraph,
    Pictures,
    Section,
    Shares,
    Table,
    TreeDiagram,
    headed,
)
from clusterwise._summary.layout import shared
from clusterwise._summary.layout.errors import error_section
from clusterwise._summary.layout.shared import MOST_TERMS, Detail, View
from clusterwise._summary.words import joined

_FEW_TERMS = 4
_MOST_ON_PAGE = 12  # of the columns that matter, and of the effects that differ


def default_layout(summary: dict[str, Any], view: View) -> list[Section]:
    """A page opens with the error in words, so its table comes last, beside the pictures of it."""
    model: list[Section] = [
        _drivers(summary, view),
        _differences(summary, view),
        view.on_page(Heading("The equation")) if summary["n_clusters"] == 1 else [],
        [Cards([_card(summary, cluster, view) for cluster in view.clusters(summary)])],
        _equations(summary, view),
    ]
    errors: Section = [*error_section(summary), Pictures(view.pictures)]
    body: list[Section] = [*model, errors] if view.is_page else [errors, *model]
    return [*shared.opening(summary, view), *body, shared.closing_notes(summary, view) + _left_out(summary, view)]


def _drivers(summary: dict[str, Any], view: View) -> Section:
    shown = summary["drivers"] if view.is_full else drivers.leading_drivers(summary)
    if view.is_page:
        shown = drivers.leading_drivers(summary, _MOST_ON_PAGE)
    of_bars = (
        "A bar is for a column and any that cannot change without it. Each change is tried on the training rows, with "
        "their other columns left as they are, unless the sentence names some."
    )
    of_pictures = (
        "Each picture has a column's whole effect, against the average row. Bands and bars are 95% intervals, given "
        "the model's terms. Grey columns show where the rows are."
    )
    section = headed(
        Heading("What matters most", "its share of what moves the predictions"),
        Shares([(each["importance"], each["text"]) for each in shown]),
        *view.on_page(Paragraph(of_bars, "aside")),
    )
    return [*section, Pictures(view.effects), Paragraph(of_pictures, "aside")] if view.effects else section


def _side_by_side(summary: dict[str, Any], rows: list[list[str]], view: View) -> Table:
    names = [each["name"] if view.is_page else f"cluster {each['cluster']}" for each in summary["clusters"]]
    return Table(["", *names], rows, of_clusters=True)


def _differences(summary: dict[str, Any], view: View) -> Section:
    if summary["n_clusters"] == 1:
        return []
    tree = view.on_page(
        Heading("Where the relation differs"),
        TreeDiagram(summary["tree"], summary["clusters"]),
        Paragraph("Every row ends in exactly one cluster.", "aside"),
    )
    rows = (
        drivers.differences(summary, True)[:_MOST_ON_PAGE]
        if view.is_page
        else drivers.differences(summary, view.is_full)
    )
    return tree + headed(
        f"Where the effect on {drivers.effect_of(summary)} differs", _side_by_side(summary, rows, view)
    )


def _card(summary: dict[str, Any], cluster: dict[str, Any], view: View) -> Card:
    """On a page the equations stand side by side below, and the card has room for more facts."""
    equation = cluster["equation"]
    is_one_of_several = summary["n_clusters"] > 1
    blocks = shared.rule_blocks(cluster["rule"], view) if is_one_of_several else []
    if not (view.is_page and is_one_of_several):
        blocks.append(Equation(_own_terms(summary, cluster, view), "THEN" if is_one_of_several else ""))
    blocks.append(Paragraph(readable.segment_facts(summary, cluster)))
    factors = Paragraph(readable.factor_pieces(summary, cluster, None if view.is_full else MOST_TERMS), "aside")
    if view.is_page:
        blocks += [*shared.cluster_error(summary, cluster, view), Paragraph(cluster.get("differences", ()), "aside")]
        blocks += shared.every_term(summary, [equation], view, factors)
    elif view.detail >= Detail.FACTORS:
        blocks.append(factors)
    if view.is_full and "standard_errors" in equation:
        errors = {"intercept": equation["intercept_error"], **equation["standard_errors"]}
        pieces = [f"{term} {error:.3g}" for term, error in errors.items()]
        blocks.append(Paragraph(readable.listed("Standard errors, conditional on the segments:", pieces)))
    return shared.card(summary, cluster, blocks)


def _own_terms(summary: dict[str, Any], cluster: dict[str, Any], view: View) -> list[str]:
    if view.is_full:
        return shared.all_terms(cluster["equation"])
    most = _FEW_TERMS if view.detail == Detail.FEW_TERMS else MOST_TERMS
    if summary["n_clusters"] == 1:
        return shared.first_terms(cluster["equation"]["pieces"], most)
    common = ["+ common terms"] if summary["common_pieces"] else []
    return shared.first_terms(summary["own_pieces"][cluster["cluster"]], most) + common


def _equations(summary: dict[str, Any], view: View) -> Section:
    """What the cards leave out of them."""
    section: Section = []
    if summary["n_clusters"] > 1:
        name = summary["clusters"][0]["equation"]["name"]
        section += view.on_page(
            Heading("The equations"),
            Paragraph(f"{name} is the sum of a cluster's own terms, and of the common ones below.", "aside"),
            _side_by_side(summary, readable.own_coefficients(summary), view),
        )
        if (common := summary["common_pieces"]) and Detail.COMMON_TERMS <= view.detail < Detail.FULL:
            section.append(
                Equation(["Common terms:", *(common if view.is_page else shared.first_terms(common, MOST_TERMS))])
            )
    if view.detail >= Detail.CURVES:
        for title, entries in readable.shared_parts(summary, view.is_full).items():
            section.append(Details(title, [Equation(pieces) for pieces in entries], is_open=not view.effects))
    return [*section, Paragraph(readable.stability_sentence(summary) or "")]


def _left_out(summary: dict[str, Any], view: View) -> Section:
    parts = shared.more_clusters(summary, view)
    if view.detail < Detail.COMMON_TERMS and summary["n_clusters"] > 1 and summary["common_pieces"]:
        parts.append("the common terms")
    if view.detail < Detail.CURVES and readable.shared_effects(summary):
        parts.append("the curves")
    if view.detail < Detail.CURVES and summary["interactions"]:
        parts.append(count(len(summary["interactions"]), "interaction"))
    if view.detail < Detail.HOUSEKEEPING and summary["housekeeping"]:
        parts.append(count(len(summary["housekeeping"]), "more note"))
    return [Paragraph(f"The full summary (--full) has {joined(parts)}.")] if parts else []
