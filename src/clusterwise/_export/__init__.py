"""A model's equations and memberships as a program, and that program in SQL, Python or JSON."""
