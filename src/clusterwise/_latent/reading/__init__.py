"""From the estimator's arguments and data to checked settings and rows."""
