"""The format's tables match the classes, and every tag is pinned by a saved model."""

import dataclasses
import json
import zipfile
from pathlib import Path

import numpy as np
import pytest

from clusterwise._storage.records import Entry, Record
from clusterwise._storage.versions import ENTRIES, NAMES

FIXTURES = Path(__file__).parents[1] / "fixtures"


def tags_in(node):
    children = node.values() if isinstance(node, dict) else node if isinstance(node, list) else []
    own = {node["type"]} if isinstance(node, dict) and "type" in node else set()
    return own.union(*map(tags_in, children))


@pytest.mark.parametrize("version", NAMES)
def test_every_tag_has_a_fixture(version):
    found = set()
    for path in (FIXTURES / f"format-{version}").glob("*.cw"):
        with zipfile.ZipFile(path) as archive:
            found |= tags_in(json.loads(archive.read("model.json")))
    assert found == set(NAMES[version]), "add a model to tests/fixtures/write.py, and run make fixtures"


@pytest.mark.parametrize("tag", ENTRIES)
def test_an_entry_stores_every_field_of_its_class(tag):
    cls = ENTRIES[tag].cls
    fields = [field.name for field in dataclasses.fields(cls)] if dataclasses.is_dataclass(cls) else cls().get_params()
    assert set(ENTRIES[tag].fields.values()) == set(fields) - {"real_levels"}  # the names that no file may hold


def test_a_field_keeps_its_stored_name_when_its_attribute_is_renamed():
    entry = Entry("_core.weighted:Scaling", "mean=centre factor")
    scaling = entry.build(Record.of("scaling", mean=np.array([3.0]), factor=np.array([2.0])))
    assert scaling(np.array([5.0])) == 4
