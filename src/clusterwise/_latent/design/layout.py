"""The position of each parameter, and which are tied together or fixed at 0.

The parameters are one array with a row per class: each predictor's coefficients, the extras, and the gate, which
is the multinomial logit for the class weights.
"""

from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np

from clusterwise._core.types import Floats, Integers, Mask

# A term's role in a linear predictor: absent, with a coefficient in each class, or with one for all classes.
ABSENT, OWN, SHARED = range(3)
FIXED = -1
RANK_TOLERANCE = 1e-9  # an eigenvalue of a standardised matrix, or a share of a variance, below this is rounding error


@dataclass(frozen=True)
class ParameterLayout:
    """`roles` has a row for each predictor and an entry for each term. An intercept is the first term.

    A constraint is a term and a label for each class: equal labels share a coefficient, and FIXED has none. A `dropped`
    pair of class and term is fixed at 0 too, but still counts as estimated.
    """

    roles: tuple[tuple[int, ...], ...]
    has_intercept: bool
    n_extras: int
    n_gate: int
    equal_extras: bool = False
    has_fixed_weights: bool = False
    constraints: tuple[tuple[int, tuple[int, ...]], ...] = ()
    dropped: tuple[tuple[int, int], ...] = ()

    @property
    def n_predictors(self) -> int:
        return len(self.roles)

    @property
    def n_terms(self) -> int:
        return len(self.roles[0])

    @cached_property
    def n_coef(self) -> int:
        return self.n_predictors * self.n_terms

    @cached_property
    def own_terms(self) -> Integers:
        """The terms of the first predictor that have a coefficient in each class."""
        return np.flatnonzero(np.array(self.roles[0]) == OWN)

    @cached_property
    def is_slope(self) -> Mask:
        return np.tile(np.arange(self.n_terms) >= self.has_intercept, self.n_predictors)

    @cached_property
    def has_ties(self) -> bool:
        return self.equal_extras or bool(self.constraints) or any(SHARED in roles for roles in self.roles)

    @cached_property
    def is_plain(self) -> bool:
        """Whether there is one equation, in which each class has all its own coefficients."""
        return self.roles == ((OWN,) * self.n_terms,) and not (self.constraints or self.dropped)

    def unpack(self, parameters: Floats) -> tuple[Floats, Floats, Floats]:
        """Views of the coefficients (K, predictors, terms), the extras (K, s) and the gate (K, c)."""
        coef = parameters[:, : self.n_coef].reshape(len(parameters), self.n_predictors, self.n_terms)
        return coef, parameters[:, self.n_coef : -self.n_gate], parameters[:, -self.n_gate :]

    def numbers(self, n_classes: int) -> Integers:
        """For each entry of the parameters, the number of the free parameter that it is, or FIXED. Read only."""
        return _numbers(self, n_classes)

    def projected(self, parameters: Floats) -> Floats:
        """Set tied entries to their mean, and fixed coefficients to 0."""
        numbers = self.numbers(len(parameters))[:, : -self.n_gate] + 1
        values = parameters[:, : -self.n_gate]
        means = np.bincount(numbers.ravel(), values.ravel()) / np.maximum(np.bincount(numbers.ravel()), 1)
        means[0] = 0
        return np.hstack([means[numbers], parameters[:, -self.n_gate :]])


@lru_cache(maxsize=64)  # every M-step asks, and a search has a few layouts at a time
def _numbers(layout: ParameterLayout, n_classes: int) -> Integers:
    numbers = np.arange(n_classes * (layout.n_coef + layout.n_extras + layout.n_gate)).reshape(n_classes, -1)
    coef = numbers[:, : layout.n_coef].reshape(n_classes, layout.n_predictors, layout.n_terms)
    roles = np.array(layout.roles, dtype=np.int64)
    coef[:, roles == SHARED] = coef[0, roles == SHARED]
    for term, labels in layout.constraints:
        for k, label in enumerate(labels):
            coef[k, :, term] = FIXED if label == FIXED else coef[labels.index(label), :, term]
    coef[:, roles == ABSENT] = FIXED
    for k, term in layout.dropped:
        coef[k, :, term] = FIXED
    if layout.equal_extras:
        numbers[:, layout.n_coef : -layout.n_gate] = numbers[0, layout.n_coef : -layout.n_gate]
    numbers[: n_classes if layout.has_fixed_weights else 1, -layout.n_gate :] = FIXED
    numbers = np.unique(numbers, return_inverse=True)[1].reshape(numbers.shape) - 1
    numbers.flags.writeable = False
    return numbers
