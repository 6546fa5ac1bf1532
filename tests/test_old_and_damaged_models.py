"""Models of every format version still open, and damaged ones are refused."""

import json
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
from numpy.testing import assert_allclose
from support import EVERY_ESTIMATOR, name_of, output

from clusterwise import load

FIXTURES = Path(__file__).parent / "fixtures"


@pytest.mark.parametrize("name", list(map(name_of, EVERY_ESTIMATOR)))
def test_format_1_opens_whole(name):
    model, answers = (
        load(FIXTURES / "format-1" / f"{name}.cw"),
        json.loads((FIXTURES / "format-1" / f"{name}.json").read_text()),
    )
    assert_allclose(output(model, pd.DataFrame(answers["X"])), answers["output"], rtol=1e-5, atol=1e-5)
    assert (name_of(model), model.n_clusters_) == (name, answers["n_clusters"])
    assert "Cluster 0" in model.summary().to_html()


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the cap on memory")
def test_fuzzed_files_are_refused_under_a_cap_on_memory_and_time(tmp_path):
    run = subprocess.run([sys.executable, FIXTURES / "fuzz.py", tmp_path], capture_output=True, text=True, timeout=240)
    assert run.returncode == 0, run.stderr[-3000:]
    assert int(run.stdout) > 400
