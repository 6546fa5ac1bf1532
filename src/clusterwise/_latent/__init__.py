"""Latent class regression: a mixture of generalised linear models, by maximum likelihood.

`LatentClassRegressor.fit`, in `estimator`, goes through the modules in this order.

1. `request` reads the formula and the lists of columns, and `reader` reads the data, with `targets`, `skipped` and
   `weighting`.
2. `settings` checks the other arguments, and makes a `plan`.
3. `terms` chooses and scales the terms. Their `structure` cuts the `units` into each `batch`.
4. `optimum` fits each number of classes, and `criteria` choose one. A fit is a `search`: EM from many `starts`, whose
   E-step is in `likelihood`, `components` and `families`, and whose M-step is in `problem`. `levels` looks after
   rare levels, and `louis` shortens the way from a sample to all rows.
5. `allocation` learns memberships from X alone.
6. `describe` makes the `report`, with `errors`, `item_fit`, `separation` and `notes`; `group_levels` may add a warning.
   The result is the `model`.

The tables that are asked for later come from `estimates`, `profiles`, `group_table` and `outcomes`.
"""
