"""Claims that follow from Lipschitz bounds. Trusted and exact; proofs/derived.md has the arguments."""
