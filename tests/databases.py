"""Real databases for the tests of exported SQL. A server listens only on a socket in its own temporary folder."""

import os
import shutil
import signal
import sqlite3
import subprocess
import tempfile
import time
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import duckdb
import pandas as pd
import psycopg
import pymysql
import pytest
from sqlglot import exp

_TYPES = {"f": "DOUBLE PRECISION", "i": "BIGINT", "b": "BOOLEAN", "M": "TIMESTAMP"}
_STARTING_SECONDS = 120


@dataclass
class Database:
    dialect: str
    connection: Any
    placeholder: str

    def quoted(self, name):
        return exp.to_identifier(name, quoted=True).sql(self.dialect)

    def store(self, table, types=None, name="data"):
        """With a column `row`, by which `query` sorts. `types` overrides the columns' SQL types."""
        table = table.assign(row=range(len(table)))
        usual = _TYPES | ({"M": "DATETIME(6)"} if self.dialect == "mysql" else {})
        types = {column: usual.get(dtype.kind, "TEXT") for column, dtype in table.dtypes.items()} | (types or {})
        columns = ", ".join(f"{self.quoted(column)} {kind}" for column, kind in types.items())
        cells = table.astype(dict.fromkeys(table.select_dtypes(["datetime", "datetimetz"]), "str")).astype(object)
        cursor = self.connection.cursor()
        cursor.execute(f"DROP TABLE IF EXISTS {self.quoted(name)}")
        charset = " CHARACTER SET utf8mb4" if self.dialect == "mysql" else ""
        cursor.execute(f"CREATE TABLE {self.quoted(name)} ({columns}){charset}")
        insert = f"INSERT INTO {self.quoted(name)} VALUES ({', '.join([self.placeholder] * len(types))})"
        cursor.executemany(insert, cells.where(table.notna(), None).to_numpy().tolist())

    def query(self, sql):
        cursor = self.connection.cursor()
        cursor.execute(sql)
        result = pd.DataFrame(list(cursor.fetchall()), columns=[column[0] for column in cursor.description])
        return result.sort_values("row", ignore_index=True).drop(columns="row") if "row" in result else result


def _program(name, *folders):
    found = shutil.which(name, path=os.pathsep.join([os.environ["PATH"], *map(str, folders)]))
    return found or pytest.skip(f"{name} is not installed; .ci/run shows how to install the servers")


@contextmanager
def _served(commands, connect, stop):
    """`commands` makes, from a folder, one that fills it and one that serves it. Neither server runs as root."""
    user = "nobody" if os.geteuid() == 0 else None
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryFile("w+") as log:
        if user:
            shutil.chown(folder, user)
        prepare, serve = commands(folder)
        options = {"user": user, "cwd": folder, "stdout": log, "stderr": log}
        subprocess.run(prepare, check=True, **options)
        with subprocess.Popen(serve, **options) as server:
            try:
                with closing(_once_ready(lambda: connect(folder), server, log)) as connection:
                    yield connection
            finally:
                server.send_signal(stop)


def _once_ready(connect, server, log):
    deadline = time.monotonic() + _STARTING_SECONDS
    while server.poll() is None and time.monotonic() < deadline:
        try:
            return connect()
        except (psycopg.OperationalError, pymysql.OperationalError):
            time.sleep(0.1)
    log.seek(0)
    raise RuntimeError(f"The server did not start: {log.read()}")


def _postgres():
    programs = Path(_program("initdb", *Path("/usr/lib/postgresql").glob("*/bin"))).resolve().parent

    def commands(folder):
        data = f"--pgdata={folder}/data"
        prepare = [programs / "initdb", data, "--username=test", "--encoding=UTF8", "--no-locale", "--no-sync"]
        return prepare, [programs / "postgres", "-D", f"{folder}/data", "-k", folder, "-h", "", "-F"]

    def connect(folder):
        return psycopg.connect(host=folder, port=5432, user="test", dbname="postgres", autocommit=True)

    return _served(commands, connect, signal.SIGINT)


def _mariadb():
    install = _program("mariadb-install-db")
    server = _program("mariadbd", "/usr/sbin")

    def commands(folder):
        shared = ["--no-defaults", f"--datadir={folder}/data", f"--tmpdir={folder}", "--innodb-log-file-size=4M"]
        private = [f"--socket={folder}/socket", "--skip-networking", "--skip-grant-tables"]
        return [install, *shared], [server, *shared, *private]

    def connect(folder):
        return pymysql.connect(unix_socket=f"{folder}/socket", user="test", database="test", autocommit=True)

    return _served(commands, connect, signal.SIGTERM)


_OPENERS = {
    "sqlite": (lambda: closing(sqlite3.connect(":memory:")), "?"),
    "duckdb": (lambda: duckdb.connect(config={"threads": 1}), "?"),
    "postgres": (_postgres, "%s"),
    "mysql": (_mariadb, "%s"),
}
DIALECTS = list(_OPENERS)


@contextmanager
def opened(dialect):
    opener, placeholder = _OPENERS[dialect]
    with opener() as connection:
        yield Database(dialect, connection, placeholder)
