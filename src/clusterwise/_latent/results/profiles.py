"""What each class answers: the probability of each level of each item, or the mean of a number."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from clusterwise._core.types import Floats
from clusterwise._data.rows import Rows
from clusterwise._latent.components.independent import theta_of
from clusterwise._latent.families.joint import Joint, by_level, is_categorical, items_of
from clusterwise._latent.inference.estimates import ANY, DIFFERENCE_STEP, SHARE, limits
from clusterwise._latent.model import Latent
from clusterwise._latent.reading.reader import LatentReader
from clusterwise.exceptions import InputError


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
    for own, own_root in zip(model.parameters, root.reshape(K, width, -1), strict=True):
        above, below = (_profiles(model, own + step * np.eye(width)) for step in (DIFFERENCE_STEP, -DIFFERENCE_STEP))
        slopes = (above - below).T / (2 * DIFFERENCE_STEP)
        is_unidentified = slopes[:, np.isnan(own_root).any(axis=1)].any(axis=1)
        found = np.linalg.norm(slopes @ np.nan_to_num(own_root), axis=1)
        errors.append(np.where(is_unidentified | (found == 0), np.nan, found))
    return np.array(errors)


def item_table(model: Latent, items: list[Item], level: float) -> pd.DataFrame:
    if model.is_choice:
        raise InputError("A choice has no probability outside its set; read coefficient_table instead.")
    labels = [(k, item.name, each) for k in range(len(model.parameters)) for item in items for each in item.levels]
    table = pd.DataFrame(labels, columns=["cluster", "item", "level"])
    estimates = _profiles(model, model.parameters).ravel()
    errors = _errors(model).ravel()
    lower, upper = limits(estimates, errors, np.where(table["level"].isna(), ANY, SHARE), level)
    return table.assign(estimate=estimates, std_error=errors, lower=lower, upper=upper)


def residual_table(model: Latent, items: list[Item]) -> pd.DataFrame:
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
