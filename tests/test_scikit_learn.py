import numpy as np
import pytest
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks
from support import ESTIMATORS, two_regimes, without_rehearsal

from clusterwise import FunctionalClusterwiseRegressor, PreclusteredRegressor


@pytest.mark.filterwarnings("ignore::clusterwise.ClusterwiseWarning")
@parametrize_with_checks(
    [
        without_rehearsal(estimator)
        for estimator in [
            *ESTIMATORS,
            FunctionalClusterwiseRegressor(n_clusters=range(1, 3), locality=0, search="batch"),
        ]
    ]
)
def test_estimator_checks(estimator, check):
    check(estimator)


def test_grid_search_over_a_pipeline_reaches_the_default_parts():
    X, y, _ = two_regimes()
    pipeline = make_pipeline(StandardScaler(), PreclusteredRegressor(validate=False))
    search = GridSearchCV(pipeline, {"preclusteredregressor__clusterer__n_clusters": [1, 2]}, cv=3).fit(X, y)
    assert search.best_estimator_[-1].n_clusters_ == 2
    assert np.all(search.cv_results_["mean_test_score"] > 0.8)
