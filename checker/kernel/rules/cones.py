"""An unbounded domain, as a box and the cones over its faces. proofs/cones.md has the argument.

The second-order leaf bounds the box. Each point outside it is u + t r with t >= 0, for a *base* u on a face and
the *rate* r that leads away from the centre. Every unit's value has that form too, so intervals on both parts bound its
slope on a whole cone.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Any

import numpy as np
from flint import ctx

from checker.kernel import fields
from checker.kernel.exact.integers import Index, Integers, Mask
from checker.kernel.exact.psd import Advisor
from checker.kernel.exact.rationals import ceil, floor
from checker.kernel.model import curves
from checker.kernel.model.activations import RELU, Activation, Smooth, WideTailed
from checker.kernel.model.domains import Domain
from checker.kernel.model.graphs import Range
from checker.kernel.problem import Problem
from checker.kernel.rules import zonotope
from checker.kernel.rules.case import Case, Goal, Regions
from checker.kernel.rules.crown import root
from checker.kernel.rules.intervals import Outputs, activate, interval
from checker.kernel.rules.second_order.cells import WHOLE, Cells, axes, levels_of
from checker.kernel.rules.second_order.leaf import BATCH, MAX_ENDS, SecondOrder

MAX_INPUTS, MAX_EXPONENT = 64, 256
SATURATING = {"tanh": -1, "sigmoid": 0, "softsign": -1, "erf": -1}  # each rises from this value to 1


def objection(problem: Problem) -> str:
    """Why the problem has no cones, or nothing."""
    for kind in (kind for stage in problem.stages for kind in stage.smooth):
        if not _limits(kind):
            return f"cones need slopes with limits, which {kind} lacks"
    return "" if problem.inputs.stop <= MAX_INPUTS else f"cones may have {MAX_INPUTS} inputs"


class Box:
    """The `inner` problem has each infinite end replaced by one that lies 2^sizes[i] from the other end, or from 0.

    `open` has a row for the lower ends and one for the upper ends, and marks those beyond which the network can change.
    """

    def __init__(self, problem: Problem, sizes: Any) -> None:
        fields.require(not (reason := objection(problem)), reason)
        inputs, box = problem.inputs.stop, []
        exponents = fields.integers(sizes, "the sizes of the box", inputs, -MAX_EXPONENT, MAX_EXPONENT)
        for (lower, upper), exponent in zip(hull := problem.question.domain.hull(inputs), exponents, strict=True):
            size = Fraction(2) ** exponent
            box.append(
                ((upper or 0) - size if lower is None else lower, (lower or 0) + size if upper is None else upper)
            )
        self.inner = problem.on(Domain(tuple(box)), problem.ranges)
        self.inner.stages = [
            replace(stage, groups={_far(kind): units for kind, units in stage.groups.items()})
            for stage in self.inner.stages
        ]
        read = [problem.stages[0].weight.nonzeros(np.arange(inputs) == i).any() for i in range(inputs)]
        self.open: Mask = np.array([[end is None for end in ends] for ends in hull]).T & read

    def cones(self, goal: Goal, cells: Cells) -> Iterator[tuple[Index, Regions, Integers]]:
        """One for each side of a cell that lies at an open end. In batches: their cells, their slopes, their bounds."""
        inner, ends, every = self.inner, self.inner.ends, Integers.zeros(len(cells.lower), 1)
        lower, upper = ((ends[k] + every).replaced(np.s_[:, axes(inner)], cells[k]) for k in (0, 1))
        sides = np.argwhere(np.stack([lower <= ends[0], upper >= ends[1]], 1) & self.open)
        centre = ends[0] * ~self.open[0] + ends[1] * ~self.open[1]
        step = max(1, BATCH // (len(goal.rows) * inner.size**2))
        for first in range(0, len(sides), step):
            owner, high, unit = sides[first : first + step].T
            at, level = (np.arange(len(owner)), unit), Integers.where(high == 1, ends[1][unit], ends[0][unit])
            face = Range(lower[owner].replaced(at, level), upper[owner].replaced(at, level))
            found = _swept(inner, face, Range(*((end - centre) * self.open.any(0) for end in face)))
            yield owner, found, zonotope.bounds(inner, goal, found, zonotope.gradients(inner, goal, found, True))


def _far(kind: Activation) -> Activation:
    return WideTailed(kind.name, kind.parameters) if isinstance(kind, Smooth) else kind


def _swept(problem: Problem, bases: Range, rates: Range) -> Regions:
    """The slopes hold at each base + t · rate with t >= 0. The bounds on z hold only for its base."""
    bits, done = problem.bits, [Regions(*bases, *bases)]  # the inputs' slopes are never read
    for stage, affine in zip(problem.stages, problem.rounded(bits)[:-1], strict=True):
        z, before = Range(*interval(affine, _passed(problem, bases), bits)), _passed(problem, rates)
        linear = affine._replace(bias=affine.bias * 0)
        rates = Range(*(end * before.size.nonzero[:, None] for end in interval(linear, before, bits)))
        parts = [*z, *rates, *[Integers.zeros(*z.lower.shape) + problem.one] * 2]  # those of the identity
        for activation, units in stage.relaxed.items():
            found = _activated(problem, activation, *(Range(*(end[:, units] for end in both)) for both in (z, rates)))
            parts = [part.replaced(np.s_[:, units], new) for part, new in zip(parts, found, strict=True)]
        bases, rates = Range(*parts[:2]), Range(*parts[2:4])
        done.append(Regions(*z, *parts[4:]))
    return Regions(*(part.measure() for part in Regions.join(done, 1)))


def _passed(problem: Problem, values: Range) -> Outputs:
    return activate(problem, {}, Regions(*values, *values))[1]


def _activated(problem: Problem, activation: Activation, z: Range, rates: Range) -> tuple[Integers, ...]:
    """The two ends of the outputs' bases, of their rates, and of the slopes."""
    bits, falls, rises = problem.bits, rates.lower < 0, rates.upper > 0
    lower, upper, flattest, steepest = problem.relax(activation, *z)[:4]
    # Beyond the base, the slope is extreme at a turn or in the limit.
    marks = list(zip((falls, rises), _limits(activation), strict=True))
    for (start, end), slopes in activation.turns if isinstance(activation, Smooth) else ():
        marks.append(((falls | (z.lower <= ceil(end, bits))) & (rises | (z.upper >= floor(start, bits))), slopes))
    for meets, (least, most) in marks:
        flattest = Integers.where(meets, flattest.minimum(floor(least, bits)), flattest)
        steepest = Integers.where(meets, steepest.maximum(ceil(most, bits)), steepest)
    if activation.name in SATURATING:
        zero = Integers.zeros(*lower.shape)
        lower = Integers.where(falls, zero + (SATURATING[activation.name] << bits), lower)
        return lower, Integers.where(rises, zero + problem.one, upper), zero, zero, flattest, steepest
    products = Integers.join([(rate * slope)[None] for rate in rates for slope in (flattest, steepest)])
    return lower, upper, -(-products).max(0).ceil(bits), products.max(0).ceil(bits), flattest, steepest


