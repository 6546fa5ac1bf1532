"""Any scikit-learn regressor as a local model."""

import threading
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn import config_context
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV
from sklearn.multioutput import MultiOutputRegressor
from sklearn.pipeline import Pipeline
from sklearn.utils import _safe_indexing, get_tags
from sklearn.utils.validation import has_fit_parameter

from clusterwise._core.types import Floats
from clusterwise._core.words import count
from clusterwise._parts.linear import Linear
from clusterwise._parts.local_model import Sample
from clusterwise.exceptions import InputError

_MOST_REPEATS = 100  # repeating rows for their weights must not exhaust memory
_parallel_loops = threading.RLock()


def fit_foreign(estimator: Any, Z: Floats, y: Floats | None, weight: Floats, rng: np.random.Generator) -> Any:
    """Fit a copy of the user's estimator, seeded where they left it unseeded."""
    copy = clone(estimator)
    unseeded = [key for key, value in copy.get_params().items() if key.endswith("random_state") and value is None]
    copy.set_params(**{key: int(rng.integers(2**31)) for key in unseeded})
    try:
        # The weights are ours to pass on, whatever the caller's estimator has asked to have routed.
        with config_context(enable_metadata_routing=False), _turn_of(copy):
            return _weighted_fit(copy, Z, y, weight)
    except InputError:
        raise
    except ValueError as error:
        raise InputError(f"{type(copy).__name__} cannot be fitted to {count(len(Z), 'row')}: {error}") from error


def _turn_of(estimator: Any) -> AbstractContextManager[Any]:
    """scikit-learn's parallel loops empty the warning filters for a moment, so two must not run on threads at once."""
    parameters = estimator.get_params()
    # Our own estimators may come back here on other threads, which would wait for ever.
    is_ours = any(type(part).__module__.startswith("clusterwise.") for part in (estimator, *parameters.values()))
    return _parallel_loops if any(key.endswith("n_jobs") for key in parameters) and not is_ours else nullcontext()


def _weighted_fit(copy: Any, Z: Floats, y: Floats | None, weight: Floats) -> Any:
    step, last = copy.steps[-1] if isinstance(copy, Pipeline) else (None, copy)
    if (weight != 1).any() and has_fit_parameter(
        last.estimator if isinstance(last, GridSearchCV) else last, "sample_weight"
    ):
        return copy.fit(Z, y, **{f"{step}__sample_weight" if step else "sample_weight": weight})
    if np.ptp(weight) == 0:
        return copy.fit(Z, y)
    if (weight != np.round(weight)).any() or weight.mean() > _MOST_REPEATS:
        raise InputError(
            f"{type(copy).__name__} takes no sample weights; choose another estimator or use small whole weights."
        )
    repeated = np.repeat(np.arange(len(Z)), weight.astype(np.int64))
    return copy.fit(_safe_indexing(Z, repeated), None if y is None else y[repeated])


@dataclass(frozen=True)
class ForeignFit:
    estimator: Any
    equation: Linear | None
    target_shape: tuple[int, ...]

    @property
    def name(self) -> str:
        return type(self.estimator).__name__

    def predict(self, Z: Floats) -> Floats:
        with _turn_of(self.estimator):
            return np.asarray(self.estimator.predict(Z), dtype=float).reshape(len(Z), *self.target_shape)


@dataclass(frozen=True)
class Foreign:
    estimator: Any

    def fit(self, sample: Sample, rng: np.random.Generator) -> ForeignFit:
        shape = sample.y.shape[1:]
        Y = sample.y.reshape(len(sample.y), -1)
        estimator = self.estimator
        if Y.shape[1] > 1 and not get_tags(estimator).target_tags.multi_output:
            estimator = MultiOutputRegressor(estimator)
        y = Y if Y.shape[1] > 1 else Y[:, 0]
        fitted = ForeignFit(fit_foreign(estimator, sample.Z, y, sample.weight, rng), None, shape)
        coef = np.asarray(getattr(fitted.estimator, "coef_", ()), dtype=float)
        if coef.size != sample.Z.shape[1] * Y.shape[1]:
            return fitted
        coef = coef.reshape(*shape, -1).T
        # A Poisson regression has coefficients too, but they are not its prediction.
        offsets = fitted.predict(sample.Z) - sample.Z @ coef
        if np.ptp(offsets, axis=0).max() > 1e-6 * np.ptp(sample.y):
            return fitted
        return ForeignFit(fitted.estimator, Linear(coef, offsets.mean(axis=0)), shape)
