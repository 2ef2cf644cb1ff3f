"""What a certificate can claim, in words and as JSON. Trusted; proofs/derived.md has the arguments."""
