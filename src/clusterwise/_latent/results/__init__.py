"""What a fit reports: its notes, attributes, tables and explanations."""
