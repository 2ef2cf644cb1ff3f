"""A draft is a certificate whose sum-of-squares leaves hold a solver's floating-point numbers."""

from __future__ import annotations

from fractions import Fraction
from typing import Any

from checker.elaborate import DRAFT
from checker.elaborate.advisor import advise
from checker.elaborate.float_leaf import FloatLeaf
from checker.elaborate.leaves import round_leaf
from checker.elaborate.walking import subtrees
from checker.errors import Rejected
from checker.kernel import FORMAT, Network, decoded, fields
from checker.kernel.batches import Batch, walk
from checker.kernel.rules.sos.constraints import System


def round_draft(network: Network, draft: Any) -> dict[str, Any]:
    """A certificate whose upper bound is what its leaves prove. It counts only once the kernel has accepted it."""
    fields.text(fields.mapping(draft, "a draft").get("format"), "the format of a draft", (DRAFT,))
    nodes, claim = (
        list(fields.sequence(draft.get("proof"), "the proof")),
        fields.mapping(draft.get("claim"), "the claim"),
    )
    drafted = {k for k, node in enumerate(nodes) if fields.mapping(node, "a node").get("rule") == "sos"}
    outline = [{"rule": "interval"} if k in drafted else node for k, node in enumerate(nodes)]
    proof = decoded(network, draft | {"format": FORMAT, "claim": claim | {"upper": "0"}, "proof": outline})[2]
    bounds = [Fraction(0)]
    for k, case in subtrees(proof, drafted):
        if k not in drafted:
            bounds.append(walk(proof, [Batch(case.goal, [k], case.region)], advise))
            continue
        try:
            nodes[k] = round_leaf(FloatLeaf(System(proof.problem, *case)), nodes[k])
        except Rejected as rejection:
            raise Rejected(f"node {k} (sos): {rejection}") from None
        except OverflowError:
            raise Rejected(f"node {k} (sos): its numbers exceed the range of float64") from None
        bounds.append(Fraction(nodes[k]["bound"]))
    return draft | {"format": FORMAT, "claim": claim | {"upper": str(max(bounds) * proof.problem.unit)}, "proof": nodes}
