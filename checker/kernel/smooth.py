"""Rigorous enclosures of the smooth activations, from FLINT's ball arithmetic.

Each function is continuous and piecewise analytic. The rest of the kernel knows it only through
`values` and `slopes`.
"""

from __future__ import annotations

from collections.abc import Callable
from fractions import Fraction
from functools import lru_cache
from typing import NamedTuple, TypeAlias

from flint import arb, ctx, fmpq

from checker.kernel.network import Activation

Enclosure: TypeAlias = tuple[Fraction, Fraction]

PRECISION = 192


class Smooth(NamedTuple):
    """The slope is monotone between neighbouring `turns`, and tends to `limits` at minus and plus infinity."""

    value: Callable[[arb], arb]
    slope: Callable[[arb], arb]
    turns: tuple[arb, ...]
    limits: tuple[arb, arb]


def _sigmoid(z: arb) -> arb:
    return 1 / (1 + (-z).exp())


def _define(activation: Activation) -> Smooth:
    zero = arb(0)
    match activation.name:
        case "tanh":
            return Smooth(arb.tanh, lambda z: z.sech() ** 2, (zero,), (zero, zero))
        case "sigmoid":
            return Smooth(_sigmoid, lambda z: _sigmoid(z) * _sigmoid(-z), (zero,), (zero, zero))
    raise ValueError(f"unknown activation {activation}")


def _ball(number: Fraction) -> arb:
    return arb(fmpq(number.numerator, number.denominator))


def _ends(ball: arb) -> Enclosure:
    def exact(point: arb) -> Fraction:
        mantissa, exponent = point.man_exp()
        return int(mantissa) * Fraction(2) ** int(exponent)

    padded = ball + arb(0, (1, -2 * PRECISION)) if abs(ball) < arb((1, -PRECISION)) else ball
    return exact(padded.lower()), exact(padded.upper())


@lru_cache(1 << 18)
def values(activation: Activation, z: Fraction) -> Enclosure:
    """An interval that holds the function's value at z."""
    with ctx.workprec(PRECISION):
        return _ends(_define(activation).value(_ball(z)))


@lru_cache(1 << 18)
def point_slopes(activation: Activation, z: Fraction) -> Enclosure:
    """An interval that holds both one-sided derivatives at z."""
    with ctx.workprec(PRECISION):
        return _ends(_define(activation).slope(_ball(z)))


@lru_cache(1 << 12)
def turns(activation: Activation) -> list[tuple[Enclosure, Enclosure]]:
    """Intervals of z outside which the slope is locally monotone, each with an interval of the slopes in it."""
    with ctx.workprec(PRECISION):
        function = _define(activation)
        return [(_ends(z), _ends(function.slope(z))) for z in function.turns]


@lru_cache(1 << 12)
def slopes(activation: Activation) -> Enclosure:
    """An interval that holds every slope."""
    with ctx.workprec(PRECISION):
        enclosures = [*map(_ends, _define(activation).limits), *(slope for _, slope in turns(activation))]
    return min(low for low, _ in enclosures), max(high for _, high in enclosures)
