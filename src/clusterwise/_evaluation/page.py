"""An evaluation as one HTML page, in the style of a model's report."""

from typing import Any

from clusterwise._evaluation import plots, wording
from clusterwise._report import drawn
from clusterwise._summary.markup import render_html

_MOST_PICTURED_SHIFTS = 6


def render_page(result: dict[str, Any]) -> str:
    errors = []
    if wording.tenth_grid(result):
        caption = "The rows in tenths by their prediction. On the line, the model is right on average."
        errors.append(drawn(plots.plot_tenths, result, "Actual against predicted", caption))
    if result["n_with_target"] and len(result["clusters"]) > 1:
        title = "The mean error in each cluster"
        errors.append(drawn(plots.plot_cluster_errors, result, title, "The bars are 95% intervals."))
    shifts = [drawn(plots.plot_shift, shift, shift["column"]) for shift in result["shifts"][:_MOST_PICTURED_SHIFTS]]
    return render_html(wording.laid_out(result, errors, shifts), as_page=True)
