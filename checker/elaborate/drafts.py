"""A draft is a certificate whose sum-of-squares leaves hold a solver's floating-point numbers."""

from __future__ import annotations

from fractions import Fraction
from typing import Any

from checker.elaborate.advisor import advise
from checker.elaborate.float_leaf import FloatLeaf
from checker.elaborate.leaves import round_leaf
from checker.errors import InputError, Rejected
from checker.kernel import fields
from checker.kernel.claim import Claim
from checker.kernel.model.network import Network
from checker.kernel.problem import Problem
from checker.kernel.rules import branching as cases
from checker.kernel.rules.crown import root
from checker.kernel.rules.sos.constraints import System
from checker.kernel.tree import Batch, Tree
from checker.kernel.verify import FORMAT

DRAFT_FORMAT = "draft-1"
_UNROUNDED = {"rule": "sos", "bound": "0", "bits": 0, "factor_bits": 0, "bilinear": False, "cuts": []}


def round_draft(network: Network, draft: Any) -> dict[str, Any]:
    """A certificate whose upper bound is what its leaves prove. It counts only once the kernel has accepted it."""
    fields.text(fields.mapping(draft, "a draft").get("format"), "the format of a draft", (DRAFT_FORMAT,))
    fields.record(draft, "the draft", ("format", "claim", "witness", "arithmetic", "proof"))
    claim = Claim.from_json(fields.mapping(draft["claim"], "the claim") | {"upper": "0"})
    try:
        claim.question.validate(network)
    except InputError as error:
        raise Rejected(str(error)) from None
    problem = Problem(network, claim.question, draft["arithmetic"])
    nodes = list(fields.sequence(draft["proof"], "the proof"))
    drafted = [fields.mapping(node, "a node").get("rule") == "sos" for node in nodes]
    tree = Tree(problem, [_UNROUNDED if sos else node for node, sos in zip(nodes, drafted, strict=True)], advise)

    above = drafted.copy()  # whether a node's subtree has a leaf to round
    for k in reversed(range(len(nodes))):
        above[k] |= any(above[child] for child in tree.children[k])
    bounds, stack = [Fraction(0)], [(0, cases.Case(problem.goal, root(problem)))]
    while stack:
        k, case = stack.pop()
        if drafted[k]:
            try:
                nodes[k] = round_leaf(FloatLeaf(System(problem, *case)), nodes[k])
            except Rejected as rejection:
                raise Rejected(f"node {k} (sos): {rejection}") from None
            except OverflowError:
                raise Rejected(f"node {k} (sos): its numbers exceed the range of float64") from None
            bounds.append(Fraction(nodes[k]["bound"]))
        elif above[k]:
            children = cases.children(problem, case, nodes[k])
            given = len(tree.children[k])
            fields.require(given == len(children), f"node {k} has {given} cases, but needs {len(children)}")
            stack += zip(tree.children[k], children, strict=True)
        else:
            bounds.append(tree.walk([Batch(case.goal, [k], case.region)]))
    upper = max(bounds) * problem.unit
    return draft | {"format": FORMAT, "claim": Claim(claim.question, claim.lower, upper).to_json(), "proof": nodes}
