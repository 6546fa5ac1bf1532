"""Partitions of interval-valued rows."""
