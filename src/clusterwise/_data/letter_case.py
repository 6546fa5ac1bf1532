"""Which labels are one level in several letter cases."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd
from scipy.special import chdtrc

from clusterwise._core.types import Floats

# The letters in a row that make a word. Fewer are a code, whose case may matter: mW and MW, or the ratings Aaa and AAA.
_WORD = 4
_WORD_AMONG_WORDS = 3  # such as Kia beside Toyota
_SIGNIFICANCE = 0.01  # for the whole column, so each label's test gets a share (Bonferroni)
Outcome = tuple[Floats, Floats]  # the rows' targets (n, q) and weights


def folded(label: str) -> str:
    """Letter by letter, so that an export can follow: `str.lower` treats İ and a final Σ specially."""
    return label.replace("İ", "i").lower().replace("ς", "σ")


def shortest_word(labels: Iterable[str]) -> int:
    """How many letters in a row make a word in a column of these labels."""
    return _WORD_AMONG_WORDS if any(_has_word(label, _WORD) for label in labels) else _WORD


def merged(counts: pd.Series, shortest: int, text: pd.Series, outcome: Outcome | None) -> pd.Series:
    """The rows of each level, under its commonest spelling. `counts` has those of each label in `text`."""
    sizes = dict(zip(counts.index.tolist(), counts.tolist(), strict=True))
    names: dict[str, str] = {}
    groups = [spellings for spellings in _by_key(list(sizes), shortest).values() if len(spellings) > 1]
    rows = text.groupby(text).indices if groups else {}
    for spellings in groups:
        # Several odd spellings, as of the genotypes AaBb and AaBB, show that case has a meaning.
        is_code = sum(map(_has_odd_case, spellings)) > 1
        if not is_code and (outcome is None or _agree([rows[label] for label in spellings], *outcome, len(groups))):
            names |= dict.fromkeys(spellings, max(spellings, key=sizes.__getitem__))
    return counts.groupby(counts.index.map(lambda label: names.get(label, label))).sum() if names else counts


def _agree(groups: list[np.ndarray], targets: Floats, weight: Floats, n_tests: int) -> bool:
    """Whether an analysis of variance finds no difference between these groups of rows, in any target."""
    rows = np.concatenate(groups)
    group = np.repeat(np.arange(len(groups)), list(map(len, groups)))
    for y in targets[rows].T:
        is_known = np.isfinite(y)
        if len(np.unique(y[is_known])) < 2:
            continue
        counts = weight[rows][is_known] / min(weight[rows].min(), 1)
        centred = y[is_known] - np.average(y[is_known], weights=counts)
        sums, sizes = (np.bincount(group[is_known], each) for each in (counts * centred, counts))
        explained = (sums**2 / np.maximum(sizes, 1)).sum() / (counts @ centred**2)
        if chdtrc(len(groups) - 1, (counts.sum() - 1) * explained) < _SIGNIFICANCE / n_tests:
            return False
    return True


def caseless(levels: Sequence[str], shortest: int) -> dict[str, str]:
    """The levels that are known in any case, by their `key`. There are none if `shortest` is 0."""
    return {key: own[0] for key, own in _by_key(levels, shortest).items() if len(own) == 1} if shortest else {}


def key(label: str) -> str:
    return folded(unicodedata.normalize("NFC", label))


def _by_key(labels: Sequence[str], shortest: int) -> dict[str, list[str]]:
    groups = defaultdict(list)
    for label in labels:
        if _has_word(own := key(label), shortest) or own in ("yes", "no"):
            groups[own].append(label)
    return groups


def _has_word(label: str, length: int) -> bool:
    return re.search(rf"[^\W\d_]{{{length}}}", label) is not None


def _has_odd_case(label: str) -> bool:
    return label.isalnum() and label not in (label.lower(), label.upper(), label.title(), label.capitalize())
