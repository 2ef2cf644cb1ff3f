"""What a second-order leaf chooses beside its tree: its products, its symbols, and how many signs it tries."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from certify.model.network import FloatNetwork
from checker.elaborate.floats import dense_image
from checker.errors import Rejected
from checker.kernel import Index
from checker.kernel.problem import Problem
from checker.kernel.rules.second_order.cells import WHOLE, axes
from checker.kernel.rules.second_order.leaf import SecondOrder
from checker.kernel.rules.second_order.products import MAX_ENTRIES, SQUARE, rewritten

LINE_ENTRIES = 60  # a smooth unit's lines take as long as so many of the leaf's entries
ENTRY_SECONDS = 1.2e-8


class Choices(NamedTuple):
    pairs: Index
    symbols: Index
    signs: int

    @staticmethod
    def plain(problem: Problem) -> Choices:
        """With every product, and no unit's own symbol."""
        return Choices(_pairs(problem), np.zeros(0, np.intp), min(problem.dimension, 4))

    def node(self, tree: list[int]) -> dict[str, Any]:
        lists = {"tree": tree, "pairs": self.pairs.tolist(), "symbols": self.symbols.tolist()}
        return {"rule": "cells", **lists, "signs": self.signs}

    def leaf(self, problem: Problem) -> SecondOrder:
        return SecondOrder.decode(self.node([WHOLE]), problem)

    def seconds(self, problem: Problem, rows: int) -> float:
        """For one cell of a large batch. Infinite if the kernel would refuse."""
        try:
            entries = self.leaf(problem).entries(problem, rows)
        except Rejected:
            return np.inf
        curved = sum(len(at) for stage in problem.stages for kind, at in stage.smooth.items() if kind != SQUARE)
        products = FloatNetwork.of(problem).entries / problem.size  # for each entry
        return ENTRY_SECONDS * (entries * (1 + products / 200) + LINE_ENTRIES * curved)

    def improved(self, problem: Problem, rows: int, slack: Callable[[Choices], float]) -> Choices:
        """Give one layer after another its symbols, and try more signs, wherever that gains more than its time would.

        `slack` measures by how much some cells' bounds are too large. A tree's slack falls as a power of its size.
        """
        power = min(1.0, 2.5 / len(axes(problem)))

        def merit(choices: Choices) -> float:
            seconds = choices.seconds(problem, rows)
            return slack(choices) * seconds**power if seconds < np.inf else np.inf

        best, least = self, merit(self)
        changes = [(units, 0) for units in _worth_symbols(problem)] + [(self.symbols, 1)] * 3
        for units, more in changes:
            other = best._replace(symbols=np.union1d(best.symbols, units), signs=best.signs + more)
            if (found := merit(other)) < 0.97 * least:
                best, least = other, found
        return best


def _pairs(problem: Problem) -> Index:
    """Squares of one layer whose columns in the next are opposite."""
    found = []
    for stage, following in zip(problem.stages, problem.stages[1:], strict=False):
        if SQUARE in stage.groups and following.width * stage.width <= MAX_ENTRIES:
            columns, waiting = dense_image(following.weight).T, defaultdict[bytes, list[int]](list)
            for unit in (j for j in stage.groups[SQUARE].tolist() if columns[j].any()):
                if opposite := waiting[(0.0 - columns[unit]).tobytes()]:
                    found.append([stage.units.start + opposite.pop(0), stage.units.start + unit])
                else:
                    waiting[(0.0 + columns[unit]).tobytes()].append(unit)  # adding 0 turns -0 into 0
    pairs = np.array(found, np.intp).reshape(-1, 2)
    try:
        rewritten(problem, pairs)
    except Rejected:  # they are too many, or opposite only in floating point
        return pairs[:0]
    return pairs


def _worth_symbols(problem: Problem) -> list[Index]:
    """Per layer, the nonlinear units that the outputs depend on. The last such layer's symbols would meet no slope."""
    found, used = [], np.ones(problem.stages[-1].width, bool)
    for stage, layer in zip(problem.stages[::-1], FloatNetwork.of(problem).layers[::-1], strict=True):
        bent = np.concatenate([np.flatnonzero(stage.relu), *stage.smooth.values()])
        found.append(stage.units.start + bent[used[bent]])
        used = abs(layer.weight).T @ used.astype(float) > 0
    return [units for units in found if len(units)][:0:-1]
