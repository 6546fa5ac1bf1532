"""What a summary says, and in which order, as blocks. Each kind of model has one layout for text and HTML."""
