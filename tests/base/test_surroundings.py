"""A fit depends on nothing but its rows, and disturbs nothing around it."""

import re
import warnings

import numba
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn import config_context
from sklearn.ensemble import ExtraTreesRegressor
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from support import two_regimes

from clusterwise import (
    BayesianClustering,
    ClusterwiseRegressor,
    MultiblockClusterwiseRegressor,
    PreclusteredRegressor,
)
from clusterwise._core import compiled
from clusterwise._core.compiled import kernel
from clusterwise._data.schema import Column
from clusterwise._summary.rules import approximate_rules


@pytest.mark.parametrize(
    "model",
    [
        ClusterwiseRegressor(1, local_model="sparse_pls", n_components=1, n_nonzero=1, validate=False),
        MultiblockClusterwiseRegressor(
            {"all": ["inches", "b", "cm"]}, n_clusters=1, n_components=1, n_nonzero=1, validate=False
        ),
    ],
)
def test_of_two_tied_columns_a_sparse_component_keeps_the_first(model):
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(100, 2)), columns=["inches", "b"])
    X["cm"] = 2.54 * X["inches"]
    assert_allclose(model.fit(X, 3 * X["inches"]).coef_.ravel(), [3, 0, 0], atol=1e-6)


def test_rules_do_not_depend_on_the_order_of_many_rows():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(9000, 2))
    labels = (X.sum(axis=1) + rng.normal(size=9000) > 0).astype(np.int64)
    columns = [Column("a", "number"), Column("b", "number")]
    order = rng.permutation(9000)
    rules = approximate_rules(X, labels, np.ones(9000), 2, columns)
    assert rules == approximate_rules(X[order], labels[order], np.ones(9000), 2, columns)


@pytest.mark.parametrize("local_model", [None, ExtraTreesRegressor(30)])
def test_threads_leave_the_warning_filters_alone(local_model):
    X, y, _ = two_regimes(300)
    model = PreclusteredRegressor(BayesianClustering(2), local_model, n_jobs=1, validate=False).fit(X, y)
    with warnings.catch_warnings(record=True) as caught:
        before = list(warnings.filters)
        model.set_params(n_jobs=2, validate=True).fit(X, y)
        assert warnings.filters == before
    assert not caught


def test_a_pipeline_as_local_model_gets_its_weights_with_metadata_routing_on():
    X, y, _ = two_regimes(100)
    weight = np.linspace(0.5, 2, 100)
    model = PreclusteredRegressor(BayesianClustering(2), make_pipeline(StandardScaler(), Ridge()), validate=False)
    expected = model.fit(X, y, weight).predict(X)
    with config_context(enable_metadata_routing=True):
        assert_allclose(model.set_params(n_jobs=1).fit(X, y, weight).predict(X), expected)


def doubled(x):
    return 2 * x


@pytest.mark.parametrize("damaged", ["*.nbi", "*.nbc"])
def test_a_damaged_compile_cache_is_written_again(tmp_path, monkeypatch, damaged):
    monkeypatch.setattr("numba.config.CACHE_DIR", str(tmp_path))
    kernel(doubled)(1)
    (path,) = tmp_path.rglob(damaged)
    path.write_bytes(path.read_bytes()[:40])
    assert kernel(doubled)(2) == 4
    again = kernel(doubled)
    again(3)
    assert again.stats.cache_hits


def test_a_full_compile_cache_does_not_end_the_call(tmp_path, monkeypatch):
    def refuse(*_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr("numba.config.CACHE_DIR", str(tmp_path))
    monkeypatch.setattr("numba.core.caching.IndexDataCacheFile._open_for_write", refuse)
    assert kernel(doubled)(2) == 4


def test_a_read_only_file_is_refused_before_the_fit_and_not_replaced(cli, tmp_path):
    X, y, _ = two_regimes(100)
    pd.DataFrame(X).add_prefix("x").assign(y=y).to_csv("t.csv", index=False)
    path = tmp_path / "m.cw"
    path.write_text("precious")
    path.chmod(0o444)
    status, _, errors = cli("fit", "t.csv", "--target", "y", "--out", "m.cw")
    assert (status, "read-only" in errors, "Fitting" in errors) == (2, True, False)
    with pytest.raises(PermissionError):
        ClusterwiseRegressor(1, validate=False).fit(X, y).save(path)
    assert path.read_text() == "precious"


def test_a_folder_that_takes_no_file_is_found_before_the_fit(cli, monkeypatch):
    def refuse(*_, **__):
        raise PermissionError(13, "Permission denied")

    monkeypatch.setattr("pathlib.Path.touch", refuse)  # permissions would not stop an administrator
    assert "m.cw cannot be written" in cli("fit", "absent.csv", "--target", "y", "--out", "m.cw")[2]


def test_a_kernel_calls_no_other_whose_code_would_depend_on_the_cache():
    def twice(scores, weight):
        return compiled.weighted_posteriors(scores, weight) + compiled.weighted_posteriors(scores, weight)

    caller = numba.njit(**compiled._OPTIONS)(twice)
    caller(np.zeros((2, 8)), np.ones(8))
    assert not re.search("call .*weighted_posteriors", caller.inspect_llvm(caller.signatures[0]))
