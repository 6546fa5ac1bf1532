"""The distributions that a latent class can give its target."""
