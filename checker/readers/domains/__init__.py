"""Boxes, points and matrices as users give them: typed, in a file, or as Python objects.

This code is trusted, since a misread domain makes a certificate true of the wrong set. It rounds nothing, and
refuses what is ambiguous.
"""
