"""The summary that every estimator returns."""

import json
from typing import Any

from clusterwise._summary.blocks import Section
from clusterwise._summary.layout.default import default_layout, labels_layout
from clusterwise._summary.layout.effect import effect_layout
from clusterwise._summary.layout.general import general_layout
from clusterwise._summary.layout.items import items_layout
from clusterwise._summary.layout.shared import Detail, View
from clusterwise._summary.text import render_text

_MOST_LINES = 60  # of the default predictor's short text: a screen, or a printed page


def laid_out(summary: dict[str, Any], view: View) -> list[Section]:
    if summary["method"] == "effect":
        return effect_layout(summary, view)
    if "labels" in summary:
        return labels_layout(summary, view)
    if "items" in summary:
        return items_layout(summary, view)
    return default_layout(summary, view) if "tree" in summary else general_layout(summary, view)


class Summary(dict[str, Any]):
    """What a model found, as a dictionary of plain data. Printing it gives the text."""

    def to_text(self, full: bool = False, width: int = 100) -> str:
        """Unless `full`, long equations and the smallest of many clusters are cut, and the text says so."""
        for detail in [Detail.FULL] if full else reversed(list(Detail)[:-1]):
            text = render_text(laid_out(self, View(detail)), width)
            if "tree" not in self or text.count("\n") < _MOST_LINES:
                break
        return text

    def to_json(self) -> str:
        return json.dumps(self, indent=2, ensure_ascii=False, allow_nan=False)

    def to_html(self) -> str:
        """A fragment with its own styles and no pictures. `clusterwise.write_report` makes a whole page."""
        from clusterwise._summary.markup import render_html  # here, so that predicting does without Jinja

        return render_html(laid_out(self, View(is_page=True)), as_page=False)

    __str__ = __repr__ = to_text
    _repr_html_ = to_html
