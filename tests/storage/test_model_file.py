import io
import json
import os
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest
from sklearn.base import BaseEstimator, RegressorMixin, clone
from sklearn.model_selection import KFold, TimeSeriesSplit
from support import mixed_table, two_regimes

from clusterwise import ClusterwiseRegressor, ModelFileError, PreclusteredRegressor, load


@pytest.fixture(scope="module")
def model():
    return PreclusteredRegressor(validate=False).fit(*mixed_table())


@pytest.fixture
def saved(model, tmp_path):
    model.save(tmp_path / "model.cw")
    return tmp_path / "model.cw"


def rewrite(path, change):
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in (members | change(members)).items():
            archive.writestr(name, content)


def test_the_file_holds_only_json_and_arrays(saved):
    with zipfile.ZipFile(saved) as archive:
        assert json.loads(archive.read("model.json"))["format_version"] == 4
        assert {name.rpartition(".")[2] for name in archive.namelist()} == {"json", "npy"}


@pytest.mark.parametrize("share", [0, 0.1, 0.9, 0.999])
def test_a_file_cut_short_is_refused(saved, share):
    saved.write_bytes(saved.read_bytes()[: int(share * saved.stat().st_size)])
    with pytest.raises(ModelFileError, match="cut short"):
        load(saved)


def test_a_newer_format_is_refused(saved):
    rewrite(saved, lambda old: {"model.json": json.dumps(json.loads(old["model.json"]) | {"format_version": 99})})
    with pytest.raises(ModelFileError, match="newer format version 99"):
        load(saved)


def test_a_zip_bomb_is_refused(saved):
    rewrite(saved, lambda _: {"0.npy": bytes(100_000_000)})
    with pytest.raises(ModelFileError, match="would unpack"):
        load(saved)


def test_a_pickled_array_is_not_run(saved, tmp_path):
    class MakesAFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    stream = io.BytesIO()
    np.save(stream, np.array([MakesAFolder()], dtype=object))
    rewrite(saved, lambda _: {"0.npy": stream.getvalue()})
    with pytest.raises(ModelFileError):
        load(saved)
    assert not (tmp_path / "ran").exists()


def test_an_interrupted_save_keeps_the_old_file(model, saved, monkeypatch):
    before = saved.read_bytes()

    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(zipfile.ZipFile, "writestr", interrupt)
    with pytest.raises(KeyboardInterrupt):
        model.save(saved)
    assert saved.read_bytes() == before
    assert list(saved.parent.iterdir()) == [saved]


class Homemade(RegressorMixin, BaseEstimator):
    def fit(self, X, y):
        self.mean_ = np.mean(y)
        return self

    def predict(self, X):
        return np.full(len(X), self.mean_)


def test_what_could_not_be_loaded_is_not_saved(tmp_path):
    model = PreclusteredRegressor(local_model=Homemade(), validate=False).fit(*mixed_table())
    with pytest.raises(ModelFileError, match="Homemade"):
        model.save(tmp_path / "model.cw")
    assert not list(tmp_path.iterdir())


def test_predicting_with_a_default_model_imports_nothing_that_only_fitting_needs(tmp_path):
    (tmp_path / "t.csv").write_text("a,b,c\n0.1,0.2,0.3\n")
    saved = Path(__file__).parents[1] / "fixtures" / "format-2" / "auto-correction.cw"
    command = [sys.executable, "-X", "importtime", "-m", "clusterwise", "predict", saved, tmp_path / "t.csv"]
    log = subprocess.run([*command, "--interval", "0.9"], capture_output=True, text=True, check=True).stderr
    imported = {line.rpartition("|")[2].strip() for line in log.splitlines()}
    assert "pandas" in imported
    assert not imported & {"numba", "lightgbm", "matplotlib", "sqlglot", "sklearn.metrics", "sklearn.model_selection"}


@pytest.mark.parametrize("cv", [KFold(3, shuffle=True, random_state=1), TimeSeriesSplit(3)], ids=["shuffled", "series"])
def test_a_loaded_model_is_fitted_again_with_its_splitter(cv, tmp_path):
    X, y, _ = two_regimes(100)
    model = ClusterwiseRegressor(1, cv=cv).fit(X, y)
    model.save(tmp_path / "m.cw")
    assert clone(load(tmp_path / "m.cw")).fit(X, y).summary()["validation"] == model.summary()["validation"]
