"""From a question to an accepted certificate: which solvers run, for how long, and the best result so far."""
