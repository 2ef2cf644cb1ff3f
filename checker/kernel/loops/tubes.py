"""Tubes: for each cell of states, an affine form that holds its trajectories, period after period.

A row's result depends on no other cell, so cells can be taken in any batches, and at different times.
"""

from __future__ import annotations

from collections.abc import Sequence
from fractions import Fraction
from typing import Any

import numpy as np

from checker.errors import Rejected, rejecting
from checker.kernel import fields
from checker.kernel.claim import Question
from checker.kernel.exact.integers import Integers, Mask
from checker.kernel.exact.rationals import ceil, floor
from checker.kernel.loops.arithmetic import MAX_SIZE, Arithmetic, ends, joined, renamed, resized, size, units
from checker.kernel.loops.claim import LoopClaim
from checker.kernel.loops.flow import flow
from checker.kernel.model.activations import IDENTITY, Activation
from checker.kernel.model.domains import Interval
from checker.kernel.model.graphs import Line, Range
from checker.kernel.model.network import Network
from checker.kernel.model.operators import Operator
from checker.kernel.problem import rounded_map
from checker.kernel.rules.forms import Form, on_line, through
from checker.kernel.rules.second_order.cells import Cells

MAX_BITS, MAX_SYMBOLS, MAX_SUBSTEPS = 160, 1024, 256
BATCH, MAX_ENTRIES = 1 << 20, 1 << 26  # for the cells that are advanced at once, and for one cell


