"""How to cross each link of a chain, what that will cost, and the tightest plan that fits."""

from __future__ import annotations

import math
import operator
from collections.abc import Iterable, Iterator
from enum import Enum
from itertools import groupby
from typing import NamedTuple

import numpy as np

from certify.bounds.ellipsoid.chain import Chain, FloatLink
from certify.bounds.ellipsoid.tori import FloatGrid
from certify.runtime import costs
from certify.runtime.costs import Cost
from certify.runtime.memory import fits
from checker.errors import Rejected
from checker.kernel.exact.circulants import PLACES, Torus
from checker.kernel.rules.ellipsoid import MAX_ORDER

LIMITS = (5000, 4200, 3300, 2500, 1700, 1100, 600, 300, 128)  # on a block's order
FINENESS = (32, 16, 8, 6, 4, 3, 2)  # a spectral step loses up to 1 / cos(π / (2 · fineness)) along each axis
DIAGONAL_LOSS = 0.4  # about the logarithm of the factor that a diagonal form loses at one layer
MAX_PERIODIC_ENTRIES, MAX_PERIODIC_CELLS = 1 << 23, 1 << 12
ALWAYS_SECONDS, ALWAYS_MEGABYTES = 1.5, 500  # a plan below these is taken however little is left


class Move(Enum):
    """How a link is crossed."""

    BLOCK = "dense form to dense form, with a multiplier for each unstable slope"
    GRAM = "diagonal form to dense form"
    SPARSE = "diagonal form to diagonal form, by Schur's test"
    PERIODIC = "periodic or diagonal form to periodic form, with a multiplier for each unstable channel"
    SPECTRAL = "diagonal form to diagonal form, by a stencil's norm"


class Plan(NamedTuple):
    """A move for each link, and a torus for each that goes by frequencies. The others have an empty one."""

    moves: tuple[Move, ...]
    tori: tuple[Torus, ...]

    def joins(self, k: int) -> bool:
        """Whether link k takes the form as the link before leaves it, and not a diagonal one."""
        return self.moves[k] is Move.BLOCK or (k > 0 and self.moves[k] is self.moves[k - 1] is Move.PERIODIC)


def by_units(chain: Chain, limit: float, blocks: bool = True) -> Plan:
    """The tightest moves without frequencies whose matrices have at most this order."""
    moves, dense = [], False
    for link in chain.links:
        order = len(link.live)
        if dense and blocks and order + len(link.unstable) <= limit:
            moves.append(Move.BLOCK)
        else:
            dense = order <= limit and not link.monomial
            moves.append(Move.GRAM if dense else Move.SPARSE)
    return Plan(tuple(moves), ((),) * len(moves))


