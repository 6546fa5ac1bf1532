"""The layout for the effect of one column."""

from typing import Any

from clusterwise._summary.blocks import Cards, Items, Paragraph, Pictures, Section, TableBlock, Title, headed
from clusterwise._summary.layout import shared
from clusterwise._summary.layout.errors import error_section
from clusterwise._summary.layout.shared import View
from clusterwise._summary.words import figure


def effect_layout(summary: dict[str, Any], view: View) -> list[Section]:
    clusters = summary["clusters"] if summary["n_clusters"] > 1 else []
    rows = [row for owner in (*clusters, summary) for row in _rows(owner)]
    arm = ["arm"] if len(summary["arms"]) > 1 else []
    table = TableBlock(["segment", *arm, "rows", "estimate", "std. error", "lower", "upper"], rows)
    return [
        [Title(summary["title"], shared.sizes(summary))],
        _findings(summary, clusters, view),
        headed(f"The {summary['measure']}, with 95% intervals", table),
        list(map(Paragraph, _group_sentences(summary))),
        headed("In pictures", Pictures(view.pictures)),
        error_section(summary),
        [] if view.is_page else [Items(summary["notes"], "Note: ")],
    ]


def _findings(summary: dict[str, Any], clusters: list[dict[str, Any]], view: View) -> Section:
    """A page gives each cluster a card, and has the notes at its top."""
    overall = [Paragraph(text, "finding") for text in (summary["effect"]["text"], summary["verdict"])]
    design = list(map(Paragraph, summary["design"]))
    if not view.is_page:
        by_cluster = [": ".join(filter(None, [each.get("name"), each["effect"]["text"]])) for each in clusters]
        by_segment = list(map(Paragraph, by_cluster))
        if summary["without_overlap"]:  # the reader must first learn whom the effects are about
            return [*overall, *design, *by_segment, Paragraph(summary["caution"])]
        return [*by_segment, *overall, *design, Paragraph(summary["caution"])]
    cards = Cards([shared.card(summary, each, [Paragraph(each["effect"]["text"])]) for each in clusters])
    caveats = Items([summary["caution"], *summary["notes"]], "Note: ", "caveats")
    return [*overall, *design, caveats, *headed("Who responds how", cards)]


def _rows(owner: dict[str, Any]) -> list[list[str]]:
    """Of a cluster or of the whole summary, with one for each arm."""
    rows = []
    for effect in owner["effect"].get("arms", [owner["effect"]]):
        arm = [effect["arm"]] if "arm" in effect else []
        figures = [figure(effect[key]) for key in ("estimate", "std_error", "lower", "upper")]
        rows.append([str(owner.get("cluster", "all")), *arm, f"{owner['n_rows']:,}", *figures])
    return rows


def _group_sentences(summary: dict[str, Any]) -> list[str]:
    groups = summary["groups"]
    if groups is None:
        return []
    sentences = []
    for end in ("lowest", "highest"):
        if groups[end]:
            listed = "; ".join(f"{each['group']} ({each['estimate']:.3g})" for each in groups[end])
            sentences.append(f"{end.capitalize()} by {groups['column']}: {listed}.")
    for place in groups["placement"]:
        where = "A new group" if len(groups["placement"]) == 1 else f"Where {place['rule']}, a new group"
        chances = ", ".join(f"{share:.0%} for segment {k}" for k, share in enumerate(place["shares"]))
        sentences.append(f"{where} has a chance of {chances}.")
    if groups["persists_along"] is not None:
        sentences.append(
            f"A group's rows that are close in {groups['persists_along']} have like noise. The errors allow for that."
        )
    elif summary["structure"] in ("kinds", "continuum") and all(each["kind"] != "date" for each in summary["columns"]):
        sentences.append(
            "If a group's rows follow in time, give their dates as a column: noise that persists could otherwise pass "
            "for a difference between groups."
        )
    return sentences
