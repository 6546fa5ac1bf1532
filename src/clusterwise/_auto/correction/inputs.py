"""Choosing what the correction's smoothers see."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from clusterwise._auto.correction.model import Inputs
from clusterwise._auto.readable import Readable
from clusterwise._auto.request import Request
from clusterwise._auto.terms import Curve, Source, Term
from clusterwise._core.types import Floats
from clusterwise._data.calendar import calendar_parts
from clusterwise._data.rows import Rows
from clusterwise._parts import features
from clusterwise._parts.boosting import Boosting, Grower
from clusterwise._parts.features import Features, Lookup
from clusterwise._parts.smoothing import Points
from clusterwise._parts.splits import splits

_ROWS_OF_A_SAFE_LEVEL = 200  # with fewer on average, a row's own target shows in its level's mean
_SCREENING = Boosting(rate=0.15, most_trees=40, n_leaves=16, least_rows=10)
_MOST_FEATURES = 48
_SCREENED_CELLS = 1_000_000


def fit_inputs(rows: Rows, request: Request, readable: Readable) -> Inputs:
    """Of the words, only those that the readable model found to matter."""
    useful = {j for term in readable.terms for j in term.columns}
    unwanted = request.extracts.keys() - useful
    columns = [j for j in range(rows.X.shape[1]) if j not in unwanted]
    calendar = []
    for j in request.dates:
        for part in () if j in request.monotone else calendar_parts(rows.X[:, j]):
            values = Source(j, part)(rows.X)
            ends = np.array([np.nanmin(values), np.nanmax(values)])
            calendar.append(Term(Curve(Source(j, part), ends), np.sqrt(3) * np.array([-1.0, 1.0])))
    return Inputs(Features.fit(rows, columns), tuple(calendar))


def training_matrix(inputs: Inputs, rows: Rows, rng: np.random.Generator) -> Floats:
    """Each row gets its levels' mean targets from other rows, as a new row would."""
    F = inputs(rows.X)
    scores = [
        position
        for position, part in enumerate(inputs.features.parts)
        if isinstance(part, Lookup) and part.is_score and len(rows) < _ROWS_OF_A_SAFE_LEVEL * len(part.table)
    ]
    for fold in splits(replace(rows, time=None), np.inf, rng) if scores else []:
        own = inputs.features[np.array(scores)].rescored(rows[fold.train])
        F[np.ix_(fold.test, np.array(scores))] = own(rows.X[fold.test])
    return F


def screened(inputs: Inputs, points: Points, start: Floats, rng: np.random.Generator) -> tuple[Inputs, Points]:
    """Of very many features, those that a short run of boosting from that `start` splits on most."""
    n_features = len(inputs.features)
    if n_features <= _MOST_FEATURES:
        return inputs, points
    some = np.sort(rng.permutation(len(points.y))[: max(_SCREENED_CELLS // n_features, 2000)])
    sample = replace(points, F=points.F[:, :n_features])[some]
    trees = Grower(_SCREENING, sample, rng).grow(start[some], _SCREENING.most_trees)
    uses = np.bincount(trees.feature[trees.child > 0], minlength=n_features)
    kept = np.sort(np.argsort(-uses, kind="stable")[:_MOST_FEATURES])
    F = np.hstack([points.F[:, kept], points.F[:, n_features:]])
    return replace(inputs, features=inputs.features[kept]), replace(points, F=F)


def monotone_signs(inputs: Inputs, monotone: Mapping[int, int]) -> list[int]:
    """For each of the smoothers' inputs."""
    parts = inputs.features.parts
    signs = [monotone.get(part.column, 0) if isinstance(part, features.Curve) else 0 for part in parts]
    return [*signs, *[0] * len(inputs.calendar)]
