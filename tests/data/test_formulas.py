"""Formulas give the columns of R's model.matrix, which fixtures/write_model_matrices.R recorded."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from clusterwise import InputError
from clusterwise._data.coding import Coder
from clusterwise._data.formula import Formula
from clusterwise._data.frames import Frame
from clusterwise._data.training import read_groups, training_rows

IN_R = json.loads((Path(__file__).parents[1] / "fixtures" / "model-matrices.json").read_text())
TABLE = pd.DataFrame(IN_R["table"])
# The last rows lie beyond the others' range, and R saw them only as new data.
FITTED = (np.arange(len(TABLE)) < IN_R["n_fitted"]).astype(float)


def columns_of(right, table=TABLE, weight=FITTED):
    formula = Formula.read(right, list(table))
    schema, rows = training_rows(table, None, weight, "a test")
    coder = Coder(schema.used, rows.X, rows.weight, frozenset({"flag"}))
    columns = [np.ones(len(table))] if formula.intercept else []
    for each in (each for term in coder.coded(formula.terms, formula.intercept) for each in term):
        if not isinstance(each, int):
            columns.append(each(rows.X))
        elif rows.n_levels[each]:
            columns += [rows.X[:, each] == code for code in range(1, rows.n_levels[each])]
        else:
            columns.append(rows.X[:, each])
    return np.array(columns, dtype=float)


@pytest.mark.parametrize("right", IN_R["columns"])
def test_the_columns_are_those_of_r(right):
    ours, theirs = columns_of(right), np.array(IN_R["columns"][right])
    assert ours.shape == theirs.shape
    # Within an interaction, R's columns come in another order.
    order = np.random.default_rng(0).normal(size=len(TABLE))
    assert_allclose(ours[np.argsort(ours @ order)], theirs[np.argsort(theirs @ order)], rtol=1e-7, atol=1e-8)


def test_poly_gives_raw_powers_where_the_model_is_the_same():
    a = TABLE["a"].to_numpy()
    assert_allclose(columns_of("poly(a, 2)"), [a**0, a, a**2])


@pytest.mark.parametrize("right", ["scale(a)", "ns(a, 3)", "bs(b, 6)", "0 + poly(a, 2)"])
def test_a_weight_of_two_is_the_row_twice(right):
    counts = 1 + np.arange(len(TABLE)) % 3
    repeated = np.repeat(np.arange(len(TABLE)), counts)
    assert_allclose(
        columns_of(right, weight=counts)[:, repeated], columns_of(right, TABLE.iloc[repeated], None), atol=1e-12
    )


@pytest.mark.parametrize("right", ["I(a > 2)", "ns(a, 2)", "I(a > 2 | b > 9)", "scale(a)"])
def test_a_gap_stays_a_gap(right):
    columns = columns_of(right, TABLE.assign(a=TABLE["a"].mask(TABLE.index == 1)))
    assert np.flatnonzero(np.isnan(columns[-1])).tolist() == [1]


def test_a_bar_in_brackets_is_a_random_effect_and_a_bare_one_is_a_group():
    mixed, grouped = Formula.read("y ~ t + (1 + t | id)", []), Formula.read("y ~ 1 | id", [])
    assert (mixed.group, mixed.random.terms, mixed.random.intercept) == ("id", mixed.terms, True)
    assert (grouped.group, grouped.random) == ("id", None)
    assert Formula.read("y ~ (0 + t | id)", []).intercept


def test_a_long_sum_is_read():
    names = [f"x{number}" for number in range(1500)]
    assert [term[0][1] for term in Formula.read("y ~ " + " + ".join(names), []).terms] == names


@pytest.mark.parametrize(
    ("right", "message"),
    [
        ("a +", "its end"),
        ("a b", "cannot be read"),
        ("(a + b", "cannot be read"),
        ("log()", "cannot be read"),
        ("a[0]", "cannot be read"),
        ("{print(1)}", "cannot compute"),
        ("a $ b", "cannot be read"),
        ("a > 1", r"inside I\(\)"),
        ("2 * a", r"inside I\(\)"),
        ("eval('1')", "cannot compute"),
        ("log(a, 2)", "cannot compute"),
        ("I(g + 1)", "is nominal"),
        ("I(g == 'z')", "names the level 'z'"),
        ("relevel(g, 'z')", "one of 'u', 'v' and 'w'"),
        ("poly(a, b)", "not a constant"),
        ("poly(k, 3):a", "distinct values"),
        ("ns(a, smooth = 2)", "only 'df'"),
        ("bs(a, df = 2)", "whole number from 3"),
        ("bs(a, knots = 9)", "beyond an end"),
        ("a + (1 | g) + (1 | h)", "one grouping column"),
        ("(" * 99 + "a" + ")" * 99, "nested brackets"),
    ],
)
def test_a_bad_formula_gets_its_cause(right, message):
    with pytest.raises(InputError, match=message):
        columns_of(right)


@pytest.mark.parametrize("dtype", ["int64", "uint64", "Int64", object])
def test_long_whole_numbers_stay_apart_as_labels(dtype):
    table = pd.DataFrame({"id": pd.Series([10**17, 10**17 + 1, 10**17], dtype=dtype)})
    for labels in (table["id"], Frame(table).column("id")):
        assert read_groups(labels)[0].tolist() == [0, 1, 0]
