"""Semidefinite relaxations: stated by name, compiled to floats, solved, and rounded to leaves of a certificate."""
