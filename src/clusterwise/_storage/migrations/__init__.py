"""How the records of each released format become those of the next."""
