"""Draws the manual's pictures from its own examples. Run it from a folder that holds abalone.csv."""

import re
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


def plot_markets(model, ax):
    for segment in model.summary()["clusters"]:
        own = flats[model.labels_ == segment["cluster"]][:350]
        colour = ("#0072B2", "#E69F00", "#009E73")[segment["cluster"]]
        ax.plot(own["area"], own["rent"], ".", color=colour, markersize=4, alpha=0.6, label=segment["rule"]["text"])
    ax.set(xlabel="area", ylabel="rent", ylim=(200, 3100))
    ax.spines[["top", "right"]].set_visible(False)
    ax.legend(frameon=False, fontsize="small", markerscale=3, loc="upper left", handletextpad=0)


flats = make_rents()
save(
    "rents", AutoClusterwiseRegressor().fit(flats.drop(columns="rent"), flats["rent"]), plot_markets, plots.plot_effect
)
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
