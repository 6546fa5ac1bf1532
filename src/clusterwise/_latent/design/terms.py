"""Which terms play which part in a latent class regression, and how they and the targets are scaled."""

from dataclasses import dataclass, replace

import numpy as np

from clusterwise._core.arrays import with_ones
from clusterwise._core.types import Floats, Integers, Mask
from clusterwise._core.weighted import Scaling
from clusterwise._data.derived import Derived
from clusterwise._data.design import Design
from clusterwise._data.rows import Rows
from clusterwise._latent.design import units
from clusterwise._latent.design.layout import ABSENT, OWN, SHARED, ParameterLayout
from clusterwise._latent.design.structure import Structure
from clusterwise._latent.design.units import design_effect
from clusterwise._latent.families.base import Family
from clusterwise._latent.families.joint import parts_of
from clusterwise._latent.fitting.likelihood import Geometry, Likelihood
from clusterwise._latent.fitting.shrinkage import ShrunkenLevels, trends_of
from clusterwise._latent.reading.missing import complete_rows, required_columns
from clusterwise._parts.linear import ridge_solve
from clusterwise.exceptions import InputError

INTERCEPT_NAME = "(intercept)"
INTERCEPT = -1  # in place of a column, in a constraint
_WIDEST_EXTRA = 14.0  # as a logarithm: a million times, beyond which a size or a share is as good as at its limit
_WIDEST_RANDOM_EFFECT = 1e5  # times sigma, which is itself at least 1e-4 of the target's spread
_COLLINEAR = 1e-6  # a column is collinear if the earlier ones leave less than this share of its variance
CLEAR_Z = 4.0  # standard errors, which chance exceeds once in 16,000 times


@dataclass(frozen=True)
class Roles:
    """What the user asked for. Columns are positions in X, followed by the `derived` ones.

    `unasked` are the nominal columns that no argument names. Some of those are shared and `shrunken`. In the `pooled`
    ones, NaN marks a rare level and not a missing value.
    """

    family: Family
    own: tuple[int, ...]
    shared: tuple[int, ...] = ()
    concomitant: tuple[int, ...] = ()
    zero: tuple[int, ...] = ()
    random: tuple[int, ...] = ()
    derived: tuple[Derived, ...] = ()
    offsets: tuple[Derived, ...] = ()
    has_intercept: bool = True
    has_random_intercept: bool = False
    constraints: tuple[tuple[int, tuple[int, ...]], ...] = ()
    equal_extras: bool = False
    proportions: Floats | None = None
    ridge: float = 0.0
    lasso: float = 0.0
    takes_cycles: bool = False
    unasked: tuple[int, ...] = ()
    shrunken: tuple[int, ...] = ()
    pooled: tuple[int, ...] = ()

    @property
    def is_centred(self) -> bool:
        """Centring moves the intercept, so it needs one that is free."""
        return self.has_intercept and INTERCEPT not in dict(self.constraints)


def fit_structure(rows: Rows, roles: Roles) -> Structure:
    """Choose and scale the terms on a sample, or on all rows if a rare term seems constant or collinear in it."""
    design = Design.fit(rows, roles.derived, from_first_level=True)
    required = required_columns(rows, roles.pooled)
    rows = complete_rows(rows, required)
    unit = design_effect(rows)
    if roles.shrunken:  # the levels' averages need all their rows
        return _structure(rows, roles, design, required, unit)
    if rows.choice_set is not None:
        return _structure(units.arranged(rows)[0], roles, design, required, unit)
    sample = units.thinned(rows)
    structure = _structure(sample, roles, design, required, unit)
    has_all_terms = not len(structure.aliased) and len(structure.gate) == len(_terms_of(design, roles.concomitant))
    return structure if has_all_terms or sample is rows else _structure(rows, roles, design, required, unit)


def _terms_of(design: Design, columns: tuple[int, ...]) -> Integers:
    return np.flatnonzero(np.isin(design.column, columns))