def by_frequencies(chain: Chain, patience: float, blocks: bool = True) -> Plan:
    """For each link, the move that loses least, if so many seconds of checking count as a loss by a factor of e."""
    moves: list[Move] = []
    tori: list[Torus] = []
    for k, link in enumerate(chain.links):
        before = moves[-1] if moves else Move.SPARSE
        choices = _choices(link, before, chain.links[k - 1], blocks, bool(chain.comparators[k]))
        _, move, torus = min(choices, key=lambda c: c[0] * patience + _move_cost(link, c[1], c[2], False).check_seconds)
        moves.append(move)
        tori.append(torus)
    for move, run in [(move, list(run)) for move, run in groupby(range(len(moves)), moves.__getitem__)]:
        if move is Move.PERIODIC and len(run) == 1 and moves[run[0] + 1 : run[0] + 2] not in ([], [Move.BLOCK]):
            moves[run[0]] = Move.SPECTRAL  # between two diagonal forms, that loses no more and costs less
        elif move is Move.PERIODIC:  # one torus, which the later links cut into ever larger cells
            grids = {k: chain.links[k].stencil for k in run}
            whole = np.array(grids[max(grids)].pitch)
            ratios = {k: (whole // grid.pitch).astype(int) for k, grid in grids.items()}
            sides = np.max([-(-np.array(tori[k]) // ratio) for k, ratio in ratios.items()], 0)
            for k, ratio in ratios.items():
                tori[k] = tuple((sides * ratio).tolist())
    return Plan(tuple(moves), tuple(tori))


def _choices(
    link: FloatLink, before: Move, previous: FloatLink, blocks: bool, sorts: bool
) -> Iterator[tuple[float, Move, Torus]]:
    """The moves that can follow `before`, each with a guess at the logarithm of the factor that it loses."""
    diagonal = before in (Move.SPARSE, Move.SPECTRAL)
    if diagonal and link.monomial:
        yield 0.0, Move.SPARSE, ()
        return
    terms = link.entries / max(link.operator.shape)
    yield DIAGONAL_LOSS + 0.01 + math.log(max(terms, 1)) / 2, Move.SPARSE, ()
    if (len(link.live) > LIMITS[-1] or before is Move.PERIODIC) and (grid := link.grid):
        least, old = tuple(grid.exact.least_torus.tolist()), previous.stencil if before is Move.PERIODIC else grid
        nested = len(old.pitch) == len(least) and not any(map(operator.mod, grid.pitch, old.pitch))
        if grid.circular or old.circular:  # around circular padding, the torus is the image itself
            least = tuple((grid.exact.before if grid.circular else grid.exact.after).extent.tolist())
        if blocks and nested and _small(grid, least):
            yield 0.0, Move.PERIODIC, least
        for torus in () if link.monomial or grid.circular else dict.fromkeys(map(grid.spectral_torus, FINENESS)):
            yield DIAGONAL_LOSS - math.log(grid.exact._replace(torus=torus).coverage / 2**PLACES), Move.SPECTRAL, torus
        return
    widest = MAX_ORDER if sorts else LIMITS[0]  # a diagonal form forgets that the ReLUs compare the other units
    if blocks and not diagonal and len(link.live) + len(link.unstable) <= LIMITS[0] and link.shape[1] <= widest:
        yield 0.0, Move.BLOCK, ()
    if len(link.live) <= LIMITS[0] and not link.monomial:
        yield DIAGONAL_LOSS * (not diagonal), Move.GRAM, ()


def _small(grid: FloatGrid, torus: Torus) -> bool:
    size = math.prod(torus)
    return size <= MAX_PERIODIC_CELLS and size * sum(grid.taps.shape[1:]) ** 2 <= MAX_PERIODIC_ENTRIES


def affordable(chain: Chain, seconds: float, passes: int = 1, blocks: bool = True) -> Plan:
    """The tightest plan without frequencies that leaves time for its check after that many passes, or the cheapest."""
    plans = (by_units(chain, limit, blocks) for limit in LIMITS)
    return _first_to_fit(chain, plans, seconds, passes) or by_units(chain, -1)


def affordable_by_frequencies(chain: Chain, seconds: float, passes: int = 1, blocks: bool = True) -> Plan | None:
    """The same with frequencies, if they fit anywhere."""
    setup = sum(costs.stencil_seconds(link.coefficients, sum(link.shape)) for link in chain.links if link.among_images)
    if not setup or 3 * setup > max(seconds, ALWAYS_SECONDS):
        return None
    plans = (by_frequencies(chain, 2 ** (10 - k / 2), blocks) for k in range(36))
    return _first_to_fit(chain, (plan for plan in plans if any(plan.tori)), seconds - setup, passes)


def _first_to_fit(chain: Chain, plans: Iterable[Plan], seconds: float, passes: int) -> Plan | None:
    for plan in dict.fromkeys(plans):
        cost = cost_of(chain, plan)
        if not all(_wraps_rightly(chain, plan, k) for k, torus in enumerate(plan.tori) if torus):
            continue
        if passes * cost.seconds + cost.check_seconds <= max(seconds, ALWAYS_SECONDS) and (
            cost.megabytes <= ALWAYS_MEGABYTES or fits(cost.megabytes)
        ):
            return plan
    return None


def _wraps_rightly(chain: Chain, plan: Plan, k: int) -> bool:
    """What the kernel asks of a step on a torus that is smaller than a layer, or that its stencil wraps around."""
    link, torus = chain.links[k], plan.tori[k]
    grid = link.stencil.exact
    if plan.moves[k] is Move.SPECTRAL:
        return not grid.before.circular
    passed_on = link.exact and k + 1 < len(chain.links) and plan.joins(k + 1)
    return bool(
        ((grid.least_torus <= torus).all() or not grid.padded.any())
        and (not grid.before.circular or (grid.before.extent == torus).all())
        and ((grid.after.extent <= torus).all() or passed_on)
        and ((grid.before.extent <= torus).all() or (plan.joins(k) and not len(link.unstable_channels)))
    )


def cost_of(chain: Chain, plan: Plan) -> Cost:
    """The cost of the closed-form proof. Any other with the same plan takes about as long to find and to check."""
    links, moves = [], []
    for k, (link, move, torus) in enumerate(zip(chain.links, *plan, strict=True)):
        links.append(costs.link_cost(link.coefficients, link.entries, sum(link.shape), move is Move.SPARSE))
        moves.append(_move_cost(link, move, torus, k + 1 < len(chain.links) and not plan.joins(k + 1)))
    seconds, check, _ = map(sum, zip(*links, *moves, strict=True))
    return Cost(seconds, check, sum(c.megabytes for c in links) + max(c.megabytes for c in moves))


def _move_cost(link: FloatLink, move: Move, torus: Torus, diagonalised: bool) -> Cost:
    if move is Move.SPARSE:
        return Cost(0, 0, 0)
    if torus:
        grid, (taps, height, width) = link.stencil.exact._replace(torus=torus), link.stencil.taps.shape
        sizes = math.prod(torus), taps, height, width
        try:
            grid.require_affordable(move is Move.PERIODIC)
        except Rejected:
            return Cost(math.inf, math.inf, 0)
        if move is Move.PERIODIC:
            cost = costs.periodic_cost(*sizes, len(link.unstable_channels), diagonalised)
        else:
            cost = costs.spectral_cost(*sizes)
        return cost._replace(
            check_seconds=cost.check_seconds + costs.stencil_seconds(link.coefficients, sum(link.shape))
        )
    (height, width), unstable = link.operator.shape, len(link.unstable) if move is Move.BLOCK else 0
    area = max((len(link.live) + unstable) ** 2, width**2 // 3 * (move is Move.BLOCK and width > LIMITS[0]))
    cost = costs.block_cost(height, width, unstable, area, diagonalised)
    if move is Move.GRAM:
        corner = costs.gram_seconds(height, width, link.entries)
    else:  # only the units whose least slope is not 0 count
        steady = link.middle != link.radius
        corner = costs.congruence_seconds(height, width, int(steady.sum()), float(link.column_entries[steady].sum()))
    unrolling = costs.unrolling_cost(link.entries - min(link.entries, link.coefficients))
    return Cost(*np.add(cost._replace(check_seconds=cost.check_seconds + corner), unrolling).tolist())
