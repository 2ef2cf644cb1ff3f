"""What a plan will cost, and the tightest plan that fits."""

from __future__ import annotations

import numpy as np

from certify.bounds.ellipsoid.chain import Chain, FloatLink, Move, Plan
from certify.runtime import costs
from certify.runtime.costs import Cost
from certify.runtime.memory import fits

LIMITS = (5000, 4200, 3300, 2500, 1700, 1100, 600, 300, 128)  # on a block's order
ALWAYS_SECONDS, ALWAYS_MEGABYTES = 1.5, 500  # a plan below these is taken however little is left


def affordable(chain: Chain, seconds: float, passes: int = 1, blocks: bool = True) -> Plan:
    """The tightest plan that leaves time for its check after that many passes, or else the cheapest."""
    for plan in dict.fromkeys(chain.plan(limit, blocks) for limit in LIMITS):
        cost = cost_of(chain, plan)
        if passes * cost.seconds + cost.check_seconds <= max(seconds, ALWAYS_SECONDS) and (
            cost.megabytes <= ALWAYS_MEGABYTES or fits(cost.megabytes)
        ):
            return plan
    return (Move.SPARSE,) * len(chain.links)


def cost_of(chain: Chain, plan: Plan) -> Cost:
    """The cost of the closed-form proof. Any other with the same plan takes about as long to find and to check."""
    links = [costs.link_cost(link.entries, move is Move.SPARSE) for link, move in zip(chain.links, plan, strict=True)]
    blocks = [
        _block_cost(link, move, following)
        for link, move, following in zip(chain.links, plan, [*plan[1:], Move.BLOCK], strict=True)
        if move is not Move.SPARSE
    ]
    seconds, check, _ = map(sum, zip(*links, *blocks, strict=True))
    return Cost(seconds, check, sum(c.megabytes for c in links) + max((c.megabytes for c in blocks), default=0))


def _block_cost(link: FloatLink, move: Move, following: Move) -> Cost:
    (height, width), unstable = link.weight.shape, len(link.unstable) if move is Move.BLOCK else 0
    cost = costs.block_cost(height, width, unstable, (len(link.live) + unstable) ** 2, following is not Move.BLOCK)
    if move is Move.GRAM:
        corner = costs.gram_seconds(height, width, link.entries)
    else:  # only the units whose least slope is not 0 count
        steady, dense = link.middle != link.radius, isinstance(link.weight, np.ndarray)
        entries = link.entries * float(steady.mean()) if dense else int(steady[link.weight.nonzero()[1]].sum())
        corner = costs.congruence_seconds(height, width, int(steady.sum()), entries)
    return cost._replace(check_seconds=cost.check_seconds + corner)
