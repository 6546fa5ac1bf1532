import json

import numpy as np
import pytest
from scipy import stats
from sklearn.neighbors import KNeighborsRegressor
from support import mixed_table

from clusterwise import ClusterwiseRegressor, InputError, compare


def test_methods_are_ranked_and_tested_in_pairs():
    X, y = mixed_table(150)
    result = compare(X, y, ["linear", "tree", ClusterwiseRegressor(2, search="batch")], n_folds=4)
    assert result.table.index[[0, -1]].tolist() == ["ClusterwiseRegressor", "linear"]
    assert result.errors.shape == (8, 3)
    gaps, row = result.errors["linear"] - result.errors["ClusterwiseRegressor"], result.table.loc["linear"]
    assert row["p_value"] == pytest.approx(stats.ttest_1samp(gaps, 0).pvalue)
    assert row["corrected_p_value"] == pytest.approx(
        2 * stats.t.sf(gaps.mean() / gaps.std() / (1 / 8 + 1 / 3) ** 0.5, 7), rel=1e-2
    )


def test_copies_and_groups_do_not_leak():
    rng = np.random.default_rng(0)
    X, y, subject = rng.normal(size=(50, 3)), rng.normal(size=50), np.arange(200) % 50
    nearest = {"nearest": KNeighborsRegressor(1)}
    assert compare(X[subject], y[subject], nearest).table["mse"].item() > 1
    assert (
        compare(X[subject] + 0.01 * rng.normal(size=(200, 3)), y[subject], nearest, groups=subject).table["mse"].item()
        > 1
    )
    with pytest.raises(InputError, match="'linear'"):
        compare(X, y, ["lineer"])


def test_times_keep_the_future_out():
    time = np.random.default_rng(0).permutation(200)
    result = compare(time[:, None], time * 1.0, {"nearest": KNeighborsRegressor(1)}, times=time)
    assert result.errors["nearest"].tolist() == pytest.approx([np.mean(np.arange(1, 21) ** 2)] * 5)


def test_the_command(cli):
    X, y = mixed_table(60)
    X.assign(cost=y.mask(y.index == 3), w=np.arange(60) / 9).to_csv("t.csv", index=False)
    assert (
        "corrected p"
        in cli("compare", "t.csv", "--target", "cost", "--folds", "2", "--repeats", "1", "--weight", "w")[1]
    )
    result = json.loads(cli("compare", "t.csv", "--target", "cost", "--methods", "linear,tree", "--json")[1])
    assert (len(result["methods"]), len(result["tests"]), len(result["errors"])) == (2, 1, 10)


def test_progress_names_each_method_once(caplog):
    X = np.random.default_rng(0).normal(size=(60, 2))
    with caplog.at_level("INFO", logger="clusterwise"):
        compare(X, X[:, 0] + np.sin(9 * X[:, 1]), ["linear", "equations"], cv=2)
    assert caplog.messages == ["Cross-validating linear", "Cross-validating equations"]
