import numpy as np
import pytest
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils import estimator_checks as checks
from sklearn.utils.estimator_checks import parametrize_with_checks
from support import EVERY_ESTIMATOR, REGRESSORS, name_of, two_regimes, without_validation

from clusterwise import AutoClusterwiseClassifier, PreclusteredRegressor


@pytest.mark.filterwarnings("ignore::clusterwise.ClusterwiseWarning")
@parametrize_with_checks([without_validation(estimator) for estimator in EVERY_ESTIMATOR[:-1]])
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize(
    "check",
    [
        checks.check_estimator_cloneable,
        checks.check_get_params_invariance,
        checks.check_set_params,
        checks.check_no_attributes_set_in_init,
        checks.check_parameters_default_constructible,
        checks.check_estimators_unfitted,
    ],
)
def test_the_checks_that_interval_data_can_take(check):
    """The others fit random tables, whose columns are not pairs of bounds."""
    check("IntervalClusterwiseRegressor", EVERY_ESTIMATOR[-1])


@pytest.mark.filterwarnings("ignore::clusterwise.ClusterwiseWarning")
@parametrize_with_checks([AutoClusterwiseClassifier(effort="quick", validate=False)])
def test_classifier_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("estimator", REGRESSORS, ids=name_of)
@pytest.mark.parametrize("check", [checks.check_dont_overwrite_parameters, checks.check_estimators_overwrite_params])
def test_the_validation_leaves_the_arguments_alone(estimator, check):
    """The full list runs without it, as it multiplies the time."""
    check(name_of(estimator), clone(estimator).set_params(cv=2))


def test_grid_search_over_a_pipeline_reaches_the_default_parts():
    X, y, _ = two_regimes()
    pipeline = make_pipeline(StandardScaler(), PreclusteredRegressor(validate=False))
    search = GridSearchCV(pipeline, {"preclusteredregressor__clusterer__n_clusters": [1, 2]}, cv=3).fit(X, y)
    assert search.best_estimator_[-1].n_clusters_ == 2
    assert np.all(search.cv_results_["mean_test_score"] > 0.8)
