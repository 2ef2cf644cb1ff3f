"""The network in floating point."""
