"""The Bayesian clustering of abalone under each covariance. Torgo and Pinto da Costa found 8 clusters."""

import time

from common import print_header, print_row, read_set

from clusterwise import BayesianClustering


def abalone(folder):
    X = read_set(folder, "abalone")[0]
    print_header("`covariance`", "clusters", "log evidence", "CPU seconds")
    for covariance in ("diag", "full", "auto"):
        started = time.process_time()
        model = BayesianClustering(covariance=covariance, n_jobs=1).fit(X)
        seconds = time.process_time() - started
        print_row(covariance, model.n_clusters_, f"{max(model.evidence_.values()):,.0f}", f"{seconds:.1f}")
