"""Turning rows into batches, and scaled parameters back into the user's units."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from clusterwise._core.types import Floats, Integers, Mask
from clusterwise._core.weighted import Scaling
from clusterwise._data.derived import Derived
from clusterwise._data.design import Design
from clusterwise._data.rows import Rows
from clusterwise._latent.components.independent import answer_flags
from clusterwise._latent.components.random_effects import factors_of
from clusterwise._latent.design import units
from clusterwise._latent.design.batch import Batch
from clusterwise._latent.families.continuous import Gaussian
from clusterwise._latent.families.joint import parts_of
from clusterwise._latent.families.linked import Linked
from clusterwise._latent.fitting.likelihood import Likelihood

BATCH_ROWS = 10_000  # not a power of two, at which the rows of an array would compete for cache lines


class ScaledInputs(NamedTuple):
    """As in a `Batch`, but G has a row for each row."""

    A: Floats
    G: Floats
    W: Floats | None
    offset: Floats | float


@dataclass(frozen=True)
class Structure:
    """`slopes`, `gate`, `random` and `aliased` are terms of the design. Both the terms and the targets are scaled.

    A row with a missing value in a `required` column of X takes no part in the likelihood.
    """

    likelihood: Likelihood
    design: Design
    scaling: Scaling
    slopes: Integers
    gate: Integers
    random: Integers
    aliased: Integers
    target_scaling: Scaling
    offsets: tuple[Derived, ...]
    takes_offset: bool
    required: Integers

    def with_likelihood(self, **changes: Any) -> "Structure":
        return replace(self, likelihood=replace(self.likelihood, **changes))

    def inputs(self, rows: Rows, n_spare: int = 0) -> ScaledInputs:
        """The scaled terms, with `n_spare` unused rows at the bottom of A."""
        layout = self.likelihood.layout
        raw = self.design(rows.X)
        A = np.ones((layout.n_terms + n_spare, len(rows)))
        G = np.ones((len(rows), layout.n_gate))
        for targets, terms in ((A[layout.has_intercept :], self.slopes), (G.T, self.gate)):
            for target, j in zip(targets, terms, strict=False):
                np.multiply(raw[:, j] - self.scaling.centre[j], self.scaling.factor[j], out=target)
        W = None
        if self.likelihood.n_random:
            W = self.random_to_raw.T @ np.vstack(
                [np.ones((int(self.has_random_intercept), len(raw))), raw.T[self.random]]
            )
        given = 0.0 if rows.offset is None else rows.offset
        offset = sum((np.nan_to_num(each(rows.X)) for each in self.offsets), given)
        return ScaledInputs(A, G, W, offset * self.predictor_scaling.factor[0])

    @property
    def has_random_intercept(self) -> bool:
        return self.likelihood.n_random > len(self.random)

    def response(self, rows: Rows) -> Floats:
        """What the family takes as `y`."""
        y = self.likelihood.family.response(self.target_scaling(rows.Y), units.trials_of(rows))
        if rows.censoring is not None:
            y[1] = rows.censoring
        return np.ascontiguousarray(y)

    def batch(self, rows: Rows) -> Batch:
        """The rows must be `arranged`."""
        y = self.response(rows)
        is_gaussian = type(self.likelihood.family) is Gaussian
        A, G, W, offset = self.inputs(rows, len(y) if is_gaussian else 0)
        if is_gaussian:
            A[-len(y) :] = y - offset
        known = rows.known.astype(np.int64) if rows.known is not None else None
        cells = self.likelihood.cells(rows.X)
        batch = Batch(A, y, offset, rows.weight, G, rows.weight, known=known, W=W, cells=cells)
        batch = replace(batch, sampling_weight=rows.sampling_weight, answered=answered(rows))
        if rows.group is not None:
            batch = _in_units(batch, rows)
        if self.likelihood.item_stacks and not np.any(offset):
            flags = answer_flags(self.likelihood.item_stacks, rows.Y, batch.answered)
            batch = replace(batch, answers=batch.of_units(flags))
        return batch

    def batches(self, rows: Rows) -> Iterator[Batch]:
        """In the order of `arranged`."""
        rows = units.arranged(rows)[0]
        cuts = np.arange(0, len(rows), BATCH_ROWS)
        if rows.group is not None:
            cuts = np.unique(np.searchsorted(rows.group, rows.group[cuts]))
        for start, stop in zip(cuts, [*cuts[1:], len(rows)], strict=True):
            yield self.batch(rows[start:stop])

    def whole_batch(self, rows: Rows) -> Batch:
        return self.batch(units.arranged(rows)[0])

    def log_jacobians(self, y: Floats, answered: Mask | None) -> Floats:
        """What scaling the target adds to each row's log density. A censored value's probability is unchanged."""
        has_density = self.likelihood.family.has_density(y) * (1.0 if answered is None else answered)
        return -np.log(self.target_scaling.factor) @ has_density

    def log_jacobian(self, batch: Batch) -> float:
        return float(self.log_jacobians(batch.y, batch.answered) @ batch.weight)

    @cached_property
    def predictor_scaling(self) -> Scaling:
        """From each linear predictor in the user's units to the one that the family takes."""
        family = self.likelihood.family
        centre = np.zeros(family.n_predictors)
        factor = np.ones(family.n_predictors)
        for part in parts_of(family):
            if part.family.is_location_scale:
                centre[part.predictors] = self.target_scaling.centre[part.columns]
                factor[part.predictors] = self.target_scaling.factor[part.columns]
            elif isinstance(part.family, Linked):
                factor[part.predictors] = 1 / part.family.unit
        return Scaling(centre, factor)

    def _to_raw(self, terms: Integers, bias_at: int | None) -> Floats:
        """The matrix that turns coefficients of these scaled terms into those of all raw terms, then the intercept."""
        matrix = np.zeros((len(self.design) + 1, len(terms)))
        matrix[terms, np.arange(len(terms))] = self.scaling.factor[terms]
        matrix[-1] = -self.scaling.centre[terms] * self.scaling.factor[terms]
        if bias_at is None:
            return matrix
        return np.insert(matrix, bias_at, np.arange(len(matrix)) == len(self.design), axis=1)

    @property
    def slopes_to_raw(self) -> Floats:
        return self._to_raw(self.slopes, 0 if self.likelihood.layout.has_intercept else None)

    @property
    def gate_to_raw(self) -> Floats:
        return self._to_raw(self.gate, len(self.gate))

    @cached_property
    def random_to_raw(self) -> Floats:
        """The same for random effects, with the intercept first. Without one, their terms cannot be centred."""
        if self.has_random_intercept:
            return self._to_raw(self.random, 0)[[-1, *self.random]]
        return np.diag(self.scaling.factor[self.random])

    def raw_coefficients(self, parameters: Floats) -> Floats:
        """(K, predictors, raw terms + 1)."""
        raw = self.likelihood.layout.unpack(parameters)[0] @ self.slopes_to_raw.T
        raw /= self.predictor_scaling.factor[:, None]
        raw[:, :, -1] += self.predictor_scaling.centre
        return raw

    def raw_gate(self, parameters: Floats) -> Floats:
        """(K, raw terms + 1): the log odds of each class to the first."""
        gate = self.likelihood.layout.unpack(parameters)[2]
        return (gate - gate[0]) @ self.gate_to_raw.T

    def raw_extras(self, extras: Floats) -> Floats:
        """(K, the family's extras)."""
        family = self.likelihood.family
        raw = extras[:, : len(family.extras)].copy()
        for part in parts_of(family):
            if part.family.is_location_scale:
                raw[:, part.extras] -= np.log(self.target_scaling.factor[part.columns])
        return raw

    def random_covariances(self, extras: Floats) -> Floats:
        """(K, q, q), in the user's units."""
        factors = self.random_to_raw @ factors_of(extras, self.likelihood.n_random)
        factors *= np.exp(self.raw_extras(extras))[:, :, None]
        return factors @ factors.swapaxes(1, 2)


def answered(rows: Rows) -> Mask | None:
    """As in a `Batch`."""
    return None if rows.skipped is None else np.ascontiguousarray(~rows.skipped.T)


def _in_units(batch: Batch, rows: Rows) -> Batch:
    """From a batch in which each of these rows is a unit, to one in which each group is."""
    starts = units.run_starts(np.asarray(rows.group))
    G = np.add.reduceat(batch.G * rows.weight[:, None], starts) / np.add.reduceat(rows.weight, starts)[:, None]
    known = None if batch.known is None else np.maximum.reduceat(batch.known, starts)
    unit_weight = rows.weight[starts] if rows.set_is_unit else np.ones(len(starts))
    batch = replace(batch, G=G, unit_weight=unit_weight, starts=starts, known=known)
    if rows.sampling_weight is not None:
        batch = replace(batch, unit_weight=rows.sampling_weight[starts], sampling_weight=rows.sampling_weight[starts])
    if rows.choice_set is None:
        return batch
    set_starts = units.set_starts_of(rows)
    # Centring within each set leaves the choice probabilities as they are, and improves the conditioning.
    return replace(batch, A=units.centred_in_runs(batch.A, set_starts), set_starts=set_starts)
