"""The surface that the estimators share."""
