"""The summary that every estimator returns."""

import json
from typing import Any

from clusterwise._summary.default_text import render_default_text
from clusterwise._summary.effect_text import render_effect_text
from clusterwise._summary.item_text import render_item_text
from clusterwise._summary.text import render_text


class Summary(dict[str, Any]):
    """What a model found, as a dictionary of plain data. Printing it gives the text."""

    def to_text(self, full: bool = False, width: int = 100) -> str:
        """Unless `full`, long equations and the smallest of many clusters are cut, and the text says so."""
        if self["method"] == "effect":
            return render_effect_text(self, width)
        if "items" in self:
            return render_item_text(self, full, width)
        if "tree" in self:
            return render_default_text(self, full, width)
        return render_text(self, full, width)

    def to_json(self) -> str:
        return json.dumps(self, indent=2, ensure_ascii=False, allow_nan=False)

    def to_html(self) -> str:
        """A fragment with its own styles and no pictures. `clusterwise.write_report` makes a whole page."""
        from clusterwise._summary.markup import render_html  # here, so that predicting does without Jinja

        return render_html(self, as_page=False)

    __str__ = __repr__ = to_text
    _repr_html_ = to_html
