"""Checking LatentClassRegressor's arguments, against each other and against the rows."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from clusterwise._base import arguments
from clusterwise._core.types import Floats
from clusterwise._data.design import Design
from clusterwise._data.rows import Rows
from clusterwise._data.schema import Schema
from clusterwise._latent.design.terms import Roles
from clusterwise._latent.design.units import copies_of, thinned
from clusterwise._latent.families.continuous import Gaussian
from clusterwise._latent.families.joint import Joint
from clusterwise._latent.fitting.search import MixtureSearch
from clusterwise._latent.plan import LatentPlan
from clusterwise._latent.reading.missing import complete_rows, required_columns
from clusterwise._parts.allocation.learned import LEARNERS
from clusterwise._parts.allocation.memberships import RULES, Rule
from clusterwise.exceptions import InputError

_AUTO_CLASSES = 6  # more can seldom be distinguished or interpreted
_MOST_RANDOM_EFFECTS = 8  # their covariance has 36 entries in each class, and a step costs the square of that


def search_of(params: Mapping[str, Any]) -> MixtureSearch:
    return MixtureSearch(
        arguments.one_of("algorithm", params["algorithm"], ("em", "cem", "sem")),
        arguments.whole("n_init", params["n_init"], 1),
        arguments.whole("max_iter", params["max_iter"], 1),
        arguments.nonnegative("tol", params["tol"]),
    )


def plan_of(params: Mapping[str, Any], roles: Roles, schema: Schema, targets: list[str], rows: Rows) -> LatentPlan:
    """Check the estimator's `params` against the canonical `rows`."""
    penalty = arguments.one_of("penalty", params["penalty"], (None, "ridge", "lasso"))
    tunes_penalty = isinstance(params["alpha"], str) and params["alpha"] == "cv"
    if tunes_penalty and penalty is None:
        raise InputError("alpha='cv' chooses the strength of a penalty; add penalty='lasso' or 'ridge'.")
    alpha = 1.0 if tunes_penalty else arguments.nonnegative("alpha", params["alpha"])
    equal_variances = arguments.one_of("equal_variances", params["equal_variances"], (None, "auto", True, False))
    roles = replace(
        roles,
        equal_extras=equal_variances not in (None, "auto", False),
        proportions=_proportions(params["proportions"], roles),
        ridge=alpha if penalty == "ridge" else 0.0,
        lasso=alpha if penalty == "lasso" else 0.0,
    )
    design = Design.fit(thinned(rows), roles.derived)
    _check_roles(roles, rows, design)
    asked = _asked_classes(params["n_clusters"], roles)
    seed = int(arguments.generator(params["random_state"]).integers(2**31))
    errors = arguments.one_of("standard_errors", params["standard_errors"], ("observed", "sandwich"))
    sizes = _sizes(asked, roles, complete_rows(rows, required_columns(rows, roles.pooled)), design)
    has_random_effects = bool(roles.random) or roles.has_random_intercept
    tries_equal_variances = equal_variances == "auto" and bool(roles.family.extras)
    if equal_variances is None:
        tries_equal_variances = has_random_effects and len(sizes) > 1
    return LatentPlan(
        roles,
        schema.used,
        targets,
        sizes,
        search_of(params),
        arguments.one_of("criterion", params["criterion"], ("bic", "adjusted_bic", "aic", "icl", "cv")),
        arguments.one_of("allocation", params["allocation"], ("auto", *LEARNERS)),
        Rule(arguments.one_of("rule", params["rule"], RULES), seed),
        stops_early=arguments.is_auto(asked),
        cross_validates=bool(params["validate"]),
        tunes_penalty=tunes_penalty,
        tries_equal_variances=tries_equal_variances,
        sandwich=errors == "sandwich" or rows.sampling_weight is not None,
    )


def _proportions(given: Any, roles: Roles) -> Floats | None:
    if given is None:
        return None
    proportions = np.array([arguments.nonnegative("A proportion", each) for each in np.ravel(given)])
    if roles.concomitant or not proportions.all() or abs(proportions.sum() - 1) > 0.02:
        raise InputError("proportions must be positive and sum to 1, and cannot be given with concomitant.")
    return proportions / proportions.sum()


def _check_roles(roles: Roles, rows: Rows, design: Design) -> None:
    family = roles.family
    has_own_scales = isinstance(family, Joint) or (family.is_location_scale and family.n_columns > 1)
    if has_own_scales and (roles.offsets or rows.offset is not None):
        raise InputError("An offset needs a single target; subtract it from the targets instead.")
    if roles.zero and not roles.has_intercept:
        raise InputError("zero_features need a model with an intercept; leave out the formula's 0 or - 1.")
    n_random = int(np.isin(design.column, roles.random).sum()) + roles.has_random_intercept
    if not n_random:
        return
    if family != Gaussian(1):
        raise InputError("Random effects need one Gaussian target, under the identity link.")
    if rows.group is None:
        raise InputError("Random effects need groups; name their column, as in (1 | id), or give fit the groups.")
    if n_random > _MOST_RANDOM_EFFECTS:
        raise InputError(f"There are {n_random} random effects, over the limit of {_MOST_RANDOM_EFFECTS}; use fewer.")
    if np.bincount(rows.group, np.maximum(copies_of(rows), 1)).max() <= n_random:
        raise InputError("No group has more rows than random effects, so they cannot be told from noise; use fewer.")


def _asked_classes(n_clusters: Any, roles: Roles) -> Any:
    """Proportions and constraints have an entry for each class, which settles the number."""
    labels = roles.constraints[0][1] if roles.constraints else None
    for name, entries in (("proportions", roles.proportions), ("labels in a constraint", labels)):
        if entries is not None:
            if not arguments.is_auto(n_clusters) and not np.array_equal(n_clusters, len(entries)):
                raise InputError(f"There are {len(entries)} {name}, so n_clusters must be that number.")
            n_clusters = len(entries)
    return n_clusters


def _sizes(asked: Any, roles: Roles, rows: Rows, design: Design) -> list[int]:
    n_own = int(np.isin(design.column, roles.own).sum())
    n_groups = None if rows.group is None else len(np.unique(rows.group))
    # Discrete targets repeat, so a few distinct rows can represent many observations.
    n_rows = max(len(rows), int(rows.weight.sum())) if roles.family.is_discrete else len(rows)
    rows_each = 3 if roles.ridge or roles.lasso else n_own + 1 + len(roles.family.extras[:1])
    sizes = arguments.cluster_counts(asked, _AUTO_CLASSES, n_rows, rows_each, n_groups)
    n_known = int(rows.known.max()) + 1 if rows.known is not None else 0
    if max(sizes) < n_known:
        raise InputError(
            f"The known classes are numbered from 0 to {n_known - 1}, so ask for {n_known} clusters or more."
        )
    return [size for size in sizes if size >= n_known]
