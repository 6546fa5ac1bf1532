"""The arrays behind LatentClassRegressor's fitted attributes."""

from dataclasses import asdict

import numpy as np
import pandas as pd

from clusterwise._core.types import Floats
from clusterwise._latent.families.linked import unlinked
from clusterwise._latent.model import Latent


def coefficient_errors(model: Latent) -> Floats:
    """Of the raw terms, and then the intercept."""
    return model.by_equation(model.reported.errors.coefficients).copy()


def criteria_table(model: Latent) -> pd.DataFrame:
    """Without the figures that this kind of model never has."""
    table = pd.DataFrame(map(asdict, model.reported.selection)).set_index("n_clusters")
    return table.loc[:, table.notna().any() | (table.columns == "cv")]


def gate(model: Latent) -> Floats:
    return model.structure.raw_gate(model.parameters)


def weights(model: Latent) -> Floats:
    return np.array([each.weight for each in model.reported.classes])


def weight_errors(model: Latent) -> Floats:
    return model.reported.errors.parameters[:, 0].copy()


def sigma(model: Latent) -> Floats:
    return _of_sigmas(model, np.array([list(each.parameters.values()) for each in model.reported.classes]))


def sigma_errors(model: Latent) -> Floats:
    return _of_sigmas(model, model.reported.errors.parameters[:, 1:])


def _of_sigmas(model: Latent, by_parameter: Floats) -> Floats:
    parts = model.structure.likelihood.family.parts
    columns = np.flatnonzero([unlinked(part).is_location_scale for part in parts for _ in part.extras])
    if not len(columns):
        raise AttributeError("Only the Gaussian, Student t and censored families have a sigma.")
    return by_parameter[:, columns] if model.target_shape else by_parameter[:, columns[0]].copy()


def random_covariance(model: Latent) -> Floats:
    likelihood = model.structure.likelihood
    if not likelihood.n_random:
        raise AttributeError("The model has no random effects.")
    return model.structure.random_covariances(likelihood.layout.unpack(model.parameters)[1])
