"""Which columns are the two ends of one interval."""

import re
from collections.abc import Sequence

from clusterwise.exceptions import InputError

_UPPER_OF = {
    **{"lower": "upper", "low": "high", "lo": "hi", "min": "max", "minimum": "maximum", "inf": "sup"},
    **{"lb": "ub", "lwr": "upr", "l": "u", "left": "right", "from": "to", "start": "end"},
}
_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|[^\W_A-Za-z]+")


def in_pairs(names: Sequence[str]) -> list[int]:
    """The columns' positions, with each lower end before its upper one.

    Names that differ in one word, as a_min and a_max do, are a pair. The other columns must stand side by side.
    """
    words = [tuple(word.lower() for word in _WORD.findall(name)) for name in names]
    free = {own: position for position, own in enumerate(words) if words.count(own) == 1}
    pairs = []
    # From the last word back, so that min_heat_lower goes with min_heat_upper, and not with max_heat_lower.
    for back in range(1, max(map(len, words)) + 1):
        for own in [own for own in free if len(own) >= back and own[-back] in _UPPER_OF]:
            partner = (*own[:-back], _UPPER_OF[own[-back]], *own[len(own) - back + 1 :])
            if own in free and partner in free:
                pairs.append((free.pop(own), free.pop(partner)))
    rest = sorted(set(range(len(names))).difference(*pairs))
    for lower, upper in zip(rest[::2], rest[1::2], strict=True):
        if upper != lower + 1 or _are_like_ends(words[lower], words[upper]):
            raise InputError(
                f"It is unclear which column is the other end of {names[lower]!r}; name the two ends alike, "
                "as in price_lower and price_upper."
            )
        pairs.append((lower, upper))
    return [position for pair in sorted(pairs, key=min) for position in pair]


def _are_like_ends(first: tuple[str, ...], second: tuple[str, ...]) -> bool:
    """Such as a_lower and b_lower."""
    return bool(first) and first[-1:] == second[-1:] and first[-1] in ("lower", "upper", "min", "max")
