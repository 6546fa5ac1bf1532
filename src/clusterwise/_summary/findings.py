"""What a model found, in plain words."""

import math
from collections.abc import Sequence
from typing import Any

from clusterwise._core.words import count
from clusterwise._summary.text import figure

_LOOSE_RULE = 0.7


def findings(summary: dict[str, Any], drivers: Sequence[str]) -> list[str]:
    shares = [cluster["share"] for cluster in summary["clusters"]]
    rows = count(summary["n_rows"], "row")
    if len(shares) == 1:
        sentences = [f"One model describes all {rows}."]
    else:
        sentences = [
            f"The {rows} fall into {len(shares)} groups, the largest with {max(shares):.0%} of them "
            f"and the smallest with {min(shares):.{int(min(shares) < 0.01)}%}."
        ]
        if "grid" in summary:
            sentences.append("Each has its own kind of curve, or its own coefficient function.")
        elif drivers and any(cluster["rule"]["helps"] for cluster in summary["clusters"]):
            sentences.append(
                f"They differ most in {' and '.join(filter(None, [', '.join(drivers[:-1]), drivers[-1]]))}."
            )
        elif "target" in summary:
            sentences.append("No single input sets them apart: they differ in how the target follows from them.")
    validation = summary.get("validation")
    if validation:
        figures = (
            {key: values[0] for key, values in validation["by_target"].items()}
            if "by_target" in validation
            else validation
        )
        own, line = (figure(math.sqrt(figures[key])) for key in ("mse", "baseline_mse"))
        sentences.append(
            f"On {count(validation['n_rows'], 'row')} that it had not seen, the model misses {summary['targets'][0]} "
            f"by {own} (root mean square), where one linear model misses by {line}."
        )
        if figures["mse"] < figures["variance"]:
            sentences.append(
                f"The model explains {min(1 - figures['mse'] / figures['variance'], 0.999):.1%} of the variance."
            )
    return sentences + summary["assurances"]


def caveats(summary: dict[str, Any]) -> list[str]:
    """The summary's notes, and what holds for any model of this kind."""
    rules = [cluster["rule"] for cluster in summary["clusters"]]
    points = [note for note in summary["notes"] if note not in summary["assurances"]]
    loose = [
        str(k) for k, rule in enumerate(rules) if rule["helps"] and min(rule["precision"], rule["recall"]) < _LOOSE_RULE
    ]
    if loose:
        points.append(f"The rule is only a rough guide to cluster{'s' * (len(loose) > 1)} {', '.join(loose)}.")
    if "target" in summary and not summary.get("validation"):
        points.append("The error on unseen rows was not measured.")
    if "target" in summary:
        points.append(
            "The equations show what goes together in this table, not what causes what, and only within its range."
        )
    return points
