"""The Bayesian clustering of abalone beside the paper's, and CPLR's error on a held fifth under each covariance.

python benchmarks/covariance.py DATA_FOLDER
"""

import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.model_selection import train_test_split

from clusterwise import BayesianClustering, PreclusteredRegressor

COVARIANCES = ("diag", "full", "auto")


def abalone(folder: Path) -> None:
    X = pd.read_csv(folder / "abalone.csv").iloc[:, :-1]
    for covariance in COVARIANCES:
        started = time.process_time()
        model = BayesianClustering(covariance=covariance, n_jobs=1).fit(X)
        seconds = time.process_time() - started
        print(f"{covariance}: evidence {max(model.evidence_.values()):,.0f} in {seconds:.1f} s")
        print("  sizes", np.bincount(model.labels_), "samples", (model.predict_membership(X) > 0).sum(axis=0))


def errors(path: Path) -> None:
    table = pd.read_csv(path)
    X, new, y, truth = train_test_split(table.iloc[:, :-1], table.iloc[:, -1], test_size=0.2, random_state=0)
    print(path.name, end="")
    for covariance in COVARIANCES:
        started = time.process_time()
        model = PreclusteredRegressor(validate=False, n_jobs=1).set_params(clusterer__covariance=covariance).fit(X, y)
        seconds = time.process_time() - started
        mse = np.mean((model.predict(new) - truth) ** 2)
        print(f" | {covariance}: {model.summary()['covariance']}, MSE {mse:.4g}, {seconds:.1f} s", end="", flush=True)
    print()


if __name__ == "__main__":
    abalone(Path(sys.argv[1]))
    for path in sorted(Path(sys.argv[1]).glob("*.csv*")):
        errors(path)
