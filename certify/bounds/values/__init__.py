"""Solvers for a value as a goal."""
