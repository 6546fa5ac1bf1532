"""BayesianClustering on one thread, beside AutoClass C and scikit-learn's diagonal GaussianMixture.

Both programs try the same numbers of classes once each, with their own stopping rules. The time per
iteration is the difference between runs of two lengths, which removes the cost of starting.
"""

import re
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np
from common import geometric_mean, print_header, print_row, read_set
from sklearn.mixture import GaussianMixture
from sklearn.preprocessing import StandardScaler
from threadpoolctl import threadpool_limits

from clusterwise import BayesianClustering

SETS = ("abalone", "kinematics", "computer", "computer_small")
SIZES = (2, 3, 5, 7, 10, 15, 25)


def seconds(function, *arguments, repeats=3):
    times = []
    for _ in range(repeats):
        started = time.perf_counter()
        function(*arguments)
        times.append(time.perf_counter() - started)
    return min(times)


def autoclass(X):
    """Its seconds, and the number of classes that it prefers."""
    columns = [f'{j} real location "x{j}" error {np.diff(np.unique(x)).min():.12f}' for j, x in enumerate(X.T)]
    files = {
        "t.db2": "\n".join(" ".join(f"{value:.12f}" for value in row) for row in X),
        "t.hd2": "\n".join(["num_db2_format_defs 1", f"number_of_attributes {X.shape[1]}", *columns]),
        "t.model": "model_index 0 1\nsingle_normal_cn default",
        "t.s-params": f"start_j_list = {', '.join(map(str, SIZES))}\nmax_n_tries = {len(SIZES)}\n"
        "interactive_p = false\nbreak_on_warnings_p = false\nforce_new_search_p = true",
    }
    with tempfile.TemporaryDirectory() as folder:
        for name, text in files.items():
            Path(folder, name).write_text(text + "\n")
        started = time.perf_counter()
        run = subprocess.run(["autoclass", "-search", *files], cwd=folder, capture_output=True, text=True, check=True)
        return time.perf_counter() - started, int(
            re.search(r"PROBABILITY\s+exp\(.*?N_CLASSES\s+(\d+)", run.stderr + run.stdout)[1]
        )


def per_iteration(make, X):
    return (seconds(make(110).fit, X) - seconds(make(10).fit, X)) / 100


@threadpool_limits.wrap(1)
def beside_peers(folder):
    print_header("data", "AutoClass, s (K)", "ours, s (K)", "ratio", "GaussianMixture, ms", "ours, ms", "ratio")
    searches = []
    iterations = []
    for name in SETS:
        X = read_set(folder, name)[0].select_dtypes("number").to_numpy(dtype=float)
        X = StandardScaler().fit_transform(X[:, np.ptp(X, axis=0) > 0])
        ours = BayesianClustering(SIZES, covariance="diag", n_init=0, n_jobs=1)
        search = seconds(ours.fit, X)
        peer_search, peer_size = autoclass(X)
        step = per_iteration(
            lambda n: BayesianClustering(10, covariance="diag", n_init=0, max_iter=n, tol=0, n_jobs=1), X
        )
        peer_step = per_iteration(
            lambda n: GaussianMixture(10, covariance_type="diag", max_iter=n, tol=0, random_state=0), X
        )
        searches.append(peer_search / search)
        iterations.append(peer_step / step)
        print_row(
            name,
            f"{peer_search:.1f} ({peer_size})",
            f"{search:.2f} ({ours.n_clusters_})",
            round(searches[-1], 1),
            round(1000 * peer_step, 2),
            round(1000 * step, 2),
            round(iterations[-1], 1),
        )
    print(f"\nGeometric means: {geometric_mean(searches):.1f} and {geometric_mean(iterations):.1f} times as fast")
