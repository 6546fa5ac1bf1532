"""Numbers as they stand in a sentence or a table."""

import math
from collections.abc import Sequence
from typing import Any

MOST_TERMS = 24  # of an equation in a short summary; a table may have one more, as for the hours of a day and the rest
MOST_LISTED = 8  # clusters, targets, levels or pairs in a short summary
# Adjusted Rand indices. At 0.8 about nine rows in ten stay in their cluster, and at 0.5 three in four.
STABLE = 0.8
PARTLY_STABLE = 0.5


def figure(value: float) -> str:
    return f"{value:,.0f}" if 1e3 <= abs(value) < 1e7 else f"{value:.4g}"


def factor_text(factor: float) -> str:
    """With enough digits to show how far it lies from 1."""
    distance = max(abs(factor - 1), 1e-10)
    digits = max(3, 2 - math.floor(math.log10(min(distance, 1))))
    return brief(factor) if factor >= 100 else f"{factor:.{digits}g}"


def brief(value: float) -> str:
    return f"{value:,.0f}" if 99.95 <= abs(value) < 1e12 else f"{value:.3g}"


def percent(share: float) -> str:
    """With a digit more near either end, where rounding would make it none or all."""
    if 0.0195 <= share < 0.985 or share in (0, 1):
        return f"{share:.0%}"
    if 0 < share < 0.0001:
        return "under 0.01%"
    return f"{100 * share:.2g}%" if share < 0.5 else f"{min(share, 0.999):.1%}"


def joined(names: Sequence[str], most: int | None = None, word: str = "and") -> str:
    """a, b and 3 more."""
    if most is not None and len(names) > most + 1:
        names = [*names[:most], f"{len(names) - most:,} more"]
    return f" {word} ".join(filter(None, [", ".join(names[:-1]), names[-1]]))


def noun(summary: dict[str, Any], number: int = 1) -> str:
    """What the method calls its groups: segments have exact rules, and a latent model has classes."""
    if "tree" in summary or summary["method"] == "effect":
        return "segment" if number == 1 else "segments"
    if "log_likelihood" in summary:
        return "class" if number == 1 else "classes"
    return "cluster" if number == 1 else "clusters"
