"""The second-order leaf: a tree of cells of the inputs, and on each a Jacobian that is affine in the inputs."""
