"""What `evaluate` returns."""

import json
import os
from typing import Any

from clusterwise._core.atomic import atomic_write
from clusterwise._evaluation.wording import laid_out
from clusterwise._summary.text import render_text


class Evaluation(dict[str, Any]):
    """How a model does on new rows, as a dictionary of plain data. Printing it gives the text."""

    def to_text(self, width: int = 100) -> str:
        return render_text(laid_out(self), width)

    def to_json(self) -> str:
        return json.dumps(self, indent=2, ensure_ascii=False, allow_nan=False)

    def to_html(self) -> str:
        """One page with its pictures, which needs no network and no JavaScript."""
        from clusterwise._evaluation.page import render_page  # Matplotlib is slow to import

        return render_page(self)

    def write_report(self, path: str | os.PathLike[str]) -> None:
        """Write that page. An older file survives a failure."""
        page = self.to_html().encode(errors="replace")
        with atomic_write(path) as stream:
            stream.write(page)

    __str__ = __repr__ = to_text
