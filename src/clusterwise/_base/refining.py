"""What `refine` does for every method, once that method has been refitted to all the rows."""

from dataclasses import replace

import narwhals as nw
import numpy as np
import pandas as pd

from clusterwise._core.notes import Note
from clusterwise._core.types import Floats
from clusterwise._data.chunks import Arguments
from clusterwise._data.frames import Frame
from clusterwise._data.schema import Schema
from clusterwise._data.statistics import TableStatistics
from clusterwise._summary.results import Results


def results_of_all_rows(
    results: Results,
    sizes: Floats,
    statistics: TableStatistics,
    n_sample_rows: int,
    remark: str,
    wild_notes: list[Note],
) -> Results:
    """`results` describe a sample. `sizes` (2, K) holds the clusters' rows and weights in the whole table."""
    clusters = tuple(
        replace(cluster, n_rows=int(n_rows), size=size)
        for cluster, (n_rows, size) in zip(results.clusters, sizes.T.tolist(), strict=True)
    )
    origin = f"The search, the rules and any error on unseen rows come from a sample of {n_sample_rows:,} rows."
    notes = (
        Note(f"{origin} {remark}"),
        *wild_notes,
        *results.notes,
    )
    return replace(results, n_rows=statistics.n_rows, n_sample_rows=n_sample_rows, clusters=clusters, notes=notes)


def as_fitted(piece: Arguments, schema: Schema, targets: tuple[str, ...]) -> Arguments:
    """A piece of `refine`'s arguments, with just the columns that the model was fitted to, and its target's name."""
    given = {name: value for name, value in piece.items() if value is not None}
    if len(targets) == 1 and "y" in given and np.ndim(given["y"]) == 1:
        given["y"] = pd.Series(np.asarray(given["y"]), name=targets[0])
    if not schema.named:
        return given | {"X": np.asarray(piece["X"])}
    names = [column.name for column in schema.columns]
    if Frame(piece["X"]).names is None:
        return given | {"X": pd.DataFrame(piece["X"], columns=names)}
    return given | {"X": nw.from_native(piece["X"], eager_only=True).to_pandas().reindex(columns=names)}


def with_kinds(X: pd.DataFrame, schema: Schema) -> pd.DataFrame:
    """So that a nominal column is not taken for numbers."""
    return X.astype({column.name: "category" for column in schema.used if column.levels})