class Tubes:
    """Of the claim, this reads the plant, the rounding, the safe box and the ellipsoid. The proof `chose` the number
    of bits, how many symbols outlive a period, and the substeps of a period."""

    def __init__(self, network: Network, claim: LoopClaim, chose: Any) -> None:
        self.plant = plant = claim.plant
        n, self.layers = plant.states, network.layers
        fields.record(chose, "the tubes' arithmetic", ("bits", "symbols", "substeps"))
        self.bits = bits = fields.integer(chose["bits"], "the number of bits", 16, MAX_BITS)
        self.symbols = fields.integer(chose["symbols"], "the number of symbols", 2 * n, MAX_SYMBOLS)
        self.substeps = fields.integer(chose["substeps"], "the number of substeps", 1, MAX_SUBSTEPS)
        widths = [network.inputs, *(layer.width for layer in network.layers)]
        kinds = [kind for kind, _ in plant.observations.operations + plant.law.operations]
        terms = self.symbols + sum(widths) + n * self.substeps + len(plant.parameters)
        terms += sum(isinstance(kind, Activation) for kind in kinds)
        # All values of a formula are held at once. They count for less, since they have no temporary copies.
        entries = terms * max(n * n, (len(plant.parameters) + len(kinds)) // 16, *widths)
        fields.require(entries <= MAX_ENTRIES, "a tube with so many symbols and substeps is past the limit on memory")
        self.batch = max(1, BATCH // entries)
        self.maps = [rounded_map(layer.weight, bits, layer.offset) for layer in network.layers]

        rows = tuple({j: value for j, value in enumerate(row) if value} for row in claim.weighting)
        try:
            with rejecting():
                inverse = Question("", weighting=rows).direction_matrix(n)
        except ZeroDivisionError:
            raise Rejected("the ellipsoid's weighting is not invertible") from None
        self.weighting, self.inverse = (rounded_map(m, bits) for m in (Operator.from_rows(n, rows), inverse))
        self.centre = Integers.of([floor(x, bits) for x in claim.centre])  # each is less than 1 too small
        self.safe = self.inward(claim.safe)
        self.rounding = [
            (self.inward(box), Integers.of([ceil(e, bits) for e in bound])) for box, bound in claim.rounding
        ]

    def inward(self, box: Sequence[Interval]) -> Range:
        far = Fraction(2 << MAX_SIZE)
        lower = [ceil(-far if end is None else end, self.bits) for end, _ in box]
        return Range(Integers.of(lower), Integers.of([floor(far if end is None else end, self.bits) for _, end in box]))

    def outward(self, boxes: Sequence[Sequence[tuple[Fraction, Fraction]]]) -> Cells:
        lower = Integers.of([floor(end, self.bits) for box in boxes for end, _ in box])
        upper = Integers.of([ceil(end, self.bits) for box in boxes for _, end in box])
        return Cells(lower.reshape(-1, self.plant.states), upper.reshape(-1, self.plant.states))

    @property
    def cube(self) -> Cells:
        """In the ellipsoid's own coordinates, it holds the ellipsoid."""
        return self.outward([[(Fraction(-1), Fraction(1))] * self.plant.states])

    def from_cells(self, cells: Cells) -> Form:
        middle = (cells.lower + cells.upper) >> 1
        return resized(renamed(Form(middle[None], cells.upper - middle)), 1 + self.symbols)

    def from_cube(self, cells: Cells, paired: bool) -> Form:
        """The states of these cells of the cube. If `paired`, further rows hold all differences of norm 1."""
        states = self._shifted(through(self.inverse, self.from_cells(cells), self.bits), 1)
        if not paired:
            return states
        differences = through(self.inverse, self.from_cells(self.cube.take([0] * len(cells.lower))), self.bits)
        return Form(
            Integers.join([states.terms, differences.terms], 1), Integers.join([states.radius, differences.radius])
        )

    def _shifted(self, states: Form, sign: int) -> Form:
        return Form(states.terms.replaced(0, states.terms[0] + self.centre * sign), states.radius + 1)

    def norms(self, form: Form) -> Integers:
        """Per row, at least its norm."""
        sizes = size(through(self.weighting, form, self.bits))
        return (sizes * sizes).sum(1).sqrt()

    def distances(self, states: Form) -> Integers:
        """From the centre."""
        return self.norms(self._shifted(states, -1))

    def in_ellipsoid(self, states: Form) -> Mask:
        return self.distances(states) <= 1 << self.bits

    def step(self, states: Form, paired: bool = False) -> tuple[Form, Range]:
        """The states a period later, and their range until then. Raises Rejected unless that is safe."""
        after, hull = self.advance(states, paired)
        fields.require(self.safe.holds(hull).all(), "a tube leaves the safe box")
        return after, hull

    def advance(self, states: Form, paired: bool = False) -> tuple[Form, Range]:
        plant, rows = self.plant, len(states.radius)
        arithmetic = Arithmetic(self.bits, rows // 2 if paired else rows, rows)
        controls = self._controls(arithmetic, states)
        variables = joined([resized(states, len(controls.terms)), controls])
        if plant.period is None:
            after, hull = arithmetic.evaluate(plant.law, plant.parameters, plant.states, variables), ends(states)
        else:
            after, hull = flow(arithmetic, plant, variables, plant.period, self.substeps)
        return arithmetic.require_small(self._reduced(after)), Range(*(end[: arithmetic.cells] for end in hull))

    def _controls(self, arithmetic: Arithmetic, states: Form) -> Form:
        """In the states' symbols, and one more for each control."""
        plant, bits = self.plant, self.bits
        form = arithmetic.evaluate(plant.observations, plant.parameters, plant.states, states)
        errors = self._rounding(arithmetic, ends(form))
        form = renamed(form)
        for layer, affine in zip(self.layers, self.maps, strict=True):
            z = through(affine, form, bits, affine.bias * arithmetic.holds_values)
            zero = Integers.zeros(*z.radius.shape)
            parts = [zero + (1 << bits), zero, zero]
            curved = {kind: at for kind, at in layer.groups.items() if kind != IDENTITY}
            for kind, at in curved.items():
                line = arithmetic.line(kind, z if len(at) == layer.width else units(z, at))
                parts = [part.replaced(np.s_[:, at], new) for part, new in zip(parts, line, strict=True)]
            form = arithmetic.require_small(renamed(on_line(Line(*parts), z, bits), parts[2]) if curved else z)
        return renamed(resized(form, len(states.terms)), errors)

    def _rounding(self, arithmetic: Arithmetic, seen: Range) -> Integers:
        """The least bound on e among the assumptions that apply. Differences are taken with e = 0."""
        applying = [(box.holds(seen) | ~arithmetic.holds_values).all(1)[:, None] for box, _ in self.rounding]
        arithmetic.require(np.any(applying, 0), "no bound on rounding errors holds for a tube's observations")
        errors = Integers.join([bound[None] for _, bound in self.rounding]).max(0)
        for applies, (_, bound) in zip(applying, self.rounding, strict=True):
            errors = Integers.where(applies, errors.minimum(bound), errors)
        return errors * arithmetic.holds_values

    def _reduced(self, form: Form) -> Form:
        """Keep the symbols that a box would fit worst. The others become a box in the ellipsoid's coordinates."""
        n, sizes = self.plant.states, abs(through(self.weighting, form, self.bits).terms[1:])
        order = np.argsort((sizes.max(2) - sizes.sum(2)).data, 0, kind="stable")[..., None]
        ranked = form.terms[1:].moved(lambda plane: np.take_along_axis(plane, order, 0))
        nothing = Integers.zeros(1, *form.radius.shape)
        dropped = Form(Integers.join([nothing, ranked[self.symbols - n :]]), form.radius)
        box = renamed(Form(nothing, size(through(self.weighting, dropped, self.bits))))
        terms, radius = through(self.inverse, box, self.bits)
        return Form(Integers.join([form.terms[:1], ranked[: self.symbols - n], terms[1:]]), radius)
