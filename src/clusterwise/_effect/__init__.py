"""Who responds how to one driver, and what to do about it.

`reading` turns the arguments into a `question`, and `method` answers it. Every design becomes `evidence`, which is one
doubly robust score with one clustered variance: `residuals` makes it from what the `controls` leave, and `rollout` by
imputation. `by_rows` cuts it with a `tree`. `by_groups` pools each group's own `slopes` in a `mixture`. `persistence`
finds noise that lasts over time. The `effects` go into the `model` with a `policy` and any `trend`, and
`description` puts them in words.
"""
