"""Affine arithmetic for a plant's formulas. A form's terms have the axes (term, row, unit).

The first rows hold the values of a trajectory, each in its own cell. There may be as many further rows. These hold the
*differences* between two trajectories that both lie in the matching cell, times any one factor.
"""

from __future__ import annotations

from fractions import Fraction
from functools import cache
from typing import Any

import numpy as np
from flint import arb, ctx

from checker.errors import Rejected
from checker.kernel.exact.integers import Integers, Mask
from checker.kernel.exact.rationals import ceil, floor
from checker.kernel.loops.claim import FiniteBox, Formulas
from checker.kernel.model import curves
from checker.kernel.model.activations import Activation
from checker.kernel.model.graphs import Line, Range
from checker.kernel.rules.forms import Form, on_line, with_symbols

PIECES = 4  # in which a smooth function's graph is enclosed
MAX_SIZE = 256  # bits before the point


class Lost(Rejected):
    """The tubes of the marked `cells` cannot be continued."""

    def __init__(self, reason: str, cells: Mask) -> None:
        super().__init__(reason, cells)
        self.reason, self.cells = reason, cells

    def __str__(self) -> str:
        return self.reason


def reach(form: Form) -> Integers:
    """How far it can be from its centre."""
    return form.spread + form.radius


def size(form: Form) -> Integers:
    return abs(form.terms).sum(0) + form.radius


def ends(form: Form) -> Range:
    half = reach(form)
    return Range(form.terms[0] - half, form.terms[0] + half)


def plus(a: Form, b: Form) -> Form:
    return Form(a.terms + b.terms, a.radius + b.radius)


def units(form: Form, chosen: Any) -> Form:
    return Form(form.terms[..., chosen], form.radius[:, chosen])


def joined(forms: list[Form]) -> Form:
    return Form(*(Integers.join(parts, -1) for parts in zip(*forms, strict=True)))


def resized(form: Form, terms: int) -> Form:
    """With so many terms. Further symbols have no part in it, and those that it loses go into the radius."""
    if terms >= len(form.terms):
        zeros = Integers.zeros(terms - len(form.terms), *form.radius.shape)
        return form._replace(terms=Integers.join([form.terms, zeros]))
    return Form(form.terms[:terms], form.radius + abs(form.terms[terms:]).sum(0))


def renamed(form: Form, errors: Integers | int = 0) -> Form:
    """Each unit's radius, with these errors, becomes a new symbol."""
    zero = Integers.zeros(*form.radius.shape)
    return with_symbols(form._replace(radius=zero), form.radius + errors, np.arange(zero.shape[1]))


@cache
def _pi() -> tuple[Fraction, Fraction]:
    with ctx.workprec(curves.PRECISION):
        return curves.ends(arb.pi())


class Arithmetic:
    def __init__(self, bits: int, cells: int, rows: int) -> None:
        self.bits, self.cells, self.rows = bits, cells, rows
        self.cell, self.holds_values = np.arange(rows) % cells, np.arange(rows)[:, None] < cells

    def require(self, holds: Mask, reason: str) -> None:
        """Of all entries of all rows."""
        if not holds.all():
            raise Lost(reason, ~holds.reshape(self.rows // self.cells, self.cells, -1).all((0, 2)))

    def require_small(self, form: Form) -> Form:
        limit = 1 << self.bits + MAX_SIZE
        if form.terms.bound * len(form.terms) + form.radius.bound >= limit:
            self.require(size(form) < limit, f"a tube exceeds 2^{MAX_SIZE}")
        return Form(form.terms.measure(), form.radius.measure())

    def constant(self, lower: Fraction, upper: Fraction, terms: int) -> Form:
        """A number of this interval that is the same for all trajectories."""
        least, most = floor(lower, self.bits), ceil(upper, self.bits)
        centre, radius = (Integers.of(self.holds_values) * n for n in ((least + most) >> 1, (most - least + 1) >> 1))
        return resized(Form(centre[None], radius), terms)

    def product(self, a: Form, b: Form) -> Form:
        """With the centres a₀ and b₀ of the values, a b = a₀ b + b₀ a - a₀ b₀ + (a - a₀) (b - b₀). The difference of
        two products is a db + b' da."""
        (a0, far_a), (b0, far_b) = ((form.terms[0][self.cell], reach(form)[self.cell]) for form in (a, b))
        terms = a.terms * b0 + b.terms * a0
        terms = terms.replaced(0, terms[0] - a0 * b0 * self.holds_values) >> self.bits
        rest = far_a * far_b
        if self.rows > self.cells:
            rest = Integers.where(self.holds_values, rest, far_a * size(b) + far_b * size(a))
        # Rounding a term moves a form by less than 1.
        radius = (abs(b0) * a.radius + abs(a0) * b.radius + rest).ceil(self.bits) + len(terms)
        return self.require_small(Form(terms, radius))

    def line(self, activation: Activation, z: Form) -> Line:
        """Near the activation's value, or near the difference of two values, which is a slope times that of z."""
        bits, (lower, upper) = self.bits, (end[: self.cells] for end in ends(z))
        envelope, relaxed = activation.relax(lower, upper, bits, PIECES), activation.needs_relaxation(lower, upper)
        # The gap between the graph and any line is extreme at corners of the hull.
        points, heights, margin, slope, _ = envelope.hull
        gaps = (heights << bits) - slope * points
        offset = (gaps.max(0) - (-gaps).max(0)) >> bits + 1
        tilted = slope, offset, gaps.max(0).ceil(bits) - offset + margin
        zero = Integers.zeros(*lower.shape)
        straight = Integers.of(envelope.active) << bits, zero, zero
        line = [whole.replaced(relaxed, part) for whole, part in zip(straight, tilted, strict=True)]
        if self.rows > self.cells:
            middle = (envelope.slope_lower + envelope.slope_upper) >> 1
            differences = middle, zero, ((envelope.slope_upper - middle) * size(z)[self.cells :]).ceil(bits)
            line = [Integers.join(both) for both in zip(line, differences, strict=True)]
        return Line(*(part.measure() for part in line))

    def evaluate(self, formulas: Formulas, parameters: FiniteBox, states: int, variables: Form) -> Form:
        """`variables` has the states, and then any controls. Each parameter and each function gets a new symbol."""
        first, functions = len(variables.terms), sum(isinstance(kind, Activation) for kind, _ in formulas.operations)
        terms = first + len(parameters) + functions
        symbols, variables = iter(range(first, terms)), resized(variables, terms)

        def named(form: Form, error: Integers | int = 0) -> Form:
            return Form(form.terms.replaced(next(symbols), form.radius + error), Integers.zeros(self.rows, 1))

        values = [units(variables, np.s_[j : j + 1]) for j in range(variables.radius.shape[1])]
        values[states:states] = [named(self.constant(*interval, terms)) for interval in parameters]
        for kind, operands in formulas.operations:
            given = [values[j] for j in operands]
            if isinstance(kind, Activation):
                line = self.line(kind, *given)
                values.append(self.require_small(named(on_line(line, given[0], self.bits), line.error)))
            elif kind in ("+", "*"):
                values.append(plus(*given) if kind == "+" else self.product(*given))
            else:
                values.append(self.constant(*((kind, kind) if isinstance(kind, Fraction) else _pi()), terms))
        return self.require_small(joined([values[j] for j in formulas.results]))
