import warnings

import pytest
from hypothesis import settings
from sklearn.base import clone
from support import ESTIMATORS, REGRESSORS, fitted_examples, name_of, without_validation

from clusterwise import ClusterwiseWarning
from clusterwise._cli.app import run

settings.register_profile("seeded", derandomize=True, max_examples=25, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(params=ESTIMATORS, ids=name_of)
def estimator(request):
    return without_validation(request.param)


@pytest.fixture(params=REGRESSORS, ids=name_of)
def regressor(request):
    return clone(request.param)


@pytest.fixture(scope="session", params=fitted_examples())
def example(request):
    """A fitted model of each kind, and its inputs."""
    estimator, X, y = fitted_examples()[request.param]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ClusterwiseWarning)
        return estimator.fit(X, y), X


@pytest.fixture
def cli(capfd, tmp_path, monkeypatch):
    """Run a command in an empty folder, and return its status, output and error output."""
    monkeypatch.chdir(tmp_path)

    def call(*arguments):
        status = run([str(argument) for argument in arguments])
        return status, *capfd.readouterr()

    return call
