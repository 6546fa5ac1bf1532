"""Who responds how to one driver.

`reading` turns the arguments into a `question`, and `method` answers it. `observations` counts the rows, and `controls`
takes from the driver and the target what the other columns predict. `by_rows` cuts what is left with a `tree`.
`by_groups` takes each group's own `slopes`, allowing for `persistence` in its noise, and pools them in a `mixture`. The
`effects` that either finds go into the `model`, which `description` puts in words.
"""
