"""Streamed files and Dask, on a real cluster of worker processes."""

import copy
import json
import logging
import os
import signal

import dask
import dask.array as da
import dask.dataframe as dd
import joblib
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster, get_task_stream
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone, is_regressor
from support import mixed_table, name_of, output, two_regimes

from clusterwise import (
    AutoClusterwiseRegressor,
    BayesianClustering,
    ClusterwiseRegressor,
    InputError,
    LatentClassRegressor,
    PreclusteredRegressor,
    Stream,
    TypologicalPCA,
    load,
)
from clusterwise._base.estimator import TableEstimator
from clusterwise.files import _pieces

SUMMING = [
    LatentClassRegressor(2, n_init=4, validate=False),
    ClusterwiseRegressor(2, search="batch", validate=False),
    BayesianClustering(2),
]
SAMPLING = [
    AutoClusterwiseRegressor(2, effort="quick", validate=False),
    PreclusteredRegressor(BayesianClustering(2), validate=False),
]
pytestmark = [pytest.mark.xdist_group("cluster"), pytest.mark.filterwarnings("ignore::clusterwise.ClusterwiseWarning")]


@pytest.fixture(scope="module")
def client():
    options = {"host": "127.0.0.1", "dashboard_address": None, "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"}}
    with LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster, Client(cluster) as client:
        yield client


@pytest.fixture
def small_pieces(monkeypatch):
    monkeypatch.setattr(TableEstimator, "sample_rows", 600)
    monkeypatch.setattr(AutoClusterwiseRegressor, "sample_rows", 600)
    monkeypatch.setattr(_pieces, "_PIECE_BYTES", 20_000)
    monkeypatch.setattr(_pieces, "_PIECE_CELLS", 3000)


def sorted_table(n=4000):
    """Its first rows all belong to one regime."""
    X, y = mixed_table(n)
    return X.assign(cost=y).sort_values("size", ignore_index=True)


def numbers_of(model):
    return np.append(model.coef_, model.intercept_) if is_regressor(model) else model.influence_


@pytest.mark.parametrize("estimator", SUMMING + SAMPLING, ids=name_of)
def test_memory_stream_and_dask_agree_from_one_start(estimator, client):
    table = sorted_table()
    X, y, pieces = table.drop(columns="cost"), table["cost"], dd.from_pandas(table, npartitions=5)
    start = clone(estimator).fit(X[::10], y[::10])
    stream = Stream([lambda: ({"X": X[at : at + 900], "y": y[at : at + 900]} for at in range(0, len(X), 900))])
    in_memory, *others = (
        copy.deepcopy(start).refine(*data) for data in [(X, y), (stream,), (pieces[list(X)], pieces["cost"])]
    )
    for other in others:
        assert_allclose(numbers_of(other), numbers_of(in_memory), rtol=1e-8, atol=1e-12)
        assert sum(cluster["size"] for cluster in other.summary()["clusters"]) == other.summary()["n_rows"] == 4000
    assert not np.allclose(numbers_of(start), numbers_of(in_memory))


def test_refining_reaches_the_fit_to_all_rows():
    X, y, _ = two_regimes(4000)
    weight = np.arange(4000) % 3 / 2
    latent, partition = (
        [clone(each).fit(X, y, weight), clone(each).fit(X[:300], y[:300]).refine(X, y, sample_weight=weight)]
        for each in SUMMING[:2]
    )
    assert latent[1].log_likelihood_ == pytest.approx(latent[0].log_likelihood_, abs=1e-3)
    assert_allclose(latent[1].coef_se_, latent[0].coef_se_, rtol=1e-3)
    assert partition[1].sse_ == pytest.approx(partition[0].sse_, rel=1e-3)


@pytest.mark.parametrize("estimator", [*SUMMING, TypologicalPCA(2, 1, search="batch")], ids=name_of)
def test_dask_collections_in_and_out(estimator, client, small_pieces):
    X, y, regime = two_regimes(3000)
    lazy = da.from_array(X, (700, 2))
    if isinstance(estimator, TypologicalPCA):
        with pytest.raises(InputError, match="needs all its rows in memory"):
            estimator.fit(lazy)
        model = clone(estimator).fit(X)
    else:
        model = clone(estimator).fit(lazy, da.from_array(y, 1000))
        assert (model.summary()["n_rows"], model.summary()["n_sample_rows"]) == (3000, 600)
        assert (model.predict_membership(X).argmax(axis=1) == regime).mean() > 0.97
    assert_allclose(output(model, lazy).compute(), output(model, X))
    frame = dd.from_pandas(pd.DataFrame(X), npartitions=4)
    assert_array_equal(model.predict(frame.loc[2000:]).compute(), model.predict(X[2000:]))


def test_a_killed_worker_changes_nothing(client, small_pieces, caplog):
    X, y, _ = two_regimes(3000)
    lazy, victims = (da.from_array(X, (500, 3)), da.from_array(y, 500)), list(client.run(os.getpid).values())[:1]
    expected = clone(SUMMING[0]).fit(*lazy)

    class Killer(logging.Handler):
        def emit(self, record):
            if "step 1" in record.getMessage() and victims:
                os.kill(victims.pop(), signal.SIGKILL)

    with caplog.at_level(logging.INFO, "clusterwise"):
        logging.getLogger("clusterwise").addHandler(killer := Killer())
        try:
            survived = clone(SUMMING[0]).fit(*lazy)
        finally:
            logging.getLogger("clusterwise").removeHandler(killer)
    assert not victims
    assert_array_equal(survived.coef_, expected.coef_)
    client.wait_for_workers(2)


