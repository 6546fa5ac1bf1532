"""What a model says about itself: plain data first, then text and HTML."""
