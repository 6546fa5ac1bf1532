"""The numerical parts that two or more methods use."""
