"""An evaluation as text for a terminal."""

from typing import Any

from clusterwise._evaluation import wording
from clusterwise._summary.text import printable, wrap


def render_text(result: dict[str, Any], width: int) -> str:
    def lines(sentences: list[str], label: str = "  ") -> list[str]:
        return [line for sentence in sentences if sentence for line in wrap(label, sentence.split(" "), width)]

    errors = _aligned(wording.error_grid(result))
    alarms = lines([alarm["text"] for alarm in result["alarms"]], "Alarm: ")
    sections = [
        [wording.heading(result)],
        alarms or lines([wording.all_clear(result)], ""),
        _titled("Beside the other model", lines(wording.comparison_sentences(result))),
        _titled("Errors", errors and errors + lines([wording.fit_sentence(result)])),
        _titled("By cluster", _aligned(wording.cluster_grid(result)) + lines(wording.rules(result))),
        _titled("By tenth of the predictions", _aligned(wording.tenth_grid(result))),
        _titled("Shifted inputs, by what they do to the predictions", lines(wording.shift_sentences(result), "  - ")),
        lines(result["notes"], "Note: "),
    ]
    return printable("\n\n".join("\n".join(section) for section in sections if section))


def _titled(title: str, lines: list[str]) -> list[str]:
    return [title, *lines] if lines else []


def _aligned(grid: wording.Grid) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*grid, strict=True)]
    return ["  " + "   ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]) for row in grid]
