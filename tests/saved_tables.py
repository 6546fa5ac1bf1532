"""Small tables for the tests of reading and writing."""

import numpy as np
from numpy.testing import assert_allclose

from clusterwise.files import read_table

CLEAN = "size,town,cost\n1.5,Zürich,1200.25\n,Orléans,3\n-2.25,Zürich,4.5\n7,Málaga,0.125\n"
X = [round(0.75 + 0.43 * i, 2) for i in range(24)]
ROWS = [f"{x},{i % 4},{3 * i}" for i, x in enumerate(X)]


def read(tmp_path, content, name="table.csv", **options):
    (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_table(tmp_path / name, **options)


def assert_clean(table):
    frame = table.frame()
    assert list(frame) == ["size", "town", "cost"]
    assert_allclose(frame[["size", "cost"]].astype(float).T, [[1.5, np.nan, -2.25, 7], [1200.25, 3, 4.5, 0.125]])
    assert list(frame["town"]) == ["Zürich", "Orléans", "Zürich", "Málaga"]


def read_column(tmp_path, cells, **options):
    """A table whose column x has these cells."""
    return read(tmp_path, "x\ty\n" + "".join(f"{cell}\t{i % 5}\n" for i, cell in enumerate(cells)), **options)


def assert_rows(table):
    """The table is that of ROWS."""
    expected = [[x, i % 4, 3 * i] for i, x in enumerate(X)]
    assert_allclose(table.frame(["x", "w", "y"]).to_numpy(dtype=float), expected)
