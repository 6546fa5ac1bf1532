"""The report, in a real browser, and the plots."""

import html
import json
import re
import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from sklearn.base import is_regressor
from support import mixed_table

from clusterwise import ClusterwiseRegressor, InputError, LatentClassRegressor, load, plots, report_html

# Runs outside the report, which is framed at each width, and lists whatever is cut off, overlaps or is too small.
INSPECTION = """
function faults(frame) {
  const page = frame.contentDocument, found = [], width = page.documentElement.clientWidth;
  if (page.documentElement.scrollWidth > width) found.push("the page scrolls sideways");
  for (const card of page.querySelectorAll(".card"))
    if (card.scrollWidth > card.clientWidth + 1) found.push("a card overflows");
  for (const svg of page.querySelectorAll("svg")) {
    const outer = svg.getBoundingClientRect(), texts = [...svg.querySelectorAll("text")];
    texts.forEach((text, i) => {
      const a = text.getBoundingClientRect(), name = svg.ariaLabel + ": " + text.textContent;
      if (Math.max(outer.left - a.left, a.right - outer.right, outer.top - a.top, a.bottom - outer.bottom) > 2)
        found.push(name + " is cut off");
      if (Math.max(a.height, a.width) < 9) found.push(name + " is too small");
      for (const other of texts.slice(0, i)) {
        const b = other.getBoundingClientRect();
        const across = Math.min(a.right, b.right) - Math.max(a.left, b.left);
        const down = Math.min(a.bottom, b.bottom) - Math.max(a.top, b.top);
        if (across > 1 && down > 0.35 * Math.min(a.height, b.height))
          found.push(name + " overlaps " + other.textContent);
      }
    });
  }
  return found.map(fault => frame.width + " px: " + fault);
}
onload = () => {
  const frames = [...document.querySelectorAll("iframe")];
  const text = frames[0].contentDocument.body.innerText;
  document.body.textContent = JSON.stringify({faults: frames.flatMap(faults), text});
};
"""


def in_browser(page, folder):
    browser = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    if browser is None:
        pytest.skip("Chromium is not installed")
    frames = "".join(
        f'<iframe sandbox="allow-same-origin" width="{width}" srcdoc="{html.escape(page)}"></iframe>'
        for width in (375, 1280)
    )
    (folder / "check.html").write_text(f'<meta charset="utf-8"><script>{INSPECTION}</script>{frames}', encoding="utf-8")
    options = [
        "--headless",
        "--no-sandbox",
        "--disable-gpu",
        "--disable-background-networking",
        f"--user-data-dir={folder}/profile",
        "--dump-dom",
    ]
    dom = subprocess.run(
        [browser, *options, (folder / "check.html").as_uri()], capture_output=True, check=True, timeout=120
    ).stdout.decode()
    return json.loads(html.unescape(re.search(r"<body>(.*)</body>", dom, re.DOTALL)[1]))


def test_every_method_has_a_tidy_self_contained_page(example, tmp_path):
    model, _ = example
    model.save(tmp_path / "m.cw")
    page = report_html(load(tmp_path / "m.cw"))
    assert page.count("<svg") >= (4 if is_regressor(model) else 1)
    assert not re.search(r"<script|<b>|<i>|https?:|src=", page)
    seen = in_browser(page, tmp_path)
    assert seen["faults"] == []
    assert model.summary().get("target", "clusters") in seen["text"]
    for cluster in model.summary()["clusters"]:
        assert not cluster["rule"]["helps"] or cluster["rule"]["text"] in seen["text"]


def test_many_long_names_and_twelve_clusters(tmp_path):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(900, 48)) * 1e6).add_prefix(
        "A_VERY_long_name_of_a_measurement_that_goes_on_and_on_"
    )
    y = (X.iloc[:, 0].abs() + X.sum(axis=1)).rename("The_target_" * 9)
    model = ClusterwiseRegressor(12, search="batch", n_init=1, max_passes=1, allocation="centre").fit(X, y)
    assert in_browser(report_html(model), tmp_path)["faults"] == []


def test_the_browser_check_sees_faults(tmp_path):
    page = '<p style="width: 900px">wide</p><svg aria-label="x"><text y="20">over</text><text y="21">lap</text></svg>'
    assert {"375 px: the page scrolls sideways", "375 px: x: lap overlaps over"} <= set(
        in_browser(page, tmp_path)["faults"]
    )


def test_the_page_does_not_grow_with_the_rows():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(200_000, 2))
    model = LatentClassRegressor(2, n_init=1).fit(
        X, np.sign(rng.normal(size=len(X))) * X[:, 0] + 0.1 * rng.normal(size=len(X))
    )
    assert len(report_html(model).encode()) < 1_000_000


def test_plots_take_and_return_axes_and_draw_the_unseen_rows():
    X, y = mixed_table(100)
    model, ax = ClusterwiseRegressor(2, search="batch").fit(X, y), Figure().subplots()
    assert plots.plot_residuals(model, ax) is ax
    errors = np.concatenate([line.get_ydata() for line in ax.lines[:-1]])
    assert np.mean(errors**2) == pytest.approx(model.summary()["validation"]["mse"])
    assert model.coefficient_table().query("term == 'age'")["estimate"].tolist() == model.coef_[:, 1].tolist()
    with pytest.raises(InputError, match="no blocks"):
        plots.plot_blocks(model, ax)


def test_the_commands_write_the_same_page(cli, tmp_path):
    X, y = mixed_table(60)
    X.assign(cost=y).to_csv("t.csv", index=False)
    cli("fit", "t.csv", "--target", "cost", "--method", "cplr", "--cv", 2, "--out", "m.cw", "--report", "a.html")
    cli("show", "m.cw", "--report", "b.html")
    fitted, shown = ((tmp_path / name).read_text(encoding="utf-8") for name in ("a.html", "b.html"))
    # A model file keeps means of a few rows in place of the rows, so the points of the pictures differ.
    assert re.sub(r"(?s)<svg.*?</svg>", "picture", fitted) == re.sub(r"(?s)<svg.*?</svg>", "picture", shown)
    assert cli("show", "m.cw", "--report", "m.cw")[0] == 2
