"""What a model found, in plain words."""

import math
from collections.abc import Sequence
from typing import Any

from clusterwise._core.words import count
from clusterwise._summary.drivers import leading_drivers
from clusterwise._summary.words import figure, joined, noun

_LOOSE_RULE = 0.7
_MODELS = ("", "equations_", "baseline_")


def findings(summary: dict[str, Any], drivers: Sequence[str]) -> list[str]:
    shares = [cluster["share"] for cluster in summary["clusters"]]
    rows = count(summary["n_rows"], "row")
    if len(shares) == 1:
        sentences = [f"One model describes all {rows}."]
    elif "tree" in summary:
        sentences = []  # the story follows in a paragraph of its own
    else:
        smallest = f"{min(shares):.1%}" if min(shares) < 0.01 else f"{min(shares):.0%}"
        whole = "the exposure" if summary.get("exposure") else "them"
        sentences = [
            f"The {rows} fall into {len(shares)} {noun(summary, 2)}, the largest with {max(shares):.0%} "
            f"of {whole} and the smallest with {smallest}."
        ]
        if "grid" in summary:
            sentences.append("Each has its own kind of curve, or its own coefficient function.")
        elif drivers and any(cluster["rule"]["helps"] for cluster in summary["clusters"]):
            sentences.append(f"They differ most in {joined(drivers)}.")
        elif "target" in summary:
            sentences.append("No single input sets them apart: they differ in how the target follows from them.")
    accuracy = _accuracy(summary) if summary.get("validation") else []
    if leading := [driver["column"] for driver in leading_drivers(summary, 3)]:
        sentences.append(f"The predictions depend most on {joined(leading)}.")
    return [*accuracy, *sentences, *summary["assurances"]]


def covariance_sentences(summary: dict[str, Any]) -> list[str]:
    """For a Bayesian clustering, alone or within CPLR."""
    if "covariance" not in summary:
        return []
    relation = "correlated" if summary["covariance"] == "full" else "independent"
    return [f"Covariance {summary['covariance']}: within a cluster, the numeric columns are taken as {relation}."]


def _accuracy(summary: dict[str, Any]) -> list[str]:
    validation = summary["validation"]
    figures = validation
    if "by_target" in validation:
        figures = {key: values[0] for key, values in validation["by_target"].items()}
    if "auc" in figures:
        claim = "has an AUC of {}"
        own, readable, line = (f"{figures[f'{model}auc']:.3f}" for model in _MODELS)
    elif "accuracy" in figures:
        claim = "gets {} of the labels right"
        own, readable, line = (f"{figures.get(f'{model}accuracy', 0):.1%}" for model in _MODELS)
    elif "deviance" in figures:
        claim = "has a mean deviance of {}"
        own, readable, line = (figure(figures[f"{model}deviance"]) for model in _MODELS)
    else:
        claim = "is off by {} (root mean square)"
        own, readable, line = (figure(math.sqrt(figures.get(f"{model}mse") or 0)) for model in _MODELS)
    rows = f"On {count(validation['n_rows'], 'row')} that it had not seen"
    if "tree" in summary and summary["correction"]:
        sentence = f"{rows}, the readable model shown here {claim.format(readable)}, and with its correction {own}."
    else:
        sentence = f"{rows}, the model {claim.format(own)}."
    sentences = [sentence, f"For one linear model that figure is {line}."]
    if figures.get("lift"):
        top = figures["calibration"][-1]["share"]
        sentences.append(f"The {top:.0%} that it ranked highest came to {figures['lift']:.1f} times the average.")
    if "deviance" not in figures and figures["mse"] < figures["variance"]:
        sentences.append(
            f"The model explains {min(1 - figures['mse'] / figures['variance'], 0.999):.1%} of the variance."
        )
    return sentences


def caveats(summary: dict[str, Any]) -> list[str]:
    """The summary's caveats, and what holds for any model of this kind."""
    rules = [cluster["rule"] for cluster in summary["clusters"]]
    told_elsewhere = {*summary["alarms"], *summary["assurances"], *summary["housekeeping"]}
    points = [note for note in summary["notes"] if note not in told_elsewhere]
    loose = [
        str(k) for k, rule in enumerate(rules) if rule["helps"] and min(rule["precision"], rule["recall"]) < _LOOSE_RULE
    ]
    if loose:
        points.append(f"The rule is only a rough guide to {noun(summary, len(loose))} {', '.join(loose)}.")
    if "target" in summary and not summary.get("validation"):
        points.append("The error on held-out rows was not measured.")
    if "target" in summary:
        points.append(
            "The equations show what goes together in this table, not what causes what, and only within its range."
        )
    return points
