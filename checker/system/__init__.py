"""Files and processes, as the checker uses them. Trusted."""
