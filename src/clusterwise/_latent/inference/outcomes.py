"""Class means of a distal outcome: the three-step estimate of Bolck, Croon and Hagenaars.

The mean among those assigned to a class mixes the true classes' means, in the shares of the classification table.
With W the assignments and P the posteriors, undoing that solves W'(z - P means) = 0. That is a regression with W as
the instrument, which gives the errors too. Its residuals have a mean of 0 whatever the answers, so they do not
correlate with the model's own estimates, whose variance is simply added.

References: A. Bolck, M. Croon and J. Hagenaars (2004), Estimating latent structure models with categorical variables,
Political Analysis 12, 3-27.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from clusterwise._core.types import Floats, Mask
from clusterwise._core.weighted import sums_by
from clusterwise._data.frames import cells_of
from clusterwise._data.missing_values import with_missing
from clusterwise._data.rows import Rows
from clusterwise._data.spelling import MISSING_AMONG_NUMBERS, MISSING_WORDS, in_natural_order, spelled_numbers
from clusterwise._latent.design.batch import Batch
from clusterwise._latent.design.layout import RANK_TOLERANCE
from clusterwise._latent.inference.estimates import ANY, limits, wald_test
from clusterwise._latent.model import Latent
from clusterwise._latent.reading.missing import is_complete
from clusterwise._latent.reading.targets import MOST_LEVELS
from clusterwise.exceptions import InputError


def outcome_table(model: Latent, rows: Rows, outcome: Any, missing_values: Sequence[str], level: float) -> pd.DataFrame:
    values, labels = _read(outcome, missing_values)
    is_used = is_complete(rows, model.structure.required) & (rows.weight > 0)
    rows = rows[is_used]
    values = values[is_used]
    if np.isnan(values).all():
        raise InputError("No row that takes part in the likelihood has an outcome; give one that some have.")
    if np.array_equal(np.nanmin(values, axis=0), np.nanmax(values, axis=0)):
        raise InputError("The outcome is the same in every row, so the classes cannot differ in it; give another.")
    z, has_outcome = _by_unit(values, rows)
    batch = model.structure.whole_batch(rows)
    means, covariance = _three_step(model, batch, z, has_outcome)
    K = len(means)
    errors = np.sqrt(covariance.diagonal())
    lower, upper = limits(means.ravel(), errors, np.array(ANY), level)
    table = pd.DataFrame({"cluster": np.repeat(np.arange(K), z.shape[1])})
    if labels:
        table["level"] = labels * K
        lower, upper = np.clip([lower, upper], 0, 1)
    table = table.assign(estimate=means.ravel(), std_error=errors, lower=lower, upper=upper)
    to_first_class = np.kron(np.eye(K)[1:] - np.eye(K)[0], np.eye(z.shape[1]))
    return table.assign(**wald_test(to_first_class, means.ravel(), covariance))


def _read(outcome: Any, missing_values: Sequence[str]) -> tuple[Floats, list[str]]:
    """A column of numbers, or one of 0 and 1 for each label. A missing value is NaN."""
    cells = with_missing(cells_of(outcome if isinstance(outcome, pd.Series) else np.asarray(outcome)), missing_values)
    numbers = cells.numbers
    if cells.text is not None:
        words = cells.text.str.lower()
        numbers = spelled_numbers(cells.text)
        if cells.is_categorical or (np.isnan(numbers) & ~words.isin(MISSING_AMONG_NUMBERS)).any():
            labels = in_natural_order(set(cells.text[~words.isin(MISSING_WORDS)]))
            if not 2 <= len(labels) <= MOST_LEVELS:
                raise InputError(f"The outcome must hold numbers, or 2 to {MOST_LEVELS} labels, not {len(labels):,}.")
            flags = np.column_stack([cells.text == label for label in labels])
            return np.where(flags.any(axis=1, keepdims=True), flags, np.nan), labels
    assert numbers is not None
    if np.isinf(numbers).any():
        raise InputError("The outcome is infinite in some row; correct that row.")
    return numbers[:, None], []


def _by_unit(values: Floats, rows: Rows) -> tuple[Floats, Mask]:
    """Each unit's outcome, and whether it has one. A group's is the mean over those of its rows that have one."""
    unit = np.arange(len(rows)) if rows.group is None else np.unique(rows.group, return_inverse=True)[1]
    weight = rows.weight * ~np.isnan(values[:, 0])
    totals = sums_by(unit, weight)
    sums = np.column_stack([sums_by(unit, weight * np.nan_to_num(column)) for column in values.T])
    return sums / np.where(totals > 0, totals, 1)[:, None], totals > 0


def _three_step(model: Latent, batch: Batch, z: Floats, has_outcome: Mask) -> tuple[Floats, Floats]:
    """The means (K, q), and the covariance of their entries."""
    likelihood = model.structure.likelihood
    component = likelihood.component(batch, model.parameters)
    posteriors = likelihood.posteriors(batch, model.parameters, component)
    K = len(posteriors)
    assigned = np.eye(K)[:, posteriors.argmax(axis=0)] * has_outcome
    classification = assigned * batch.unit_weight @ posteriors.T
    if np.linalg.cond(classification) > 1 / RANK_TOLERANCE:
        raise InputError("A class is the likeliest for nobody with an outcome, so its mean is unknown; fit fewer.")
    unmixing = np.linalg.solve(classification, assigned)
    means = unmixing * batch.unit_weight @ z
    expected = posteriors.T @ means
    # A sampling weight enters the variance squared, and a frequency weight only once.
    repeats = batch.unit_weight * (1.0 if batch.sampling_weight is None else batch.sampling_weight)
    influence = (unmixing[:, None] * (z - expected).T).reshape(means.size, -1)
    covariance = influence * repeats @ influence.T
    root = model.reported.errors.root
    if root is not None:
        scores = component.scores(posteriors)
        slopes = []
        for k in range(K):
            by_unit = (unmixing[:, None] * (means[k] - expected).T).reshape(means.size, -1)
            by_unit *= posteriors[k] * batch.unit_weight
            slopes += [by_unit @ scores[k].T, by_unit @ batch.G]
        from_model = np.hstack(slopes) @ np.nan_to_num(root)
        covariance += from_model @ from_model.T
    return means, covariance
