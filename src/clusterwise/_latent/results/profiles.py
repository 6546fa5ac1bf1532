"""What each class answers, and how well the classes reproduce the table of answers: as a whole, and pair by pair."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import stats

from clusterwise._core.types import Floats
from clusterwise._core.weighted import sums_by
from clusterwise._data.rows import Rows, dense_ranks
from clusterwise._latent.components.independent import theta_of
from clusterwise._latent.design.structure import BATCH_ROWS, Structure
from clusterwise._latent.families.base import DIFFERENCE_STEP
from clusterwise._latent.families.joint import Joint, by_level, is_categorical, items_of
from clusterwise._latent.inference.estimates import ANY, SHARE, limits
from clusterwise._latent.model import Criteria, Latent
from clusterwise._latent.reading.reader import LatentReader
from clusterwise.exceptions import InputError

_ROWS_PER_CELL = 5  # in a sparser table G² does not follow its chi-squared distribution
_MOST_CELLS = 2**53  # a larger count is no longer exact in JSON


class Item(NamedTuple):
    """An item's name and levels. A numeric item has the single level None."""

    name: str
    levels: tuple[str | None, ...]


def named_items(reader: LatentReader, targets: list[str]) -> list[Item]:
    family = reader.family
    found = []
    for j, part in enumerate(items_of(family)):
        columns = targets[part.columns]
        labels = reader.levels[j] if j < len(reader.levels) else ()
        if not is_categorical(part.family):
            item = Item(columns[0], (None,))
        elif len(columns) > 1:
            item = Item("y", labels or tuple(columns))
        elif labels:
            item = Item(columns[0].removesuffix(f" = {labels[-1]}"), ("other", *labels)[-2:])
        else:
            item = Item(columns[0], ("0", "1"))
        found.append(item._replace(name=family.targets[j]) if isinstance(family, Joint) else item)
    return found


def _profiles(model: Latent, parameters: Floats) -> Floats:
    """(rows of `parameters`, all items' levels), where every input is average and the offset 0."""
    structure = model.structure
    family = structure.likelihood.family
    average = Rows.of_inputs(np.full((1, len(structure.design.reference) - len(structure.design.derived)), np.nan))
    coef, extras, _ = structure.likelihood.layout.unpack(parameters)
    means = np.reshape(family.mean(*theta_of(family, structure.inputs(average).A, 0.0, coef, extras)), (-1, len(coef)))
    means = (means.T / structure.target_scaling.factor + structure.target_scaling.centre).T
    by_item = [(item.family, means[item.columns]) for item in items_of(family)]
    return np.concatenate([by_level(kind, own) if is_categorical(kind) else own for kind, own in by_item]).T


def _errors(model: Latent) -> Floats:
    """Standard errors by the delta method. A profile that depends on an unidentified parameter has none."""
    root = model.reported.errors.root
    K, width = model.parameters.shape
    if root is None:
        return np.full_like(_profiles(model, model.parameters), np.nan)
    errors = []
    step = DIFFERENCE_STEP / 10  # a first difference suffers less from rounding than a second one
    for own, own_root in zip(model.parameters, root.reshape(K, width, -1), strict=True):
        above, below = (_profiles(model, own + sign * step * np.eye(width)) for sign in (1, -1))
        slopes = (above - below).T / (2 * step)
        is_unidentified = slopes[:, np.isnan(own_root).any(axis=1)].any(axis=1)
        found = np.linalg.norm(slopes @ np.nan_to_num(own_root), axis=1)
        errors.append(np.where(is_unidentified | (found == 0), np.nan, found))
    return np.array(errors)


def item_table(items: list[Item], model: Latent, level: float) -> pd.DataFrame:
    if model.is_choice:
        raise InputError("A choice has no probability outside its set; read coefficient_table instead.")
    labels = [(k, item.name, each) for k in range(len(model.parameters)) for item in items for each in item.levels]
    table = pd.DataFrame(labels, columns=["cluster", "item", "level"])
    estimates = _profiles(model, model.parameters).ravel()
    errors = _errors(model).ravel()
    lower, upper = limits(estimates, errors, np.where(table["level"].isna(), ANY, SHARE), level)
    return table.assign(estimate=estimates, std_error=errors, lower=lower, upper=upper)


