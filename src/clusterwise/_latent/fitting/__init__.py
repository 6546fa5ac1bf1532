"""The likelihood, its maximisation by EM, and the choice of the number of classes."""
