"""What a plan will cost, from counts alone, and the tightest plan that fits.

The kernel's time goes to passes over big integers, which are quadratic in a block's order, to the products
through units whose least slope is not 0, and to the factor's product in machine words.
"""

from __future__ import annotations

import numpy as np

from certify.bounds.ellipsoid.chain import Chain, FloatLink, Move, Plan
from certify.bounds.solver import Cost
from certify.runtime.memory import available_megabytes

LIMITS = (5000, 4200, 3300, 2500, 1700, 1100, 600, 300, 128)  # on a block's order
ALWAYS_SECONDS, ALWAYS_MEGABYTES = 0.5, 500  # a plan below these is taken however little is left
MAX_MEGABYTES = 6000


def affordable(chain: Chain, seconds: float, passes: int = 1, blocks: bool = True) -> Plan:
    """The tightest plan that leaves time for its check after that many passes, or else the cheapest."""
    for plan in dict.fromkeys(chain.plan(limit, blocks) for limit in LIMITS):
        cost = cost_of(chain, plan)
        if passes * cost.seconds + cost.check_seconds <= max(seconds, ALWAYS_SECONDS) and (
            cost.megabytes <= ALWAYS_MEGABYTES or cost.megabytes <= min(MAX_MEGABYTES, available_megabytes())
        ):
            return plan
    return (Move.SPARSE,) * len(chain.links)


def cost_of(chain: Chain, plan: Plan) -> Cost:
    """Of the closed-form proof. Any other pass of the forms takes about as long, and so does its check."""
    seconds = check = largest = 0.0
    for link, move, following in zip(chain.links, plan, [*plan[1:], Move.BLOCK], strict=True):
        seconds, check = seconds + 2e-4 + 3e-8 * link.entries, check + 5e-4 + 1e-7 * link.entries
        if move is Move.SPARSE:
            check += 2e-7 * link.entries
            continue
        height, width = link.weight.shape
        uncertain = len(link.uncertain) if move is Move.BLOCK else 0
        block, area = height + uncertain, (len(link.live) + uncertain) ** 2
        seconds += 1e-11 * (block**3 + height**2 * width) + 6e-11 * height**3
        check += 1e-3 + 1e-7 * area + 3e-7 * block**2 + 6e-11 * block**3 + _products(link, move)
        if following is not Move.BLOCK:
            check += 2e-7 * height**2 + 6e-11 * height**3
        largest = max(largest, area)
    return Cost(seconds, check, 2.2e-4 * largest + 1e-4 * sum(link.entries for link in chain.links))


def _products(link: FloatLink, move: Move) -> float:
    """Seconds for the block's corner: entry by entry where the weights are sparse, else in FLINT."""
    height, width = link.weight.shape
    if move is Move.GRAM:
        return min(3e-7 * link.entries**2 / width, height * (7e-10 * height * width + 6e-7 * (width + height)))
    steady, dense = link.middle != link.radius, isinstance(link.weight, np.ndarray)
    entries = link.entries * float(steady.mean()) if dense else int(steady[link.weight.nonzero()[1]].sum())
    if 16 * entries < height * width:
        return (height + width) * (1e-7 * entries + 1e-7 * height)
    return (height + width) * height * (7e-10 * int(steady.sum()) + 6e-7)
