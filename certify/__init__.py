"""The floating-point search for proofs. Nothing here is trusted: `checker` verifies every result."""
