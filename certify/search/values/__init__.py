"""Searches for bounds on the values of the outputs."""
