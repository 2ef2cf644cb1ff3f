"""Claims about a controller and its plant: `safety` for all time, and a linear plant's `contraction` in each step."""
