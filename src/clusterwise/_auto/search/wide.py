"""Tables with too few rows for their terms, where the noise cannot be measured beside all of them."""

from dataclasses import replace

import numpy as np

from clusterwise._auto.search.candidates import Candidates
from clusterwise._auto.search.terms import Placed, column_of
from clusterwise._core.types import Floats
from clusterwise._core.weighted import mean_square
from clusterwise._data.rows import Rows
from clusterwise._parts.linear import fit_linear

_TERMS_PER_ROW = 0.4  # with more, a cut or a knot that fits noise passes for real
_CLEARLY_BETTER = 0.7  # by a margin, as leaving a row out does not undo the choice of the few


def is_wide(candidates: Candidates, n_rows: int) -> bool:
    """Levels and waves do not count, as each such family is shrunk or dropped as a whole."""
    n_terms = sum(Placed(term).family == "slopes" for term in candidates.shared)
    return n_terms > _TERMS_PER_ROW * n_rows


def narrowed(candidates: Candidates, rows: Rows) -> Candidates:
    """Of a wide table just a few columns, where those predict clearly better than a ridge regression on all."""
    if not is_wide(candidates, len(rows)):
        return candidates
    Z = np.column_stack([term(rows.X) for term in candidates.shared])
    weight = rows.relative_weight
    chosen = _forward_selection(Z, rows.y, weight)
    if not chosen:
        return candidates
    few, all_ = (mean_square(fit_linear(each, rows.y, weight)[1], weight) for each in (Z[:, chosen], Z))
    if few > _CLEARLY_BETTER * all_:
        return candidates
    columns = {column_of(candidates.shared[j]) for j in chosen}
    return replace(
        candidates,
        slopes=[term for term in candidates.slopes if term.column in columns],
        shared=[term for term in candidates.shared if column_of(term) in columns],
        changing=[term for term in candidates.changing if column_of(term) in columns],
    )


def _forward_selection(Z: Floats, y: Floats, weight: Floats) -> list[int]:
    """As far along the greedy path as the extended BIC of Chen and Chen (2008) asks."""
    n, p = Z.shape
    root = np.sqrt(weight)
    Z = (Z - weight @ Z / n) * root[:, None]
    residuals = (y - weight @ y / n) * root
    floor = 1e-12 * (residuals @ residuals)
    path: list[int] = []
    criteria = [n * np.log(residuals @ residuals)]
    for size in range(1, min(n // 5, p) + 1):
        gains = (residuals @ Z) ** 2 / (np.square(Z).sum(axis=0) + 1e-6 * n)
        path.append(int(np.argmax(gains >= gains.max() * (1 - 1e-9))))
        direction = Z[:, path[-1]] / (np.linalg.norm(Z[:, path[-1]]) + 1e-12)
        residuals = residuals - direction * (direction @ residuals)
        Z = Z - np.outer(direction, direction @ Z)
        criteria.append(n * np.log(residuals @ residuals + floor) + size * (np.log(n) + 2 * np.log(p)))
    return path[: int(np.argmin(criteria))]
