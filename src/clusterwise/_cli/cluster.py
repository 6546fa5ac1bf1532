"""clusterwise cluster."""

from functools import partial
from typing import Literal

import clusterwise
from clusterwise import InputError
from clusterwise._cli.console import about, progress
from clusterwise._cli.large import Scale
from clusterwise._cli.options import Clusters, DataPath, Inputs, ModelPath, Reading, Showing, counts
from clusterwise._cli.training import Job


def cluster(
    data: DataPath,
    /,
    *,
    method: Literal["bayesian", "typological"] = "bayesian",
    components: str | None = None,
    covariance: Literal["auto", "diag", "full"] = "auto",
    clusters: Clusters = "auto",
    out: ModelPath = None,
    inputs: Inputs = Inputs(),
    showing: Showing = Showing(),
    scale: Scale = Scale(),
    reading: Reading = Reading(),
) -> None:
    """Find the groups in a table that has no target.

    Parameters
    ----------
    method
        bayesian finds clusters of similar rows, and typological finds rows that lie near one line or plane.
    components
        For typological, the dimension of those subspaces: a number, a range such as 1-3, or auto.
    covariance
        For bayesian, the covariance matrix within a cluster. auto chooses by the marginal likelihood.
    """
    inputs.check()
    showing.check(data, out)
    if components is not None and method != "typological":
        raise InputError("--components belongs to --method typological.")
    if covariance != "auto" and method != "bayesian":
        raise InputError("--covariance belongs to --method bayesian.")
    model = (
        clusterwise.BayesianClustering(covariance=covariance)
        if method == "bayesian"
        else clusterwise.TypologicalPCA(n_components=counts("--components", components or "auto"))
    )
    model.set_params(n_clusters=counts("--clusters", clusters), **inputs.settings)
    with progress(), about(data):
        job_of = partial(Job, model, target=(), options=inputs, roles={}, given={})
        scale.fit(model, data, reading, "cluster", job_of, False, inputs.seed)
    showing.show(model, out)
