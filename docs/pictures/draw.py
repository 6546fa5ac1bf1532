"""Draws the manual's pictures from its own examples. Run it from a folder that holds abalone.csv."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from clusterwise import AutoClusterwiseRegressor, ClusterwiseRegressor, PreclusteredRegressor, plots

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


rng = np.random.default_rng(0)
degrees = pd.DataFrame({"temperature": rng.uniform(-8, 36, 700)})
demand = (np.maximum(2 * (14 - degrees), 0) + np.maximum(3 * (degrees - 23), 0))["temperature"] + rng.normal(20, 2, 700)
save(
    "auto",
    AutoClusterwiseRegressor(3).fit(degrees, demand.rename("simulated power demand")),
    plots.plot_map,
    plots.plot_predictions,
)
crossing = pd.Series(rng.choice([-1, 1], 700) * (degrees["temperature"] - 14) + 2 * rng.normal(size=700), name="y")
save(
    "clusterwise",
    ClusterwiseRegressor(2).fit(degrees.set_axis(["x"], axis=1), crossing),
    plots.plot_map,
    plots.plot_predictions,
)
abalone = pd.read_csv("abalone.csv")
save(
    "abalone",
    AutoClusterwiseRegressor(3).fit(abalone.drop(columns="Rings"), abalone["Rings"]),
    plots.plot_coefficients,
    plots.plot_predictions,
)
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
