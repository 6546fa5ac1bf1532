"""Every export, run for real beside the model itself, equals it or is refused."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pandas as pd
import pytest
from exported import in_json, in_onnx, in_python
from numpy.testing import assert_allclose
from sklearn.base import is_regressor
from support import awkward_table, mixed_table, two_regimes

from clusterwise import (
    AutoClusterwiseClassifier,
    AutoClusterwiseRegressor,
    ClusterwiseRegressor,
    InputError,
    LatentClassRegressor,
    PreclusteredRegressor,
    export,
    load,
)
from clusterwise._export import entry

pytestmark = pytest.mark.filterwarnings("ignore::clusterwise.ClusterwiseWarning")
FORMAT_1 = Path(__file__).parents[1] / "fixtures" / "format-1"
QUICK = {"effort": "quick", "validate": False, "n_jobs": 1}
EXACT = {"rtol": 1e-9, "atol": 1e-9}


def test_exports_agree_with_the_model(example, run):
    model, X = example
    X = X.head(30).copy()
    X.iloc[:2, :2] *= np.array([[1e4], [1e-4]])
    if "site" in X:
        X.loc[2, "site"] = "never seen"
        X.iloc[3, :2] = np.nan
        X.loc[4, "when"] = pd.NaT
    result = run(model, X).astype(float)
    assert_allclose(result.filter(like="membership_"), model.predict_membership(X), atol=1e-7)
    assert_allclose(result["cluster"], model.predict_membership(X).argmax(axis=1))
    if is_regressor(model):
        assert_allclose(result.filter(like="prediction").squeeze(), model.predict(X), rtol=1e-7, atol=1e-7)


def generated_table(rng, n):
    """Numbers on any scale, gaps, levels of words and of codes, a flag and times; and a score that uses them all."""
    a, b, c = rng.uniform(-1, 1, size=(3, n))
    shop = rng.integers(14, size=n)
    X = pd.DataFrame({"a": a * 10.0 ** rng.integers(-4, 7), "b": b.round(2), "c": np.exp(3 * c)})
    X["site"] = rng.choice(["north", "North", "côte d'or", None], n)
    X["shop"] = [f"{number:03}" for number in shop]
    X["member"] = rng.random(n) < 0.4
    X["when"] = pd.Timestamp("2019-06-01") + pd.to_timedelta(rng.integers(24 * 900, size=n), "h")
    calendar = (
        0.6 * (X["when"].dt.day_of_week > 4)
        + 0.5 * (X["when"].dt.hour > 17)
        + np.cos(X["when"].dt.day_of_year / 58) / 2
    )
    score = np.where(X["site"] == "north", a, -a) + np.sin(5 * a * b) + np.abs(c) + np.sin(7 * shop) / 2 + calendar
    score += (b > 0.3) * X["member"]
    score += 1.5 * np.sin(2.5 * (a + b + c))  # a ridge, which no readable term can follow
    X.loc[rng.random(n) < 0.08, "b"] = np.nan
    return X, score.to_numpy()


@pytest.fixture(
    scope="module", params=enumerate(["gaussian", "poisson", "bounded", "labels"]), ids=lambda case: case[1]
)
def generated(request):
    """A default model of each kind, and new rows that have far values, gaps and strangers."""
    seed, kind = request.param
    rng = np.random.default_rng(seed)
    X, score = generated_table(rng, 940)
    new, X, score = X[:40].copy(), X[40:], score[40:]
    if kind == "labels":
        model = AutoClusterwiseClassifier(**QUICK).fit(X, np.where(score > 1, "won't", "will"))
    elif kind == "poisson":
        years = rng.uniform(5, 20, len(X))
        model = AutoClusterwiseRegressor(family=kind, **QUICK).fit(
            X, rng.poisson(years * np.exp(score)), exposure=years
        )
    else:
        noisy = score + 0.05 * rng.normal(size=len(X))
        model = AutoClusterwiseRegressor(**QUICK).fit(X, np.clip(noisy, 0, 2) if kind == "bounded" else noisy)
    assert model.summary()["correction"]
    new.loc[:7, ["a", "b", "c"]] *= rng.choice([-1e4, -2, 1, 2, 1e4], size=(8, 3))
    new.loc[8:9, "when"] += pd.to_timedelta([-30_000, 2000], "D")
    new.loc[10:11, ["site", "shop"]] = [["NORTH", "7"], ["elsewhere", "099"]]
    for row, column in enumerate(["a", "c", "shop", "when"], 12):
        new.loc[row, column] = None
    return model, new


def test_the_default_model_is_exported_whole(generated, run):
    model, new = generated
    result = run(model, new)
    assert result["cluster"].tolist() == model.predict_membership(new).argmax(axis=1).tolist()
    if hasattr(model, "classes_"):
        assert result["prediction"].tolist() == model.predict(new).tolist()
        assert_allclose(result["probability"].astype(float), model.predict_proba(new)[:, 1], **EXACT)
    else:
        assert_allclose(result["prediction"].astype(float), model.predict(new), **EXACT)


def test_the_equations_alone_are_the_model_without_a_correction(generated):
    model, new = generated
    result = in_python(model, new, equations_only=True)
    expected = model.predict_per_cluster(new)[np.arange(len(new)), result["cluster"]]
    assert_allclose(result.get("probability", result["prediction"]), expected, **EXACT)


@pytest.mark.parametrize("labels", [[False, True], [3, 7], [-0.5, 2.5]])
def test_labels_keep_their_values(labels, run):
    X, y = mixed_table(120)
    model = AutoClusterwiseClassifier(correction=None, **QUICK).fit(X, np.array(labels)[(y > 3).astype(int)])
    assert run(model, X[:20])["prediction"].astype(float).tolist() == model.predict(X[:20]).tolist()


def test_too_much_sql_is_refused_with_the_cost_of_the_equations_alone(monkeypatch):
    X = np.random.default_rng(0).uniform(-1, 1, size=(400, 2))
    model = AutoClusterwiseRegressor(1, effort="quick", cv=2).fit(X, np.sin(6 * X[:, 0]) * X[:, 1])
    cost = f"to {model.summary()['validation']['equations_mse'] ** 0.5:.4g}"
    monkeypatch.setattr(entry, "_MOST_SQL_BYTES", len(export(model)) - 1)
    with pytest.raises(InputError, match=f"--equations-only.*{cost}"):
        export(model)
    assert cost in export(model, equations_only=True)
    assert not any(repr(value) in export(model, "json") for value in np.sort(X, axis=0)[1:-1:9].ravel().tolist())


@pytest.fixture(scope="module")
def with_rows():
    """Two models with smoothers, and one that allocates by neighbours."""
    X, y, _ = two_regimes(100)
    return (
        PreclusteredRegressor(validate=False).fit(X, y + np.sin(3 * X[:, 1])),
        load(FORMAT_1 / "auto-smoothers-repeats.cw"),
        ClusterwiseRegressor(2, allocation="neighbours", search="batch", validate=False).fit(X, y),
    )


@pytest.mark.parametrize("to", ["sql", "python", "json", "onnx"])
def test_training_rows_are_not_exported(to, with_rows):
    *smoothing, voting = with_rows
    for model in smoothing:
        with pytest.raises(InputError, match=r"never exported.*equations_only"):
            export(model, to)
        assert export(model, to, equations_only=True)
    with pytest.raises(InputError, match="never exported"):
        export(voting, to)


def test_a_format_1_model_without_a_correction_is_exported_whole(run):
    model = load(FORMAT_1 / "auto-levels-gaps-dates.cw")
    X = pd.DataFrame(json.loads((FORMAT_1 / "auto-levels-gaps-dates.answers.json").read_text())["X"])
    X["when"] = pd.to_datetime(X["when"])
    assert_allclose(run(model, X)["prediction"].astype(float), model.predict(X), **EXACT)


def test_a_row_for_which_a_formula_is_undefined_gets_no_number(run):
    X = pd.DataFrame(np.random.default_rng(0).uniform(1, 3, size=(60, 4)), columns=list("abcd"))
    formula = "~ log(a) + sqrt(b) + I(1 / c) + I(d^1.5) + exp(-a) + sin(b) + cos(c)"
    model = LatentClassRegressor(1, formula=formula, validate=False).fit(X, np.sin(X).sum(axis=1))
    new = pd.DataFrame(
        np.vstack([2 + np.diag([-2.0, -3, -2, -3]), [[2, 2, 2, 2], [900, np.nan, 2, np.nan]]]), columns=X.columns
    )
    predictions = run(model, new)["prediction"].astype(float)
    assert predictions[:4].isna().all()
    assert_allclose(predictions[4:], model.predict(new[4:]), **EXACT)


def test_a_constant_target(run):
    X, _ = mixed_table(30)
    model = AutoClusterwiseRegressor(**QUICK).fit(X, np.full(30, 2.5))
    assert run(model, X)["prediction"].tolist() == [2.5] * 30


def test_json_holds_the_equations(example):
    model, _ = example
    assert len(json.loads(export(model, "json"))["clusters"]) == model.n_clusters_


def test_the_python_module_needs_only_the_standard_library(generated, tmp_path):
    model, new = generated
    (tmp_path / "exported.py").write_text(export(model, "python"), encoding="ascii")
    row = new.astype(str).mask(new.isna(), "").iloc[20].to_dict()
    program = f"import exported; print(exported.predict({row!a}))"
    printed = subprocess.check_output([sys.executable, "-S", "-E", "-c", program], cwd=tmp_path, text=True).strip()
    expected = model.predict(new[20:21])[0]
    assert type(expected)(printed) == pytest.approx(expected)


def test_onnx_gives_no_number_for_a_level_that_it_cannot_tidy():
    X, y = awkward_table(100)
    model = ClusterwiseRegressor(1, validate=False).fit(X, y)
    new = X[:5].assign(site=["007 ", "$7", "7.0", "N/a", "other"])
    predictions = in_onnx(model, new)["prediction"]
    assert predictions[:2].isna().all()
    assert_allclose(predictions[2:], model.predict(new[2:]), **EXACT)


def test_an_onnx_output_gives_way_to_an_input_of_its_name():
    X = pd.DataFrame(two_regimes(40)[0], columns=["cluster", "cw_1", "cw__2"])
    model = ClusterwiseRegressor(1, validate=False).fit(X, X.sum(axis=1))
    result = in_onnx(model, X)
    assert list(result) == ["prediction", "cluster_new", "membership_0"]
    assert_allclose(result["prediction"], model.predict(X), **EXACT)


def test_the_command(cli, databases):
    X, y = mixed_table(100)
    X.assign(key=[f"k{n}" for n in range(100)], cost=y).to_csv("t.csv", index=False)
    cli("fit", "t.csv", "--target", "cost", "--correction", "none", "--effort", "quick", "--out", "m.cw")
    cli("predict", "m.cw", "t.csv", "--out", "p.csv")
    database = databases("duckdb")
    database.store(pd.read_csv("t.csv", dtype=str, keep_default_na=False), name="my table")
    options = ["--dialect", "duckdb", "--equations-only", "--keep", "key", "--table", "my table"]
    result = database.query(cli("export", "m.cw", "--to", "sql", *options)[1])
    assert list(result)[:3] == ["key", "prediction", "cluster"]
    assert_allclose(result["prediction"], pd.read_csv("p.csv")["prediction"], atol=1e-8)
    assert cli("export", "m.cw", "--to", "onnx", "--out", "m.onnx")[0] == 0
    onnx.checker.check_model("m.onnx")
    assert cli("export", "m.cw", "--to", "json", "--dialect", "mysql")[0] == 2


@pytest.fixture(scope="module")
def lookalikes():
    """Each column has a rare level without an effect, whose name resembles a common level or a gap."""
    rng = np.random.default_rng(0)
    common = {"region": ["EU", "SA", None], "code": ["007", "012", "020"], "accent": ["é", "b", "c"]}
    common["odd"] = ["(rare level 1)", "b", "c"]
    codes = np.vstack([np.ones((8, 4), dtype=int), rng.integers(3, size=(300, 4))])
    X = pd.DataFrame({name: np.array(levels)[own] for (name, levels), own in zip(common.items(), codes.T, strict=True)})
    for j, rare in enumerate(["NA", "7", "e\u0301", "Lonely Farm"]):
        X.iloc[2 * j : 2 * j + 2, j] = rare
    y = codes.sum(axis=1) + 0.3 * rng.normal(size=308) * (np.arange(308) >= 8)
    model = AutoClusterwiseRegressor(1, correction=None, **QUICK).fit(X, y)
    assert list(model._fit.cleaning.rare_levels) == [0, 1, 2, 3]
    X.loc[8, "code"] = "7.0"
    return model, X[:30]


def test_a_forgotten_level_is_not_exported_as_its_lookalike(lookalikes, run):
    model, X = lookalikes
    assert_allclose(run(model, X)["prediction"].astype(float), model.predict(X), **EXACT)


def test_nor_is_it_loaded_as_one(lookalikes, tmp_path):
    model, X = lookalikes
    model.save(tmp_path / "m.cw")
    load(tmp_path / "m.cw").save(tmp_path / "again.cw")
    assert (tmp_path / "m.cw").read_bytes() == (tmp_path / "again.cw").read_bytes()
    assert b"Lonely Farm" not in (tmp_path / "m.cw").read_bytes()
    assert load(tmp_path / "m.cw").predict(X).tolist() == model.predict(X).tolist()


def test_the_json_says_how_to_read_padding_and_words_for_a_gap(lookalikes):
    model, X = lookalikes
    new = X[10:14].assign(region=[" EU\xa0", "n/a", "", "NULL"])
    assert_allclose(in_json(model, new)["prediction"], model.predict(new), **EXACT)
