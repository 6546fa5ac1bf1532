"""Draws the manual's pictures from its own examples. Run it from a folder that holds abalone.csv."""

import re
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from clusterwise import AutoClusterwiseRegressor, ClusterwiseRegressor, PreclusteredRegressor, plots
from clusterwise.datasets import make_rents

HERE = Path(__file__).parent


def model_of(page):
    """The model that a page's first example fits."""
    namespace = {}
    exec(
        re.search(r"```python\n(.*?)```", (HERE.parent / f"{page}.md").read_text(encoding="utf-8"), re.DOTALL)[1],
        namespace,
    )
    return namespace["model"]


def save(name, model, *drawings):
    figure = Figure((4.6 * len(drawings), 3.3), layout="constrained")
    for drawing, ax in zip(drawings, figure.subplots(1, len(drawings), squeeze=False)[0], strict=True):
        drawing(model, ax)
    figure.savefig(HERE / f"{name}.png", dpi=100, metadata={"Software": None})


def plot_importances(model, ax):
    drivers = model.summary()["drivers"]
    for row, driver in enumerate(drivers):
        ax.barh(row, driver["importance"], height=0.3, color="#555c66")
        ax.text(0, row - 0.25, driver["text"].split(". ")[0].removesuffix("."), fontsize="small")
        ax.text(driver["importance"] + 0.005, row, f"{driver['importance']:.0%}", fontsize="small", va="center")
    ax.set(ylim=(len(drivers) - 0.5, -0.7), xlim=(0, 0.5), title="What matters most")
    ax.set_axis_off()


flats = make_rents()
rents = AutoClusterwiseRegressor().fit(flats.drop(columns="rent"), flats["rent"])
save("rents", rents, plot_importances, partial(plots.plot_driver, column="area"))
rng = np.random.default_rng(0)
degrees = pd.DataFrame({"temperature": rng.uniform(-8, 36, 700)})
crossing = pd.Series(rng.choice([-1, 1], 700) * (degrees["temperature"] - 14) + 2 * rng.normal(size=700), name="y")
save(
    "clusterwise",
    ClusterwiseRegressor(2).fit(degrees.set_axis(["x"], axis=1), crossing),
    plots.plot_map,
    plots.plot_predictions,
)
abalone = pd.read_csv("abalone.csv")
save("latent", model_of("latent"), plots.plot_map, plots.plot_rootogram)
save("curves", model_of("curves"), plots.plot_beta, plots.plot_curves)
save("intervals", model_of("intervals"), plots.plot_boxes)
save("blocks", model_of("blocks"), plots.plot_blocks)
save(
    "cplr",
    PreclusteredRegressor().fit(abalone.drop(columns="Rings"), abalone["Rings"]),
    plots.plot_map,
    plots.plot_predictions,
)
