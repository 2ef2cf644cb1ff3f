"""The error of a model's floating-point evaluation."""
