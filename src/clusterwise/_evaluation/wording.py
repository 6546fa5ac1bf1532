"""An evaluation's sentences and tables, laid out once for text and HTML. A grid's first row is its heading."""

import math
from collections.abc import Sequence
from typing import Any

from clusterwise._core.words import count
from clusterwise._summary.blocks import Items, Paragraph, Picture, Pictures, Section, Table, Title, headed
from clusterwise._summary.words import figure, percent

Grid = list[list[str]]
MOST_SHIFTS = 12
_NAMES = {"mse": "MSE", "deviance": "deviance", "log_loss": "log loss", "auc": "AUC", "accuracy": "accuracy"}


def laid_out(
    result: dict[str, Any], error_pictures: Sequence[Picture] = (), shift_pictures: Sequence[Picture] = ()
) -> list[Section]:
    alarms = [alarm["text"] for alarm in result["alarms"]]
    shifts = Items(shift_sentences(result), "  - ")
    return [
        [Title(f"The model of {result['subject']} on {count(result['n_rows'], 'new row')}")],
        [Items(alarms, "Alarm: ", "alarm") if alarms else Paragraph(all_clear(result), "finding")],
        headed("Beside the other model", Items(comparison_sentences(result), "  ")),
        _tabled("Effects", effect_grid(result), []),
        _tabled("Gain for each row over treating nobody, net of the cost", policy_grid(result), []),
        [*_tabled("Errors", error_grid(result), [fit_sentence(result)]), Pictures(error_pictures)],
        _tabled(f"By {result['noun']}", cluster_grid(result), rules(result)),
        _tabled("By tenth of the predictions", tenth_grid(result), []),
        headed("Shifted inputs, by what they do to the predictions", shifts, Pictures(shift_pictures)),
        [Items(result["notes"], "Note: ", "aside")],
    ]


def _tabled(heading: str, grid: Grid, asides: list[str]) -> Section:
    return headed(heading, Table(grid[0], grid[1:]), *(Paragraph(text, "aside") for text in asides)) if grid else []


def all_clear(result: dict[str, Any]) -> str:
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


def error_grid(result: dict[str, Any]) -> Grid:
    if not result["n_with_target"]:
        return []
    fit = result["fit"] or {}
    grid = [["", "now", "95% interval", "at the fit"]]
    for key in (result["measure"], "auc", "accuracy"):
        if key in result:
            interval = result["interval"] if key == result["measure"] else None
            grid.append([_NAMES[key], _cell(result[key]), _range(interval), _cell(fit.get(key))])
    if result["measure"] != "log_loss":
        roots = [math.sqrt(end) for end in result["interval"] or ()] if result["measure"] == "mse" else None
        at_fit = math.sqrt(fit["mse"]) if fit else None
        grid.insert(1 + (roots is None), ["RMSE", figure(math.sqrt(result["mse"])), _range(roots), _cell(at_fit)])
    grid.append(["actual less predicted", _cell(result["mean_error"], "+"), _range(result["mean_error_interval"]), "-"])
    if result["coverage"] is not None:
        grid.append(["within 90% intervals", f"{result['coverage']:.1%}", "-", "-"])
    return grid


def effect_grid(result: dict[str, Any]) -> Grid:
    rows = [
        [
            str(each["cluster"]),
            each["arm"] or "-",
            _cell(each["estimate"]),
            _range([each["lower"], each["upper"]]),
            _cell(each["at_fit"]),
        ]
        for each in result.get("effects", [])
    ]
    return [["segment", "arm", "now", "95% interval", "at the fit"], *rows] if rows else []


def policy_grid(result: dict[str, Any]) -> Grid:
    rows = [
        [name, percent(each["share"]), _cell(each["gain"]), _range([each["lower"], each["upper"]])]
        for name, each in result.get("policy", {}).items()
    ]
    return [["policy", "treated", "gain", "95% interval"], *rows] if rows else []


def fit_sentence(result: dict[str, Any]) -> str:
    fit = result["fit"]
    return f"At the fit: {fit['scheme']} ({count(fit['n_rows'], 'row')})." if fit else ""


def cluster_grid(result: dict[str, Any]) -> Grid:
    if len(result["clusters"]) < 2:
        return []
    has_shares = result["clusters"][0]["fit_share"] is not None
    grid = [[result["noun"], "rows", *["in training"] * has_shares]]
    if result["n_with_target"]:
        grid[0] += ["actual", "predicted", "difference", "95% interval"]
    for each in result["clusters"]:
        grid.append([str(each["cluster"]), percent(each["share"])])
        if has_shares:
            grid[-1].append(percent(each["fit_share"]))
        if result["n_with_target"]:
            grid[-1] += [_cell(each["actual"]), _cell(each["predicted"]), _cell(each["mean_error"], "+")]
            grid[-1].append(_range(each["mean_error_interval"]))
    return grid


def rules(result: dict[str, Any]) -> list[str]:
    return [
        f"{result['noun'].title()} {each['cluster']}: {each['rule']}" for each in result["clusters"] if each["rule"]
    ]


def tenth_grid(result: dict[str, Any]) -> Grid:
    """Equal predictions stay together, so there may be fewer than ten."""
    tenths = result.get("tenths", [])
    rows = [
        [str(number), percent(each["share"]), figure(each["actual"]), figure(each["predicted"])]
        for number, each in enumerate(tenths, 1)
    ]
    return [["tenth", "share", "actual", "predicted"], *rows] if len(rows) > 1 else []


def shift_sentence(shift: dict[str, Any]) -> str:
    sentence = f"{shift['column']} {shift['text']}."
    if shift["impact"] is None:
        return sentence
    if shift["impact"] == 0:
        return f"{sentence} That changes no prediction."
    impact, effect = figure(shift["impact"]), _cell(shift["effect"], "+")
    return f"{sentence} That moves the predictions by {impact} on average, and their mean by {effect}."


def shift_sentences(result: dict[str, Any]) -> list[str]:
    sentences = list(map(shift_sentence, result["shifts"][:MOST_SHIFTS]))
    if n_more := len(result["shifts"][MOST_SHIFTS:]):
        sentences.append(f"And {n_more:,} more, which the JSON lists.")
    return sentences


def comparison_sentences(result: dict[str, Any]) -> list[str]:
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
