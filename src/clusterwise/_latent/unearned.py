"""Levels of so few rows that a name may point to a person, and that earn no effect.

Such a level gets no term. Its rows stay in the likelihood as those of an average level, and no file needs its name.
"""

from dataclasses import replace

import numpy as np

from clusterwise._core.types import Floats, Integers
from clusterwise._core.weighted import sums_by
from clusterwise._data.design import Design
from clusterwise._data.rows import Rows
from clusterwise._data.schema import MISSING_LEVEL, Column
from clusterwise._data.trees import names_in
from clusterwise._latent.gaps import complete_rows
from clusterwise._latent.model import Latent
from clusterwise._latent.terms import Roles, weight_unit
from clusterwise._parts.level_effects import level_codes
from clusterwise._parts.pooling import LEAST_POOL

# In twice the log-likelihood: what knowing a level is worth over its rows.
_CLEAR_WORTH = 9.0  # three standard errors
_NO_WORTH = 1e-4  # a row, as idle effects leave
# Weaker effects go only if together they are worth this little a row, or touch this share of the rows.
_NEGLIGIBLE_WORTH = 0.002
_NEGLIGIBLE_SHARE = 0.02


def _sizes(rows: Rows, j: int, values: Floats) -> Floats:
    """Each level's weighted sum of the values, in rows."""
    weight = rows.weight / weight_unit(float(rows.weight.mean()))
    return sums_by(level_codes(rows.X[:, j], rows.n_levels[j]), weight * values, rows.n_levels[j] + 1)[:-1]


def rare_levels(roles: Roles, rows: Rows, columns: list[Column]) -> dict[int, Integers]:
    """Of the columns whose terms no one asked for."""
    found = {}
    for j in roles.unasked:
        sizes = _sizes(rows, j, np.ones(len(rows)))
        is_rare = (sizes > 0) & (sizes < LEAST_POOL - 1e-9) & (np.array(columns[j].levels) != MISSING_LEVEL)
        if is_rare.any():
            found[j] = np.flatnonzero(is_rare)
    return found


def unearned_levels(pilot: Latent, rows: Rows, rare: dict[int, Integers]) -> dict[int, Integers]:
    """Those of the `rare` levels whose rows the `pilot` finds about as likely without knowing the level."""
    n_rows = rows.weight.sum() / pilot.structure.likelihood.weight_unit
    n_classes = len(pilot.parameters)
    complete = complete_rows(rows, pilot.structure.required)
    found = {}
    for j, levels in rare.items():
        own = np.isin(complete.X[:, j], levels)
        gains = np.zeros(len(complete))
        if own.any():
            known = complete[own]
            unknown = replace(known, X=np.where(np.arange(rows.X.shape[1]) == j, np.nan, known.X))
            gains[own] = 2 * (pilot.log_density(known) - pilot.log_density(unknown))
        worth = np.abs(_sizes(complete, j, gains)[levels])
        sizes = _sizes(rows, j, np.ones(len(rows)))[levels]
        # Each class has a coefficient to gain by. One row cannot tell its class from its level's effect.
        is_weak = (worth <= _CLEAR_WORTH * n_classes) | ((sizes < 2) & (n_classes > 1))
        is_negligible = worth[is_weak].sum() <= _NEGLIGIBLE_WORTH * n_rows
        are_few = sizes[is_weak].sum() <= _NEGLIGIBLE_SHARE * n_rows
        found[j] = levels[is_weak if is_negligible or are_few else worth <= _NO_WORTH * sizes]
    return found


def levels_without_terms(design: Design, columns: list[Column]) -> dict[int, list[int]]:
    """By nominal column, the levels that the design takes for unknown ones."""
    in_derived = {j for each in design.derived for j in names_in(each.tree)}
    return {
        j: sorted({at for at, name in enumerate(column.levels) if name != MISSING_LEVEL} - {*design.known.get(j, ())})
        for j, column in enumerate(columns)
        if column.levels and j not in in_derived
    }
