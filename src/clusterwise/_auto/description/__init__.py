"""The readable model as plain data and in words."""