def _structure(rows: Rows, roles: Roles, design: Design, required: Integers, unit: float) -> Structure:
    raw = design(rows.X)
    weight = rows.relative_weight
    scaling = Scaling.fit(raw, weight)
    # The prior determines shrunken effects, even if they are collinear or a level has no row here.
    of_levels = _terms_of(design, roles.shrunken)
    scaling.factor[of_levels[scaling.factor[of_levels] == 0]] = 1
    centred = scaling(raw)
    target_scaling = _target_scaling(rows, roles)
    family = roles.family.standardised(target_scaling.centre, target_scaling.factor)
    Y = target_scaling(rows.Y)
    if not roles.is_centred:
        scaling = Scaling(0 * scaling.centre, raw.any(axis=0) / (np.sqrt(weight @ raw**2 / len(raw)) + 1e-300))
    Z = scaling(raw)
    if rows.choice_set is not None:
        Z = units.centred_in_runs(Z.T, units.set_starts_of(rows)).T
    beside_intercept = centred if roles.has_intercept else Z

    asked = np.append(_terms_of(design, roles.own), _terms_of(design, roles.shared))
    asked = asked[~np.isin(asked, of_levels)]
    ridge = roles.ridge
    if len(rows) < 1.5 * len(asked) + 1 and not (ridge or roles.lasso):
        ridge = float(len(asked))  # a prior under which the slopes together could explain the whole target
    if ridge or roles.lasso:
        of_mean = asked[beside_intercept[:, asked].any(axis=0)]
    else:
        working = np.reshape(family.link(family.response(Y, units.trials_of(rows))), (-1, len(Y)))[0]
        of_mean = asked[_independent(beside_intercept[:, asked], working, weight)]
    is_own = np.isin(design.column, roles.own)[of_mean]
    of_mean = np.append(of_mean[is_own], np.union1d(of_mean[~is_own], of_levels))
    if not len(of_mean) and not roles.has_intercept:
        raise InputError("Without an intercept the model needs a term that varies, for choices within their sets.")

    def independent(columns: tuple[int, ...], matrix: Floats) -> Integers:
        terms = _terms_of(design, columns)
        return terms[_independent(matrix[:, terms], np.zeros(len(rows)), weight)]

    of_zeros = independent(roles.zero, centred)
    gate = independent(roles.concomitant, centred)
    random = independent(roles.random, centred if roles.has_random_intercept else Z)
    slopes = np.append(of_mean, np.setdiff1d(of_zeros, of_mean))
    n_random = len(random) + roles.has_random_intercept
    limits = _limits(family, Z[:, slopes], Y, n_random)
    columns = [INTERCEPT] * roles.has_intercept + design.column[slopes].tolist()
    labels = dict(roles.constraints)
    layout = ParameterLayout(
        _term_roles(roles, design, slopes, of_mean, of_zeros),
        roles.has_intercept,
        n_extras=limits.shape[1],
        n_gate=len(gate) + 1,
        equal_extras=roles.equal_extras,
        has_fixed_weights=roles.proportions is not None,
        constraints=tuple((place, labels[column]) for place, column in enumerate(columns) if column in labels),
    )
    A = np.vstack([np.ones((int(roles.has_intercept), len(rows))), Z[:, slopes].T])
    geometries = Geometry.of(A, weight), Geometry.of(with_ones(scaling(raw)[:, gate]).T, weight)
    likelihood = Likelihood(family, layout, limits, *geometries, n_random, roles.proportions, ridge, roles.lasso, unit)
    return Structure(
        replace(likelihood, shrunken=_shrunken(roles, design, slopes, scaling, rows, Z)),
        design,
        scaling,
        slopes,
        gate,
        random,
        aliased=np.union1d(np.setdiff1d(asked, of_mean), np.setdiff1d(_terms_of(design, roles.zero), of_zeros)),
        target_scaling=target_scaling,
        offsets=roles.offsets,
        takes_offset=rows.offset is not None,
        required=required,
    )


