"""The second-order leaf, and the norm of its Jacobian. Its error falls with the square of a cell's width."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

import numpy as np

from checker.kernel import fields
from checker.kernel.exact.integers import Index, Integers
from checker.kernel.exact.psd import Advisor
from checker.kernel.model.norms import Norm
from checker.kernel.problem import Problem
from checker.kernel.rules import zonotope
from checker.kernel.rules.case import Case, Goal, Leaf
from checker.kernel.rules.second_order.cells import WHOLE, Cells, axes, levels_of
from checker.kernel.rules.second_order.jacobian import Jacobian, jacobian
from checker.kernel.rules.second_order.layers import linearise
from checker.kernel.rules.second_order.products import rewritten

MAX_SIGNS = 8
MAX_WORK, MAX_ENDS = 1 << 30, 1 << 26  # the entries for one cell, times their bits; the tree's nodes, times the axes
BATCH = 1 << 21  # entries for the cells that are bounded at once


@dataclass(frozen=True, eq=False)
class SecondOrder(Leaf):
    """The rule `cells`. The `pairs` of squares count as products, the units `symbols` get symbols of their own, and up
    to `signs` signs are tried in turn."""

    fields = ("tree", "pairs", "symbols", "signs")
    levels: list[Index]
    pairs: Index
    symbols: Index
    signs: int

    @classmethod
    def decode(cls, node: dict[str, Any], problem: Problem) -> SecondOrder:
        fields.require(problem.has_bounds.all(), "the rule cells needs bounds on all units")
        count, units = len(axes(problem)), (problem.inputs.stop, problem.size - 1)
        tree = np.array(fields.integers(node["tree"], "the tree", None, WHOLE, count - 1), np.intp)
        pairs = [fields.integers(pair, "a pair", 2, *units) for pair in fields.sequence(node["pairs"], "the pairs")]
        symbols = np.array(fields.integers(node["symbols"], "the symbols", None, *units), np.intp)
        fields.require((np.diff(symbols) > 0).all(), "the units with symbols must be in increasing order")
        signs = fields.integer(node["signs"], "the number of signs", 0, MAX_SIGNS)
        leaf = cls(levels_of(tree), np.array(pairs, np.intp).reshape(-1, 2), symbols, signs)
        cheap = leaf.entries(problem, problem.stages[-1].width) * max(64, problem.length) <= MAX_WORK
        fields.require(cheap and len(tree) * count <= MAX_ENDS, "these cells are past the limit on work")
        return leaf

    def entries(self, problem: Problem, rows: int) -> int:
        """About how many numbers the arrays for one cell hold."""
        terms, directions = 1 + len(axes(problem)) + 2 * len(self.symbols), problem.dimension
        return (terms * directions + max(terms, directions) * rows + (rows << self.signs)) * problem.size

    def batches(self, problem: Problem, goal: Goal, cells: Cells) -> Iterator[Cells]:
        step = max(1, BATCH // self.entries(problem, len(goal.rows)))
        return (cells.take(np.s_[first : first + step]) for first in range(0, len(cells.lower), step))

    def bound(self, problem: Problem, case: Case, advisor: Advisor | None, share: slice = slice(None)) -> Fraction:
        """`share` picks some of the cells."""
        goal, region = case
        if region.empty.all() or not problem.dimension:
            return Fraction(0)
        chain, found = rewritten(problem, self.pairs), [0]
        for cells in self.batches(problem, goal, Cells.of(problem, region).divided(self.levels).take(share)):
            layers = linearise(problem, chain, region, cells, self.symbols)
            found += bounds(problem, goal, jacobian(problem, chain, goal.rows, layers), self.signs).tolist()
        return Fraction(max(found), problem.one)


def bounds(problem: Problem, goal: Goal, enclosed: Jacobian, signs: int) -> Integers:
    """Per cell, an upper bound on the goal."""
    directions, rows, count, terms = enclosed.generators.shape
    if rows > 1 and problem.question.output_norm is not Norm.INF:
        return _at_corners(problem, goal, enclosed, min(signs, len(axes(problem))))
    by_cell = (part.moved(lambda plane: np.swapaxes(plane, 1, 2)) for part in enclosed)
    centre, generators, radius = (part.reshape(directions, count * rows, *part.shape[3:]) for part in by_cell)
    if problem.question.norm is Norm.INF and not goal.fixed:
        return _on_cube(Jacobian(centre, generators, radius), signs, problem.bits).reshape(count, rows).max(1)
    owner, generators = np.repeat(np.arange(count * rows), terms), generators.reshape(directions, -1)
    return zonotope.norms(problem, goal, zonotope.Zonotope(centre.T, radius.T, generators.T, owner, owner))


def _at_corners(problem: Problem, goal: Goal, enclosed: Jacobian, shared: int) -> Integers:
    """The rows share the first symbols, and the goal is convex in those. So it is largest where they are 1 or -1."""
    centre, (directions, _, count) = enclosed.centre[None], enclosed.centre.shape
    for k in range(shared):
        centre = Integers.join([centre + enclosed.generators[..., k], centre - enclosed.generators[..., k]])
    radius = enclosed._replace(generators=enclosed.generators[..., shared:]).spread + Integers.zeros(*centre.shape)
    centre, radius = (x.moved(lambda plane: np.swapaxes(plane, 1, 3)).reshape(-1, directions) for x in (centre, radius))
    corners = zonotope.Zonotope(centre, radius, centre[:0], *np.zeros((2, 0), np.intp))
    return zonotope.norms(problem, goal, corners).reshape(-1, count).max(0)


def _on_cube(enclosed: Jacobian, signs: int, bits: int) -> Integers:
    """Of Σ_i |g_i|. Each |g_i| is at most k_i g_i + gap_i, with k_i near the slope of the chord of |.| over the range
    of g_i. For the `signs` entries with the largest gaps, k_i is instead 1 and -1 in turn, and there is no gap."""
    (centre, generators, radius), spread = enclosed, enclosed.spread
    chord = ((centre << bits) // abs(centre).maximum(spread).maximum(1)).measure()
    lower, upper = centre - spread, centre + spread
    gap = ((abs(lower) << bits) - chord * lower).maximum((abs(upper) << bits) - chord * upper)
    tried, columns = np.argsort(-gap.data, 0, kind="stable")[:signs], np.arange(centre.shape[1])
    chord, gap = chord.replaced((tried, columns), 0), gap.replaced((tried, columns), 0)

    terms = Integers.join([centre[..., None], generators], -1)
    sums = ((terms * chord[..., None]).sum(0) >> bits)[None].measure()
    for directions in tried:
        sums = Integers.join([sums + (term := terms[directions, columns]), sums - term])
    # Each |k_i| is at most 1, and rounding a term of the sum moves it by less than 1.
    steady = gap.sum(0).ceil(bits) + radius.sum(0) + terms.shape[-1]
    return (sums[..., 0] + abs(sums[..., 1:]).sum(-1)).max(0) + steady
