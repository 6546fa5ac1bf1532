from functools import partial

import pytest
from databases import DIALECTS, opened
from exported import in_json, in_onnx, in_python, in_sql

_WITHOUT_A_DATABASE = {"python": in_python, "json": in_json, "onnx": in_onnx}


@pytest.fixture(scope="session")
def databases(request):
    """Gives a dialect's database, which starts when it is first asked for."""
    started = {}

    def database(dialect):
        if dialect not in started:
            context = opened(dialect)
            started[dialect] = context.__enter__()
            request.addfinalizer(partial(context.__exit__, None, None, None))
        return started[dialect]

    return database


@pytest.fixture(params=[*DIALECTS, "sqlite in duckdb"])
def run_sql(request, databases):
    dialect, _, host = request.param.partition(" in ")
    return partial(in_sql, databases(host or dialect), dialect=dialect)


@pytest.fixture(params=[*_WITHOUT_A_DATABASE, *DIALECTS])
def run(request, databases):
    return _WITHOUT_A_DATABASE.get(request.param) or partial(in_sql, databases(request.param))
