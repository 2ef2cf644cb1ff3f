"""What the kernel makes of a part of a proof."""

from checker.elaborate.advisor import advise
from checker.kernel.batches import largest_bound
from checker.kernel.proof import Proof, decode
from checker.kernel.rules.crown import root
from checker.system import parallel


def tree_bound(problem, nodes, advisor=advise):
    """In the claim's units."""
    return largest_bound(Proof(problem, nodes), root(problem), advisor, parallel.run) * problem.unit


def leaf_bound(problem, case, leaf, advisor=advise):
    """In the rescaled problem's units."""
    return decode(leaf, problem).bound(problem, case, advisor)


def children(problem, case, node):
    return decode(node, problem).cases(problem, case)
