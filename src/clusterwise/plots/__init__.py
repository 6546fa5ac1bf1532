"""The report's pictures. Each function draws a fitted model on `ax`, or on a new figure, and returns the axes."""

from clusterwise.plots._drivers import plot_driver, plot_place
from clusterwise.plots._general import plot_coefficients, plot_map, plot_predictions, plot_residuals, plot_selection
from clusterwise.plots._profiles import plot_profiles
from clusterwise.plots._readable import plot_calibration, plot_effect
from clusterwise.plots._special import plot_beta, plot_blocks, plot_boxes, plot_curves, plot_influence, plot_rootogram

__all__ = [
    "plot_beta",
    "plot_blocks",
    "plot_boxes",
    "plot_calibration",
    "plot_coefficients",
    "plot_curves",
    "plot_driver",
    "plot_effect",
    "plot_influence",
    "plot_map",
    "plot_place",
    "plot_predictions",
    "plot_profiles",
    "plot_residuals",
    "plot_rootogram",
    "plot_selection",
]
