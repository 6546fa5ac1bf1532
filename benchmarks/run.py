"""Run the benchmarks, and write their tables and plots into the docs.

A part that has a result in benchmarks/results is not run again, so an interrupted run resumes. Delete that folder to
measure afresh, on a quiet machine.
"""

import argparse
import contextlib
import importlib
import io
import re
import warnings
from pathlib import Path

from common import PICTURES, RESULTS

PAGES = [PICTURES.parent / name for name in ("benchmarks.md", "comparison.md", "effects.md")]
# A page marks where each part's tables go, by the module and function that print them.
PART = re.compile(r"(<!-- (\w+\.\w+) -->\n).*?(<!-- end -->)", re.DOTALL)


def measure(part, data):
    module, function = part.split(".")
    print(f"Running {part}", flush=True)
    with contextlib.redirect_stdout(io.StringIO()) as tables, warnings.catch_warnings(action="ignore"):
        getattr(importlib.import_module(module), function)(data)
    (RESULTS / f"{part}.md").write_text(tables.getvalue(), encoding="utf-8")


def with_result(match):
    path = RESULTS / f"{match[2]}.md"
    return f"{match[1]}\n{path.read_text(encoding='utf-8').strip()}\n\n{match[3]}" if path.exists() else match[0]


def main():
    options = argparse.ArgumentParser(description=__doc__)
    options.add_argument("data", type=Path, help="the folder that holds paper/, wider/ and classic/")
    options.add_argument(
        "parts", nargs="*", help="only the parts whose names start so, such as latent or auto.headline"
    )
    chosen = options.parse_args()
    RESULTS.mkdir(exist_ok=True)
    for page in PAGES:
        for _, part, _ in PART.findall(page.read_text(encoding="utf-8")):
            if part.startswith(tuple(chosen.parts) or "") and not (RESULTS / f"{part}.md").exists():
                measure(part, chosen.data)
            page.write_text(PART.sub(with_result, page.read_text(encoding="utf-8")), encoding="utf-8")


if __name__ == "__main__":
    main()
