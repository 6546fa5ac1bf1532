"""The time to read a file into typed columns, beside pandas told how the file is spelt."""

import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from common import print_header, print_row

from clusterwise.files import read_table

REPEATS = 3  # the least of these is reported, as other work on the machine only adds time


def numbers(n_rows, n_columns):
    return pd.DataFrame(np.random.default_rng(0).normal(50, 20, (n_rows, n_columns)).round(4)).add_prefix("x")


def mixed(n_rows):
    """Numbers with gaps, counts, labels and dates."""
    rng = np.random.default_rng(0)
    table = numbers(n_rows, 6).mask(rng.random((n_rows, 6)) < 0.02)
    return table.assign(
        count=rng.poisson(20, n_rows),
        town=rng.choice(["Zürich", "San José", "Bern, BE"], n_rows),
        code=rng.choice([f"{n}{letter}" for n in range(1, 9) for letter in "ABC"], n_rows),
        day=rng.choice(pd.date_range("2020-01-01", periods=1500).strftime("%Y-%m-%d"), n_rows),
    )


def files(folder):
    """Each file's description, its path, and pandas' way to read it."""
    european = {"sep": ";", "decimal": ","}
    for label, table, options in [
        ("CSV, 300,000 × 10 numbers", numbers(300_000, 10), {}),
        ("CSV, 300,000 × 10 mixed", mixed(300_000), {}),
        ("the same with semicolons and decimal commas", mixed(300_000), european),
        ("CSV, 1,000 × 300 numbers", numbers(1000, 300), {}),
    ]:
        table.to_csv(folder / "table.csv", index=False, **options)
        yield label, folder / "table.csv", partial(pd.read_csv, **options)
    mixed(30_000).to_excel(folder / "table.xlsx", index=False)
    yield "Excel, 30,000 × 10 mixed", folder / "table.xlsx", partial(pd.read_excel, engine="calamine")
    mixed(300_000).to_parquet(folder / "table.parquet")
    yield "Parquet, 300,000 × 10 mixed", folder / "table.parquet", pd.read_parquet


def cpu_seconds(read, path):
    times = []
    for _ in range(REPEATS):
        start = time.process_time()
        read(path)
        times.append(time.process_time() - start)
    return min(times)


def beside_pandas(_data=None):
    print_header("file", "CPU seconds", "pandas", "ratio")
    with tempfile.TemporaryDirectory() as folder:
        for label, path, peer in files(Path(folder)):
            ours = cpu_seconds(lambda path: read_table(path).frame(), path)
            theirs = cpu_seconds(peer, path)
            print_row(label, f"{ours:.2f}", f"{theirs:.2f}", f"{ours / theirs:.1f}")


if __name__ == "__main__":
    beside_pandas()
