"""What all estimators share: reading tables, the summary and saving."""

import copy
import os
import warnings
from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from clusterwise._core.parallel import single_threaded_libraries
from clusterwise._core.types import Floats, Mask
from clusterwise._core.words import count, listing
from clusterwise._data.frames import Frame
from clusterwise._data.rows import Rows
from clusterwise._data.schema import Schema
from clusterwise._storage.archive import write_model
from clusterwise._summary.sketch import Sketch
from clusterwise._summary.summary import Summary
from clusterwise.exceptions import ClusterwiseWarning

_BLOCK_CELLS = 4_000_000


class TableEstimator(BaseEstimator):
    _stored: ClassVar[tuple[str, ...]] = ("_schema", "_model", "_summary", "_sketch", "labels_", "metadata_")
    _schema: Schema
    _sketch: Sketch
    _summary: dict[str, Any]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_summary")

    def _forget(self) -> None:
        """A fit that fails must not leave half of the previous one behind."""
        for name in self._stored:
            self.__dict__.pop(name, None)
        self.metadata_: dict[str, Any] = {}

    @property
    def n_features_in_(self) -> int:
        check_is_fitted(self)
        return len(self._schema.columns)

    @property
    def feature_names_in_(self) -> np.ndarray:
        check_is_fitted(self)
        if not self._schema.named:
            raise AttributeError("X had no column names.")
        return np.array([column.name for column in self._schema.columns], dtype=object)

    @property
    def n_clusters_(self) -> int:
        check_is_fitted(self)
        return int(self._summary["n_clusters"])

    def _fact(self, key: str) -> Any:
        """An entry of the summary, for a fitted attribute that only some fits have."""
        check_is_fitted(self)
        if self._summary.get(key) is None:
            raise AttributeError(f"This fit has no {key.replace('_', ' ')}.")
        return copy.deepcopy(self._summary[key])

    def summary(self) -> Summary:
        """What the model found: a dictionary that prints as text, with `to_json` and `to_html`."""
        check_is_fitted(self)
        return Summary(copy.deepcopy(self._summary))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model to a file that `clusterwise.load` reads. An older file survives a failure."""
        check_is_fitted(self)
        write_model(self, path)

    def outside_range(self, X: Any) -> Mask:
        """Flag (n,) the rows with a number beyond its training range by more than half that range's width."""
        check_is_fitted(self)
        encoded = self._schema.encode(Frame(X), type(self).__name__, warn=False)
        return np.asarray(self._schema.outside(encoded).any(axis=1))

    def _try_out(self, encoded: Floats) -> None:
        """Run every part of a loaded model once."""
        raise NotImplementedError

    def _encode(self, X: Any) -> Floats:
        check_is_fitted(self)
        encoded = self._schema.encode(Frame(X), type(self).__name__)
        outside = self._schema.outside(encoded)
        if outside.any():
            rows = np.flatnonzero(outside.any(axis=1)) + 1
            names = [self._schema.used[j].name for j in np.flatnonzero(outside.any(axis=0))]
            warnings.warn(
                f"Far outside the training range in {listing(names)}, and so less reliable: "
                f"{count(len(rows), 'row')} (row {listing(rows.tolist())}).",
                ClusterwiseWarning,
                stacklevel=3,
            )
        return encoded

    def _in_blocks(self, function: Callable[[Any], np.ndarray], encoded: Floats | Rows) -> np.ndarray:
        """Apply a row-wise function without ever holding all rows' dummy columns."""
        size = max(_BLOCK_CELLS // int(np.maximum(self._schema.n_levels, 1).sum() + 50), 1)
        with single_threaded_libraries():
            return np.concatenate([function(encoded[at : at + size]) for at in range(0, len(encoded), size)])
