import io
import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from support import mixed_table

from clusterwise import load

FIT = ("fit", "data.csv", "--target", "cost", "--method", "cplr", "--covariance", "diag", "--cv", "2")


@pytest.fixture
def table(tmp_path):
    X, y = mixed_table(200)
    frame = X.assign(code=[f"{n:03}" for n in range(200)], cost=y)
    frame.to_csv(tmp_path / "data.csv", index=False)
    return frame


def test_fit_show_and_predict(cli, table):
    status, screen, progress = cli(*FIT, "--out", "model.cw")
    assert status == 0
    assert "one linear model" in screen
    assert "IF   size" in screen
    assert "Fitting" in progress
    assert cli("show", "model.cw")[1] == screen
    written = pd.read_csv(io.StringIO(cli("predict", "model.cw", "data.csv")[1]), dtype={"code": str})
    assert list(written) == [*table, "prediction", "cluster"]
    assert list(written["code"]) == list(table["code"])
    assert_allclose(written["prediction"], load("model.cw").predict(table))


@pytest.mark.parametrize("method", ["auto", "cplr", "clusterwise", "latent"])
def test_every_method_takes_the_weighting(cli, table, method):
    table.assign(times=np.arange(200) % 3 + 1).to_csv("data.csv", index=False)
    fit = ("fit", "data.csv", "--target", "cost", "--method", method, "--weight", "times", "--json")
    assert json.loads(cli(*fit)[1])["weighting"] == "frequency"
    assert json.loads(cli(*fit, "--weighting", "sampling")[1])["weighting"] == "sampling"


def test_absent_columns_are_named_together(cli, table):
    cli(*FIT, "--out", "model.cw")
    table.drop(columns=["size", "load"]).to_csv("few.csv", index=False)
    status, _, message = cli("predict", "model.cw", "few.csv")
    assert status == 2
    assert "The model needs the columns 'size', 'load'; the table has" in message


def test_json_and_the_column_options(cli, table):
    table.assign(zone=np.arange(200) % 3, cost=table["cost"].mask(table.index < 4)).to_csv("data.csv", index=False)
    _, output, notes = cli("fit", "data.csv", "--target", "COST", "--drop", "code,load", "--nominal", "zone", "--json")
    summary = json.loads(output)
    assert summary["n_rows"] == 196
    assert "4 of 200 rows" in notes
    assert summary["validation"]["mse"] < 0.2 * summary["validation"]["baseline_mse"]
    kinds = {column["name"]: column["kind"] for column in summary["columns"]}
    assert kinds == {"size": "number", "age": "number", "site": "nominal", "zone": "nominal"}


@pytest.mark.parametrize("method", ["cplr", "latent"])
def test_rows_without_a_target_are_counted_once(cli, table, method):
    table.assign(cost=table["cost"].mask(table.index < 4)).to_csv("data.csv", index=False)
    _, screen, notes = cli("fit", "data.csv", "--target", "cost", "--method", method, "--clusters", "1")
    assert (screen + notes).count("4 of 200 rows") == 1


def test_a_remark_beside_the_table_is_no_input(cli, table):
    table.assign(**{"": ["checked", *[""] * 199]}).to_csv("remarked.csv", index=False)
    cli("fit", "remarked.csv", "--target", "cost", "--method", "clusterwise", "--clusters", "1", "--out", "m.cw")
    assert cli("predict", "m.cw", "data.csv")[0] == 0


