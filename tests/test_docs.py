"""Every example in the manual runs, a page at a time."""

import doctest
import re
import runpy
import shlex
import sys
from pathlib import Path

import pytest

import clusterwise
from clusterwise import AutoClusterwiseRegressor
from clusterwise.datasets import make_rents

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def examples(page):
    return re.findall(r"^```(python|sh)\n(.*?)^```", page.read_text(encoding="utf-8"), re.MULTILINE | re.DOTALL)


@pytest.mark.filterwarnings("ignore::clusterwise.ClusterwiseWarning")
@pytest.mark.parametrize("page", [page for page in PAGES if examples(page)], ids=lambda page: page.name)
def test_examples(page, cli, monkeypatch):
    for table in ("abalone", "rents"):
        monkeypatch.setattr(sys, "argv", [f"{table}.py", f"{table}.csv"])
        runpy.run_path(str(ROOT / "examples" / f"{table}.py"))
    namespace = {}
    for language, code in examples(page):
        if language == "python":
            exec(code, namespace)
            continue
        for line in code.replace("\\\n", " ").splitlines():
            program, *arguments = shlex.split(line, comments=True)
            status, _, errors = cli(*arguments)
            assert (program, status) == ("clusterwise", 0), errors


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CONTRIBUTING.md"], ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!http)([^)#]+)", page.read_text(encoding="utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_readme_shows_what_the_demo_prints():
    flats = make_rents()
    model = AutoClusterwiseRegressor(correction=None, validate=False).fit(flats.drop(columns="rent"), flats["rent"])
    shown = re.findall(r"^  (?:IF|THEN) .*", PAGES[0].read_text(encoding="utf-8"), re.MULTILINE)
    assert shown == re.findall(r"^  (?:IF|THEN) .*", str(model.summary()), re.MULTILINE)


@pytest.mark.parametrize("name", [name for name in clusterwise.__all__ if hasattr(getattr(clusterwise, name), "fit")])
def test_an_estimators_docstring_has_references_and_an_example_that_runs(name):
    text = getattr(clusterwise, name).__doc__
    assert "References" in text
    results = doctest.DocTestRunner().run(doctest.DocTestParser().get_doctest(text, {}, name, None, None))
    assert results.attempted
    assert not results.failed
