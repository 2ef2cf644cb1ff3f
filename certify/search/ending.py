"""Why a search for a Lipschitz bound ended, and what would narrow the gap that is left."""

from __future__ import annotations

from enum import StrEnum

from checker.kernel import IDENTITY, Claim, Network

FEW_INPUTS = 15  # up to so many, halving a box soon makes all units stable


class Ending(StrEnum):
    CLOSED = "closed"
    DECIDED = "decided"
    SOLVED = "solved"
    UNFINISHED = "unfinished"
    STALLED = "stalled"
    EXHAUSTED = "exhausted"
    GAINING = "gaining"
    LATE = "late"
    INTERRUPTED = "interrupted"


REASONS = {
    Ending.CLOSED: "the bounds are within --gap",
    Ending.DECIDED: "the threshold is decided",
    Ending.SOLVED: "the method has run to its end",
    Ending.UNFINISHED: "the time limit came before the search had run its course, so a longer --time-limit should help",
    Ending.STALLED: "neither bound had moved for a while, so more time is unlikely to lower the upper one",
    Ending.EXHAUSTED: "no search that fits the time and the memory promises a gain",
    Ending.GAINING: "the time limit came while the upper bound was still falling, so a longer --time-limit should help",
    Ending.LATE: "the time limit came, and the upper bound had not been falling",
    Ending.INTERRUPTED: "it was interrupted",
}


def advice(ending: Ending, claim: Claim, network: Network) -> str:
    """What the user could change in the question or the model. Empty if nothing is needed, or known to help."""
    if ending in (Ending.CLOSED, Ending.DECIDED, Ending.SOLVED, Ending.INTERRUPTED):
        return ""
    question, found = claim.question, []
    if not network.has_biases:
        found.append("a file with the biases, so that a box can rule out phases that never occur")
    elif any(end is None for side in question.domain.hull(network.inputs) for end in side):
        found.append("a --box around the inputs that can occur")
    else:
        several = ", or several of them" * (len(question.free_inputs(network.inputs)) <= FEW_INPUTS)
        found.append(f"a smaller box{several}, on which fewer units change their slope")
    if any(layer.irrational and layer.groups.keys() == {IDENTITY} for layer in network.layers[:-1]):
        found.append("an export with its BatchNormalization folded, which here takes layers of its own")
    return "; or ".join(found)
