"""Bounds that pass one ellipsoid from layer to layer, in time and memory linear in the depth."""
