"""The layout for three or more labels: the errors and the segments that they share, and then each label's part."""

from typing import Any

from clusterwise._summary import drivers
from clusterwise._summary.blocks import Details, Heading, Paragraph, Pictures, Section, Shares, headed
from clusterwise._summary.layout import shared
from clusterwise._summary.layout.default import equation_sections, evidence_of, given_terms, side_by_side
from clusterwise._summary.layout.errors import error_section
from clusterwise._summary.layout.shared import Detail, View
from clusterwise._summary.words import percent

_MOST_DRIVERS = 3  # of each label, in the short text
_HOW = "Each label has a model against the rest. Its chances below are from before all are scaled to sum to 1."


def labels_layout(summary: dict[str, Any], view: View) -> list[Section]:
    model: list[Section] = [*_segments(summary), given_terms(summary), [Paragraph(_HOW)]]
    has_equations = view.detail >= Detail.COMMON_TERMS
    for position, own in enumerate(summary["labels"]):
        label = summary | own
        model.append(_drivers(label, view, position))
        equations = equation_sections(label, view) if has_equations else []
        if view.is_page:
            equations = [[Details("The equations", [block for section in equations for block in section])]]
        model += equations
    errors: Section = [*error_section(summary), Pictures(view.pictures)]
    if not has_equations:
        model.append([Paragraph("The full summary (--full) has each label's equations.")])
    body = [*model, errors] if view.is_page else [errors, *model]
    return [*shared.opening(summary, view), *body, shared.closing_notes(summary, view)]


def _segments(summary: dict[str, Any]) -> list[Section]:
    evidence: Section = [Paragraph(sentence) for sentence in evidence_of(summary)]
    if summary["n_clusters"] == 1:
        return [headed("One segment", *evidence)]
    rows = [["share", *(percent(cluster["share"]) for cluster in summary["clusters"])]]
    for label in summary["labels"]:
        rows.append([label["subject"], *(percent(cluster["mean_target"]) for cluster in label["clusters"])])
    return [[Heading("The segments"), Paragraph(summary["story"]["text"]), side_by_side(summary, rows)], evidence]


def _drivers(label: dict[str, Any], view: View, position: int) -> Section:
    is_short = not (view.is_full or view.is_page)
    shown = drivers.leading_drivers(label, _MOST_DRIVERS) if is_short else drivers.leading_drivers(label)
    section: Section = [Heading(f"What moves {label['subject']}")]
    section.append(Shares([(each["importance"], each["text"]) for each in shown]) if shown else Paragraph("No column."))
    if not is_short and (effects := drivers.differences(label, view.is_full)):
        section.append(side_by_side(label, [[f"Effects on {drivers.effect_of(label)} that differ"], *effects]))
    return [*section, *(Pictures(own) for own in view.by_label[position : position + 1])]
