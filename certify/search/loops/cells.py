"""A tree of cells, grown by trial: follow a cell's tube, and halve the cell if that fails.

Tubes of all ages advance together, and the halves of a failed cell join them at once.
"""

from __future__ import annotations

import heapq
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from certify.runtime.budget import Budget
from certify.search.loops.trials import advance
from checker.kernel import Array, Integers, Mask
from checker.kernel.loops.tubes import Tubes
from checker.kernel.rules.forms import Form
from checker.kernel.rules.second_order.cells import WHOLE, Cells

DEEPEST = 60


class Cell(NamedTuple):
    """Reached from the root by so many halvings. The binary digits of `place` are the sides that were taken."""

    depth: int = 0
    place: int = 0

    def halves(self) -> tuple[Cell, Cell]:
        return Cell(self.depth + 1, 2 * self.place), Cell(self.depth + 1, 2 * self.place + 1)


@dataclass
class Progress:
    """`proved` has the periods that each cell needed, and `work` counts the periods of all tubes."""

    waiting: list[Cell]
    proved: dict[Cell, int] = field(default_factory=dict)
    losses: Counter[str] = field(default_factory=Counter)
    work: int = 0

    def add(self, other: Progress) -> None:
        self.waiting += other.waiting
        self.proved |= other.proved
        self.losses += other.losses
        self.work += other.work


class Tree:
    """All cells of one depth are halved along the same axis: that on which they are widest, times its `weights`."""

    def __init__(self, root: Cells, weights: Array) -> None:
        self.root, self.axes = root, list[int]()
        sizes = (root.upper - root.lower).tolist()[0]
        while max(sizes) > 1 and len(self.axes) < DEEPEST:
            self.axes.append(
                int(np.argmax([size * weight if size > 1 else -1 for size, weight in zip(sizes, weights, strict=True)]))
            )
            sizes[self.axes[-1]] //= 2

    def boxes(self, cells: Iterable[Cell]) -> Cells:
        """As the kernel halves them."""
        found = []
        for depth, place in cells:
            ends = [end.tolist()[0] for end in self.root]
            for level, axis in enumerate(self.axes[:depth]):
                ends[1 - (place >> depth - 1 - level & 1)][axis] = (ends[0][axis] + ends[1][axis]) >> 1
            found.append(ends)
        return Cells(
            *(Integers.of([box[side] for box in found]).reshape(-1, self.root.lower.shape[1]) for side in (0, 1))
        )

    def places(self, shares: Array) -> Array:
        """Of the cells of the depth DEEPEST that hold points, given as shares of the root's sides."""
        places, shares = np.zeros(len(shares), np.int64), shares.copy()
        for axis in self.axes:
            upper = shares[:, axis] >= 0.5
            places, shares[:, axis] = 2 * places + upper, 2 * shares[:, axis] - upper
        return places << DEEPEST - len(self.axes)

    def listed(self, roots: list[Cell], leaves: Iterable[Cell]) -> list[int]:
        """The subtrees, as a proof lists them."""
        listed, level, whole = list[int](), roots, set(leaves)
        while level:
            listed += [WHOLE if cell in whole else self.axes[cell.depth] for cell in level]
            level = [half for cell in level if cell not in whole for half in cell.halves()]
        return listed


def merged(cells: Iterable[Cell]) -> list[Cell]:
    """The largest cells that these fill."""
    found = set(cells)
    for depth in range(max((cell.depth for cell in found), default=0), 0, -1):
        for place in [cell.place >> 1 for cell in found if cell.depth == depth and cell.place & 1]:
            if found.issuperset(halves := Cell(depth - 1, place).halves()):
                found.difference_update(halves)
                found.add(Cell(depth - 1, place))
    return sorted(found)


def rest(cells: Iterable[Cell]) -> list[Cell]:
    """The largest cells that fill what these leave of the root."""
    given = set(cells)
    above = {Cell(depth - up, place >> up) for depth, place in given for up in range(1, depth + 1)}
    return sorted({Cell(), *(half for cell in above for half in cell.halves())} - above - given)


class Trial(NamedTuple):
    """`begin` gives the tubes of cells. From tubes and their ages, `judge` tells which are proved and which hopeless.

    `promise` is the share of a cell that simulations expect to succeed. A cell is tried only if that is 1.
    """

    tubes: Tubes
    tree: Tree
    begin: Callable[[Cells], Form]
    judge: Callable[[Form, Array], tuple[Mask, Mask]]
    promise: Callable[[Cell], float] = lambda _: 1.0

    def order(self, cell: Cell) -> tuple[float, Cell]:
        return -self.promise(cell) / 2**cell.depth, cell

    def run(self, cells: list[Cell], budget: Budget, admits: Callable[[int], bool]) -> Progress:
        """Further cells start as long as `admits(the number of cells in hand)`. The budget ends all tubes."""
        progress, queue = Progress([]), sorted(map(self.order, cells))
        running, ages, states = list[Cell](), np.zeros(0, int), self.begin(self.tree.boxes(cells[:1])).rows(np.s_[:0])

        def halve(cell: Cell) -> None:
            for half in cell.halves() if cell.depth < len(self.tree.axes) else ():
                if self.promise(half):
                    heapq.heappush(queue, self.order(half))

        def keep(kept: Mask, failed: Mask) -> None:
            nonlocal running, ages
            for k in np.flatnonzero(failed).tolist():
                halve(running[k])
            running, ages = [running[k] for k in np.flatnonzero(kept).tolist()], ages[kept]

        while not budget.expired():
            fresh: list[Cell] = []
            if admits(len(queue) + len(running)):
                while queue and len(running) + len(fresh) < self.tubes.batch:
                    _, cell = heapq.heappop(queue)
                    fresh.append(cell) if self.promise(cell) == 1 else halve(cell)
            if fresh:
                new = self.begin(self.tree.boxes(fresh))
                states = Form(Integers.join([states.terms, new.terms], 1), Integers.join([states.radius, new.radius]))
                running, ages = running + fresh, np.concatenate([ages, np.zeros(len(fresh), int)])
            if not running:
                break
            proved, hopeless = self.judge(states, ages)
            progress.proved |= {running[k]: int(ages[k]) for k in np.flatnonzero(proved).tolist()}
            progress.losses["a tube grows too wide, or takes too long"] += int((hopeless & ~proved).sum())
            keep(going := ~(proved | hopeless), hopeless & ~proved)
            progress.work += len(running)
            kept, states, _ = advance(self.tubes, states.rows(going), False, progress.losses)
            keep(kept, ~kept)
            ages = ages + 1
        progress.waiting = running + [cell for _, cell in queue]
        return progress
