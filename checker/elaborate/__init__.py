"""Untrusted help for the kernel: rounding of drafts, and the factors that the kernel then verifies."""
