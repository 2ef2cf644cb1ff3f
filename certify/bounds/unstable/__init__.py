"""The semidefinite bound over the unstable units alone, found by passes through the network."""
