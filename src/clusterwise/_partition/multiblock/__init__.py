"""Partitions of rows whose columns come in blocks."""
