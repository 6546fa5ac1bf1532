"""Each method on an empty compile cache and again on the full one: the seconds, and whether the numbers agree."""

import hashlib
import os
import subprocess
import sys
import tempfile
import time

from common import print_header, print_row

import clusterwise
from clusterwise.datasets import make_rents

METHODS = {
    "auto": clusterwise.AutoClusterwiseRegressor(),
    "cplr": clusterwise.PreclusteredRegressor(),
    "partition": clusterwise.ClusterwiseRegressor(3),
    "latent": clusterwise.LatentClassRegressor(2),
}


def fit_once(method):
    flats = make_rents()
    X = flats.drop(columns="rent")
    print(hashlib.sha256(METHODS[method].fit(X, flats["rent"] * X["area"]).predict(X).tobytes()).hexdigest())


def beside_a_later_run(_):
    print_header("a whole program that fits 3,000 rows", "first run, s", "a later one, s", "the same numbers")
    for method in METHODS:
        seconds = []
        digests = set()
        with tempfile.TemporaryDirectory() as cache:
            for _ in range(2):
                started = time.perf_counter()
                digests.add(
                    subprocess.check_output(
                        [sys.executable, __file__, method], env=os.environ | {"NUMBA_CACHE_DIR": cache}
                    )
                )
                seconds.append(f"{time.perf_counter() - started:.1f}")
        print_row(method, *seconds, "yes" if len(digests) == 1 else "no")


if __name__ == "__main__":
    fit_once(sys.argv[1])
