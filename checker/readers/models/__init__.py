"""Readers of models, which round nothing, and the lowering of what they read to layers."""
