"""The summary of one column's effect, as text."""

from typing import Any

from clusterwise._core.words import count
from clusterwise._summary.text import error_lines, printable, wrap
from clusterwise._summary.words import figure

EFFECT_HEADINGS = ("rows", "estimate", "std. error", "lower", "upper")


def render_effect_text(summary: dict[str, Any], width: int) -> str:
    def paragraphs(texts: list[str], label: str = "") -> list[str]:
        return [line for text in texts for line in wrap(label, text.split(" "), width)]

    table = [f"{label:>7}" + "".join(f" {cell:>11}" for cell in cells) for label, *cells in _table(summary)]
    sections = [
        [f"{summary['title']}: {count(summary['n_rows'], 'row')}, {count(summary['n_clusters'], 'cluster')}"],
        paragraphs([*effect_sentences(summary), summary["verdict"], summary["caution"]]),
        [*paragraphs([table_caption(summary)]), *table],
        paragraphs(group_sentences(summary)),
        error_lines(summary, width),
        paragraphs(summary["notes"], "Note: "),
    ]
    return printable("\n\n".join("\n".join(lines) for lines in sections if lines))


def _table(summary: dict[str, Any]) -> list[list[str]]:
    rows = [["cluster", *EFFECT_HEADINGS]]
    if summary["n_clusters"] > 1:
        rows += [[str(cluster["cluster"]), *effect_cells(cluster)] for cluster in summary["clusters"]]
    return [*rows, ["all", *effect_cells(summary)]]


def effect_sentences(summary: dict[str, Any]) -> list[str]:
    if summary["n_clusters"] == 1:
        return [summary["effect"]["text"]]
    by_cluster = [
        f"{cluster['name']}: {cluster['effect']['text']}" if "name" in cluster else cluster["effect"]["text"]
        for cluster in summary["clusters"]
    ]
    return [*by_cluster, summary["effect"]["text"]]


def table_caption(summary: dict[str, Any]) -> str:
    return f"The {summary['measure']}, with 95% intervals"


def effect_cells(owner: dict[str, Any]) -> list[str]:
    """Of a cluster or of the whole summary, under the headings."""
    effect = owner["effect"]
    return [f"{owner['n_rows']:,}", *(figure(effect[key]) for key in ("estimate", "std_error", "lower", "upper"))]


def group_sentences(summary: dict[str, Any]) -> list[str]:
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
        chances = ", ".join(f"{share:.0%} for cluster {k}" for k, share in enumerate(place["shares"]))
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
