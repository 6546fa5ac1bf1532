"""The default predictor for three or more labels: a model of each against the rest, in shared segments."""
