"""Finding the readable model. `fit.py` tells the steps in order."""
