"""What matters most, and by how much, measured on the readable model's own predictions."""
