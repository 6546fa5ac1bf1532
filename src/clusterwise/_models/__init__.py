"""Fitted methods, each put together from a local model, a search, an allocation and a selection."""
