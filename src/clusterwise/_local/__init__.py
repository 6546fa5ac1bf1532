"""Local models: each fits weighted rows and predicts."""
