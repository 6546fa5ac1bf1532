"""Allocations: each gives the memberships of a row from X alone."""
