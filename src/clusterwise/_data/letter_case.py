"""Which labels are one level in several letter cases."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Sequence

import pandas as pd

# The letters in a row that make a word. Fewer are a code, whose case may matter: mW and MW, or the ratings Aaa and AAA.
_WORD = 4
_WORD_AMONG_WORDS = 3  # such as Kia beside Toyota
_MANY_ROWS = 20  # enough to estimate a spelling's own effect
_GENOTYPE = re.compile(r"(?:([a-z])\1\W?)+")  # pairs of alleles, such as AaBb


def folded(label: str) -> str:
    """Letter by letter, so that an export can follow: `str.lower` treats İ and a final Σ specially."""
    return label.replace("İ", "i").lower().replace("ς", "σ")


def shortest_word(labels: Iterable[str]) -> int:
    """How many letters in a row make a word in a column of these labels."""
    return _WORD_AMONG_WORDS if any(_has_word(label, _WORD) for label in labels) else _WORD


def merged(counts: pd.Series, shortest: int) -> pd.Series:
    """The rows of each level, under its commonest spelling. `counts` has those of each label."""
    sizes = dict(zip(counts.index.tolist(), counts.tolist(), strict=True))
    names: dict[str, str] = {}
    for spellings in _by_key(list(sizes), shortest).values():
        commonest, *others = sorted(spellings, key=sizes.__getitem__, reverse=True)
        # Careless typing gives lower, upper or title case. Many rows of both Mbps and MBps may differ on purpose.
        if others and not (sizes[others[0]] >= _MANY_ROWS and any(map(_has_odd_case, spellings))):
            names |= dict.fromkeys(spellings, commonest)
    return counts.groupby(counts.index.map(lambda label: names.get(label, label))).sum() if names else counts


def caseless(levels: Sequence[str], shortest: int) -> dict[str, str]:
    """The levels that are known in any case, by their `key`. There are none if `shortest` is 0."""
    return {key: own[0] for key, own in _by_key(levels, shortest).items() if len(own) == 1} if shortest else {}


def key(label: str) -> str:
    return folded(unicodedata.normalize("NFC", label))


def _by_key(labels: Sequence[str], shortest: int) -> dict[str, list[str]]:
    groups = defaultdict(list)
    for label in labels:
        own = key(label)
        if (_has_word(own, shortest) and not _GENOTYPE.fullmatch(own)) or own in ("yes", "no"):
            groups[own].append(label)
    return groups


def _has_word(label: str, length: int) -> bool:
    return re.search(rf"[^\W\d_]{{{length}}}", label) is not None


def _has_odd_case(label: str) -> bool:
    return label.isalnum() and label not in (label.lower(), label.upper(), label.title(), label.capitalize())
