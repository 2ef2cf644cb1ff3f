"""The value leaf: one backward pass, as in CROWN, to which the sector inequality may be added.

An *anchor* is a pseudo-point: inputs X, and an output A for each free ReLU, which need not be the ReLU of its
pre-activation Z. For the change from the anchor to a true point, the sector inequality is

    0 <= Σ_i λ_i (x_i - X_i)² - Σ_j 2 λ_j (a_j - A_j)((z_j - a_j) - (Z_j - A_j)).

Since a (z - a) = 0, each unit's term is linear on both sides of the kink, so it too is largest at a corner of the
unit's hull. proofs/values.md has the argument.
"""

from __future__ import annotations

from dataclasses import dataclass
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np

from checker.kernel import fields
from checker.kernel.exact.integers import Integers
from checker.kernel.exact.psd import Advisor
from checker.kernel.problem import Problem
from checker.kernel.rules.balls import support
from checker.kernel.rules.case import Case, Leaf, Regions
from checker.kernel.rules.intervals import Outputs, activate, noise
from checker.kernel.rules.sector import Sector, centre

HINTS = "slopes", "shifts", "anchor"
MAX_ENTRIES = 1 << 24  # rows times units


class Anchor(NamedTuple):
    """One layer, with a row per row of the goal. The true z - Z is within `doubt` of the inequality's w.

    `weight` is less than the row's multiple of λ by less than 2.
    """

    z: Integers
    a: Integers
    doubt: Integers
    weight: Integers


@dataclass(frozen=True, eq=False)
class ValueLeaf(Leaf):
    """The rule `value`. Each hint is a packed array, with a row per row of the goal and a column per unit.

    A unit with the coefficient y gets the line μ = slope · y + shift. `anchor` has X less the centre, and A less
    relu(Z). Row k takes the sector inequality weights[k] times: the shared one, or that of the leaf's own `sector`.
    """

    optional = (*HINTS, "weights", "sector")
    node: dict[str, Any]

    @classmethod
    def decode(cls, node: dict[str, Any], problem: Problem) -> ValueLeaf:
        fields.require(("anchor" in node) == ("weights" in node), "an anchor and its weights come together")
        return cls(node)

    def hint(self, key: str, problem: Problem, rows: int) -> Integers | None:
        """It is written as [places, numbers], and n stands for n / 2^places."""
        if key not in self.node:
            return None
        places, numbers = fields.sequence(self.node[key], f"a leaf's {key}", 2)
        places = fields.integer(places, f"the places of a leaf's {key}", 0, problem.bits)
        return Integers.of(fields.packed(numbers, f"a leaf's {key}", (rows, problem.size))) << problem.bits - places

    def bound(self, problem: Problem, case: Case, advisor: Advisor | None) -> Fraction:
        if case.region.empty[0]:
            return case.goal.least
        return Fraction(max(self.bounds(problem, case, advisor).tolist()), problem.one**2)

    def bounds(self, problem: Problem, case: Case, advisor: Advisor | None = None) -> Integers:
        """Per row, with twice the usual number of bits."""
        goal: Any = case.goal
        bits, region, count = problem.bits, case.region, len(goal.rows)
        fields.require(count * problem.size <= MAX_ENTRIES, f"a value leaf has over {MAX_ENTRIES} rows times units")
        slopes, shifts, offsets = (self.hint(key, problem, count) for key in HINTS)
        passed = [activate(problem, {}, region.take(np.s_[:, problem.inputs]))[1]]
        passed += [activate(problem, stage.relaxed, region.take(np.s_[:, stage.units]))[1] for stage in problem.stages]
        anchors, own = [], "sector" in self.node
        sector: Any = Sector.of(self.node["sector"], problem, region, advisor) if own else goal.sector
        if offsets is not None:
            smooth = any(stage.smooth for stage in problem.stages)
            fields.require(sector and not smooth, "an anchor needs a sector, and a network without smooth units")
            weights = Integers.of(fields.integers(self.node["weights"], "the weights", count, 0, problem.one**2))
            anchors = _anchors(problem, sector, passed, offsets, weights)

        # Throughout, row·f <= y·a + total + the sector's terms of the layers that are still to come.
        y, total, maps = goal.rows << bits, Integers.zeros(count), problem.rounded(bits)
        for k, stage in reversed(list(enumerate(problem.stages))):
            z, a, margin, above, below = _corners(region.take(np.s_[:, stage.units]), passed[k + 1], bits)
            slope = Integers.where(y > 0, above, below) if slopes is None else slopes[:, stage.units]
            line = ((y * slope >> bits) + (0 if shifts is None else shifts[:, stage.units])).measure()  # μ is arbitrary
            gaps = y * a - line * z
            if anchors and (free := sector.region.unstable[0, stage.units]).any():
                gaps = gaps + _sector_terms(anchors[k + 1], z, a, bits) * free
            total = total + (gaps.max(0) + abs(y) * margin + line * maps[k].bias).sum(1)
            # The rounding of this layer's weights and biases, and of the new coefficients, each by less than 2^-bits.
            total = total + (abs(line) * maps[k].inexact).sum(1) * noise(passed[k], bits) + passed[k].size
            y = (maps[k].weight.backward(line) >> bits).measure()
        if anchors:
            y, terms = _input_terms(problem, anchors[0], passed[0], y, weights, sector)
            total = total + terms
        return total + support(problem, y, passed[0].lower, passed[0].upper)


