"""A model file holds no training row, or says that it does."""

import io
import json
import zipfile

import numpy as np
import pandas as pd
import pytest
from exported import in_python
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.svm import SVR
from support import EVERY_ESTIMATOR, mixed_table, name_of, table_for, two_regimes

from clusterwise import (
    AutoClusterwiseClassifier,
    AutoClusterwiseRegressor,
    ClusterwiseRegressor,
    ClusterwiseWarning,
    PartialLinearRegressor,
    PreclusteredRegressor,
    export,
    load,
)

SMOOTHING = (PreclusteredRegressor, PartialLinearRegressor)
WITHOUT_ROWS = [each for each in EVERY_ESTIMATOR if not isinstance(each, SMOOTHING)]


def contents(model, path):
    """The saved model's JSON, and its arrays."""
    model.save(path)
    with zipfile.ZipFile(path) as archive:
        arrays = [np.load(io.BytesIO(archive.read(name))) for name in archive.namelist() if name.endswith(".npy")]
        return archive.read("model.json").decode(), arrays


@pytest.mark.parametrize("estimator", [*WITHOUT_ROWS, AutoClusterwiseClassifier(effort="quick")], ids=name_of)
def test_no_cell_is_stored_but_a_columns_extremes(estimator, tmp_path):
    X, y = table_for(estimator, 211, seed=0)
    y = (y.T + 2 * X["c"].abs() * X["d"]).T
    model = clone(estimator).set_params(**{"cv": 2} if "cv" in estimator.get_params() else {})
    model.fit(X, y > 3 if "Classifier" in name_of(estimator) else y)
    text, arrays = contents(model, tmp_path / "m.cw")
    numbers = []
    json.loads(text, parse_float=numbers.append)
    floats = [array for array in arrays if array.dtype.kind == "f"]
    stored = np.concatenate([np.array(numbers, dtype=float), *(array.ravel() for array in floats)])
    inner_cells = np.sort(np.column_stack([X, y]), axis=0)[1:-1]
    assert np.isin(inner_cells, stored).sum() <= inner_cells.shape[1]  # a median is a cell too
    assert not any(array.ndim and len(array) == 211 for array in floats)


@pytest.mark.parametrize(
    ("estimator", "held"),
    [
        (PreclusteredRegressor(validate=False), "inputs and residuals"),
        (ClusterwiseRegressor(2, allocation="neighbours", search="batch", validate=False), "inputs and clusters"),
        (PreclusteredRegressor(local_model=SVR(kernel="linear"), validate=False), "may keep the training rows"),
    ],
    ids=["cplr", "neighbours", "support vectors"],
)
def test_saving_says_which_rows_a_file_holds(estimator, held, tmp_path):
    X, y, _ = two_regimes(100)
    with pytest.warns(ClusterwiseWarning, match=held):
        estimator.fit(X, y + np.sin(3 * X[:, 1])).save(tmp_path / "m.cw")


def test_the_command_says_so_too(cli):
    X, y = mixed_table(100)
    X.assign(cost=y + np.sin(3 * X["age"])).to_csv("t.csv", index=False)
    errors = cli("fit", "t.csv", "--target", "cost", "--method", "cplr", "--cv", "3", "--out", "m.cw")[2]
    assert "Note: m.cw holds the training rows" in errors


def test_the_automatic_allocation_stores_no_rows_even_where_neighbours_would_do_best(tmp_path):
    X = np.random.default_rng(0).uniform(0, 4, size=(400, 2))
    y = 5 * (np.floor(X).sum(axis=1) % 2) + X[:, 0]
    model = ClusterwiseRegressor(2, search="batch", validate=False).fit(X, y)
    assert '"vote"' not in contents(model, tmp_path / "m.cw")[0]


