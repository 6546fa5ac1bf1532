"""Memberships from X alone."""