def test_joblibs_dask_backend_gives_the_same_model(client):
    X, y, _ = two_regimes(100)
    model = ClusterwiseRegressor(2, search="batch", n_init=2, validate=False)
    with joblib.parallel_config("dask"), get_task_stream(client) as tasks:
        spread = clone(model).fit(X, y)
    assert tasks.data
    assert_array_equal(spread.coef_, model.fit(X, y).coef_)


@pytest.mark.parametrize("name", ["t.csv.gz", "folder"])
def test_a_sorted_file_streams_to_the_result_in_memory(cli, small_pieces, client, name):
    table = sorted_table().assign(code="007")
    table.loc[3990, "cost"] = np.nan
    if name == "folder":
        table.to_parquet(name, partition_cols=["site"])
    else:
        table.to_csv(name, index=False, sep=";", decimal=",")
    fit = ("fit", name, "--target", "cost", "--method", "latent", "--clusters", "2", "--starts", "4", "--json")
    remote = ("--scheduler", client.scheduler.address) * (name == "folder")
    whole, (_, streamed, notes) = json.loads(cli(*fit)[1]), cli(*fit, "--stream", "--out", "m.cw", *remote)
    assert json.loads(streamed)["log_likelihood"] == pytest.approx(whole["log_likelihood"], abs=1e-3)
    assert "Left out 1 of 4,000 rows" in notes
    assert cli("predict", "m.cw", name, "--out", "p.parquet")[0] == 0
    written = pd.read_parquet("p.parquet")
    assert set(written["code"]) == {"007"}
    assert_allclose(np.sort(written["prediction"]), np.sort(load("m.cw").predict(table)))


def test_streaming_turns_itself_on_and_a_late_fault_leaves_no_file(cli, small_pieces, monkeypatch, tmp_path):
    table = sorted_table()
    table.to_csv("t.csv", index=False)
    monkeypatch.setattr(_pieces, "_BYTES_PER_CHARACTER", 1e12)
    _, screen, notes = cli("fit", "t.csv", "--target", "cost", "--effort", "quick", "--out", "m.cw")
    assert "would not fit in memory" in notes
    assert "4,000 rows" in screen
    assert "sample of 600 rows" in " ".join(screen.split())
    table.astype(object).mask(table.index.to_series() == 3500, "inf", axis=0).to_csv("bad.csv", index=False)
    status, _, errors = cli("predict", "m.cw", "bad.csv", "--out", "p.csv")
    assert (status, "inf in row 3501" in errors) == (2, True)
    assert {path.name for path in tmp_path.iterdir()} == {"t.csv", "bad.csv", "m.cw"}
    assert "needs all its rows" in cli("cluster", "t.csv", "--method", "typological")[2]


LATENT = ("--target", "cost", "--method", "latent", "--clusters", "2", "--starts", "4", "--json")


def test_refine_ignores_no_argument():
    X, y, _ = two_regimes(300)
    model, stream = clone(SUMMING[0]).fit(X, y), Stream([lambda: [{"X": X, "y": y, "groups": y}]])
    for message, call in {
        "weights is not an argument": lambda: model.refine(X, y, weights=y),
        "put sample_weight in its pieces": lambda: model.refine(stream, sample_weight=y),
        "Groups": lambda: model.refine(stream),
        "but y has 300": lambda: model.refine(X[:200], y),
        "must be a dictionary": lambda: model.refine(Stream([lambda: [X]])),
        "differ in their rows": lambda: model.fit(da.from_array(X[:290], (100, 3)), da.from_array(y, 100)),
    }.items():
        with pytest.raises(InputError, match=message):
            call()


@pytest.mark.parametrize("sample_rows", [100, 3990])
def test_a_stray_word_is_named_by_its_row_in_the_file(cli, small_pieces, sample_rows):
    table = sorted_table().astype(object)
    table.loc[3500, "age"] = "old"
    table.to_csv("t.csv", index=False)
    assert "('old'), in row 3501" in cli("fit", "t.csv", *LATENT, "--stream", "--sample-rows", sample_rows)[2]


def test_a_late_accent_a_sparse_column_and_totals_stream_as_they_read(cli, small_pieces, monkeypatch):
    monkeypatch.setattr(_pieces, "_PIECE_BYTES", 300_000)  # five pieces of these long rows
    table = sorted_table().assign(remark="", padding="x" * 300)
    table.loc[3900, "remark"], table.loc[4000] = "déjà vu", table.sum(numeric_only=True)
    table.to_csv("t.csv", index=False, encoding="cp1252")
    _, summary, notes = cli("fit", "t.csv", *LATENT, "--stream", "--sample-rows", 200)
    assert json.loads(summary)["n_rows"] == 4000
    assert "totals" in notes


def test_dask_passes_a_fitted_estimator_on_whole(estimator):
    X, y, _ = two_regimes(60)
    one, other = (clone(estimator).fit(X * scale, y) for scale in (1, 2))
    assert dask.base.tokenize(one) != dask.base.tokenize(other)
    assert dask.compute(dask.delayed(0), one, scheduler="sync")[1].n_clusters_ == one.n_clusters_
