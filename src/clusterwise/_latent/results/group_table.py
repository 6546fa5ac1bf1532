"""What training taught of each group: its class, and its own random effects."""

import numpy as np
import pandas as pd

from clusterwise._data.spelling import as_index
from clusterwise._latent.inference.estimates import Names
from clusterwise._latent.model import Latent
from clusterwise._latent.reading.reader import Reader
from clusterwise.exceptions import InputError


def group_table(model: Latent, reader: Reader, names: Names) -> pd.DataFrame:
    groups = model.groups
    if groups is None or reader.group_labels is None:
        raise InputError("The model was fitted without groups; labels_ and posterior give each row's class.")
    posteriors = groups.posteriors
    columns = {"cluster": posteriors.argmax(axis=1), "probability": posteriors.max(axis=1)}
    columns |= {f"probability {k}": own for k, own in enumerate(posteriors.T)}
    if groups.effects is not None:
        structure = model.structure
        effects = np.einsum("gk,gka->ga", posteriors, groups.effects) @ structure.random_to_raw.T
        effects /= structure.target_scaling.factor
        columns |= {
            f"random {name}": own for name, own in zip(names.of_random_effects(structure), effects.T, strict=True)
        }
    hidden = set(reader.rare_groups if reader.has_digests else ())
    shown = [f"(rare group {at + 1})" if at in hidden else label for at, label in enumerate(reader.group_labels)]
    labels = as_index(shown[: len(posteriors)], reader.group_column or "group")
    return pd.DataFrame(columns, labels)[posteriors.any(axis=1)].sort_index()
