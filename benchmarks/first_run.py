"""Each method on an empty compile cache and again on the full one: the CPU seconds, and whether the numbers agree.

python benchmarks/first_run.py TABLE.csv
"""

import hashlib
import os
import subprocess
import sys
import tempfile
import time

import pandas as pd

import clusterwise

METHODS = {
    "auto": clusterwise.AutoClusterwiseRegressor(),
    "cplr": clusterwise.PreclusteredRegressor(),
    "partition": clusterwise.ClusterwiseRegressor(3),
    "partition with PLS": clusterwise.ClusterwiseRegressor(2, local_model="pls"),
    "latent": clusterwise.LatentClassRegressor(2),
}


def fit_once(path: str, method: str) -> None:
    table = pd.read_csv(path).head(2000)
    X = table.iloc[:, :-1]
    started = time.process_time()
    predictions = METHODS[method].fit(X, table.iloc[:, -1]).predict(X)
    print(f"{time.process_time() - started:.1f}", hashlib.sha256(predictions.tobytes()).hexdigest())


def compare_runs(path: str) -> None:
    for method in METHODS:
        with tempfile.TemporaryDirectory() as cache:
            command = [sys.executable, __file__, path, method]
            environment = os.environ | {"NUMBA_CACHE_DIR": cache}
            first, later = (subprocess.check_output(command, env=environment, text=True).split() for _ in range(2))
        print(f"{method}: {first[0]} s, then {later[0]} s; {'the same' if first[1] == later[1] else 'OTHER'} numbers")


if __name__ == "__main__":
    if len(sys.argv) > 2:
        fit_once(*sys.argv[1:])
    else:
        compare_runs(sys.argv[1])
