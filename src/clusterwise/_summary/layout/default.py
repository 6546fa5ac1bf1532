"""The layout for the default predictor: its errors, segments, important columns and equations."""

from typing import Any

from clusterwise._core.words import count
from clusterwise._summary import drivers, readable
from clusterwise._summary.blocks import (
    Card,
    Cards,
    Details,
    Equation,
    Heading,
    Items,
    Paragraph,
    Pictures,
    Section,
    Shares,
    TableBlock,
    TreeDiagram,
    headed,
)
from clusterwise._summary.layout import shared
from clusterwise._summary.layout.errors import error_section
from clusterwise._summary.layout.shared import Detail, View
from clusterwise._summary.words import MOST_TERMS, brief, joined, percent

_FEW_TERMS = 4
_MOST_ON_PAGE = 12  # of the columns that matter, and of the effects that differ


def default_layout(summary: dict[str, Any], view: View) -> list[Section]:
    """A page opens with the error in words, so its table comes last, beside the pictures of it."""
    model: list[Section] = [
        *_segments(summary, view),
        _drivers(summary, view),
        view.on_page(Heading("The equation" if summary["n_clusters"] == 1 else "The equations")),
        *equation_sections(summary, view),
    ]
    errors: Section = [*error_section(summary), Pictures(view.pictures)]
    body: list[Section] = [*model, errors] if view.is_page else [errors, *model]
    far = Items(readable.far_values_note(summary), "Note: ", "aside")
    return [
        *shared.opening(summary, view),
        *body,
        [*shared.closing_notes(summary, view), far, *_left_out(summary, view)],
    ]


def equation_sections(summary: dict[str, Any], view: View) -> list[Section]:
    cards = Cards([_card(summary, cluster, view) for cluster in view.clusters(summary)])
    return [[cards], _equations(summary, view), _interactions(summary, view)]


def given_terms(summary: dict[str, Any]) -> Section:
    given = [f"{each['column']} has {each['text']}" for each in summary["given_terms"]]
    return [Paragraph(f"Given, and not chosen by the fit: {'; '.join(given)}.")] if given else []


def evidence_of(summary: dict[str, Any]) -> list[str]:
    """For the segments, or for there being only one."""
    sentences = [*(split["text"] for split in summary["splits"]), readable.stability_sentence(summary)]
    return [sentence for sentence in sentences if sentence]


def _drivers(summary: dict[str, Any], view: View) -> Section:
    shown = summary["drivers"] if view.is_full else drivers.leading_drivers(summary)
    if view.is_page:
        shown = drivers.leading_drivers(summary, _MOST_ON_PAGE)
    of_bars = (
        "A bar is for a column and any that cannot change without it. Each change is tried on the training rows, with "
        "their other columns left as they are, unless the sentence names some."
    )
    of_pictures = (
        "Each picture has a column's whole effect: against the average row, or as each segment's mean prediction. "
        "Bands and bars are 95% intervals, given the model's terms. Grey columns show where the rows are."
    )
    section = headed(
        Heading("What matters most", "its share of what moves the predictions, and its mean effect"),
        Shares([(each["importance"], each["text"]) for each in shown]),
        *view.on_page(Paragraph(of_bars, "aside")),
    )
    return [*section, Pictures(view.effects), Paragraph(of_pictures, "aside")] if view.effects else section


def side_by_side(summary: dict[str, Any], rows: list[list[str]]) -> TableBlock:
    return TableBlock(["", *(each["name"] for each in summary["clusters"])], rows, of_clusters=True)


def _segments(summary: dict[str, Any], view: View) -> list[Section]:
    """Who they are and how they differ, and then the evidence."""
    evidence = [Paragraph(sentence, "aside") for sentence in evidence_of(summary)]
    if summary["n_clusters"] == 1:
        return [headed("One segment", *evidence)]
    clusters = summary["clusters"]
    means = [(percent if "classes" in summary else brief)(cluster["mean_target"]) for cluster in clusters]
    rows = [
        ["share", *(percent(cluster["share"]) for cluster in clusters)],
        [summary["subject"] if "classes" in summary else f"mean {summary['subject']}", *means],
    ]
    if summary["family"] != "gaussian" and all(cluster.get("unseen_expected") for cluster in clusters):
        ratios = [f"{each['unseen_actual'] / each['unseen_expected']:.2f}" for each in clusters]
        rows.append(["actual over expected", *ratios])
    if effects := drivers.differences(summary, view.is_full or view.is_page)[: None if view.is_full else _MOST_ON_PAGE]:
        rows += [[f"Effects on {drivers.effect_of(summary)} that differ"], *effects]
    table = side_by_side(summary, rows)
    if not view.is_page:
        return [[Paragraph(summary["story"]["text"]), table], [Paragraph(each.text) for each in evidence]]
    tree = [TreeDiagram(summary["tree"], clusters)] if len(clusters) > 2 else []
    return [[Heading("The segments"), *tree, Pictures(view.story), table, *evidence]]


