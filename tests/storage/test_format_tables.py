"""Every tag and field of the format is pinned by a saved model."""

import json
import zipfile
from pathlib import Path

import numpy as np
import pytest

from clusterwise._storage.classes import CLASSES
from clusterwise._storage.migrations import FORMAT_VERSION
from clusterwise._storage.records import Record

FIXTURES = Path(__file__).parents[1] / "fixtures"


def tags_in(node):
    children = node.values() if isinstance(node, dict) else node if isinstance(node, list) else []
    own = {node["type"]} if isinstance(node, dict) and "type" in node else set()
    return own.union(*map(tags_in, children))


def test_every_tag_has_a_fixture():
    found = set()
    for path in (FIXTURES / f"format-{FORMAT_VERSION}").glob("*.cw"):
        with zipfile.ZipFile(path) as archive:
            found |= tags_in(json.loads(archive.read("model.json")))
    assert found == set(CLASSES), "add a model to tests/fixtures/write.py, and run make fixtures"


@pytest.mark.parametrize("names", [["centre"], ["centre", "factor", "other"], ["centre", "factor", "_fit"]])
def test_a_record_must_have_exactly_the_fields_of_its_class(names):
    with pytest.raises(KeyError):
        Record("scaling", dict.fromkeys(names, np.ones(1))).build()
