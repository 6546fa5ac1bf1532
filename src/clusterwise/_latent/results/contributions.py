"""A prediction taken apart, in the target's units and under any link.

The baseline is the prediction for a row whose every input is missing, and so average. The row's own values are put in
one at a time, and each input is credited with the change that it brings. Averaged over all orders, that is its Shapley
value. Many inputs take a few orders and their reverses, which is still exact for sums and for products of two.
"""

from dataclasses import replace
from itertools import permutations

import numpy as np

from clusterwise._core.types import Floats
from clusterwise._data.rows import Rows
from clusterwise._latent.model import Latent
from clusterwise._parts.allocation.memberships import Rule

_MOST_FOR_ALL_ORDERS = 6  # inputs, whose 64 subsets are each predicted once
_PREDICTIONS = 128  # of each row, beyond which the orders are cut down to one pair


def _orders(n_inputs: int) -> list[tuple[int, ...]]:
    if n_inputs <= _MOST_FOR_ALL_ORDERS:
        return list(permutations(range(n_inputs)))
    rng = np.random.default_rng(0)
    orders = [tuple(rng.permutation(n_inputs).tolist()) for _ in range(max(_PREDICTIONS // (2 * n_inputs), 1))]
    return orders + [order[::-1] for order in orders]


def contributions(model: Latent, rows: Rows, target: int) -> Floats:
    """(n, 1 + inputs): the baseline, then each column's contribution, and last that of an offset that was given."""
    n_columns = rows.X.shape[1]
    n_inputs = n_columns + (rows.offset is not None)
    credits: dict[frozenset[int], Floats] = {frozenset(): np.eye(1 + n_inputs)[0]}
    orders = _orders(n_inputs)
    for order in orders:
        for at, j in enumerate(order):
            for known, sign in ((order[: at + 1], 1), (order[:at], -1)):
                credits.setdefault(frozenset(known), np.zeros(1 + n_inputs))[1 + j] += sign / len(orders)
    parts = np.zeros((len(rows), 1 + n_inputs))
    without_draws = replace(model, rule=Rule()) if model.rule.name == "random" else model
    for inputs, credit in credits.items():
        X = np.where(np.isin(np.arange(n_columns), list(inputs)), rows.X, np.nan)
        offset = rows.offset if n_columns in inputs else None
        predictor = model if len(inputs) == n_inputs else without_draws
        predictions = predictor.predictions(replace(rows, X=X, offset=offset)).reshape(len(rows), -1)[:, target]
        parts += np.outer(predictions, credit)
    return parts
