"""A fitted model on new rows: they keep their places, their types and their groups, and what is amiss is said."""

import io
import sys
import warnings
from decimal import Decimal

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from numpy.testing import assert_allclose
from reader import policies
from sklearn.base import clone
from sklearn.model_selection import cross_val_predict
from support import mixed_table

from clusterwise import AutoClusterwiseRegressor, ClusterwiseWarning, FunctionalClusterwiseRegressor, InputError, load
from clusterwise.files import read_table


def readable(**options):
    return AutoClusterwiseRegressor(correction=None, effort="quick", **options)


@pytest.fixture(scope="module")
def fitted():
    X, y = mixed_table(600)
    return readable().fit(X, y), X


@pytest.mark.parametrize("step", ["shuffle", "merge"])
def test_dask_predictions_stay_with_their_rows(step, fitted):
    model, X = fitted
    frame = dd.from_pandas(X.assign(key=np.arange(600) % 50), npartitions=6)
    keys = dd.from_pandas(pd.DataFrame({"key": range(50), "name": range(50)}), npartitions=5)
    frame = frame.shuffle("key") if step == "shuffle" else frame.merge(keys, on="key", broadcast=False)
    inputs = frame[list(X)]
    rows, limits = dask.compute(frame, model.predict_interval(inputs))
    assert_allclose(limits, model.predict_interval(rows))
    rows = frame.assign(prediction=model.predict(inputs)).compute()
    assert_allclose(rows["prediction"], model.predict(rows))


def test_a_lazy_prediction_keeps_its_model():
    X, y = mixed_table(100)
    model = readable(validate=False).fit(X, y)
    lazy, expected = model.predict(dd.from_pandas(X, npartitions=2)), model.predict(X)
    model.fit(X, -y)
    assert_allclose(lazy.compute(), expected)


def test_columns_that_are_only_passed_on_keep_their_types(fitted, cli):
    model, X = fitted
    model.save("m.cw")
    n = len(X)
    passed = {
        "amount": pa.array([Decimal(i**4) / 100 for i in range(n)], pa.decimal128(18, 2)),
        "late": pa.array([None] * (n - 1) + [b"x"]),
        "ids": pa.array([[2**60 + i, None] for i in range(n)]),
        "record": pa.array([{"id": 2**60 + i if i % 2 else None} for i in range(n)]),
        "tags": pa.array([[("a", i)] for i in range(n)], pa.map_(pa.string(), pa.int16())),
        "day": pa.array(range(-90_000, n - 90_000), pa.date32()),
        "kind": pa.array([f"k{i}" for i in range(n)]).dictionary_encode(),
    }
    table = pa.table({**{name: pa.array(X[name]) for name in X}, **passed})
    table = table.append_column(pa.field("required", pa.float32(), False), pa.array([np.nan] * n, pa.float32()))
    pq.write_table(table, "in.parquet", row_group_size=100)
    for name in ("out.parquet", "out.csv", "out.xlsx"):
        assert cli("predict", "m.cw", "in.parquet", "--out", name)[0] == 0
    source, written = pq.read_table("in.parquet"), pq.read_table("out.parquet")
    assert written.select(source.column_names).schema == source.schema
    assert written.select(list(passed)).to_pylist() == source.select(list(passed)).to_pylist()
    assert_allclose(pd.read_parquet("out.parquet")["prediction"], model.predict(X))


@pytest.mark.parametrize(
    ("log", "asked", "kind"),
    [
        ("_delta_log/0.json", "", "Delta"),
        ("_delta_log/0.json", "data/year=1", "Delta"),
        (".hoodie/hoodie.properties", "", "Hudi"),
        ("metadata/v1.metadata.json", "data", "Iceberg"),
    ],
)
def test_a_table_with_a_log_is_refused_by_name(log, asked, kind, tmp_path):
    root = tmp_path / "data" if "=" in asked else tmp_path
    (tmp_path / "data/year=1").mkdir(parents=True)
    pd.DataFrame({"x": [1, 5, 2]}).to_parquet(tmp_path / "data/year=1/part.parquet")
    assert len(read_table(tmp_path / asked).cells) == 3
    (root / log).parent.mkdir()
    (root / log).write_text("{}")
    with pytest.raises(InputError, match=kind):
        read_table(tmp_path / asked)


