"""One period of a differential equation with a held control, in equal substeps.

In a substep, let δ(t) be how far the state has moved. While δ stays in a box, its velocity is w + A δ, where A is one
matrix and w lies in one affine form. The box is valid if, at such velocities, δ cannot reach its boundary in time.
"""

from __future__ import annotations

from fractions import Fraction

import numpy as np

from checker.kernel.exact.integers import Integers
from checker.kernel.loops.arithmetic import Arithmetic, ends, joined, plus, renamed, resized, size, units
from checker.kernel.loops.claim import Plant
from checker.kernel.model.graphs import Range
from checker.kernel.rules.forms import Form

GUESSES, ORDER = 8, 6


def flow(arithmetic: Arithmetic, plant: Plant, variables: Form, time: Fraction, substeps: int) -> tuple[Form, Range]:
    """The states after this time, and their range during it. `variables` has the states, and then the controls."""
    n, step = plant.states, time / substeps
    states, controls = units(variables, np.s_[:n]), units(variables, np.s_[n:])
    hull, moved = ends(states), Range(*[Integers.zeros(arithmetic.rows, n)] * 2)
    for _ in range(substeps):
        states = renamed(states)
        terms, guess = len(states.terms), _widened(moved)
        for _ in range(GUESSES):
            middle = (guess.lower + guess.upper) >> 1
            half = guess.upper - middle
            roaming = renamed(Form(states.terms.replaced(0, states.terms[0] + middle), half))
            velocity = arithmetic.evaluate(
                plant.law, plant.parameters, n, joined([roaming, resized(controls, terms + n)])
            )
            slowest, fastest = ends(velocity)
            moved = Range(_times(slowest.minimum(0), step), -_times(-fastest.maximum(0), step))
            inside = (guess.lower < moved.lower) & (moved.upper < guess.upper)
            if inside.all():
                break
            valid = inside.all(1)[:, None]
            guess = Range(*(Integers.where(valid, *both) for both in zip(guess, _widened(moved), strict=True)))
        arithmetic.require(inside, "no box was found that holds the flow for a substep")
        lower, upper = ends(states)
        hull = Range(hull.lower.minimum(lower + moved.lower), hull.upper.maximum(upper + moved.upper))
        states = plus(states, _displacement(velocity, terms, middle, half, step, arithmetic.bits))
    return states, hull


def _widened(moved: Range) -> Range:
    """Any guess would be sound."""
    width = moved.upper - moved.lower
    margin = (width >> 2) + (width.max(1)[:, None] >> 10) + 1
    return Range(moved.lower - margin, moved.upper + margin)


def _times(numbers: Integers, factor: Fraction) -> Integers:
    """Rounded down."""
    return (numbers * factor.numerator // factor.denominator).measure()


def _displacement(velocity: Form, terms: int, middle: Integers, half: Integers, step: Fraction, bits: int) -> Form:
    """δ at the end. The velocity's first `terms` do not change in time, and the next symbols are (δ - middle) / half.

    Each round of Picard's iteration turns a bound on an integral of δ into one on the integral of the order before.
    """
    own = np.s_[terms : terms + half.shape[1]]
    matrix = ((velocity.terms[own] << bits) // half.T[..., None]).measure()  # entry (j, row, i) is A_ij

    def times_matrix(form: Form) -> Form:
        image = (form.terms.moved(lambda plane: plane.transpose(2, 0, 1)[..., None]) * matrix[:, None]).sum(0)
        return Form(image >> bits, (form.radius.T[..., None] * abs(matrix)).sum(0).ceil(bits) + len(form.terms))

    rest = resized(velocity._replace(terms=velocity.terms.replaced(own, 0)), terms)
    # Each entry of A is off by less than 1, and multiplies δ - middle.
    shift = times_matrix(resized(Form(-middle[None], Integers.zeros(*half.shape)), terms))
    w = plus(rest, shift._replace(radius=shift.radius + half.sum(1).ceil(bits)[:, None]))
    change = Form(Integers.zeros(*w.terms.shape), size(Form(middle[None], half)))
    for k in range(ORDER, 0, -1):
        speed = plus(w, times_matrix(change))
        change = Form(_times(speed.terms, step / k), -_times(-speed.radius, step / k) + terms)
    return change
