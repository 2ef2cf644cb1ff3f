"""What keeps the certificates of release 0.1.0 accepted. Trusted for those certificates alone."""