def _corners(region: Regions, layer: Outputs, bits: int) -> tuple[Integers, ...]:
    """A hull for every unit, with the corners on the first of three axes. A stable unit's graph is a segment."""
    at, hull = np.flatnonzero(layer.needs_relaxation[0]), layer.hull
    places, ends = layer.place[0, at], Integers.join([region.lower, *[region.upper] * max(1, len(hull.z) - 1)])
    z, a = (old.replaced(np.s_[:, at], new[:, places]) for old, new in ((ends, hull.z), (ends * layer.active, hull.a)))
    straight = Integers.of(layer.active[0]) << bits
    above, below = (straight.replaced(at, slopes[places]) for slopes in (hull.above, hull.below))
    return z[:, None], a[:, None], Integers.zeros(len(straight)).replaced(at, hull.margin[places]), above, below


def _anchors(
    problem: Problem, sector: Sector, passed: list[Outputs], offsets: Integers, weights: Integers
) -> list[Anchor]:
    bits, free, on = problem.bits, sector.region.unstable[0], sector.region.slope_lower[0] > 0
    scaled = (sector.multipliers * weights[:, None] >> 2 * bits).measure()
    a = centre(problem, passed[0].lower, passed[0].upper) + offsets[:, problem.inputs]
    carried = Integers.zeros(1, problem.inputs.stop) + 1  # the rounding of the centre
    result = [Anchor(offsets[:, problem.inputs], a, carried, scaled[:, problem.inputs])]
    for stage, affine, before in zip(problem.stages, problem.rounded(sector.bits), passed, strict=False):
        z = ((affine.weight.forward(a) + (affine.bias << bits)) >> sector.bits).measure()
        # The rounding of the weights and the bias; what the stable units before have carried on; and 1 for the floor.
        doubt = (affine.weight.absolute.forward(carried) + before.size + problem.one).ceil(sector.bits).measure() + 1
        a = Integers.where(free[stage.units], z.maximum(0) + offsets[:, stage.units], z * on[stage.units])
        carried = doubt * on[stage.units]
        result.append(Anchor(z, a, doubt, scaled[:, stage.units]))
    return result


def _sector_terms(anchor: Anchor, z: Integers, a: Integers, bits: int) -> Integers:
    """At least -2 λ e (w - e) at each corner, with twice the usual number of bits."""
    change = a - anchor.a
    product = change * (anchor.z - z + change) + abs(change).max(0) * anchor.doubt
    return (product * anchor.weight + product.maximum(0) * 2).ceil(bits - 1)  # the 2 is the weight's rounding


def _input_terms(
    problem: Problem, anchor: Anchor, inputs: Outputs, y: Integers, weights: Integers, sector: Sector
) -> tuple[Integers, Integers]:
    """Σ λ (x - c - d)² <= spread + Σ λ d² - 2 Σ λ d (x - c), for the centre c. Returns the new y, and the constant."""
    bits, d, middle = problem.bits, anchor.z, centre(problem, inputs.lower, inputs.upper)
    pull = (anchor.weight * d >> bits - 1).measure()
    # `pull` is off by 1 for its floor and by 4 |d| for the weight's. The centre is off by 1.
    far = (inputs.upper - middle).maximum(middle - inputs.lower) + 1
    rounding = (abs(d).ceil(bits - 2) + 1) * far + abs(pull)
    terms = (((anchor.weight + 2) * d * d).ceil(bits) + pull * middle + rounding).sum(1)
    return y - pull, terms + (weights * sector.spread(problem, inputs.lower, inputs.upper)).ceil(bits)
