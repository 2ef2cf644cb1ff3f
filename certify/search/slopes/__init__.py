"""The search for signed slopes. All entries of a table share its work.

samples.py  the extreme slopes that points show, and the stars that state them
leaves.py   the two kinds of leaf: regions with zonotopes, and cells of the second order
tree.py     one tree, grown wherever some entry misses its target
search.py   what to aim at, and for how long

An array of *ends* has the axes (..., side, output, direction). Side 0 is about minus the Jacobian and side 1 about the
Jacobian, so that on both a proof bounds from above and a sample from below. All are those of the rescaled problem.
"""
