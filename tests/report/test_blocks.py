"""The two renderers of a summary's blocks."""

from typing import get_args

import pytest

from clusterwise._summary import blocks
from clusterwise._summary.markup import render_html
from clusterwise._summary.text import render_text

NAME = "<b>\x1b"  # a user's text, with markup for a browser and for a terminal
TREE = {"question": NAME, "yes": {"cluster": 0}, "no": {"cluster": 0}}
BLOCKS = [
    blocks.Title(NAME, NAME),
    blocks.Heading(NAME, NAME),
    blocks.Paragraph(NAME),
    *(blocks.Items([NAME], "Note: ", style) for style in ("plain", "alarm", "caveats")),
    blocks.Equation([NAME, NAME], "IF"),
    blocks.TableBlock([NAME, NAME], [[NAME], [NAME, NAME]]),
    blocks.Shares([(0.5, NAME)]),
    blocks.Cards([blocks.Card(0, NAME, NAME, 0.5, [blocks.Paragraph(NAME)], NAME)]),
    blocks.Details(NAME, [blocks.Paragraph(NAME)]),
    blocks.Pictures([blocks.Picture(NAME, NAME, "<svg></svg>")]),
    blocks.TreeDiagram(TREE, [{"name": NAME, "share": 1.0}]),
]


def test_every_kind_of_block_is_tried():
    assert set(map(type, BLOCKS)) == set(get_args(blocks.Block))


@pytest.mark.parametrize("block", BLOCKS, ids=lambda block: type(block).__name__)
def test_a_user_s_text_stays_text(block):
    page = render_html([[block]], as_page=False)
    assert "&lt;b&gt;" in page
    assert "<b>" not in page
    text = render_text([[block]], 80)
    assert "\x1b" not in text
    assert ("<b>\\x1b" in text) != isinstance(block, blocks.Pictures | blocks.TreeDiagram)


def test_a_wide_table_goes_on_below_and_loses_no_cell():
    cells = [f"{100 + j}.00" for j in range(30)]
    table = blocks.TableBlock(["", *(f"c{j}" for j in range(30))], [["a long label " * 8, *cells]])
    text = render_text([[table]], 72)
    assert max(map(len, text.splitlines())) <= 72
    assert [word for word in text.split() if word.endswith(".00")] == cells
