"""Closed loops: a plant under the network's control, safe for all time. proofs/loops.md has the argument."""
