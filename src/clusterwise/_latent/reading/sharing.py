"""The terms that the classes share by default: effects of columns with many levels, and seasonal terms of dates."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np
from scipy import stats

from clusterwise._core.arrays import with_ones
from clusterwise._core.types import Mask
from clusterwise._core.weighted import Scaling
from clusterwise._data import calendar_terms
from clusterwise._data.design import Design
from clusterwise._data.rows import Rows
from clusterwise._data.schema import LEAST_POOL, Column
from clusterwise._latent.design import units
from clusterwise._latent.design.terms import Roles
from clusterwise._latent.fitting.shrinkage import SIGNIFICANCE, trends_of
from clusterwise._latent.model import Latent
from clusterwise._parts.shared_terms import SharedTerms, crowded_columns


def with_shared_levels(roles: Roles, rows: Rows, named: Collection[int]) -> Roles:
    """Give a column with many levels one effect per level, shared by the classes. `named` columns occur in an argument.

    The effects are shrunk toward the intercept, which must therefore be free. They are not shrunk beside random
    effects, because their variational bound assumes independent rows.
    """
    free = [j for j in roles.own if j not in dict(roles.constraints)]
    crowded = tuple(j for j in crowded_columns(rows) if j in free)
    may_shrink = roles.is_centred and not (roles.random or roles.has_random_intercept)
    return replace(
        roles,
        own=tuple(j for j in roles.own if j not in crowded),
        shared=roles.shared + crowded,
        takes_cycles=True,
        unasked=tuple(j for j in np.flatnonzero(rows.n_levels).tolist() if j in free and j not in named),
        shrunken=crowded if may_shrink else (),
    )


def poolable_columns(rows: Rows, roles: Roles) -> tuple[int, ...]:
    """The nominal columns whose rare levels may be treated as an average level.

    A pooled level is coded as NaN, so a column that also has missing values is excluded.
    """
    complete = [j for j in roles.unasked if not np.isnan(rows.X[:, j]).any()]
    return tuple(j for j in complete if not _slopes_hide_effects(rows[rows.weight > 0], j))


def _slopes_hide_effects(rows: Rows, j: int) -> bool:
    """Mundlak's test of whether the levels' effects correlate with an input. If so, pooling would bias its slope."""
    known, cells, sizes = np.unique(rows.X[:, j], return_inverse=True, return_counts=True)
    if sizes.min() >= LEAST_POOL:
        return False
    numbers = replace(rows, X=rows.X[:, rows.n_levels == 0], n_levels=rows.n_levels[rows.n_levels == 0])
    Z = Design.fit(numbers)(numbers.X)
    Z = Scaling.fit(Z, rows.weight)(Z)
    trends = trends_of(rows.X[:, j], known.astype(np.int64), Z, np.ones(len(rows)))
    n_trends = trends.shape[1]
    df = len(rows) - Z.shape[1] - n_trends - 1
    if not n_trends or df < 1:
        return False
    designs = with_ones(Z), with_ones(np.hstack([Z, trends[cells]]))
    plain, trended = (((rows.Y - A @ np.linalg.lstsq(A, rows.Y, rcond=None)[0]) ** 2).sum(axis=0) for A in designs)
    return bool(((plain - trended) / n_trends > stats.f.isf(SIGNIFICANCE, n_trends, df) * trended / df).any())


def is_one_of_many(design: Design, rows: Rows) -> Mask:
    """Which terms are indicators of a column with many levels, or of a date's seasonal cycle."""
    flags = [rows.X.shape[1] + at for at, each in enumerate(design.derived) if calendar_terms.is_flag(each)]
    return np.isin(design.column, [*crowded_columns(rows), *flags])


def with_cycles(roles: Roles, rows: Rows, columns: list[Column], model: Latent | None = None) -> Roles:
    """Add the seasonal terms of dates that are significant on the scale of the link.

    They are tested against one linear model or, with more power, in the residuals of a fitted `model`.
    """
    family = roles.family
    residuals = np.reshape(family.link(family.response(rows.Y, units.trials_of(rows))), (-1, len(rows))).T
    if model is not None:
        coef = model.structure.raw_coefficients(model.parameters)[:, : residuals.shape[1]]
        predictors = np.einsum("nd,kmd->nkm", with_ones(model.design(rows.X)), coef)
        residuals = residuals - np.einsum("nk,nkm->nm", model.posteriors(rows), predictors)
    found = SharedTerms.fit(rows, columns, residuals)
    new = tuple(each for each in found.design.derived if each not in roles.derived) if found else ()
    first = len(columns) + len(roles.derived)
    return replace(roles, derived=roles.derived + new, shared=(*roles.shared, *range(first, first + len(new))))
