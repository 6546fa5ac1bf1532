"""Partitions around subspaces, without a target."""
