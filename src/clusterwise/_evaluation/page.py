"""An evaluation as one HTML page, in the style of a model's report."""

from typing import Any

import jinja2

from clusterwise._evaluation import plots, wording
from clusterwise._report import drawn

_MOST_PICTURED_SHIFTS = 6


def render_page(result: dict[str, Any]) -> str:
    pictures = []
    if wording.tenth_grid(result):
        title = "Actual against predicted"
        caption = "The rows in tenths by their prediction. On the line, the model is right on average."
        pictures.append((title, caption, drawn(plots.plot_tenths, result, title)))
    if result["n_with_target"] and len(result["clusters"]) > 1:
        title = "The mean error in each cluster"
        pictures.append((title, "The bars are 95% intervals.", drawn(plots.plot_cluster_errors, result, title)))
    shifts = [
        (shift["column"], "", drawn(plots.plot_shift, shift, shift["column"]))
        for shift in result["shifts"][:_MOST_PICTURED_SHIFTS]
    ]
    loader = jinja2.ChoiceLoader([jinja2.PackageLoader(f"clusterwise.{name}") for name in ("_evaluation", "_summary")])
    environment = jinja2.Environment(loader=loader, autoescape=True, trim_blocks=True, lstrip_blocks=True)
    template = environment.get_template("evaluation.html")
    return template.render(result=result, wording=wording, pictures=pictures, shifts=shifts)
