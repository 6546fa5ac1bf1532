"""Standard errors, confidence intervals, tests and diagnostics."""
