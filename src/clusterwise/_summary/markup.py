"""A summary as HTML: a fragment for a notebook, or a whole page with pictures."""

import math
import re
from collections.abc import Sequence
from functools import cache
from typing import Any

import jinja2

from clusterwise._summary import drivers, effect_text, errors, item_text, readable, text
from clusterwise._summary.colours import colour
from clusterwise._summary.equations import equations_of
from clusterwise._summary.findings import caveats, findings
from clusterwise._summary.words import percent

Picture = tuple[str, str, str]  # a title, a caption and the SVG


@cache
def _environment() -> jinja2.Environment:
    loader = jinja2.PackageLoader("clusterwise._summary")
    environment = jinja2.Environment(loader=loader, autoescape=True, trim_blocks=True, lstrip_blocks=True)
    environment.globals |= {
        "text": text,
        "effect_text": effect_text,
        "drivers": drivers,
        "errors": errors,
        "item_text": item_text,
        "readable": readable,
        "colour": colour,
        "equations_of": equations_of,
    }
    environment.filters |= {
        "figure": text.figure,
        "conditions": re.compile(" (?=AND |OR )").split,
        "root": math.sqrt,
        "percent": percent,
        "count": "{:,}".format,
    }
    return environment


def render_html(
    summary: dict[str, Any],
    as_page: bool,
    parting_columns: Sequence[str] = (),
    pictures: Sequence[Picture] = (),
    effects: Sequence[Picture] = (),
) -> str:
    """`effects` are the pictures of the default predictor's drivers."""
    words: dict[str, list[str]]
    if summary["method"] == "effect":
        body, words = "effect.html", {}
    elif "items" in summary:
        body, words = "items.html", {}
    else:
        body = "default.html" if "tree" in summary else "summary.html"
        words = {"findings": findings(summary, parting_columns), "caveats": caveats(summary)}
    template = _environment().get_template("page.html" if as_page else body)
    return template.render(body=body, summary=summary, pictures=pictures, effects=effects, **words)
