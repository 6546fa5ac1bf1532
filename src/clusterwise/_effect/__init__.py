"""Heterogeneous treatment effects. The public API calls the treatment the `driver`.

`reading` turns the arguments into a `question`, and `method` runs the fit. Every design is reduced to one estimating
equation with one clustered variance (`evidence`): by double machine learning (`controls`, `residuals`), or by
imputation for staggered adoption (`rollout`). `segments` divides the rows with a `tree`, or pools each group's own
`slopes` in a mixture. `persistence` allows for serial correlation. The `effects` go into the `model` with a
`policy` and any `trend`, and `description` puts them in words.
"""
