"""A project's claims and thresholds as a regression gate: read them, decide each, and report in JUnit XML."""
