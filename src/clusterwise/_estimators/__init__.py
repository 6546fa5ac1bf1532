"""The scikit-learn estimators: they check arguments, read tables and hand arrays to a method."""