@pytest.mark.parametrize(("option", "scheme"), [("--group", "groups"), ("--time", "latest")])
def test_splits_by_group_and_time(cli, table, option, scheme):
    table.assign(batch=np.arange(200) // 10).to_csv("data.csv", index=False)
    assert scheme in json.loads(cli(*FIT, option, "batch", "--json")[1])["validation"]["scheme"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("fit", "absent.csv", "--target", "cost"), "absent.csv"),
        (("fit", "data.csv", "--target", "cots"), "did you mean 'cost'"),
        (("fit", "data.csv", "--target", "site", "--family", "gaussian"), "'site'"),
        (("fit", "data.csv"), "--target"),
        ((*FIT, "--effort", "quick"), "--method auto"),
        ((*FIT, "--out", "other.csv"), "name of a table"),
        ((*FIT, "--clusters", "8-2"), "--clusters"),
        ((*FIT, "--clusters", "150"), "largest number that works"),
        ((*FIT, "--out", "./data.csv"), "overwrite"),
        ((*FIT, "--out", "nowhere/model.cw"), "does not exist"),
        (("show", "data.csv"), "not a clusterwise model"),
        (("predict", "model.cw", "data.csv", "--out", "data.csv"), "overwrite"),
        (("predict", "model.cw", "data.csv", "--out", "out.doc"), ".xlsx"),
    ],
)
def test_bad_input_gets_one_line_and_status_2(cli, table, tmp_path, arguments, message):
    before = (tmp_path / "data.csv").read_bytes()
    status, output, errors = cli(*arguments)
    assert (status, output, len(errors.splitlines())) == (2, "", 1)
    assert message in errors
    assert (tmp_path / "data.csv").read_bytes() == before


def test_predict_notes_what_is_new_and_replaces_no_column(cli, table):
    cli(*FIT, "--out", "model.cw")
    table.head(3).assign(site="moon", size=[0, 0, 1e4], prediction="mine").to_csv("new.csv", index=False)
    _, output, notes = cli("predict", "model.cw", "new.csv", "--flag-outside")
    written = pd.read_csv(io.StringIO(output))
    assert notes.count("'moon'") == notes.count("(row 3)") == 1
    assert list(written["outside_range"]) == [False, False, True]
    assert list(written["prediction"]) == ["mine"] * 3
    assert written["prediction_new"].notna().all()


def test_help_loads_no_numerical_library():
    script = "import sys; from clusterwise._cli.app import run; run(['fit', '--help']); print(*sys.modules)"
    words = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout.split()
    assert "--target" in words
    assert not {"numpy", "sklearn", "pandas", "numba"} & set(words)


def test_the_default_method_gives_intervals_and_explanations(cli, table):
    assert "the readable model" in cli("fit", "data.csv", "--target", "cost", "--effort", "quick", "--out", "m.cw")[1]
    written = pd.read_csv(io.StringIO(cli("predict", "m.cw", "data.csv", "--interval", "0.9", "--explain")[1]))
    assert written["prediction"].between(written["lower"], written["upper"]).all()
    assert_allclose(written.filter(regex="baseline|contribution|correction").sum(axis=1), written["prediction"])


def test_the_decimal_mark_of_training_settles_a_new_file(cli, tmp_path):
    (tmp_path / "a.tsv").write_text("x\ty\n" + "".join(f"{k}.000\t{k}\n" for k in range(1, 30)))
    cli("fit", "a.tsv", "--target", "y", "--decimal", ",", "--out", "m.cw")
    written = pd.read_csv(io.StringIO(cli("predict", "m.cw", "a.tsv")[1]), sep="\t", decimal=",")
    assert_allclose(written["prediction"], written["y"], atol=1e-6)


def test_a_message_counts_the_rows_of_the_file(cli, table):
    table.assign(cost=table["cost"].mask(table.index < 4), w=1 - 2 * (table.index == 9)).to_csv("data.csv", index=False)
    assert "row 10 " in cli(*FIT, "--weight", "w")[2]


def test_a_serial_number_does_not_give_a_sorted_target_away(cli, table):
    table.sort_values("cost").assign(order_id=np.arange(200) + 5000).to_csv("data.csv", index=False)
    _, output, notes = cli(*FIT, "--json")
    assert "order_id" in notes
    assert "order_id" not in output


def test_help_shows_the_options_of_one_method(cli, monkeypatch):
    monkeypatch.setenv("COLUMNS", "100")
    usual = cli("fit", "--help")[1]
    latent = cli("fit", "--method", "latent", "--help")[1]
    assert usual.index("--target") < usual.index("--report") < usual.index("--exposure") < usual.index("--stream")
    assert len(usual.splitlines()) <= 80
    assert ("--formula" in usual, "--formula" in latent, "--exposure" in latent) == (False, True, False)
