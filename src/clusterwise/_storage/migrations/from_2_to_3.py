"""From format 2, which kept the parts of a fit on the estimator, to format 3, which keeps them in one record."""

import math

import numpy as np

from clusterwise._storage.records import Record, Steps, splitter_from

_FURTHER_CRITERIA = "adjusted_bic entropy equal_variances n_starts n_finished n_at_best g2 g2_df g2_p_value"


def _estimator(old: Record) -> Record:
    """Format 2 kept the parts of a fit on the estimator, and both codes and rare levels as a column's `gap_codes`."""
    old = old.changed(missing=None)
    if isinstance(old.values.get("cv"), str):
        old = old.changed(cv=splitter_from(old["cv"]))
    if "_results" not in old.values:  # an unfitted part of another estimator
        return old
    columns = old["_schema"]["columns"]
    inputs = {}
    rare_levels = {}
    for j, column in enumerate(column for column in columns if column["kind"] != "unused"):
        if column["gap_codes"] and column["levels"]:
            rare_levels[j] = tuple(map(int, column["gap_codes"]))
        elif column["gap_codes"]:
            inputs[j] = Record.of("wild_values", codes=column["gap_codes"], low=-math.inf, high=math.inf)
    fit = Record.of(
        "fit",
        schema=old["_schema"].changed(columns=tuple(column.changed("gap_codes") for column in columns)),
        cleaning=Record.of("cleaning", inputs=inputs, targets={}, rare_levels=rare_levels),
        model=old["_model"],
        labels=old.values.get("labels_"),
        results=old["_results"],
        plot_data=old["_plot_data"],
        intervals=old.values.get("_intervals", ()),
        novelties=old.values.get("_novelties", ()),
        reference=None,
    )
    return old.changed("_schema", "_model", "labels_", "_results", "_plot_data", "_intervals", "_novelties", _fit=fit)


def _auto_estimator(old: Record) -> Record:
    """Format 2 kept the portrait beside the model."""
    if old.values.get("_portrait") is not None:
        old = old.changed(_model=old["_model"].changed(portrait=old["_portrait"], caps=None))
    return _estimator(old.changed("_portrait"))


def _estimate(old: Record) -> Record:
    """In format 2, every leaf was a segment."""
    segments = [Record.of("piece", paths=paths, leaf=k, other_leaf=None) for k, paths in enumerate(old["rules"])]
    return old.changed(segments=segments, interactions=[], tree=None)


STEPS: Steps = {
    "estimator": _estimator,
    "column": lambda old: old.changed(missing=(), clock_changes=(), unit=None, shortest_word=0),
    "schema": lambda old: old.changed(order=(), extracts=()),
    "validation": lambda old: old.changed(intervals={}),
    "intervals": lambda old: old.changed(trend=None),
    "note": lambda old: old.changed(stored_text=None),
    "estimate": _estimate,
    "portrait": lambda old: old.changed(drivers=None),
    "readable": lambda old: old.changed(interactions=()),
    "AutoClusterwiseRegressor": lambda old: _auto_estimator(old).changed(exposure=None),
    "AutoClusterwiseClassifier": _auto_estimator,
    "LatentClassRegressor": lambda old: _estimator(old).changed(weighting="auto"),
    "latent_reader": lambda old: old.changed(weighting=None, named_gaps=()),
    "latent_criteria": lambda old: old.changed(**dict.fromkeys(_FURTHER_CRITERIA.split())),
    "standard_errors": lambda old: old.changed(root=None),
    "latent_report": lambda old: old.changed(classification=None, bivariate_residuals=None),
    "shrunken_levels": lambda old: old.changed(
        trends=np.zeros((len(old["known"]), 0)), trend_variances=np.zeros(len(old["variances"]))
    ),
}
