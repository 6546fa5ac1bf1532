"""The sample from which a large table's fit starts is even, and loses nothing. Dask runs on this process's threads."""

import json

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from clusterwise import InputError, LatentClassRegressor, Stream
from clusterwise._base.estimator import TableEstimator
from clusterwise.files import Table, _pieces, sample_table

STREAMED = ("fit", "t.csv", "--target", "y", "--method", "latent", "--clusters", "1", "--json", "--stream")


@pytest.fixture(autouse=True)
def small_samples(monkeypatch):
    monkeypatch.setattr(TableEstimator, "sample_rows", 150)
    monkeypatch.setattr(_pieces, "_PIECE_BYTES", 40_000)


def rarities(n=6000):
    """A level, a numbered level and a value of a 0/1 column that each have three late rows."""
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"a": rng.normal(size=n), "site": rng.choice(["N", "S"], n), "sale": 0, "shop": 1})
    table.loc[: n // 2, "shop"] = 2
    table.loc[5000:5002, "site"] = "W"
    table.loc[5100:5102, "sale"] = 1
    table.loc[5200:5202, "shop"] = 3
    effects = 5 * (table["site"] == "W") + 7 * table["sale"] + 9 * (table["shop"] == 3)
    return table.assign(y=3 * table["a"] + effects + 0.1 * rng.normal(size=n))


def assert_all_effects(summary):
    coefficients = summary["clusters"][0]["equation"]["coefficients"]
    terms = "a", "[site = (rare level 3)]", "sale", "[shop = (rare level 3)]"
    assert_allclose([coefficients[term] for term in terms], [3, 5, 7, 9], atol=0.2)
    assert (summary["target"], summary["n_rows"]) == ("y", 6000)


@pytest.mark.parametrize("seed", range(3))
def test_a_column_simulated_with_the_same_seed_is_sampled_evenly(seed):
    cells = pd.DataFrame({"u": np.random.default_rng(seed).random(9000)})
    sample, n_rows = sample_table((Table(cells[at : at + 3000], []) for at in (0, 3000, 6000)), 400, seed)
    assert (n_rows, len(sample.cells)) == (9000, 400)
    assert_array_equal(sample.cells["u"], cells["u"][sample.places])
    assert sample.cells["u"].mean() == pytest.approx(0.5, abs=0.06)
    assert sample.places.mean() == pytest.approx(4500, abs=500)


def test_rows_without_a_target_take_no_place_in_the_sample(cli):
    table = rarities()[["a", "y"]]
    table.assign(y=table["y"].where(table.index % 20 == 0)).to_csv("t.csv", index=False)
    summary = json.loads(cli(*STREAMED)[1])
    assert (summary["n_sample_rows"], summary["n_rows"]) == (150, 300)


def test_a_streamed_file_loses_no_level_and_no_column(cli):
    rarities().to_csv("t.csv", index=False)
    _, output, steps = cli(*STREAMED, "--nominal", "shop")
    assert_all_effects(json.loads(output))
    assert steps.count("Reading all rows") == 1


@pytest.mark.parametrize("source", ["dask", "stream", "table", "polars"])
def test_nor_does_a_fit_in_python(source):
    table = rarities().astype({"shop": str}).astype({"shop": "category"})
    X = table.drop(columns="y")
    model = LatentClassRegressor(1, validate=False)
    if source == "dask":
        lazy = dd.from_pandas(table, npartitions=5)
        model.fit(lazy.drop(columns="y"), lazy["y"])
    elif source == "stream":
        pieces = [{"X": piece, "y": piece["y"]} for piece in (table[:4000], table[4000:])]
        model.fit(X[::41], table["y"][::41]).refine(Stream([lambda: pieces]))
    else:
        model.fit(X[::41], table["y"][::41]).refine(
            X if source == "table" else pl.from_pandas(X), table["y"].to_numpy()
        )
    assert_all_effects(model.summary())


@pytest.mark.parametrize(
    "reorder",
    [
        lambda lazy: lazy.shuffle("key"),
        lambda lazy: lazy.set_index("key"),
        lambda lazy: lazy.merge(dd.from_pandas(pd.DataFrame({"key": range(50), "b": 1}), npartitions=4), on="key"),
    ],
)
def test_rows_stay_together_after_a_shuffle(reorder):
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"key": rng.integers(50, size=900), "a": rng.normal(size=900), "w": rng.integers(3, size=900)})
    table["y"] = np.where(table["w"] > 0, 3, -3) * table["a"] + 0.1 * rng.normal(size=900)
    lazy = reorder(dd.from_pandas(table, npartitions=6))
    model = LatentClassRegressor(1, validate=False).fit(lazy[["a"]], lazy["y"], sample_weight=lazy["w"])
    assert model.coef_.item() == pytest.approx(3, abs=0.02)


def test_collections_in_different_orders_are_refused():
    table = rarities()[:200]
    X = dd.from_pandas(table[["a"]], npartitions=1)
    with pytest.raises(InputError, match="different orders"):
        LatentClassRegressor(1).fit(X, dd.from_pandas(table["y"][::-1], npartitions=1, sort=False))


def test_arrays_from_a_shuffled_frame_are_refused_until_it_is_persisted():
    lazy = dd.from_pandas(rarities()[:900].assign(key=np.arange(900) % 50), npartitions=6).shuffle("key")
    model = LatentClassRegressor(1, validate=False)
    with pytest.raises(InputError, match="a shuffle of their own"):
        model.fit(lazy[["a"]].values, lazy["y"].values)
    kept = lazy.persist()
    assert model.fit(kept[["a"]].values, kept["y"].values).coef_.item() == pytest.approx(3, abs=0.02)
