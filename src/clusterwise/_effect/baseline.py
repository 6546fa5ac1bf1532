"""The one linear model that predictions are compared with. It has the same logs, and a level for each group."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from clusterwise._core.types import Floats
from clusterwise._data.rows import Rows
from clusterwise._effect.controls import centred, line_within_groups, linear_columns, narrowed
from clusterwise._effect.question import Question, takes_every_value, usable_rows
from clusterwise._parts.level_effects import level_codes, level_means


def baseline(question: Question, rows: Rows) -> Callable[[Floats], Floats]:
    """As a function from X to predictions (n, 1)."""
    if not takes_every_value(rows.X, question.driver):
        return lambda X: np.full((len(X), 1), rows.y.mean())
    rows = usable_rows(rows, question)
    columns = (question.driver.column, *linear_columns(rows, question.controls))

    def inputs(X: Floats) -> Floats:
        driver = question.driver(X) if question.driver.is_logged else X[:, columns[0]]
        return np.column_stack([driver, X[:, list(columns[1:])]])

    terms = replace(narrowed(rows, columns), X=inputs(rows.X), group=rows.group)
    design, slopes = line_within_groups(terms, tuple(range(len(columns))))
    rest = rows.y - design.times(terms.X, slopes)[:, 0]
    mean = np.average(rest, weights=rows.weight)
    n_groups = 0 if question.group is None else int(rows.n_levels[question.group])
    levels = np.zeros(1) if rows.group is None else level_means(rest - mean, rows.group, rows.weight, n_groups + 1)
    smearing = np.average(np.exp(centred(rest, rows)), weights=rows.weight) if question.logs_target else 1.0

    def predict(X: Floats) -> Floats:
        level = levels[0] if question.group is None else levels[level_codes(X[:, question.group], n_groups), None]
        scores = design.times(inputs(X), slopes) + mean + level
        return smearing * np.exp(scores) if question.logs_target else scores

    return predict
