"""The sum-of-squares leaf."""
