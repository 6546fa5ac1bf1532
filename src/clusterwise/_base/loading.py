"""Reading a saved estimator."""

import os
from typing import Any

import numpy as np

from clusterwise._base.estimator import TableEstimator
from clusterwise._storage.archive import read_model
from clusterwise.exceptions import ModelFileError


def load(path: str | os.PathLike[str]) -> Any:
    """Read a model that `save` or `clusterwise fit --out` wrote. Nothing in the file is run as code.

    Parameters
    ----------
    path : str or path

    Returns
    -------
    estimator
        Fitted, and of the class that was saved.

    Raises
    ------
    ModelFileError
        If the file is damaged, or from a newer release.
    """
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
