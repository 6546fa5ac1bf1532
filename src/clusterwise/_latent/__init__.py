"""Latent class regression: a mixture of generalised linear models, by maximum likelihood.

`LatentClassRegressor.fit`, in `estimator`, goes through the subpackages in this order.

1. `reading`: `request` reads the formula and the lists of columns, and `reader` reads the data. `plan` then checks the
   other arguments, and directs the rest.
2. `design`: `terms` chooses and scales the terms. Their `structure` turns the rows into a `batch` of `units`.
3. `fitting`: `optimum` fits each number of classes, and computes its criteria. A fit is a `search`: EM from many
   starts. Its E-step is in `likelihood`, which calls `components` and `families`, and its M-step is in `problem`.
   `levels` handles rare levels, and `louis` accelerates EM from a sample's optimum to that of all rows.
4. `allocation` learns memberships from X alone.
5. `results`: `describe` makes the report and its notes, with the standard errors and diagnostics of `inference`.

The outcome is the `model`. The estimator inherits its methods for new rows from `prediction`, and its tables, tests and
attributes from `results/tables`.
"""
