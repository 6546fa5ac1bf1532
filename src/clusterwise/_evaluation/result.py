"""What `evaluate` returns, and its layout for both text and HTML."""

import json
import math
import os
from collections.abc import Sequence
from typing import Any

from clusterwise._core.atomic import atomic_write
from clusterwise._core.words import count
from clusterwise._summary.blocks import Items, Paragraph, Picture, Pictures, Section, TableBlock, Title, headed
from clusterwise._summary.text import render_text
from clusterwise._summary.words import figure, percent

_MOST_SHIFTS = 12
_NAMES = {"mse": "MSE", "deviance": "deviance", "log_loss": "log loss", "auc": "AUC", "accuracy": "accuracy"}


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


def laid_out(
    result: dict[str, Any], error_pictures: Sequence[Picture] = (), shift_pictures: Sequence[Picture] = ()
) -> list[Section]:
    alarms = [alarm["text"] for alarm in result["alarms"]]
    shifts = [_shift_sentence(shift) for shift in result["shifts"][:_MOST_SHIFTS]]
    if n_more := len(result["shifts"]) - len(shifts):
        shifts.append(f"And {n_more:,} more, which the JSON lists.")
    effects = [
        [str(each["cluster"]), each["arm"] or "-", *_estimate(each, "estimate"), _cell(each["at_fit"])]
        for each in result.get("effects", [])
    ]
    gains = [[name, percent(own["share"]), *_estimate(own, "gain")] for name, own in result.get("policy", {}).items()]
    deciles = [
        [str(number), percent(each["share"]), figure(each["actual"]), figure(each["predicted"])]
        for number, each in enumerate(result.get("tenths", []), 1)
    ]
    return [
        [Title(f"The model of {result['subject']} on {count(result['n_rows'], 'new row')}")],
        [Items(alarms, "Alarm: ", "alarm") if alarms else Paragraph(_all_clear(result), "finding")],
        headed("Against the other model", Items(_comparison_sentences(result), "  ")),
        _table("Effects", ["segment", "arm", "now", "95% interval", "at the fit"], effects),
        _table("Gain per row over treating nobody, net of cost", ["policy", "treated", "gain", "95% interval"], gains),
        [*_error_section(result), Pictures(error_pictures)],
        _cluster_section(result),
        _table("By decile of the predictions", ["decile", "share", "actual", "predicted"], deciles, least_rows=2),
        headed("Shifted inputs, by their impact on the predictions", Items(shifts, "  - "), Pictures(shift_pictures)),
        [Items(result["notes"], "Note: ", "aside")],
    ]


def _table(title: str, heading: list[str], rows: list[list[str]], *asides: str, least_rows: int = 1) -> Section:
    if len(rows) < least_rows:
        return []
    return headed(title, TableBlock(heading, rows), *(Paragraph(text, "aside") for text in asides))


def _all_clear(result: dict[str, Any]) -> str:
    """The sentence says only that nothing was found, as few rows may hide a change."""
    if not result["n_with_target"]:
        return "No input has clearly shifted. Without targets, the errors cannot be judged."
    if result["fit"] is None:
        return "No alarm: no input has clearly shifted, and the predictions are not clearly off on average."
    return "No alarm: the error is not clearly above that at the fit, and no input has clearly shifted."


def _cell(value: float | None, sign: str = "") -> str:
    return "-" if value is None else sign * (value > 0) + figure(value)


def _range(limits: list[float] | None) -> str:
    return " to ".join(map(figure, limits)) if limits else "-"


def _estimate(figures: dict[str, Any], key: str) -> list[str]:
    return [_cell(figures[key]), _range([figures["lower"], figures["upper"]])]


def _error_section(result: dict[str, Any]) -> Section:
    if not result["n_with_target"]:
        return []
    fit = result["fit"] or {}
    intervals = {result["measure"]: result["interval"], "auc": None, "accuracy": None}
    rows = [
        [_NAMES[key], _cell(result[key]), _range(interval), _cell(fit.get(key))]
        for key, interval in intervals.items()
        if key in result
    ]
    if result["measure"] != "log_loss":
        roots = [math.sqrt(end) for end in result["interval"] or ()] if result["measure"] == "mse" else None
        at_fit = math.sqrt(fit["mse"]) if fit else None
        rows.insert(roots is None, ["RMSE", figure(math.sqrt(result["mse"])), _range(roots), _cell(at_fit)])
    rows.append(["actual less predicted", _cell(result["mean_error"], "+"), _range(result["mean_error_interval"]), "-"])
    if result["coverage"] is not None:
        rows.append(["within 90% intervals", f"{result['coverage']:.1%}", "-", "-"])
    scheme = [f"At the fit: {fit['scheme']} ({count(fit['n_rows'], 'row')})."] if fit else []
    return _table("Errors", ["", "now", "95% interval", "at the fit"], rows, *scheme)


def _cluster_section(result: dict[str, Any]) -> Section:
    noun, clusters = result["noun"], result["clusters"]
    columns = {noun: [str(each["cluster"]) for each in clusters], "rows": [percent(each["share"]) for each in clusters]}
    if clusters[0]["fit_share"] is not None:
        columns["in training"] = [percent(each["fit_share"]) for each in clusters]
    if result["n_with_target"]:
        columns |= {key: [_cell(each[key]) for each in clusters] for key in ("actual", "predicted")}
        columns["difference"] = [_cell(each["mean_error"], "+") for each in clusters]
        columns["95% interval"] = [_range(each["mean_error_interval"]) for each in clusters]
    rows = [list(row) for row in zip(*columns.values(), strict=True)]
    rules = [f"{noun.title()} {each['cluster']}: {each['rule']}" for each in clusters if each["rule"]]
    return _table(f"By {noun}", list(columns), rows, *rules, least_rows=2)


def _shift_sentence(shift: dict[str, Any]) -> str:
    sentence = f"{shift['column']} {shift['text']}."
    if shift["impact"] is None:
        return sentence
    if shift["impact"] == 0:
        return f"{sentence} That changes no prediction."
    impact, effect = figure(shift["impact"]), _cell(shift["effect"], "+")
    return f"{sentence} That moves the predictions by {impact} on average, and their mean by {effect}."


def _comparison_sentences(result: dict[str, Any]) -> list[str]:
    other = result.get("against")
    if other is None:
        return []
    sentences = [f"The two models' predictions differ by {figure(other['disagreement'])} on average."]
    if "difference" in other:
        key = result["measure"]
        verdicts = {"this": "This model is better.", "other": "The other model is better."}
        sentences[:0] = [
            verdicts.get(other["better"], "These rows do not show which model is better."),
            f"The {_NAMES[key]} is {figure(other[key] + other['difference'])} for this model and {figure(other[key])} "
            f"for the other: a difference of {_cell(other['difference'], '+')} (95%: {_range(other['interval'])}).",
        ]
    return sentences
