"""Hierarchies of relaxations for a polynomial on a cube: dense, sparse and term-sparse sums of squares, and LPs."""
