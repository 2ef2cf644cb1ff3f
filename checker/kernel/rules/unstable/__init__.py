"""The semidefinite leaf over the unstable units."""