def _limits(activation: Activation) -> list[curves.Enclosure]:
    """Of the slope, as z falls and as it rises without end, if it has them."""
    if activation == RELU:
        return [(slope, slope) for slope in RELU.slopes]
    with ctx.workprec(curves.PRECISION):
        curve = curves.define(activation.name, activation.parameters)
        return [*map(curves.ends, curve.limits)] if curve.limits and curve.period is None else []


@dataclass(frozen=True, eq=False)
class Cones(SecondOrder):
    """The rule `cones`: the rule `cells` on the box, and a second tree of its cells, whose sides carry the cones."""

    fields = (*SecondOrder.fields, "sizes", "outside")  # type: ignore[assignment]
    box: Box
    outside: list[Index]

    @classmethod
    def decode(cls, node: dict[str, Any], problem: Problem) -> Cones:
        box = Box(problem, node["sizes"])
        tree = fields.integers(node["outside"], "the outer tree", None, WHOLE, len(axes(box.inner)) - 1)
        fields.require(len(tree) * problem.inputs.stop <= MAX_ENDS, "these cones are past the limit on work")
        return cls(**vars(SecondOrder.decode(node, box.inner)), box=box, outside=levels_of(np.array(tree, np.intp)))

    def bound(self, problem: Problem, case: Case, advisor: Advisor | None, share: slice = slice(None)) -> Fraction:
        """It holds on the whole domain, whatever the region is."""
        fields.require(not case.goal.fixed, "cones must come before the cases of the direction")
        inner, goal = self.box.inner, case.goal
        whole = root(inner).region
        cells = Cells.of(inner, whole).divided(self.outside).take(share)
        outside = max((max(bounds.tolist()) for *_, bounds in self.box.cones(goal, cells)), default=0)
        return max(Fraction(outside, problem.one), super().bound(inner, Case(goal, whole), advisor, share))
