"""A short run through every dependency. `make floors` runs it on the oldest release of each that we allow."""

import sqlite3
from contextlib import closing

import dask.dataframe as dd
import numpy as np
import onnxruntime
import pandas as pd
import pyreadstat
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import Ridge
from support import mixed_table

import clusterwise
from clusterwise._export.sql.engines import ENGINES
from clusterwise.files import read_table, write_table

pytestmark = pytest.mark.filterwarnings("ignore::clusterwise.ClusterwiseWarning")


@pytest.fixture(scope="module")
def corrected():
    X, y = mixed_table(800)
    y = y + 5 * ((X["age"] > 0) ^ (X["load"] > 0) ^ (X["site"] == "north"))
    model = clusterwise.AutoClusterwiseRegressor(1, effort="quick").fit(X, y)
    assert model.summary()["correction"]
    return model, X, y


@pytest.mark.parametrize("name", ["t.csv", "t.xlsx", "t.parquet"])
def test_the_commands(name, cli, tmp_path):
    X, y = mixed_table(200)
    write_table(X.assign(day=pd.date_range("2020-01-01", periods=200), cost=y), name)
    assert cli("fit", name, "--target", "cost", "--effort", "quick", "--out", "m.cw", "--report", "m.html")[0] == 0
    assert cli("predict", "m.cw", name, "--interval", "0.9", "--out", f"p{name}")[0] == 0
    assert np.corrcoef(read_table(f"p{name}").numbers("prediction"), y)[0, 1] > 0.9
    assert "<svg" in (tmp_path / "m.html").read_text(encoding="utf-8")


def test_text_from_a_spreadsheet(tmp_path):
    (tmp_path / "t.csv").write_bytes("ville;prix\nOrléans;1,5\nNîmes;2,25\nÉvry;3\n".encode("cp1252"))
    assert read_table(tmp_path / "t.csv").frame().to_dict("list") == {
        "ville": ["Orléans", "Nîmes", "Évry"],
        "prix": [1.5, 2.25, 3],
    }


@pytest.mark.parametrize("dtype", [object, "string[pyarrow]"])
def test_codes_and_durations_in_text(dtype):
    rng = np.random.default_rng(0)
    seat, minutes = rng.choice(["A1", "B2", "12"], 200), rng.integers(60, 300, 200)
    X = pd.DataFrame({"seat": seat, "took": [f"{each // 60}h {each % 60}m" for each in minutes]}).astype(dtype)
    y = minutes / 60 + 3 * (seat == "A1") + rng.normal(0, 0.1, 200)
    model = clusterwise.AutoClusterwiseRegressor(correction=None, effort="quick", validate=False).fit(X, y)
    new = pd.DataFrame({"seat": ["A1", "B2"], "took": ["2h 50m", "4h 30m"]}).astype(dtype)
    assert_allclose(model.predict(new), [170 / 60 + 3, 4.5], atol=0.1)


def test_a_file_of_spss(tmp_path):
    labels = {"fuel": {1: "gas", 2: "oil"}}
    pyreadstat.write_sav(pd.DataFrame({"fuel": [2, 1]}), str(tmp_path / "t.sav"), variable_value_labels=labels)
    assert list(read_table(tmp_path / "t.sav").frame()["fuel"]) == ["oil", "gas"]


def test_the_exports(corrected):
    model, X, _ = corrected
    session = onnxruntime.InferenceSession(clusterwise.export(model, "onnx"))
    columns = {each.name: X[[each.name]].to_numpy() for each in session.get_inputs()}
    assert_allclose(session.run(["prediction"], columns)[0].ravel(), model.predict(X), atol=1e-6)
    with closing(sqlite3.connect(":memory:")) as database:
        X.to_sql("data", database)
        assert_allclose(pd.read_sql(clusterwise.export(model), database)["prediction"], model.predict(X), atol=1e-6)
    for dialect in ENGINES:
        assert "SELECT" in clusterwise.export(model, dialect=dialect, equations_only=True)


def test_dask(corrected):
    model, X, _ = corrected
    assert_allclose(model.predict(dd.from_pandas(X, npartitions=2)).compute(), model.predict(X))


@pytest.mark.parametrize(
    "model",
    [
        clusterwise.LatentClassRegressor(2, formula="~ age * site + poly(size, 2)", n_init=4, validate=False),
        clusterwise.ClusterwiseRegressor(2, effort=0.05, validate=False),
        clusterwise.PreclusteredRegressor(local_model=Ridge(), validate=False),
    ],
    ids=["latent", "partition", "cplr"],
)
def test_the_other_methods_and_their_files(model, tmp_path):
    X, y = mixed_table(200)
    model.fit(X, y).save(tmp_path / "m.cw")
    assert clusterwise.load(tmp_path / "m.cw").score(X, y) > 0.8
