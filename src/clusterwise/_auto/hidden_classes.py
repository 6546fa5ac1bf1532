"""Whether what the model leaves is not noise, but two lines that X cannot tell apart."""

from dataclasses import replace

import numpy as np
import sklearn

from clusterwise._core.notes import Note
from clusterwise._data.rows import Rows, dense_ranks

_MOST_ROWS = 600  # it is only a hint, so it must cost next to nothing beside the fit
_LEAF_ROWS = 10
_MOST_VARIANCE_LEFT = 0.2  # knowing its sign leaves 0.36 of normal noise, and 0.25 of uniform noise
_LEAST_SHARE = 0.15  # a smaller class may be just a heavy tail


def hidden_class_notes(residuals: Rows, rng: np.random.Generator) -> list[Note]:
    """The target of `residuals` is the error on unseen rows.

    A row's error is above 0 on one line and below it on the other, so its sign and the inputs would then tell its size.
    """
    rows = replace(residuals.sample(_MOST_ROWS, rng), group=None)
    is_above = rows.y > 0
    if min(is_above.sum(), (~is_above).sum()) < max(_LEAST_SHARE * len(rows), 4 * _LEAF_ROWS):
        return []
    ranks = [dense_ranks([values]) for values in rows.X.T]
    tree = sklearn.tree.DecisionTreeRegressor(min_samples_leaf=_LEAF_ROWS, random_state=0)
    folds = sklearn.model_selection.KFold(shuffle=True, random_state=0)
    errors = rows.y / rows.y.std()
    told = sklearn.model_selection.cross_val_predict(tree, np.column_stack([is_above, *ranks]), errors, cv=folds)
    left = float(np.mean((errors - told) ** 2))
    if left > _MOST_VARIANCE_LEFT:
        return []
    text = (
        "The errors are not just noise: two latent classes, which X cannot tell apart, explain "
        f"{1 - left:.0%} of their variance. Try LatentClassRegressor (--method latent)."
    )
    return [Note(text)]
