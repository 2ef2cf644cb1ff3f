"""The search for derived certificates. Every number in a result is concluded by `checker.derived`."""