@pytest.mark.parametrize("correction", [None, "auto"])
def test_a_rare_level_is_exported_only_where_it_earns_an_effect(correction, tmp_path):
    X, y = mixed_table(400)
    y += np.sin(2 * X["age"] * X["size"].clip(-2, 2)) / 2
    X.loc[:1, "site"] = "Lonely Farm"
    y[:2] = y[:2] - 2 * (mixed_table(400)[0]["site"][:2] == "south") + 0.6
    X.loc[2:5, "site"] = "Gold Mine"
    y[2:6] += 8
    model = AutoClusterwiseRegressor(correction=correction, effort="quick", validate=False).fit(X, y)
    assert not any(name in contents(model, tmp_path / "m.cw")[0] for name in ("Gold Mine", "Lonely Farm"))
    for text in (export(model, "json"), export(model, equations_only=True)):
        assert "Gold Mine" in text
        assert "Lonely Farm" not in text
    with pytest.warns(ClusterwiseWarning, match="average level"):
        assert_array_equal(load(tmp_path / "m.cw").predict(X), model.predict(X))
    assert_allclose(in_python(model, X[:8])["prediction"], model.predict(X[:8]))
    if correction is None:
        encoded = model._schema.used[3].real_levels.index
        raw = np.column_stack([X.iloc[:8, :3], list(map(encoded, X["site"][:8]))])
        assert_allclose(model._model.readable.predict(raw), model.predict(X[:8]), err_msg="the printed equation")


def test_a_note_does_not_give_a_rare_name_away(tmp_path):
    codes = np.arange(200) % 4
    X = pd.DataFrame({"rooms": np.array(["1", "2", "3", "4+"], dtype=object)[codes]})
    y = codes + 0.3 * np.random.default_rng(0).normal(size=200)
    X.loc[0, "rooms"], y[0] = "1 Lonely Farm", 1.5
    model = AutoClusterwiseRegressor(1, correction=None, effort="quick", validate=False).fit(X, y)
    assert "Lonely" not in contents(model, tmp_path / "m.cw")[0]
    assert "mixes numbers with words such as '4+'" in load(tmp_path / "m.cw").summary().to_json()


def test_many_rare_levels_that_matter_keep_their_effects():
    rng = np.random.default_rng(0)
    shop = np.arange(480) // 4
    X = pd.DataFrame({"x": rng.normal(size=480), "shop": [f"shop {number}" for number in shop]})
    y = X["x"] + rng.normal(size=120)[shop] + 0.7 * rng.normal(size=480)
    model = AutoClusterwiseRegressor(correction=None, effort="quick", validate=False).fit(X, y)
    assert "rare level" not in export(model, "json")
    assert np.mean((y - model.predict(X)) ** 2) < 0.5


@pytest.mark.parametrize(
    "estimator", [AutoClusterwiseRegressor(effort="quick"), ClusterwiseRegressor(2, search="batch")], ids=name_of
)
def test_names_that_explain_nothing_are_not_stored(estimator, tmp_path):
    X, y = mixed_table(300)
    X["buyer"] = [f"Buyer {number // 3}" for number in range(300)]
    model = estimator.set_params(validate=False).fit(X, y)
    assert "Buyer" not in contents(model, tmp_path / "m.cw")[0]


def test_a_wild_cell_is_named_by_the_fit_and_not_by_the_file(tmp_path):
    X, y = mixed_table(200)
    y[7] = 7654321
    with pytest.warns(ClusterwiseWarning, match="7654321"):
        model = ClusterwiseRegressor(1, validate=False).fit(X, y)
    assert "7654321" in str(model.summary())
    assert "7654321" not in contents(model, tmp_path / "m.cw")[0]
    assert "Left out with their rows" in str(load(tmp_path / "m.cw").summary())


def test_trying_all_inputs_does_not_single_out_the_entities():
    rng = np.random.default_rng(0)
    person = np.arange(600) // 6
    traits = np.column_stack([rng.permutation(1000)[:100], rng.permutation(1000)[:100]])
    X = np.column_stack([traits[person], rng.normal(size=600)])
    y = X[:, 2] + 2 * rng.normal(size=100)[person] + 0.2 * rng.normal(size=600)
    (entities,) = AutoClusterwiseRegressor(effort="quick").fit(X, y)._fit.novelties
    tried = np.indices((1000, 1000)).reshape(2, -1).T.astype(float)
    n_passing = (entities.half_widths(tried, 0.9) == 0).sum()
    assert 10 * len(traits) < n_passing < len(tried) / 100
