"""The default model as it is deployed: the sizes of its file and exports, and how fast each predicts."""

import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import duckdb
import numpy as np
import onnxruntime
import pandas as pd
from catboost import CatBoostRegressor
from common import print_header, print_row, read_set

import clusterwise

SETS = ("airfoil", "insurance", "california")
SCORED_ROWS = 100_000
REPEATS = 3  # the least of these is reported, as other work on the machine only adds time


def kilobytes(model, to, **options):
    try:
        code = clusterwise.export(model, to, **options)
    except clusterwise.InputError:
        return "refused"
    return f"{len(code if to == 'onnx' else code.encode()) / 1000:,.0f}"


def rows_a_second(predict, expected=None):
    """Of CPU time, so that the number of cores does not count."""
    seconds = []
    for _ in range(REPEATS):
        started = time.process_time()
        predictions = predict()
        seconds.append(time.process_time() - started)
    if expected is not None:
        np.testing.assert_allclose(np.ravel(predictions), expected, rtol=1e-7)
    return f"{SCORED_ROWS / min(seconds):,.0f}"


def onnx_speed(model, data):
    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(clusterwise.export(model, "onnx"), settings)
    kinds = {"tensor(string)": object, "tensor(double)": float}
    feed = {each.name: data[[each.name]].to_numpy(kinds[each.type]) for each in session.get_inputs()}
    return rows_a_second(lambda: session.run(["prediction"], feed)[0], model.predict(data))


def duckdb_speed(model, data, equations_only):
    try:
        sql = clusterwise.export(model, "sql", dialect="duckdb", equations_only=equations_only, keep=[])
    except clusterwise.InputError:
        return "refused"
    with duckdb.connect(config={"threads": 1}) as database:
        database.from_df(data).create("data")
        expected = None if equations_only else model.predict(data)
        return rows_a_second(lambda: database.sql(sql).fetchnumpy()["prediction"], expected)


def command_seconds(*arguments):
    def spent():
        usage = resource.getrusage(resource.RUSAGE_CHILDREN)
        return usage.ru_utime + usage.ru_stime

    seconds = []
    for _ in range(REPEATS):
        before = spent()
        subprocess.run([sys.executable, *arguments], capture_output=True, check=True)
        seconds.append(spent() - before)
    return f"{min(seconds):.2f}"


def exports(folder, sets=SETS):
    sizes = []
    speeds = []
    starts = []
    for name in sets:
        X, y = read_set(folder, name)
        model = clusterwise.AutoClusterwiseRegressor().fit(X, y)
        nominal = list(X.select_dtypes(exclude="number"))
        peer = CatBoostRegressor(cat_features=nominal, verbose=False, allow_writing_files=False).fit(X, y)
        with tempfile.TemporaryDirectory() as scratch:
            saved, saved_peer, table = (Path(scratch, file) for file in ("m.cw", "m.cbm", "t.csv"))
            model.save(saved)
            peer.save_model(str(saved_peer))
            X.head(100).to_csv(table, index=False)
            files = [f"{path.stat().st_size / 1000:,.0f}" for path in (saved, saved_peer)]
            starts.append([name, command_seconds("-m", "clusterwise", "predict", saved, table)])
        starts[-1].append(command_seconds("-c", "import numpy, pandas, sklearn.base"))
        whole = [kilobytes(model, to) for to in ("python", "json", "onnx", "sql")]
        sizes.append([name, *files, *whole, kilobytes(model, "sql", equations_only=True)])
        speeds.append([name, *speeds_of(model, peer, X.sample(SCORED_ROWS, replace=True, random_state=0))])
    tables = {
        ("kB", "model file", "CatBoost's", "Python", "JSON", "ONNX", "SQL", "SQL, equations only"): sizes,
        ("rows a CPU second", "predict", "ONNX", "DuckDB", "DuckDB, equations only", "CatBoost"): speeds,
        ("CPU seconds", "clusterwise predict, 100 rows", "importing NumPy, pandas and scikit-learn"): starts,
    }
    for header, rows in tables.items():
        print_header(*header)
        for row in rows:
            print_row(*row)


def speeds_of(model, peer, data):
    return [
        rows_a_second(lambda: model.predict(data)),
        onnx_speed(model, data),
        duckdb_speed(model, data, equations_only=False),
        duckdb_speed(model, data, equations_only=True),
        rows_a_second(lambda: peer.predict(data, thread_count=1)),
    ]


def spark(folder):
    """It needs pyspark and Java. The session is in New York, and the table's times with a zone are in UTC."""
    from pyspark.sql import SparkSession

    settings = {"ui.enabled": "false", "driver.host": "127.0.0.1", "sql.session.timeZone": "America/New_York"}
    builder = SparkSession.builder.master("local[1]").config(map={f"spark.{k}": v for k, v in settings.items()})
    with builder.getOrCreate() as session, tempfile.TemporaryDirectory() as scratch:
        header = "correction", "SQL, kB", "largest error over the predictions' spread", "seconds", "rows"
        print_header(f"Spark {session.version}", *header)
        tables = {
            "insurance": read_set(folder, "insurance"),
            "simulated, smooth": waves(),
            "simulated, with dates": jobs(),
        }
        for name, (X, y) in tables.items():
            model = clusterwise.AutoClusterwiseRegressor(effort="quick", validate=False).fit(X, y)
            sql = clusterwise.export(model, "sql", dialect="spark", keep=["row"])
            path = Path(scratch, f"{len(X)}.parquet")
            X.assign(row=range(len(X))).to_parquet(path, coerce_timestamps="us")
            session.read.parquet(str(path)).createOrReplaceTempView("data")
            started = time.perf_counter()
            found = [row["prediction"] for row in sorted(session.sql(sql).collect())]
            seconds = time.perf_counter() - started
            expected = model.predict(X)
            error = np.abs(np.array(found, dtype=float) - expected).max() / expected.std()
            parts = " and ".join(part.name for part in getattr(model._model.correction, "parts", ())) or "none"
            print_row(name, parts, f"{len(sql) / 1000:,.0f}", f"{error:.0e}", f"{seconds:.0f}", f"{len(X):,}")


def waves(n=1500):
    """A smooth surface, which calls for a network."""
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.uniform(-1, 1, (n, 4)), columns=list("abcd"))
    return X, np.sin(3 * X["a"] * X["b"] + X["c"]) + X["a"] * X["c"] * X["d"] + 0.05 * rng.normal(size=n)


def jobs(n=2000):
    """Times with a zone and without, a Boolean, levels, words, and steps that call for trees."""
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.uniform(-1, 1, (n, 3)), columns=list("abc"))
    X["start"] = pd.Timestamp("2020-01-01", tz="UTC") + pd.to_timedelta(rng.integers(0, 20_000, n), "h")
    X["due"] = pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(0, 20_000, n), "h")
    X["urgent"] = rng.random(n) < 0.3
    X["site"] = rng.choice(["north", "south", None], n)
    X["task"] = [f"{rng.choice(['Repair', 'new', 'check'])} unit {number}" for number in range(n)]
    steps = (X["a"] > 0) ^ (X["b"] > 0.3) ^ (X["c"] > 0)
    y = 3 * steps + (X["start"].dt.hour > 12) + X["due"].dt.year + X["urgent"] + X["site"].isna()
    y += X["task"].str.startswith("Repair")
    return X, y + 0.05 * rng.normal(size=n)


if __name__ == "__main__":
    exports(Path(sys.argv[1]), sys.argv[2:] or SETS)
