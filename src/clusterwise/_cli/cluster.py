"""clusterwise cluster."""

from pathlib import Path
from typing import Literal

import clusterwise
from clusterwise import InputError
from clusterwise._cli.console import about, progress
from clusterwise._cli.options import Fitting, Reading, Showing, counts


def cluster(
    data: Path,
    /,
    *,
    method: Literal["bayesian", "typological"] = "bayesian",
    components: str | None = None,
    fitting: Fitting = Fitting(),
    showing: Showing = Showing(),
    reading: Reading = Reading(),
) -> None:
    """Find the groups in a table that has no target.

    Parameters
    ----------
    data
        A CSV, TSV, gzip, Excel or Parquet file.
    method
        bayesian finds clouds of similar rows, and typological finds rows that lie near one line or plane.
    components
        For typological, the dimension of those subspaces: a number, a range such as 1-3, or auto.
    """
    fitting.check(data)
    if components is not None and method != "typological":
        raise InputError("--components belongs to --method typological.")
    model = (
        clusterwise.BayesianClustering()
        if method == "bayesian"
        else clusterwise.TypologicalPCA(n_components=counts("--components", components or "auto"))
    )
    model.set_params(n_clusters=counts("--clusters", fitting.clusters), random_state=fitting.seed, n_jobs=fitting.jobs)
    with progress(), about(data):
        table = reading.read(data)
        model.fit(fitting.inputs(table, ()), sample_weight=fitting.weights(table))
    fitting.save(model, table)
    showing.show(model)
