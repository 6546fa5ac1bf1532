"""Help that shows the options of one method only."""

import re
from collections.abc import Sequence
from typing import Any

from cyclopts.help import DefaultFormatter, HelpPanel

_OF_METHODS = "With --method "


def formatter_for(arguments: Sequence[str]) -> DefaultFormatter:
    named = re.search(r"--method[ =](\w+)", " ".join(arguments))
    method = named[1] if named else "auto"

    class OneMethod(DefaultFormatter):
        def __call__(self, console: Any, options: Any, panel: HelpPanel) -> None:
            title = str(panel.title)
            if not title.startswith(_OF_METHODS) or method in re.findall(r"\w+", title):
                super().__call__(console, options, panel)

    return OneMethod()
