"""Partitions of curves."""
