"""The measurements behind docs/reference/results.md. Run `python -m benchmarks --help`."""
