"""The approach of a proof: cells of a box whose tubes reach the ellipsoid, the largest and most promising first."""

from __future__ import annotations

from concurrent.futures import wait
from dataclasses import replace
from fractions import Fraction
from typing import Any

import numpy as np

from certify.runtime import clock
from certify.runtime.budget import Budget
from certify.runtime.executors import Processes, stopping
from certify.search.loops.cells import DEEPEST, Cell, Progress, Tree, Trial, merged, rest
from certify.search.loops.core import CoreSearch
from certify.search.loops.simulation import ends_of, points_in
from certify.search.loops.trials import arithmetic_for, floats, with_substeps
from checker.kernel import Array, FiniteBox, LoopClaim, Mask
from checker.kernel.loops.arithmetic import reach
from checker.kernel.loops.claim import MAX_STEPS
from checker.kernel.loops.theorem import MAX_CELLS
from checker.kernel.loops.tubes import Tubes
from checker.kernel.rules.forms import Form

SAMPLES = 4096
CROWD = 48  # cells in hand, from which further processes pay


class Approach:
    """Simulations start from a sample of the box. Those that reach the ellipsoid safely are `good`."""

    def __init__(self, search: CoreSearch, claim: LoopClaim, box: FiniteBox, thorough: bool, budget: Budget) -> None:
        network, simulator, centre = search.network, search.simulator, search.centre
        self.claim, self.box, weighting, (lower, upper) = claim, box, np.array(claim.weighting, float), ends_of(box)

        def inside(states: Array, _: Any = None) -> Mask:
            return np.linalg.norm((states - centre) @ weighting.T, axis=1) <= 1

        self.starts = starts = points_in(lower, upper, count=SAMPLES if thorough else SAMPLES // 8)
        horizon = min(4 * search.survey.periods + 100, MAX_STEPS)
        self.runs = runs = simulator.run(starts, horizon, budget.within(budget.left() / 5), True, inside)
        self.good, self.in_core = runs.arrived, inside(starts)
        self.bad = runs.escaped | (~self.good & (runs.periods == horizon))  # the others were cut short
        slowest = np.argsort(-runs.periods * self.good, kind="stable")[: max(1, min(4, self.good.sum()))]
        periods = min(int(2 * runs.periods[slowest[0]] + 2 * claim.stride + 20), MAX_STEPS)

        probes = np.concatenate([starts[slowest], starts[self.good][-12:]])
        chosen = arithmetic_for(network, claim, simulator.loop.turn(probes), search.decay / 10)
        self.arithmetic = with_substeps(network, claim, chosen, probes, budget.within(budget.left() / 5))
        tubes = Tubes(network, claim, self.arithmetic)
        widest = 2 * np.maximum(search.survey.scale, upper - lower) + abs(np.linalg.inv(weighting)).sum(1)

        def judge(states: Form, ages: Array) -> tuple[Mask, Mask]:
            return tubes.in_ellipsoid(states), (ages >= periods) | (floats(tubes, reach(states)) > widest).any(1)

        tree = Tree(tubes.outward([box]), _influence(search, probes, min(periods // 2, 200)))
        places = tree.places((starts - lower) / np.where(lower < upper, upper - lower, 1))
        self._places, self._order = np.sort(places), np.argsort(places)
        self._good, self._bad = (np.append(0, marked[self._order].cumsum()) for marked in (self.good, self.bad))
        self.trial, self.progress = Trial(tubes, tree, tubes.from_cells, judge, self._promise), Progress([Cell()])

    def _samples(self, cell: Cell) -> tuple[int, int]:
        first, last = self._places.searchsorted([cell.place + k << DEEPEST - cell.depth for k in (0, 1)]).tolist()
        return first, last

    def _promise(self, cell: Cell) -> float:
        first, last = self._samples(cell)
        good, bad = self._good[last] - self._good[first], self._bad[last] - self._bad[first]
        return float(good / (good + bad)) if bad else 1.0

    def attracted(self) -> float:
        """The share of the good samples that is proved."""
        covered = self.in_core.copy()
        for cell in self.progress.proved:
            covered[self._order[slice(*self._samples(cell))]] = True
        return float(covered[self.good].mean()) if self.good.any() else 0.0

    def grow(self, budget: Budget, enough: float) -> None:
        """Until no cell is left, or so much is `attracted`, or the time that is left is needed for the check."""
        progress, processes, began = self.progress, Processes(), clock.now()
        size, pool = processes.slots(), None
        try:
            while progress.waiting and len(progress.proved) < MAX_CELLS // 4 and self.attracted() < enough:
                spent = clock.now() - began
                check = spent * sum(progress.proved.values()) / max(progress.work, 1)
                if (left := budget.left() - 1.2 * check) < min(0.2, budget.left() / 2) or budget.expired():
                    break
                budget.report(f"following tubes: {len(progress.proved)} cells proved, {len(progress.waiting)} open")
                cells, progress.waiting = sorted(progress.waiting, key=self.trial.order), []
                seconds, within = min(max(1, spent / 3), left / 3), budget.within(0.7 * left)
                if size == 1 or len(cells) < CROWD // 2:
                    stop = clock.now() + seconds
                    crowd = np.inf if size == 1 else CROWD
                    progress.add(self.trial.run(cells, within, lambda n: n < crowd and clock.now() < stop))  # noqa: B023
                    continue
                pool = pool or processes.pool(self.trial, size)
                futures = [pool.submit(_share, cells[k::size], seconds, within.left()) for k in range(size)]
                while wait(futures, 0.1).not_done:
                    if budget.interrupt.is_set():
                        pool.stop()
                for future in futures:
                    progress.add(future.result())
        finally:
            if pool is not None:
                pool.close()

    def proved(self) -> tuple[LoopClaim, dict[str, Any], tuple[FiniteBox, ...], Fraction]:
        """The claim, its approach, the boxes that are left open, and the share of the volume that is not."""
        leaves, tree = self.progress.proved, self.trial.tree
        roots = merged(leaves)
        claim = replace(self.claim, start=self._exact(roots), steps=max(leaves.values(), default=0))
        share = sum((Fraction(1, 2**cell.depth) for cell in roots), Fraction(0))
        return (
            claim,
            {"arithmetic": self.arithmetic, "tree": tree.listed(roots, leaves)},
            self._exact(rest(roots)),
            share,
        )

    def _exact(self, cells: list[Cell]) -> tuple[FiniteBox, ...]:
        """Cut to the box. Rounded outward, they are the same cells again."""
        one, boxes = 1 << self.trial.tubes.bits, self.trial.tree.boxes(cells)
        return tuple(
            tuple(
                (max(Fraction(a, one), low), min(Fraction(b, one), high))
                for a, b, (low, high) in zip(*ends, self.box, strict=True)
            )
            for ends in zip(boxes.lower.tolist(), boxes.upper.tolist(), strict=True)
        )


def _share(trial: Trial, cells: list[Cell], seconds: float, limit: float) -> Progress:
    now = clock.now()
    return trial.run(cells, Budget(now + limit, interrupt=stopping()), lambda _: clock.now() < now + seconds)


def _influence(search: CoreSearch, starts: Array, periods: int) -> Array:
    """Per state, how much a change of its start moves what the controller sees and the states, over time."""
    loop, scale, (count, n) = search.simulator.loop, search.survey.scale, starts.shape
    states = (starts + 1e-4 * scale * np.eye(n + 1, n, -1)[:, None]).reshape(-1, n)
    totals = np.zeros((2, n, count))
    with np.errstate(all="ignore"):
        for _ in range(periods):
            for total, seen in zip(
                totals, (loop.network.layers[0].linear(loop.observed(states)), states / scale), strict=True
            ):
                seen = seen.reshape(n + 1, count, -1)
                total += np.nan_to_num(((seen[1:] - seen[0]) ** 2).sum(2), posinf=0)
            states = loop.step(states)
    sizes = np.median(np.sqrt(totals), 2)
    return (sizes[0] / max(sizes[0].max(), 1e-300) + 0.2 * sizes[1] / max(sizes[1].max(), 1e-300) + 1e-9) / scale
