"""Selection: what is decided or measured on rows that a fit has not seen."""
