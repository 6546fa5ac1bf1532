"""Models of every format version still open and answer as they did, and damaged ones are refused."""

import json
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import sklearn
from numpy.testing import assert_allclose
from support import EVERY_ESTIMATOR, name_of, output

from clusterwise import load

FIXTURES = Path(__file__).parents[1] / "fixtures"
SAVED = sorted(FIXTURES.glob("format-*/*.cw"))
# The smoothers compute in single precision, whose last digits depend on the processor.
TOLERANCE = {"rtol": 1e-5, "atol": 1e-5}
pytestmark = pytest.mark.filterwarnings("ignore:As far out as the data entry errors of training")
NUMBER = re.compile(r"\d+(\.\d+)?(e[-+]\d+)?")


@pytest.fixture(scope="module", params=SAVED, ids=lambda path: f"{path.parent.name}/{path.stem}")
def saved(request):
    """A model, and what the version that wrote it answered."""
    answers = json.loads(request.param.with_suffix(".answers.json").read_text())
    if answers.get("scikit-learn", sklearn.__version__) != sklearn.__version__:
        pytest.skip(f"scikit-learn does not promise to load the estimators of its version {answers['scikit-learn']}")
    return load(request.param), answers


def assert_holds(new, old, where):
    """Everything in `old` is in `new`, which may have further keys."""
    if isinstance(old, dict):
        for key, value in old.items():
            assert key in new, f"{where} has lost {key!r}"
            if key == "notes":  # their wording may improve
                assert len(new[key]) >= len(value), f"{where} has lost a note"
            elif key == "caution":
                assert old["driver"] in new[key], f"{where}.caution"
            elif key in ("effects", "differences") and "rule" in old and len(new[key]) < len(value):
                continue  # format 2 read these sentences off coefficients, which its own model could contradict
            elif key == "name" and "rule" in old and re.fullmatch(r"(low|high) \w+", value):
                assert new[key] == old["rule"]["text"], f"{where}.name"  # a name now gives its threshold
            elif key in ("text", "pieces") and "coefficients" in old:  # and so may an equation's digits
                assert NUMBER.sub("0", str(new[key])) == NUMBER.sub("0", str(value)), f"{where}.{key}"
            else:
                assert_holds(new[key], value, f"{where}.{key}")
    elif isinstance(old, list):
        assert len(new) == len(old), where
        for position, value in enumerate(old):
            assert_holds(new[position], value, f"{where}[{position}]")
    elif isinstance(old, float):
        assert new == pytest.approx(old, rel=1e-9, abs=1e-12), where
    elif isinstance(old, str) and ", rather than " in old:
        assert_same_sentence(new, old, where)
    elif isinstance(old, str) and " groups of cluster " in old:
        assert new == old.replace("cluster", "segment"), where
    else:
        assert new == old, where


def assert_same_sentence(new, old, where):
    """Of an effect. Large factors are now written out, and the range of an average replaces a remark on it."""
    old = old.removesuffix(" That is an average: it also changes the effects of other columns.")
    factor = re.compile(r"(?<=averages )\d+(,\d{3})+")
    old, new = (factor.sub(lambda match: f"{float(match[0].replace(',', '')):.3g}", text) for text in (old, new))
    assert new.removesuffix(" Its effect both rises and falls.") == old.removesuffix(
        " Its effect both rises and falls."
    ), where


def assert_same(result, call):
    if isinstance(call["result"][0], str):
        assert result.tolist() == call["result"]
    else:
        assert_allclose(result, call["result"], err_msg=call["method"], **TOLERANCE)


def test_an_old_model_predicts_as_it_did(saved):
    model, answers = saved
    assert answers["calls"]
    for call in answers["calls"]:
        result = getattr(model, call["method"])(pd.DataFrame(answers["X"]), **call["arguments"])
        assert_same(result, call)


def test_an_old_model_keeps_its_attributes(saved):
    model, answers = saved
    for name, value in answers["attributes"].items():
        assert_allclose(getattr(model, name), np.array(value, dtype=float), rtol=1e-9, atol=1e-12, err_msg=name)


def test_an_old_model_keeps_its_summary(saved):
    model, answers = saved
    summary = json.loads(model.summary().to_json())
    assert_holds(summary, answers["summary"], "summary")


def test_an_old_model_can_be_saved_again(saved, tmp_path):
    model, answers = saved
    model.save(tmp_path / "again.cw")
    again = load(tmp_path / "again.cw")
    call = answers["calls"][0]
    result = getattr(again, call["method"])(pd.DataFrame(answers["X"]), **call["arguments"])
    assert_same(result, call)
    assert again.summary().to_json() == model.summary().to_json()


@pytest.mark.parametrize("name", list(map(name_of, EVERY_ESTIMATOR)))
def test_format_1_opens_whole(name):
    model = load(FIXTURES / "format-1" / f"{name}.cw")
    answers = json.loads((FIXTURES / "format-1" / f"{name}.json").read_text())
    assert_allclose(output(model, pd.DataFrame(answers["X"])), answers["output"], **TOLERANCE)
    assert name_of(model) == name
    assert model.n_clusters_ == answers["n_clusters"]
    assert ("Class 0" if name == "LatentClassRegressor" else "Cluster 0") in model.summary().to_html()


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the cap on memory")
def test_fuzzed_files_are_refused_under_a_cap_on_memory_and_time(tmp_path):
    run = subprocess.run([sys.executable, FIXTURES / "fuzz.py", tmp_path], capture_output=True, text=True, timeout=240)
    assert run.returncode == 0, run.stderr[-3000:]
    assert int(run.stdout) > 160
