"""Branch and bound: splits on inputs, on phases and on directions, and the hints that narrow their ranges."""
