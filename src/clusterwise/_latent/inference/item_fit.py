"""How well the classes reproduce the table of answers: as a whole, and for each pair of items."""

from dataclasses import replace

import numpy as np
from scipy import stats

from clusterwise._core.types import Floats
from clusterwise._core.weighted import sums_by
from clusterwise._data.rows import Rows, dense_ranks
from clusterwise._latent.design.structure import BATCH_ROWS, Structure
from clusterwise._latent.families.joint import by_level, is_categorical, items_of
from clusterwise._latent.model import Latent
from clusterwise._latent.results.report import Criteria

_ROWS_PER_CELL = 5  # in a sparser table G² does not follow its chi-squared distribution
_MOST_CELLS = 2**53  # a larger count is no longer exact in JSON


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
    residuals[np.ix_(places, places)] = np.where(
        by_pair(observed) > 0, pearson / np.outer(sizes - 1, sizes - 1), np.nan
    )
    np.fill_diagonal(residuals, np.nan)
    return residuals
