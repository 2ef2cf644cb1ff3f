"""Time, memory and processes."""
