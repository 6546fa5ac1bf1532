"""The methods that `compare` knows by name, under each family."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.linear_model import LinearRegression, LogisticRegression, TweedieRegressor
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from clusterwise._auto.classifier import AutoClusterwiseClassifier
from clusterwise._auto.estimator import AutoClusterwiseRegressor
from clusterwise._base import arguments
from clusterwise._cplr.estimator import PreclusteredRegressor
from clusterwise._latent.estimator import LatentClassRegressor
from clusterwise._partition.estimator import ClusterwiseRegressor
from clusterwise._parts.loss import Loss
from clusterwise.exceptions import InputError

Maker = Callable[[], Any]


def _pruned(tree: Any, leaf_sizes: list[int], scoring: str) -> GridSearchCV:
    folds = KFold(3, shuffle=True, random_state=0)
    return GridSearchCV(tree, {"min_samples_leaf": leaf_sizes}, scoring=scoring, cv=folds)


def _makers(loss: Loss) -> dict[str, Maker]:
    if loss.is_gaussian:
        return {
            "linear": LinearRegression,
            "tree": lambda: _pruned(DecisionTreeRegressor(), [2, 5, 12, 30, 80], "neg_mean_squared_error"),
            "boosting": HistGradientBoostingRegressor,
            "auto": AutoClusterwiseRegressor,
            "equations": partial(AutoClusterwiseRegressor, correction=None),
            "cplr": PreclusteredRegressor,
            "clusterwise": ClusterwiseRegressor,
            "latent": LatentClassRegressor,
        }
    # Labels and counts are so noisy that boosting, unless it is stopped, does worse than their mean.
    if loss.is_of_labels:
        return {
            "linear": partial(LogisticRegression, max_iter=1000),
            "tree": lambda: _pruned(DecisionTreeClassifier(), [12, 30, 80, 200], "neg_log_loss"),
            "boosting": partial(HistGradientBoostingClassifier, early_stopping=True),
            "auto": AutoClusterwiseClassifier,
            "equations": partial(AutoClusterwiseClassifier, correction=None),
        }
    auto = partial(AutoClusterwiseRegressor, family=loss.family, power=loss.power)
    return {
        "linear": partial(TweedieRegressor, power=loss.power, link="log", alpha=1e-4, solver="newton-cholesky"),
        "tree": lambda: _pruned(
            DecisionTreeRegressor(criterion="poisson"), [12, 30, 80, 200], "neg_mean_poisson_deviance"
        ),
        # scikit-learn's boosting has no Tweedie loss, and Poisson's allows zeros too.
        "boosting": partial(
            HistGradientBoostingRegressor, loss="gamma" if loss.is_gamma else "poisson", early_stopping=True
        ),
        "auto": auto,
        "equations": partial(auto, correction=None),
    }


def candidates_of(methods: Any, loss: Loss) -> dict[str, Any]:
    """Estimators by name, from `compare`'s argument."""
    makers = _makers(loss)
    if not isinstance(methods, Mapping):
        listed = list(makers) if methods is None else list(methods) if isinstance(methods, list | tuple) else [methods]
        names = [each if isinstance(each, str) else type(each).__name__ for each in listed]
        methods = {
            f"{name} {at + 1}" if names.count(name) > 1 else name: each
            for at, (name, each) in enumerate(zip(names, listed, strict=True))
        }
    built = {
        str(name): each if hasattr(each, "fit") else makers[arguments.one_of("A method", each, makers)]()
        for name, each in methods.items()
    }
    if not built:
        raise InputError("There is no method to compare; name at least one.")
    return built
