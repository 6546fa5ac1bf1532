"""What a model found, in plain words."""

import math
from collections.abc import Sequence
from typing import Any

from clusterwise._core.words import count
from clusterwise._summary.text import figure

_LOOSE_RULE = 0.7


def findings(summary: dict[str, Any], drivers: Sequence[str]) -> list[str]:
    shares, rows = [cluster["share"] for cluster in summary["clusters"]], count(summary["n_rows"], "row")
    if len(shares) == 1:
        sentences = [f"One model describes all {rows}."]
    else:
        sentences = [
            f"The {rows} fall into {len(shares)} groups, the largest with {max(shares):.0%} of them "
            f"and the smallest with {min(shares):.0%}."
        ]
        if drivers:
            sentences.append(
                f"They differ most in {' and '.join(filter(None, [', '.join(drivers[:-1]), drivers[-1]]))}."
            )
        elif "target" in summary:
            sentences.append(
                f"No single input sets them apart: they differ in how {summary['target']} follows from the inputs."
            )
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
                f"That explains {math.floor(100 * (1 - figures['mse'] / figures['variance']))}% of its variance."
            )
    return sentences


def caveats(summary: dict[str, Any]) -> list[str]:
    """The summary's notes, and what holds for any model of this kind."""
    rules, points = [cluster["rule"] for cluster in summary["clusters"]], list(summary["notes"])
    loose = [str(k) for k, rule in enumerate(rules) if min(rule["precision"], rule["recall"]) < _LOOSE_RULE]
    if loose:
        points.append(f"The rule is only a rough guide to cluster{'s' * (len(loose) > 1)} {', '.join(loose)}.")
    if "target" in summary and not summary.get("validation"):
        points.append("The error on unseen rows was not measured.")
    if "target" in summary:
        points.append(
            "The equations show what goes together in this table, not what causes what, and only within its range."
        )
    return points
