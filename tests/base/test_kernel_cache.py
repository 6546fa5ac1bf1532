"""Machine code on disk is used only while every kernel's source is as it was."""

import numpy as np

from clusterwise._core import compiled


def test_the_hash_follows_every_file_of_kernels(tmp_path):
    hashes = []
    for kernels, others in ("a", "a"), ("a", "b"), ("b", "b"):
        (tmp_path / "kernels.py").write_text(f"from clusterwise._core.compiled import kernel  # {kernels}")
        (tmp_path / "others.py").write_text(others)
        hashes.append(compiled._hash_of_kernels.__wrapped__(tmp_path))
    assert hashes[0] == hashes[1] != hashes[2]


def total(values):
    return values.sum()


def test_another_hash_compiles_again(tmp_path, monkeypatch):
    monkeypatch.setattr("numba.config.CACHE_DIR", str(tmp_path))
    hits = []
    for stamp in "aab":
        monkeypatch.setattr(compiled, "_hash_of_kernels", stamp.__str__)
        function = compiled.kernel(total)
        function(np.ones(2))
        hits.append(len(function.stats.cache_hits))
    assert hits == [0, 1, 0]
