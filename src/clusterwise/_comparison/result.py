"""What `compare` returns."""

import json
from dataclasses import dataclass

import numpy as np
import pandas as pd

from clusterwise._summary.words import figure

_HEADINGS = {
    "mse": "MSE",
    "mse_sd": "spread",
    "deviance": "deviance",
    "deviance_sd": "spread",
    "log_loss": "log loss",
    "auc": "AUC",
    "accuracy": "accuracy",
    "lift": "lift",
    "actual_over_expected": "A/E",
    "seconds": "seconds",
    "kilobytes": "kB",
    "p_value": "p",
    "corrected_p_value": "corrected p",
}


@dataclass(frozen=True, repr=False)
class Comparison:
    """What `compare` measured. It prints as text.

    Attributes
    ----------
    table : data frame
        For each method, best first: `mse`, its standard deviation over the folds, the median `seconds` of a fit, the
        model's `kilobytes` in memory, and both p-values against the best method. With a family, the error is the
        `deviance`, followed by `mse`, `lift`, `actual_over_expected` and, for two labels, `log_loss` and `auc`.
        Three or more labels have `log_loss` and `accuracy` after the `deviance`.
    errors : data frame
        The error of each fold and method.
    tests : data frame
        For each pair of methods: the mean `difference`, the paired t-test's `p_value`, and the `corrected_p_value`
        of Nadeau and Bengio, which allows for the overlap of the training sets. Trust the second.
    """

    table: pd.DataFrame
    errors: pd.DataFrame
    tests: pd.DataFrame

    def to_text(self) -> str:
        shown = self.table.map(lambda value: "-" if np.isnan(value) else figure(float(f"{value:.4g}")))
        if "mse_sd" in shown and self.table["mse"].max() >= 1e7:  # one notation for the whole column
            shown[["mse", "mse_sd"]] = self.table[["mse", "mse_sd"]].map("{:.3e}".format)
        shown.columns = shown.columns.map(_HEADINGS)
        return (
            f"Held-out error over the same {len(self.errors)} folds\n\n{shown.to_string(index_names=False)}\n\n"
            "The p-values compare each method with the best. Trust the corrected one: the plain t-test\n"
            "ignores that the folds share training rows."
        )

    def to_json(self) -> str:
        frames = {"methods": self.table.reset_index(), "tests": self.tests, "errors": self.errors}
        return json.dumps(
            {key: frame.astype(object).where(frame.notna(), None).to_dict("records") for key, frame in frames.items()},
            indent=2,
        )

    __str__ = __repr__ = to_text
