"""Reading a saved estimator."""

import os
from typing import Any

import numpy as np

import clusterwise
from clusterwise._estimators.base import TableEstimator
from clusterwise._storage.archive import read_model
from clusterwise.exceptions import ModelFileError


def load(path: str | os.PathLike[str]) -> Any:
    """Read a model that `save` or `clusterwise fit --out` wrote. Nothing in the file is run as code."""
    for name in filter(lambda name: name[0].isupper() and name != "Comparison", clusterwise.__all__):
        getattr(clusterwise, name)  # importing an estimator registers the classes that it stores
    model = read_model(path)
    try:
        if not isinstance(model, TableEstimator):
            raise TypeError(type(model))
        # Parts that do not fit together should fail here, not in the middle of the user's job.
        model.summary().to_text()
        model._try_out(np.full((1, len(model._schema.used)), np.nan))
    except Exception as error:
        raise ModelFileError(f"{path} is damaged: its parts do not make a model; fit and save it again.") from error
    return model
