"""The one way to a proved claim about a closed loop. A proof has two halves, each a tree of cells:

approach   each cell of the start boxes reaches the ellipsoid
core       each cell of a cube around the ellipsoid returns into it after a stride, and then settles
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple, final

import numpy as np

from checker.kernel import fields
from checker.kernel.batches import SHARES, Runner
from checker.kernel.exact.rationals import floor
from checker.kernel.loops.claim import LoopClaim
from checker.kernel.loops.tubes import Tubes
from checker.kernel.model.network import Network
from checker.kernel.rules.forms import Form
from checker.kernel.rules.second_order.cells import WHOLE, Cells, levels_of
from checker.kernel.theorem import Sealed

MAX_CELLS = 1 << 20


@final
@dataclass(frozen=True, init=False)
class LoopTheorem(Sealed, LoopClaim):
    """A claim about a closed loop that is proved. Only `verify_loop` makes one."""


class Half(NamedTuple):
    tubes: Tubes
    cells: Cells

    @staticmethod
    def decode(network: Network, claim: LoopClaim, proof: Any, name: str) -> Half:
        half = fields.record(
            fields.record(proof, "the proof", ("approach", "core"))[name], name, ("arithmetic", "tree")
        )
        tubes = Tubes(network, claim, half["arithmetic"])
        tree = np.array(fields.integers(half["tree"], "a tree", None, WHOLE, claim.plant.states - 1), np.intp)
        fields.require(len(tree) <= MAX_CELLS, f"a tree may have {MAX_CELLS} cells")
        roots = tubes.cube if name == "core" else tubes.outward(claim.start)
        levels = levels_of(tree, len(roots.lower))
        return Half(tubes, roots.divided(levels) if levels else roots)

    def batches(self) -> list[Cells]:
        count = len(self.cells.lower)
        parts = -(-count // self.tubes.batch) if count > self.tubes.batch else min(count // SHARES + 1, count, 2)
        return [self.cells.take(np.s_[k * count // parts : (k + 1) * count // parts]) for k in range(parts)]


def verify_loop(
    network: Network, claim: LoopClaim, proof: Any, runner: Runner = lambda task, count: map(task, range(count))
) -> LoopTheorem:
    """Return the claim if it is proved, or raise Rejected."""
    claim.validate(network)
    approach, core = (Half.decode(network, claim, proof, name) for name in ("approach", "core"))
    work = [(half, cells) for half in (core, approach) for cells in half.batches()]

    def task(k: int) -> int:
        half, cells = work[k]
        for _ in (settling if half is core else approaching)(half.tubes, claim, cells):
            pass
        return k

    fields.require(sorted(runner(task, len(work))) == [*range(len(work))], "a batch of cells was not checked")
    theorem = object.__new__(LoopTheorem)
    vars(theorem).update(vars(claim))
    return theorem


def approaching(tubes: Tubes, claim: LoopClaim, cells: Cells) -> Iterator[Form]:
    """Check cells of the start boxes. For each period, yield the tubes that are still on their way."""
    states = tubes.from_cells(cells)
    for period in range(claim.steps + 1):
        yield states
        if not (away := ~tubes.in_ellipsoid(states)).any():
            return
        fields.require(period < claim.steps, "a tube does not reach the ellipsoid in the claimed number of steps")
        states, _ = tubes.step(states.rows(away))


def settling(tubes: Tubes, claim: LoopClaim, cells: Cells) -> Iterator[Form]:
    """Check cells of the cube, and yield their tubes in each period."""
    count, paired = len(cells.lower), claim.rate is not None
    near = tubes.inward([(c - far, c + far) for c, far in zip(claim.centre, claim.ultimate, strict=True)])
    states = tubes.from_cube(cells, paired)
    for period in range(claim.settling + claim.stride):
        yield states.rows(np.s_[:count])
        states, hull = tubes.step(states, paired)
        settled = period < claim.settling or near.holds(hull).all()
        fields.require(settled, "a tube exceeds the ultimate bound after the claimed settling time")
        if period + 1 == claim.stride:
            if claim.rate is not None:
                contracts = (tubes.norms(states.rows(np.s_[count:])) <= floor(claim.rate, tubes.bits)).all()
                fields.require(contracts, "the rate is not proved")
            states, paired = states.rows(np.s_[:count]), False
            fields.require(tubes.in_ellipsoid(states).all(), "a tube does not return to the ellipsoid after a stride")
