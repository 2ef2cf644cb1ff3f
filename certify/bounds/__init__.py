"""The solvers that find proofs of upper bounds."""
