"""The terms that classes share where no formula or list of features says otherwise."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np

from clusterwise._core.arrays import with_ones
from clusterwise._core.types import Mask
from clusterwise._data import calendar
from clusterwise._data.design import Design
from clusterwise._data.rows import Rows
from clusterwise._data.schema import Column
from clusterwise._latent import units
from clusterwise._latent.model import Latent
from clusterwise._latent.terms import Roles
from clusterwise._parts.shared_terms import SharedTerms, crowded_columns


def with_shared_levels(roles: Roles, rows: Rows, named: Collection[int]) -> Roles:
    """A column of many levels gets one coefficient for each, and not one in each class. Arguments name `named` ones.

    Those effects are shrunken about the intercept, which must be free. Random effects tie a group's rows together,
    and the bound of the shrunken ones takes each row by itself.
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


def is_one_of_many(design: Design, rows: Rows) -> Mask:
    """Which terms are one of a column's many levels, or a flag of a date's cycle."""
    flags = [rows.X.shape[1] + at for at, each in enumerate(design.derived) if calendar.is_flag(each)]
    return np.isin(design.column, [*crowded_columns(rows), *flags])


def with_cycles(roles: Roles, rows: Rows, columns: list[Column], model: Latent | None = None) -> Roles:
    """With further cycles of dates that earn their place, on the scale of the link.

    They are judged beside one linear model or, with far less noise, in what the classes of a `model` leave.
    """
    family = roles.family
    left = np.reshape(family.link(family.response(rows.Y, units.trials_of(rows))), (-1, len(rows))).T
    if model is not None:
        coef = model.structure.raw_coefficients(model.parameters)[:, : left.shape[1]]
        predictors = np.einsum("nd,kmd->nkm", with_ones(model.design(rows.X)), coef)
        left = left - np.einsum("nk,nkm->nm", model.posteriors(rows), predictors)
    found = SharedTerms.fit(rows, columns, left)
    new = tuple(each for each in found.design.derived if each not in roles.derived) if found else ()
    first = len(columns) + len(roles.derived)
    return replace(roles, derived=roles.derived + new, shared=(*roles.shared, *range(first, first + len(new))))
