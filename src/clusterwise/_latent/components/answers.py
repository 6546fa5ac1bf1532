"""Categorical items without inputs: plain latent class analysis.

A class then gives an answer the same probability in every row. So each level's probability is computed once, and the
rows enter through two products with an indicator matrix. Items of one family are stacked, as if they were further
classes.
"""

from typing import NamedTuple

import numpy as np

from clusterwise._core.types import Floats, Integers, Mask
from clusterwise._latent.components.independent import IndependentRows
from clusterwise._latent.design.batch import Batch
from clusterwise._latent.families.base import Family
from clusterwise._latent.families.joint import by_level, is_categorical, items_of


class ItemStack(NamedTuple):
    """Items of one `family`. `levels` has a row for each possible answer.

    For each item, `places` are those of its parameters, and `columns` those of its answers among the targets.
    """

    family: Family
    levels: Batch
    places: Integers
    columns: Integers


def stacks_of(family: Family) -> tuple[ItemStack, ...]:
    """Empty unless there are several items, all categorical."""
    items = items_of(family)
    if len(items) < 2 or not all(is_categorical(item.family) for item in items):
        return ()
    stacks = []
    for kind in dict.fromkeys(item.family for item in items):
        own = [item for item in items if item.family == kind]
        places = [np.r_[item.predictors, family.n_predictors + np.r_[item.extras]] for item in own]
        Y = np.eye(kind.n_columns) if kind.n_columns > 1 else np.array([[0.0], [1.0]])
        ones = np.ones(len(Y))
        levels = Batch(ones[None], kind.response(Y, ones), 0.0, ones, ones[:, None], ones)
        stacks.append(ItemStack(kind, levels, np.array(places), np.array([np.r_[item.columns] for item in own])))
    return tuple(stacks)


def answer_flags(stacks: tuple[ItemStack, ...], Y: Floats, answered: Mask | None) -> Floats:
    """(all items' levels, n): 1 where a row gave that answer."""
    present = np.ones((Y.shape[1], 1)) if answered is None else answered
    items = ((stack.family, columns) for stack in stacks for columns in stack.columns)
    return np.ascontiguousarray(np.vstack([by_level(kind, Y.T[at]) * present[at[0]] for kind, at in items]))


class Answers:
    def __init__(self, stacks: tuple[ItemStack, ...], batch: Batch, values: Floats) -> None:
        """`values` (K, w) are the intercepts and the extras."""
        assert batch.answers is not None
        self.answers = batch.answers
        self.shape = values.shape
        self.tables = []
        start = 0
        for stack in stacks:
            own = values[:, stack.places].reshape(-1, stack.places.shape[1])
            n_predictors = stack.family.n_predictors
            table = IndependentRows(stack.family, stack.levels, own[:, :n_predictors, None], own[:, n_predictors:])
            stop = start + len(stack.places) * len(stack.levels)
            self.tables.append((table, stack.places, slice(start, stop)))
            start = stop

    @property
    def log_densities(self) -> Floats:
        by_answer = [table.log_densities.reshape(self.shape[0], -1) for table, _, _ in self.tables]
        return np.hstack(by_answer) @ self.answers

    def derivatives(self, mass: Floats, exact: bool) -> tuple[Floats, Floats]:
        K, width = self.shape
        counts = mass @ self.answers.T
        gradient = np.zeros((K, width))
        curvature = np.zeros((K, width, width))
        for table, places, levels in self.tables:
            slopes, curvatures = table.derivatives(counts[:, levels].reshape(K * len(places), -1), exact)
            gradient[:, places] = slopes.reshape(K, *places.shape)
            curvature[:, places[:, :, None], places[:, None]] = curvatures.reshape(K, *places.shape, -1)
        return gradient, curvature

    def scores(self, mass: Floats) -> Floats:
        K = self.shape[0]
        scores = np.empty((*self.shape, mass.shape[1]))
        for table, places, levels in self.tables:
            by_answer = table.scores(np.ones((K * len(places), len(table.batch)))).reshape(K, *places.shape, -1)
            scores[:, places] = by_answer @ self.answers[levels].reshape(len(places), len(table.batch), -1)
        return scores
