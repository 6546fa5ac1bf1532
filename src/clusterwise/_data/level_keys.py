"""The keys by which a label finds its level, and the salted digests that stand for the keys of a hidden name."""

import hashlib
import unicodedata
from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from clusterwise._data import letter_case, spelling

NO_LEVEL = -1


def keys_of(labels: Sequence[str]) -> list[tuple[str, ...]]:
    """Each label's keys, from the strictest: as it is, with composed accents, in any case, and by its value.

    macOS saves an accent as a character of its own, and a reader may have turned the code 007 into 7 or 7.0.
    """
    text = spelling.tidy(pd.Series(labels, dtype=object))
    forms = zip(labels, text.str.normalize("NFC"), spelling.spelled_numbers(text).tolist(), strict=True)
    return [(f"={raw}", f"={tidy}", f"~{letter_case.folded(tidy)}", f"#{value + 0.0}") for raw, tidy, value in forms]


def positions_by_key(levels: Sequence[str], shortest_word: int) -> dict[str, int]:
    """A case or a value that several levels share finds none of them."""
    position = {level: index for index, level in enumerate(levels)}
    found = {f"={unicodedata.normalize('NFC', level)}": index for level, index in position.items()}
    found |= {f"={level}": index for level, index in position.items()}
    found |= {f"~{key}": position[level] for key, level in letter_case.caseless(levels, shortest_word).items()}
    values = pd.Series(spelling.spelled_numbers(spelling.tidy(pd.Series(levels, dtype=object))))
    values = values.dropna().drop_duplicates(keep=False)
    return found | {f"#{value + 0.0}": index for index, value in zip(values.index, values.tolist(), strict=True)}


def digest(key: str, salt: str) -> str:
    return hashlib.blake2b((salt + key).encode(errors="surrogatepass"), digest_size=8).hexdigest()


def look_up(labels: Sequence[str], positions: Mapping[str, int], digests: Mapping[str, int], salt: str) -> np.ndarray:
    """Each label's position among the levels, or NaN. What the `digests` say of a key comes before the `positions`."""

    def position(key: str) -> int:
        usual = positions.get(key, NO_LEVEL)
        return digests.get(digest(key, salt), usual) if digests else usual

    return np.array([next((at for at in map(position, keys) if at != NO_LEVEL), np.nan) for keys in keys_of(labels)])
