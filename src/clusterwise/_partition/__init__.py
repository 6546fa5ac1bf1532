"""Least squares over partitions, and its variants for curves, intervals, blocks and subspaces."""
