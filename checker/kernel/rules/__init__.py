"""The proof rules. proofs/README.md argues each."""
