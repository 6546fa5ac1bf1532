"""Clustered partial linear regression (Torgo and Pinto da Costa), and its Bayesian clustering."""
