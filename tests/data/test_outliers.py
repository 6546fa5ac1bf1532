"""Far values in one column."""

import numpy as np

from clusterwise._data import outliers


def test_the_shortcut_past_sorting_never_misses_an_outlier(monkeypatch):
    rng = np.random.default_rng(0)
    columns = [
        np.append(rng.standard_t(rng.uniform(1, 9), 60), rng.normal(rng.uniform(-40, 40), 1, k % 6)) for k in range(300)
    ]
    weighted = [(values, rng.integers(3, size=len(values)).astype(float)) for values in columns]
    quick = [outliers.find_outliers(*each) for each in weighted]
    assert any(quick)
    assert any(outliers._fills_its_range(*each) for each in weighted)
    monkeypatch.setattr(outliers, "_fills_its_range", lambda *_: False)
    assert quick == [outliers.find_outliers(*each) for each in weighted]
