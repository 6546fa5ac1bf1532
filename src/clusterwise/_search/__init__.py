"""Searches: each finds a partition of the rows, or their posteriors."""
