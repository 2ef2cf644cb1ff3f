"""Linear forms in the inputs, bounded on a box and a ball at once.

Write the form as u + v. On the box, u is largest at a corner, and on the ball, v is at most its value at the centre
plus the radius times its dual norm. The choice of v decides only how tight the sum is.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from checker.kernel.exact.integers import Array, Integers, Mask
from checker.kernel.model.norms import Norm
from checker.kernel.model.patches import ALL, Patch
from checker.kernel.problem import Problem, RoundedBall
from checker.kernel.rules.intervals import Outputs, interval

SHORT = 20  # the bits with which v is chosen
ROUNDS = {Norm.TWO: 10, Norm.ONE: 20}  # of bisection. In the 2 norm, the loss is of second order in the error.


def support(problem: Problem, coefficients: Integers, lower: Integers, upper: Integers, units: Any = ALL) -> Integers:
    """Per row, at least coefficients·x for the x of the ball with lower <= x <= upper, with 2 * bits binary places.

    The columns are those of the inputs `units`. The ends have one row, or one for each row of coefficients.
    """
    on_box, ball = _at_corner(coefficients, lower, upper), problem.ball
    if ball is None or not coefficients.planes[0].size:
        return on_box
    centre = ball.centre[units]
    v = _share(problem, ball, Patch(units, coefficients), lower - centre, upper - centre)
    at_centre = (v @ centre[:, None])[:, 0] + (abs(v) * ball.inexact[units]).sum(1)  # the sum: the centre's rounding
    total = at_centre + ball.axes.dual(Patch(units, v)) * ball.radius
    return on_box.minimum(total if v is coefficients else total + _at_corner(coefficients - v, lower, upper))


def first_layer(problem: Problem, ball: RoundedBall, inputs: Outputs) -> tuple[Integers, Integers]:
    """Bounds on the first pre-activations from the ball alone. The weights' noise goes with the inputs' size."""
    centre = inputs._replace(lower=ball.centre[None], upper=(ball.centre + Integers.of(ball.inexact))[None])
    lower, upper = interval(ball.axes.first, centre, problem.bits)
    reach = (ball.axes.gains * ball.radius).ceil(problem.bits)
    return lower - reach, upper + reach


def misses(problem: Problem, ball: RoundedBall, inputs: Outputs) -> Mask:
    """The regions whose box has no point in the ball: even the least |t| that intervals allow is too long."""
    lower, upper = inputs.lower - ball.centre - Integers.of(ball.inexact), inputs.upper - ball.centre
    steps = inputs._replace(lower=lower, upper=upper, size=abs(lower).maximum(abs(upper)).sum(1))
    least, most = interval(ball.axes.inverse, steps, problem.bits)
    return ball.axes.norm.lengths(least.maximum(-most).maximum(0)) > ball.radius


def _at_corner(coefficients: Integers, lower: Integers, upper: Integers) -> Integers:
    return (coefficients * Integers.where(coefficients > 0, upper, lower)).sum(1)


def _share(problem: Problem, ball: RoundedBall, form: Patch, lower: Integers, upper: Integers) -> Integers:
    """A good v. Any is sound, so nothing here needs an audit. The ends are relative to the centre.

    Scale the inputs so that the ball is the unit ball. The form is then g, the box is [a, b], and the best v is g,
    clipped to λ times the norm's slopes at a and b. λ is the least multiplier at which the maximiser fits the ball.
    A face that does not cut the ball clips nothing, so a row's v is the same in any batch.
    """
    norm, one, (units, coefficients) = ball.axes.norm, 1 << SHORT, form
    if norm is Norm.INF or not ball.axes.diagonal:
        return coefficients
    semiaxes = ((ball.axes.lengths * ball.radius) >> problem.bits).maximum(1).measure()
    longest, semiaxes = semiaxes[None].max(1).item(0), semiaxes[units]
    a, b = (((end << SHORT) // semiaxes).maximum(-one).minimum(one).data.astype(np.int64) for end in (lower, upper))
    cuts_below, cuts_above = a > 1 - one, b < one - 1
    if not (cuts_below.any() or cuts_above.any()):
        return coefficients
    semiaxes = (semiaxes >> max(0, longest.bit_length() - SHORT)).maximum(1).measure()
    exact = coefficients * semiaxes
    shifts = np.array([[size.bit_length() - SHORT] for size in abs(exact).max(1).tolist()])
    g = exact.scaled(-shifts).data

    def fits(multiplier: Array) -> Array:
        if norm is Norm.ONE:
            return abs(np.clip(np.sign(g) * (abs(g) > multiplier) * one, a, b)).sum(1) < one
        t = np.clip(g * ((one << 28) // multiplier) >> 28, a, b)
        return np.einsum("ij,ij->i", t, t) < one * one

    multiplier, step = np.full((len(g), 1), one << 8), one << 8
    for _ in range(ROUNDS[norm]):
        trial, step = multiplier * one // step, math.isqrt(step * one)
        multiplier = np.where(fits(trial)[:, None], trial, multiplier)
    if norm is Norm.ONE:
        a, b = np.where(a > 0, one, -one), np.where(b < 0, -one, one)
    v = np.where(cuts_below, np.maximum(g, a * multiplier >> SHORT), g)
    v = np.where(cuts_above, np.minimum(v, b * multiplier >> SHORT), v)
    return Integers.where(v == g, coefficients, Integers.of(v).scaled(shifts) // semiaxes).measure()
