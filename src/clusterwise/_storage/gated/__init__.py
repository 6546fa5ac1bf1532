"""The default predictor of model format 1, whose clusters a softmax decides. It is only read from files."""
