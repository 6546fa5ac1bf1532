"""What `refine` does for every method, once that method has been refitted to all the rows."""

from dataclasses import replace

from clusterwise._core.notes import Note
from clusterwise._core.types import Floats
from clusterwise._data.schema import Schema
from clusterwise._data.statistics import TableStatistics
from clusterwise._summary.results import Results


def results_of_all_rows(
    results: Results,
    sizes: Floats,
    statistics: TableStatistics,
    sample_schema: Schema,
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
        *statistics.missed_by(sample_schema),
        *results.notes,
    )
    return replace(results, n_rows=statistics.n_rows, n_sample_rows=n_sample_rows, clusters=clusters, notes=notes)
