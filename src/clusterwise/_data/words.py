"""The common words of short text, such as the make and the engine in a car's name."""

from collections import Counter, defaultdict
from collections.abc import Sequence

import numpy as np
import pandas as pd

from clusterwise._core.types import Floats
from clusterwise._data import letter_case

_MOST_WORDS = 150  # of a column; each is a column of X
_ROWS_PER_WORD = 10  # so that the words of a small table do not outnumber its rows
_LONGEST_NAME = 12  # words, on average; longer text is prose
_LEAST_RARE_SHARE = 0.02  # of the rows; with fewer rare names, the levels' own effects are enough


def common_words(text: pd.Series, least_rows: int) -> list[str]:
    """The words that several names share, in their commonest spelling. There are none unless many names are rare."""
    sizes = text.value_counts().sort_index()
    has_rare_names = sizes[sizes < least_rows].sum() > _LEAST_RARE_SHARE * len(text)
    if not has_rare_names or not 0 < np.average(sizes.index.str.count(" "), weights=sizes) < _LONGEST_NAME:
        return []
    spellings: dict[str, Counter[str]] = defaultdict(Counter)
    names = defaultdict(list)
    for name, size in sizes.items():
        for key, word in {letter_case.key(word): word for word in name.split(" ")}.items():
            spellings[key][word] += size
            names[key].append(letter_case.key(name))
    # Of words that always go together, such as Land and Rover, one will do.
    distinct: dict[frozenset[str], Counter[str]] = {}
    for key, own in spellings.items():
        is_common = least_rows <= own.total() <= len(text) - least_rows
        if is_common and len(set(names[key])) > 1 and any(map(str.isalnum, key)):
            distinct.setdefault(frozenset(names[key]), own)
    ranked = sorted(distinct.values(), key=Counter.total, reverse=True)
    return [own.most_common(1)[0][0] for own in ranked[: min(_MOST_WORDS, len(text) // _ROWS_PER_WORD)]]


def word_flags(text: pd.Series, words: Sequence[str]) -> Floats:
    """(n, words): 1 where the text has the word between spaces, in any case and with its accents composed or not."""
    rows, names = pd.factorize(text)
    position = {letter_case.key(word): at for at, word in enumerate(words)}
    flags = np.zeros((len(names), len(words)), dtype=bool)
    for own, name in zip(flags, names.tolist(), strict=True):
        own[[position[key] for key in letter_case.key(name).split(" ") if key in position]] = True
    return flags.astype(float)[rows]
