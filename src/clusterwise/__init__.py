"""Clusterwise regression: find the groups in a table and one readable model per group."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from clusterwise.exceptions import ClusterwiseWarning, InputError, ModelFileError

if TYPE_CHECKING:
    from clusterwise._comparison import Comparison, compare
    from clusterwise._data.chunks import Stream
    from clusterwise._data.curves import curves_on_grid
    from clusterwise._estimators.auto import AutoClusterwiseRegressor
    from clusterwise._estimators.bayesian import BayesianClustering
    from clusterwise._estimators.clusterwise import ClusterwiseRegressor
    from clusterwise._estimators.functional import FunctionalClusterwiseRegressor
    from clusterwise._estimators.interval import IntervalClusterwiseRegressor
    from clusterwise._estimators.latent import LatentClassRegressor
    from clusterwise._estimators.loading import load
    from clusterwise._estimators.multiblock import MultiblockClusterwiseRegressor
    from clusterwise._estimators.partial_linear import PartialLinearRegressor
    from clusterwise._estimators.preclustered import PreclusteredRegressor
    from clusterwise._estimators.typological import TypologicalPCA
    from clusterwise._export.entry import export
    from clusterwise._report import report_html, write_report
    from clusterwise._summary.explanation import Explanation
    from clusterwise._summary.summary import Summary

__version__ = "0.1.0.dev0"

__all__ = [
    "AutoClusterwiseRegressor",
    "BayesianClustering",
    "ClusterwiseRegressor",
    "ClusterwiseWarning",
    "Comparison",
    "Explanation",
    "FunctionalClusterwiseRegressor",
    "InputError",
    "IntervalClusterwiseRegressor",
    "LatentClassRegressor",
    "ModelFileError",
    "MultiblockClusterwiseRegressor",
    "PartialLinearRegressor",
    "PreclusteredRegressor",
    "Stream",
    "Summary",
    "TypologicalPCA",
    "compare",
    "curves_on_grid",
    "export",
    "load",
    "report_html",
    "write_report",
]

# Imported on first use: scikit-learn and numba take a second to load, which --help must not wait for.
_HOMES = {
    "AutoClusterwiseRegressor": "_estimators.auto",
    "BayesianClustering": "_estimators.bayesian",
    "Explanation": "_summary.explanation",
    "PartialLinearRegressor": "_estimators.partial_linear",
    "PreclusteredRegressor": "_estimators.preclustered",
    "Summary": "_summary.summary",
    "ClusterwiseRegressor": "_estimators.clusterwise",
    "TypologicalPCA": "_estimators.typological",
    "LatentClassRegressor": "_estimators.latent",
    "FunctionalClusterwiseRegressor": "_estimators.functional",
    "IntervalClusterwiseRegressor": "_estimators.interval",
    "MultiblockClusterwiseRegressor": "_estimators.multiblock",
    "curves_on_grid": "_data.curves",
    "write_report": "_report",
    "report_html": "_report",
    "export": "_export.entry",
    "compare": "_comparison",
    "Comparison": "_comparison",
    "Stream": "_data.chunks",
    "load": "_estimators.loading",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'clusterwise' has no attribute {name!r}")
    return getattr(import_module(f"clusterwise.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