def _card(summary: dict[str, Any], cluster: dict[str, Any], view: View) -> Card:
    """On a page the equations stand side by side below, and the card has room for more facts."""
    equation = cluster["equation"]
    is_one_of_several = summary["n_clusters"] > 1
    blocks = shared.rule_blocks(cluster["rule"], view) if is_one_of_several else []
    if not (view.is_page and is_one_of_several):
        blocks.append(Equation(_own_terms(summary, cluster, view), "THEN" if is_one_of_several else ""))
    curves = [Equation(line) for line in readable.effect_lines(summary, cluster, view.is_full, "own ")]
    pieces = readable.factor_pieces(summary, cluster if is_one_of_several else None, _most_terms(view))
    factors = Paragraph(pieces, "aside")
    if view.is_page or view.is_full:
        blocks.append(Paragraph(readable.segment_facts(summary, cluster)))
    if view.is_page:
        blocks += [*shared.cluster_error(summary, cluster, view), Paragraph(cluster.get("differences", ()), "aside")]
        blocks += shared.every_term(summary, [equation], view, *curves, factors)
    elif view.detail >= Detail.CURVES:
        blocks += [*curves, factors] if view.detail >= Detail.FACTORS else curves
    if view.is_full and "standard_errors" in equation:
        errors = {"intercept": equation["intercept_error"], **equation["standard_errors"]}
        pieces = [f"{term} {error:.3g}" for term, error in errors.items()]
        blocks.append(Paragraph(readable.listed("Standard errors, conditional on the segments:", pieces)))
    return shared.card(summary, cluster, blocks)


def _most_terms(view: View) -> int | None:
    return None if view.is_full else MOST_TERMS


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
    section = [] if "labels" in summary else given_terms(summary)
    if summary["n_clusters"] > 1:
        name = summary["clusters"][0]["equation"]["name"]
        section += view.on_page(
            Paragraph(f"{name} is the sum of a segment's own terms, and of the common ones below.", "aside"),
            side_by_side(summary, readable.own_coefficients(summary)),
        )
        if (common := summary["common_pieces"]) and Detail.COMMON_TERMS <= view.detail < Detail.FULL:
            shown = common if view.is_page else shared.first_terms(common, MOST_TERMS)
            section.append(Equation(["Common terms:", *shown]))
    if view.detail >= Detail.FACTORS and summary["n_clusters"] > 1:
        section.append(Paragraph(readable.factor_pieces(summary, None, _most_terms(view)), "aside"))
    if view.detail >= Detail.CURVES and (lines := readable.effect_lines(summary, summary, view.is_full)):
        section.append(Details(readable.curves_title(summary), list(map(Equation, lines)), is_open=not view.effects))
    return section


def _interactions(summary: dict[str, Any], view: View) -> Section:
    """A sentence. Their terms are left to the full summary, and to a page's details."""
    section: Section = [Paragraph(readable.interactions_sentence(summary))]
    if summary["interactions"] and (view.is_full or view.is_page):
        lines = readable.interaction_lines(summary, view.is_full)
        section.append(Details("Interactions, which are added to the equation", list(map(Equation, lines))))
    return section


def _left_out(summary: dict[str, Any], view: View) -> Section:
    parts = shared.more_clusters(summary, view)
    if view.detail < Detail.COMMON_TERMS and summary["n_clusters"] > 1 and summary["common_pieces"]:
        parts.append("the common terms")
    if view.detail < Detail.CURVES and any(map(readable.shared_effects, [summary, *summary["clusters"]])):
        parts.append("the curves")
    if summary["interactions"] and not (view.is_full or view.is_page):
        parts.append("the interactions")
    if view.detail < Detail.HOUSEKEEPING and summary["housekeeping"]:
        parts.append(count(len(summary["housekeeping"]), "more note"))
    return [Paragraph(f"The full summary (--full) has {joined(parts)}.")] if parts else []


def labels_layout(summary: dict[str, Any], view: View) -> list[Section]:
    """For three or more labels: the errors and the segments that they share, and then each label's part."""
    how = "Each label has a model against the rest. Its chances below are from before all are scaled to sum to 1."
    model: list[Section] = [*_label_segments(summary), given_terms(summary), [Paragraph(how)]]
    has_equations = view.detail >= Detail.COMMON_TERMS
    for position, own in enumerate(summary["labels"]):
        label = summary | own
        model.append(_label_drivers(label, view, position))
        equations = equation_sections(label, view) if has_equations else []
        if view.is_page:
            equations = [[Details("The equations", [block for section in equations for block in section])]]
        model += equations
    errors: Section = [*error_section(summary), Pictures(view.pictures)]
    if not has_equations:
        model.append([Paragraph("The full summary (--full) has each label's equations.")])
    body = [*model, errors] if view.is_page else [errors, *model]
    return [*shared.opening(summary, view), *body, shared.closing_notes(summary, view)]


def _label_segments(summary: dict[str, Any]) -> list[Section]:
    evidence: Section = [Paragraph(sentence) for sentence in evidence_of(summary)]
    if summary["n_clusters"] == 1:
        return [headed("One segment", *evidence)]
    rows = [["share", *(percent(cluster["share"]) for cluster in summary["clusters"])]]
    for label in summary["labels"]:
        rows.append([label["subject"], *(percent(cluster["mean_target"]) for cluster in label["clusters"])])
    return [[Heading("The segments"), Paragraph(summary["story"]["text"]), side_by_side(summary, rows)], evidence]


def _label_drivers(label: dict[str, Any], view: View, position: int) -> Section:
    is_short = not (view.is_full or view.is_page)
    shown = drivers.leading_drivers(label, drivers.FEW_DRIVERS) if is_short else drivers.leading_drivers(label)
    section: Section = [Heading(f"What moves {label['subject']}")]
    section.append(Shares([(each["importance"], each["text"]) for each in shown]) if shown else Paragraph("No column."))
    if not is_short and (effects := drivers.differences(label, view.is_full)):
        section.append(side_by_side(label, [[f"Effects on {drivers.effect_of(label)} that differ"], *effects]))
    return [*section, *(Pictures(own) for own in view.by_label[position : position + 1])]
