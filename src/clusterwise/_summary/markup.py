"""Blocks as HTML: a fragment for a notebook, or a whole page."""

from collections.abc import Iterable
from functools import cache

import jinja2

from clusterwise._summary.blocks import Section
from clusterwise._summary.colours import colour
from clusterwise._summary.words import percent


@cache
def _environment() -> jinja2.Environment:
    loader = jinja2.PackageLoader("clusterwise._summary")
    environment = jinja2.Environment(loader=loader, autoescape=True, trim_blocks=True, lstrip_blocks=True)
    environment.filters |= {"colour": colour, "percent": percent, "kind": lambda block: type(block).__name__}
    return environment


def render_html(sections: Iterable[Section], as_page: bool) -> str:
    """The first block is the title."""
    template = _environment().get_template("page.html" if as_page else "blocks.html")
    return template.render(blocks=[block for section in sections for block in section])
