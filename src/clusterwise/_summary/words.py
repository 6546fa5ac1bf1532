"""Numbers as they stand in a sentence or a table."""

import math


def figure(value: float) -> str:
    return f"{value:,.0f}" if 1e3 <= abs(value) < 1e7 else f"{value:.4g}"


def factor_text(factor: float) -> str:
    """With enough digits to show how far it lies from 1."""
    distance = max(abs(factor - 1), 1e-10)
    digits = max(3, 2 - math.floor(math.log10(min(distance, 1))))
    return f"{factor:.{digits}g}"


def brief(value: float) -> str:
    return f"{value:,.0f}" if 100 <= abs(value) < 1e12 else f"{value:.3g}"
