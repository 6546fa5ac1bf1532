"""Blocks as text for a terminal."""

import re
import textwrap
from collections.abc import Iterable, Sequence
from itertools import zip_longest

from clusterwise._summary import blocks
from clusterwise._summary.words import percent

_LONGEST_LABEL = 40  # in a table that is too wide; a longer one gets lines of its own
_LEAST_ROOM = 16  # for a cluster's name above its column, which takes several lines if need be


def render_text(sections: Iterable[blocks.Section], width: int) -> str:
    texts = ["\n".join(line for block in section for line in _lines(block, width)) for section in sections]
    # A cell of the user's table must not be able to send commands to the terminal.
    text = "\n\n".join(filter(None, texts))
    return re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", lambda match: repr(match[0])[1:-1], text)


def _lines(block: blocks.Block, width: int, margin: str = "") -> list[str]:
    """The `margin` is that of the card or the details in which the block lies."""
    match block:
        case blocks.Title(text, facts):
            return [f"{text}: {facts}" if facts else text]
        case blocks.Heading(text, remark):
            return _wrap("", (f"{text} ({remark})" if remark else text).split(" "), width)
        case blocks.Paragraph():
            return _wrap(margin or "  " * (block.style == "aside"), block.pieces, width)
        case blocks.Items(items, label):
            return [line for item in items for line in _wrap(label, item.split(" "), width)]
        case blocks.Equation(pieces, keyword):
            return _wrap(f"  {keyword:<5}" if keyword else margin, pieces, width, 4 if margin else 2)
        case blocks.TableBlock():
            return _table(block, width)
        case blocks.Shares(items):
            return [line for share, text in items for line in _wrap(f"{percent(share):>6}  ", text.split(" "), width)]
        case blocks.Cards(cards):
            return [line for card in cards for line in ["", *_card(card, width)]][1:]
        case blocks.Details(title, inner):
            heading = _wrap("", f"{title}:".split(" "), width)
            return heading + [line for each in inner for line in _lines(each, width, "  ")]
        case blocks.Pictures() | blocks.TreeDiagram():
            return []


def _card(card: blocks.Card, width: int) -> list[str]:
    name = ", ".join(filter(None, [f"{card.noun.title()} {card.cluster}", card.name]))
    heading = ". ".join(filter(None, [f"{name}: {card.size}", card.remark]))
    margin = " " * len("  THEN ")
    return _wrap("", heading.split(" "), width) + [line for each in card.blocks for line in _lines(each, width, margin)]


def _table(table: blocks.TableBlock, width: int) -> list[str]:
    """Columns that do not fit the width go on below."""
    room = max((width - _LONGEST_LABEL) // max(len(table.headings) - 1, 1), _LEAST_ROOM)
    wrapped = [textwrap.wrap(each, room) if table.of_clusters else [each] for each in table.headings]
    rows = [*zip_longest(*wrapped, fillvalue=""), *table.rows]
    columns = zip(*(row for row in rows if len(row) > 1), strict=True)
    longest = [max(map(len, cells)) for cells in columns]
    sizes = [max(pair) for pair in zip_longest(longest, table.widths, fillvalue=0)]
    if sum(sizes) + 2 * len(sizes) > width:
        sizes[0] = min(sizes[0], _LONGEST_LABEL)
    parts = [[1]]
    for j in range(2, len(sizes)):
        if sum(sizes[each] + 2 for each in (0, *parts[-1], j)) > width:
            parts.append([])
        parts[-1].append(j)
    lines = []
    for part in parts:
        for row in rows:
            stands_alone = len(row) == 1 or len(row[0]) > sizes[0]
            if stands_alone:
                lines += _wrap("  " if row[1:] else "", row[0].split(" "), width)
            if row[1:]:
                label = "" if stands_alone else row[0]
                lines.append("  ".join(["", label.ljust(sizes[0]), *(row[j].rjust(sizes[j]) for j in part)]).rstrip())
    return lines


def _wrap(label: str, pieces: Sequence[str], width: int, indent: int = 2) -> list[str]:
    """Fill lines with whole pieces, so that no term or condition is broken."""
    lines = [label + first for first in pieces[:1]]
    for piece in pieces[1:]:
        if len(lines[-1]) + 1 + len(piece) > width:
            lines.append(" " * max(len(label), indent) + piece)
        else:
            lines[-1] += f" {piece}"
    return lines
