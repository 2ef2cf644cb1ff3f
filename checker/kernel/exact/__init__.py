"""Exact arithmetic: integer arrays, matrices and polynomials."""
