"""Several methods on the same repeated folds."""
