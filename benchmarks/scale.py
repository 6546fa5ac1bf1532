"""Memory and time on large simulated tables, and the time to a first result. Each large fit is its own process."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from common import print_header, print_row

import clusterwise

COMMAND = (sys.executable, "-m", "clusterwise")


def table(n, p, seed=0, hidden=False):
    """Four planes, chosen by two inputs or else `hidden`, plus a wave and noise."""
    rng = np.random.default_rng(seed)
    slopes = np.random.default_rng(0).normal(size=(4, p))
    X = rng.normal(size=(n, p))
    classes = rng.integers(4, size=n) if hidden else 2 * (X[:, 0] > 0) + (X[:, 1] > 0.5)
    return X, np.einsum("ij,ij->i", X, slopes[classes]) + (not hidden) * np.sin(2 * X[:, 2]) * X[:, 3] + rng.normal(
        size=n
    )


def in_scratch_folder(function):
    def run(_):
        with tempfile.TemporaryDirectory() as folder:
            function(Path(folder))

    return run


def measured(*command, **environment):
    """The seconds and peak gigabytes of a process, and its last line."""
    started = time.perf_counter()
    # A small go-between, as a process's peak starts from that of the one that made it.
    watcher = (
        "import resource as r, subprocess as s, sys; s.run(sys.argv[1:], check=True); print(r.getrusage(-1).ru_maxrss)"
    )
    run = subprocess.run(
        [sys.executable, "-c", watcher, *map(str, command)],
        capture_output=True,
        text=True,
        check=True,
        env=os.environ | environment,
    )
    *lines, kilobytes = run.stdout.splitlines()
    return round(time.perf_counter() - started, 2), round(int(kilobytes) / 1e6, 2), lines[-1] if lines else ""


@in_scratch_folder
def streaming(folder):
    print_header("rows from Parquet, latent classes", "seconds", "peak GB", "predict: seconds", "peak GB")
    (folder / "parts").mkdir()
    for part in range(10):
        X, y = table(1_000_000, 10, part, hidden=True)
        pd.DataFrame(X).add_prefix("x").assign(y=y).to_parquet(folder / "parts" / f"{part}.parquet")
        if part in (0, 9):
            fit = measured(
                *COMMAND,
                "fit",
                folder / "parts",
                *["--target", "y", "--method", "latent", "--clusters", "4", "--stream", "--out"],
                folder / "m.cw",
            )
            predict = measured(*COMMAND, "predict", folder / "m.cw", folder / "parts", "--out", folder / "p.parquet")
            print_row(f"{part + 1} million", *fit[:2], *predict[:2])


def growth(_):
    print_header("estimator", "seconds at 20,000 rows", "at 200,000", "ratio", "one row's prediction, ms")
    for name in clusterwise.__all__:
        if name.startswith("Auto") or not name.endswith(("Regressor", "PCA", "Clustering")):
            continue
        model = getattr(clusterwise, name)()
        seconds = []
        for n in (200, 20_000, 200_000):  # the first loads the kernels
            X, y = table(n, 6)
            X, y = (
                (np.sort(X.reshape(n, 3, 2)).reshape(n, 6), y[:, None] + [0, 1])
                if name.startswith("Interval")
                else (X, y)
            )
            started = time.perf_counter()
            model.fit(X, y)
            seconds.append(time.perf_counter() - started)
        model.predict(X[:1])
        started = time.perf_counter()
        for i in range(200):
            model.predict(X[[i]])
        print_row(name, *np.round([*seconds[1:], seconds[2] / seconds[1], 5 * (time.perf_counter() - started)], 1))
