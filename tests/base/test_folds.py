"""`cv` decides the folds of the validation and of the choices within a fit."""

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import GroupKFold, KFold, RepeatedKFold, TimeSeriesSplit, cross_val_score
from support import two_regimes

import clusterwise
from clusterwise import (
    BayesianClustering,
    ClusterwiseRegressor,
    InputError,
    LatentClassRegressor,
    PartialLinearRegressor,
    PreclusteredRegressor,
)

X, y, _ = two_regimes(120)
GROUPS = np.repeat(np.arange(15), np.arange(1, 16))
LINE = ClusterwiseRegressor(1, local_model="ols")
SPLITTERS = [KFold(4), TimeSeriesSplit(3), RepeatedKFold(n_splits=3, n_repeats=2, random_state=0), [*KFold(2).split(X)]]


def plain_errors(cv, **data):
    return -cross_val_score(LinearRegression(), X, y, cv=cv, scoring="neg_mean_squared_error", **data)


@pytest.mark.parametrize("cv", SPLITTERS)
def test_the_errors_are_those_of_scikit_learn_on_the_same_folds(cv):
    expected = plain_errors(cv)
    assert clone(LINE).set_params(cv=cv).fit(X, y).summary()["validation"]["mse"] == pytest.approx(expected.mean())
    assert clusterwise.compare(X, y, {"line": LINE}, cv=cv).table["mse"].item() == pytest.approx(expected.mean())


def test_a_splitter_gets_the_groups():
    model = clone(LINE).set_params(cv=GroupKFold(3)).fit(X, y, groups=GROUPS)
    sizes = [len(test) for _, test in GroupKFold(3).split(X, y, GROUPS)]
    expected = np.average(plain_errors(GroupKFold(3), groups=GROUPS), weights=sizes)
    assert model.summary()["validation"]["mse"] == pytest.approx(expected)


def test_the_selection_uses_the_same_folds():
    model = ClusterwiseRegressor([1, 2], local_model="ols", cv=KFold(4), validate=False).fit(X, y)
    assert model.cv_results_["mse"][0] == pytest.approx(plain_errors(KFold(4)).mean())
    assert len(model.summary()["stability"]["resamples"]) == 4


@pytest.mark.parametrize(
    "estimator",
    [
        ClusterwiseRegressor(2, local_model="pls", search="batch"),
        PreclusteredRegressor(BayesianClustering(2), [LinearRegression(), PartialLinearRegressor(metric="standard")]),
        LatentClassRegressor([1, 2], criterion="cv", n_init=2),
    ],
    ids=lambda estimator: type(estimator).__name__,
)
@pytest.mark.parametrize(("cv", "scheme"), [(3, "3-fold"), (TimeSeriesSplit(2), "the 2 folds of cv")])
def test_every_method_follows_it_and_can_be_saved(estimator, cv, scheme, tmp_path):
    clone(estimator).set_params(cv=cv).fit(X, y).save(tmp_path / "m.cw")
    assert scheme in clusterwise.load(tmp_path / "m.cw").summary()["validation"]["scheme"]


@pytest.mark.parametrize(
    "cv", [1, 2.5, "ten", KFold, KFold(500), GroupKFold(3), [], [([0, 1, 2], [2])], [([500], [0])]]
)
def test_folds_that_cannot_work_are_refused(cv):
    with pytest.raises(InputError, match=r"^cv "):
        clone(LINE).set_params(cv=cv).fit(X, y)


def test_on_the_command_line(cli):
    pd.DataFrame(X).add_prefix("x").assign(y=y).to_csv("t.csv", index=False)
    options = "--method clusterwise --clusters 2 --search exchange --min-gain 0.01 --choose-start cv --cv 3 --out m.cw"
    assert "3-fold" in cli("fit", "t.csv", "--target", "y", *options.split())[1]
    model = clusterwise.load("m.cw")
    assert (model.tol, model.choose_start) == (0.01, "cv")
