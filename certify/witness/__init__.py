"""The search for two points with a steep slope between them: the lower bound."""
