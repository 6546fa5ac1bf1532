"""The default predictor."""