def _shrunken(
    roles: Roles, design: Design, slopes: Integers, scaling: Scaling, rows: Rows, Z: Floats
) -> tuple[ShrunkenLevels, ...]:
    others = slopes[~np.isin(design.column[slopes], roles.shrunken)]
    found = []
    for j in roles.shrunken:
        if len(places := np.flatnonzero(design.column[slopes] == j)):
            terms = places + roles.has_intercept
            factors = scaling.factor[slopes[places]]
            trends = trends_of(rows.X[:, j], design.known[j], Z[:, others], rows.relative_weight)
            M = roles.family.n_mean_predictors
            found.append(ShrunkenLevels.first(j, design.known[j], terms, factors, trends, M))
    return tuple(found)


def _target_scaling(rows: Rows, roles: Roles) -> Scaling:
    """Only the target of a location-scale family can be standardised."""
    is_scaled = np.concatenate([[part.is_location_scale] * part.n_columns for part in roles.family.parts])
    scaling = Scaling.fit(rows.Y, rows.relative_weight)
    centre = np.where(is_scaled & roles.is_centred, scaling.centre, 0.0)
    return Scaling(centre, np.where(is_scaled & (scaling.factor > 0), scaling.factor, 1.0))


def _term_roles(
    roles: Roles, design: Design, slopes: Integers, of_mean: Integers, of_zeros: Integers
) -> tuple[tuple[int, ...], ...]:
    intercept = (OWN,) if roles.has_intercept else ()
    is_shared = np.isin(design.column[slopes], roles.shared)
    in_mean = np.select([~np.isin(slopes, of_mean), is_shared], [ABSENT, SHARED], OWN)
    in_zeros = np.where(np.isin(slopes, of_zeros), OWN, ABSENT)
    family = roles.family
    by_predictor = [in_mean if m < family.n_mean_predictors else in_zeros for m in range(family.n_predictors)]
    return tuple((*intercept, *each.tolist()) for each in by_predictor)


def _limits(family: Family, Z: Floats, Y: Floats, n_random: int) -> Floats:
    """The lower and upper bounds (2, extras) of the parameters besides the coefficients."""
    highest = np.repeat([_WIDEST_EXTRA, _WIDEST_RANDOM_EFFECT], [len(family.extras), n_random * (n_random + 1) // 2])
    limits = np.array([-highest, highest])
    for part in parts_of(family):
        if part.family.is_location_scale:
            limits[0, part.extras] = np.log([_floor(Z, y) for y in Y[:, part.columns].T])
    return limits


def _independent(Z: Floats, y: Floats, weight: Floats) -> Mask:
    """Which columns are not collinear with earlier ones. A nearly collinear one stays only if it is significant."""
    columns = np.column_stack([Z, y - np.average(y, weights=weight)])
    left = columns.T * weight @ columns / len(Z)
    kept = np.zeros(Z.shape[1], dtype=bool)
    for j in range(len(kept)):
        needed = left[j, j] > 1e-12 and len(Z) * left[j, -1] ** 2 > CLEAR_Z**2 * left[j, j] * left[-1, -1]
        kept[j] = left[j, j] > _COLLINEAR or needed
        if kept[j]:
            left[j + 1 :, j + 1 :] -= np.outer(left[j + 1 :, j], left[j, j + 1 :] / left[j, j])
    return kept


def _floor(Z: Floats, y: Floats) -> float:
    """The variance floor, as a standard deviation: half the target's precision, bounded by one line's residual spread.

    A narrower class could sit on one value of a rating scale, and its density there would exceed a probability of 1.
    """
    steps = np.diff(np.unique(y))
    A = with_ones(Z)
    spread = float((y - A @ ridge_solve(A.T @ A, A.T @ y, 1e-9 * len(y))).std())
    return max(float(np.clip(steps.min(initial=np.inf) / 2, 1e-4 * spread, spread / 2)), 1e-6)