def test_known_groups_are_used_where_their_column_is(cli):
    rng = np.random.default_rng(0)
    store, x = np.repeat(np.arange(12), 20), rng.normal(size=240)
    table = pd.DataFrame({"store": store, "x": x, "y": np.where(store % 3, -1, -3) * x + rng.normal(0, 0.1, 240)})
    table.to_csv("t.csv", index=False)
    table[["x"]].assign(other=1).to_csv("bare.csv", index=False)
    fit = ["fit", "t.csv", "--method", "latent", "--target", "y", "--group", "store", "--out", "m.cw"]
    fit += ["--clusters", "2", "--starts", "4", "--cv", "2"]
    for options in ([], ["--shared", "store"]):
        assert cli(*fit, *options)[0] == 0
        predicted = pd.read_csv(io.StringIO(cli("predict", "m.cw", "t.csv")[1]))
        assert (predicted["cluster"] == (store % 3 == 0)).all()
        as_new = pd.read_csv(io.StringIO(cli("predict", "m.cw", "t.csv", "--no-seen-groups")[1]))
        assert (as_new["cluster"] == 0).mean() > 0.9
        if not options:
            assert "no column 'store'" in cli("predict", "m.cw", "bare.csv")[2]
    assert "store" in load("m.cw").feature_names_in_


class WithoutOpenMP:
    def find_spec(self, name, *_):
        if name == "lightgbm":
            raise OSError("libgomp.so.1: cannot open shared object file: No such file or directory")


def test_the_readable_model_does_without_openmp(monkeypatch):
    monkeypatch.delitem(sys.modules, "lightgbm", raising=False)
    monkeypatch.setattr(sys, "meta_path", [WithoutOpenMP(), *sys.meta_path])
    X, y = mixed_table(400)
    with pytest.warns(ClusterwiseWarning, match="libgomp1"):
        model = readable().fit(X, y)
    X, y = mixed_table(2000, seed=5)
    with warnings.catch_warnings(action="ignore"):
        low, high = model.predict_interval(X).T
    assert 0.85 < np.mean((low <= y) & (y <= high)) < 0.96
    with pytest.raises(InputError, match=r"libgomp1.*--correction none"):
        AutoClusterwiseRegressor(effort="quick", validate=False).fit(X[:400], y[:400])


@pytest.mark.parametrize(("name", "gap"), [("age", np.nan), ("load", None), ("site", None), ("site", "N/A")])
def test_an_input_that_arrives_empty_is_named(name, gap, fitted):
    model, X = fitted
    with pytest.warns(ClusterwiseWarning, match=f"Every row lacks '{name}'"):
        model.predict(X.assign(**{name: gap}))
    model.predict(X.head(1).assign(**{name: gap}))


def test_gaps_as_in_training_and_new_levels_are_not_called_empty(fitted):
    model, X = fitted
    model.predict(X.head(3).assign(load=np.nan))
    with pytest.warns(ClusterwiseWarning, match="'west' in 'site'") as caught:
        model.predict(X.assign(site="west"))
    assert len(caught) == 1


def test_a_rare_level_is_not_said_to_be_new(tmp_path):
    X, y = mixed_table(300)
    X.loc[X.index[X["site"] == "north"][:2], "site"] = "isle"
    readable(validate=False).fit(X, y).save(tmp_path / "m.cw")
    with pytest.warns(ClusterwiseWarning, match="or had too rarely.*'isle'"):
        load(tmp_path / "m.cw").predict(X)


def test_a_curve_that_is_mostly_missing_is_flagged():
    curves = np.random.default_rng(0).normal(size=(60, 20)).cumsum(axis=1)
    model = FunctionalClusterwiseRegressor(n_clusters=1, validate=False).fit(curves, curves.mean(axis=1))
    new = curves[:3].copy()
    new[0, 5:] = new[1, 5:9] = np.nan
    assert model.outside_range(new).tolist() == [True, False, False]
    with pytest.warns(ClusterwiseWarning, match=r"1 curve \(row 1\)"):
        model.predict(new)


def test_an_exposure_by_name_gives_totals(tmp_path):
    X, truth = policies(600)
    table, claims, years = X.assign(years=truth["years"]), truth["claims"], truth["years"]
    by_values = readable(family="poisson").fit(X, claims, exposure=years)
    by_name = readable(family="poisson", exposure="years").fit(table, claims)
    by_name.save(tmp_path / "m.cw")
    totals = by_values.predict(X, exposure=years)
    assert_allclose(load(tmp_path / "m.cw").predict(table), totals)
    assert_allclose(by_name.predict(table.to_numpy()), totals)
    assert_allclose(by_name.predict(dd.from_pandas(table, npartitions=2)).compute(), totals)
    assert_allclose(by_name.predict(X, exposure=1), by_values.predict(X))
    assert_allclose(by_name.predict_interval(table), by_values.predict_interval(X, exposure=years))
    with pytest.raises(InputError, match="lacks the exposure 'years'"):
        by_name.predict(X)
    quick = clone(by_name).set_params(validate=False, exposure=3)
    assert_allclose(quick.fit(table, claims).refine(table, claims).predict(table).sum(), claims.sum(), rtol=0.01)
    held = cross_val_predict(quick, table, claims, cv=2)
    assert held[years < 0.3].mean() < held[years > 1.5].mean() / 4
