"""A loss's measures, against scikit-learn's."""

import numpy as np
import pytest
from sklearn import metrics

from clusterwise._parts.links import LOG
from clusterwise._parts.loss import LOG_LOSS, Loss


@pytest.mark.parametrize(("family", "power"), [("poisson", 1.0), ("tweedie", 1.5), ("gamma", 2.0)])
def test_the_measures_of_amounts(family, power):
    y, mean, weight = np.random.default_rng(0).gamma(2, size=(3, 200))
    found = Loss(family, LOG, power).measures(y, mean, weight)
    assert list(found) == ["deviance", "mse", "lift", "actual_over_expected"]
    assert found["deviance"] == pytest.approx(metrics.mean_tweedie_deviance(y, mean, sample_weight=weight, power=power))
    assert found["actual_over_expected"] == pytest.approx(weight @ y / (weight @ mean))


def test_the_measures_of_labels():
    rng = np.random.default_rng(0)
    chance = rng.random(200)
    y, weight = (rng.random(200) < chance).astype(float), np.ones(200)
    found = LOG_LOSS.measures(y, chance, weight)
    assert found["log_loss"] == pytest.approx(metrics.log_loss(y, chance))
    assert found["lift"] == pytest.approx(y[np.argsort(chance)[-20:]].mean() / y.mean())
    assert LOG_LOSS.measures(0 * y, chance, weight)["auc"] is None
