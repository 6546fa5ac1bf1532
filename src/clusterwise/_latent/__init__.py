"""Latent class regression: a mixture by maximum likelihood."""
