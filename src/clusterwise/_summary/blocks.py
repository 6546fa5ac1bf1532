"""The blocks that a summary or an evaluation is laid out in. `text.py` and `markup.py` render them.

Every string is plain text, which a renderer escapes. The only markup is a `Picture`'s SVG.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple


@dataclass(frozen=True)
class Title:
    text: str
    facts: str = ""


@dataclass(frozen=True)
class Heading:
    text: str
    remark: str = ""


@dataclass(frozen=True)
class Paragraph:
    """Where the `text` is given in pieces, a line breaks only between them. An aside belongs to the block above."""

    text: str | Sequence[str]
    style: Literal["plain", "finding", "aside"] = "plain"

    @property
    def pieces(self) -> Sequence[str]:
        return self.text.split(" ") if self.text and isinstance(self.text, str) else self.text


@dataclass(frozen=True)
class Items:
    """A list. In text, each item starts with the `label`."""

    items: Sequence[str]
    label: str
    style: Literal["plain", "alarm", "caveats", "aside"] = "plain"


@dataclass(frozen=True)
class Equation:
    """The terms of an equation or the conditions of a rule, after a `keyword` such as IF or THEN."""

    pieces: Sequence[str]
    keyword: str = ""


@dataclass(frozen=True)
class TableBlock:
    """The first cell of a row is its label, and the others are numbers. A label alone is a heading within the table.

    With `of_clusters`, the columns are the clusters in their order. In text, they have at least those `widths`.
    """

    headings: Sequence[str]
    rows: Sequence[Sequence[str]]
    of_clusters: bool = False
    widths: Sequence[int] = ()


@dataclass(frozen=True)
class Shares:
    """Sentences, each with its share of a whole, the largest first."""

    items: Sequence[tuple[float, str]]


class Card(NamedTuple):
    """What is said of one cluster."""

    cluster: int
    name: str | None
    size: str
    share: float
    blocks: Sequence["Block"]
    remark: str = ""
    noun: str = "cluster"


@dataclass(frozen=True)
class Cards:
    cards: Sequence[Card]


class Picture(NamedTuple):
    title: str
    caption: str
    svg: str


@dataclass(frozen=True)
class Pictures:
    """Text leaves them out."""

    pictures: Sequence[Picture]


@dataclass(frozen=True)
class TreeDiagram:
    """The summary's tree and clusters. Text leaves it out, as each cluster's rule says the same."""

    root: dict[str, Any]
    clusters: Sequence[dict[str, Any]]


@dataclass(frozen=True)
class Details:
    """Blocks that a page shows on request, unless it `is_open`."""

    title: str
    blocks: Sequence["Block"]
    is_open: bool = False


Block = Title | Heading | Paragraph | Items | Equation | TableBlock | Shares | Cards | Pictures | TreeDiagram | Details
Section = list[Block]


def headed(heading: str | Heading, *blocks: Block) -> Section:
    """A section, which is empty unless the first of its blocks has something in it."""
    match blocks:
        case [] | [TableBlock(rows=[]) | Items([]) | Shares([]) | Cards([]) | Pictures([]), *_]:
            return []
    return [Heading(heading) if isinstance(heading, str) else heading, *blocks]
