"""Closed loops of a controller and a plant."""
