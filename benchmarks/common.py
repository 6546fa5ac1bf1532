"""What the benchmarks share: the data folder, the folds and Markdown tables."""

import json
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.model_selection import KFold

PAPER_SETS = ("housing", "abalone", "elevators", "kinematics", "computer", "computer_small", "telecomm", "ailerons")
WIDER_SETS = ("airfoil", "insurance", "wine_white", "power_plant", "california", "bike_hourly", "house_8l")
RESULTS = Path(__file__).parent / "results"
PICTURES = Path(__file__).parents[1] / "docs" / "pictures"
FOLDS = KFold(5, shuffle=True, random_state=0)


def read_set(folder, name):
    """X and y of the set with that name, whose target is its last column."""
    frame = pd.read_csv(next(folder.glob(f"*/{name}.csv*")))
    return frame.iloc[:, :-1], frame.iloc[:, -1]


def geometric_mean(values):
    return float(np.exp(np.mean(np.log(list(values)))))


def print_row(*cells):
    print("|", " | ".join(f"{cell:.4g}" if isinstance(cell, float) else str(cell) for cell in cells), "|", flush=True)


def print_header(*names):
    print()
    print_row(*names)
    print_row(*["---"] * len(names))


def in_r(table, script):
    """Run a script with the table as `d`, and return the value that it leaves in `result`."""
    with tempfile.TemporaryDirectory() as folder:
        table.to_csv(Path(folder, "d.csv"), index=False)
        whole = f"d <- read.csv('d.csv'); {script}; jsonlite::write_json(result, 'r.json', digits = 12)"
        subprocess.run(
            ["env", "OPENBLAS_NUM_THREADS=1", "Rscript", "-e", whole], cwd=folder, capture_output=True, check=True
        )
        return json.loads(Path(folder, "r.json").read_text())