def residual_table(items: list[Item], model: Latent) -> pd.DataFrame:
    """The pairs that have a bivariate residual, the largest first."""
    residuals = model.reported.bivariate_residuals
    if residuals is None:
        residuals = np.zeros((0, 0))
    rows = [(items[a].name, items[b].name, residuals[a, b]) for a, b in np.argwhere(np.triu(np.isfinite(residuals)))]
    table = pd.DataFrame(rows, columns=["item", "other_item", "residual"])
    return table.sort_values("residual", ascending=False, kind="stable", ignore_index=True)


def as_records(table: pd.DataFrame) -> list[dict[str, Any]]:
    """The table as plain data, with None for NaN."""
    return list(table.astype(object).where(table.notna(), None).to_dict("records"))


def with_g2(criteria: Criteria, structure: Structure, rows: Rows) -> Criteria:
    """Add the G² test against the saturated model, if the rows are a simple sample of complete answers."""
    stacks = structure.likelihood.item_stacks
    has_inputs = len(structure.design) or rows.offset is not None or rows.known is not None
    is_plain_sample = rows.group is None and rows.sampling_weight is None and rows.skipped is None
    n_cells = np.prod([float(len(stack.levels)) ** len(stack.places) for stack in stacks])
    if not stacks or has_inputs or not is_plain_sample or n_cells > _MOST_CELLS:
        return criteria
    counts = sums_by(dense_ranks(np.packbits(rows.Y.T > 0, axis=0)), rows.weight)
    g2 = max(2 * float(counts @ np.log(counts / counts.sum()) - criteria.log_likelihood), 0.0)
    df = int(n_cells) - 1 - criteria.n_parameters
    can_be_tested = df > 0 and counts.sum() >= _ROWS_PER_CELL * n_cells
    return replace(criteria, g2=g2, g2_df=df, g2_p_value=float(stats.chi2.sf(g2, df)) if can_be_tested else None)


def bivariate_residuals(model: Latent, rows: Rows) -> Floats | None:
    """(items, items): Pearson's chi-squared over its degrees of freedom, in the two-way table of two categorical items.

    The table counts those who answered both, and its expected values come from their posteriors. The rows are complete.
    """
    items = items_of(model.structure.likelihood.family)
    chosen = [(j, item) for j, item in enumerate(items) if is_categorical(item.family)]
    if len(chosen) < 2:
        return None

    def of_levels(columns: Floats) -> Floats:
        return np.concatenate([by_level(item.family, columns[item.columns]) for _, item in chosen])

    sizes = np.array([max(item.family.n_columns, 2) for _, item in chosen])
    first_columns = np.repeat([item.columns.start for _, item in chosen], sizes)
    mass = model.posteriors(rows).T * rows.weight
    observed = np.zeros((sizes.sum(), sizes.sum()))
    expected = np.zeros_like(observed)
    for start in range(0, len(rows), BATCH_ROWS):
        block = rows[start : start + BATCH_ROWS]
        answered = 1.0 if block.skipped is None else ~block.skipped.T[first_columns]
        answers = of_levels(block.Y.T) * answered
        observed += answers * block.weight @ answers.T
        for k, shares in enumerate(of_levels(model.means(block).T).swapaxes(0, 1) * answered):
            expected += shares * mass[k, start : start + BATCH_ROWS] @ shares.T

    def by_pair(values: Floats) -> Floats:
        starts = np.cumsum(sizes) - sizes
        return np.add.reduceat(np.add.reduceat(values, starts, axis=0), starts, axis=1)

    pearson = by_pair((observed - expected) ** 2 / (expected + 1e-300)) / model.structure.likelihood.weight_unit
    residuals = np.full((len(items), len(items)), np.nan)
    places = [j for j, _ in chosen]
    per_degree = pearson / np.outer(sizes - 1, sizes - 1)
    residuals[np.ix_(places, places)] = np.where(by_pair(observed) > 0, per_degree, np.nan)
    np.fill_diagonal(residuals, np.nan)
    return residuals
