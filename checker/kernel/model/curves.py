"""Rigorous enclosures of the smooth activations, from FLINT's ball arithmetic.

Each function is continuous and piecewise analytic. A new one is a `Curve` and a case of `define`.
proofs/smooth.md shows that the lists of turns are complete.

    tanh, sigmoid, softplus
    elu(a)          z for z >= 0, else a (e^z - 1)
    over_sqrt(v)    z / sqrt(v)
    gelu(c)         z (1 + erf(c z)) / 2;  without a parameter, c = 1 / sqrt(2)
    silu(a, b)      z sigmoid(a z + b z^3);  without parameters, a = 1 and b = 0
    gelu_tanh       silu(a, 0.044715 a) with a = sqrt(8 / pi)
"""

from __future__ import annotations

from collections.abc import Callable
from fractions import Fraction
from functools import lru_cache
from typing import NamedTuple, TypeAlias

from flint import arb, fmpq

from checker.kernel import fields

Enclosure: TypeAlias = tuple[Fraction, Fraction]

PRECISION = 192
ZERO, ONE = arb(0), arb(1)


class Curve(NamedTuple):
    """The slope is monotone between neighbouring `turns`, and tends to `limits` at minus and plus infinity."""

    value: Callable[[arb], arb]
    slope: Callable[[arb], arb]
    turns: tuple[arb, ...]
    limits: tuple[arb, arb] = ZERO, ONE


def _exp(z: arb) -> arb:
    """For z <= 0. Far out, where a ball is too wide for `exp`, its value at the upper end is enough."""
    return z.upper().exp().union(ZERO) if z < -4 * PRECISION else z.exp()


def _sigmoid(z: arb) -> arb:
    return 1 / (1 + _exp(-z)) if z > 0 else _exp(z) / (1 + _exp(z))


def _bell(z: arb) -> arb:
    return _sigmoid(z) * _sigmoid(-z)


def _softplus(z: arb) -> arb:
    return z + _exp(-z).log1p() if z > 0 else _exp(z).log1p()


def _tanh(z: arb) -> arb:
    return z.tanh() if abs(z) < 1 else 2 * _sigmoid(2 * z) - 1


def _elu(alpha: arb) -> Curve:
    """It is only called on the ball of a rational, which is 0 or has a sign."""
    return Curve(
        lambda z: z if z > 0 else alpha * (z.expm1() if z > -1 else _exp(z) - 1),
        lambda z: ONE if z > 0 else alpha * _exp(z) if z < 0 else alpha.union(ONE),
        (ZERO,),
    )


def _gelu(c: arb) -> Curve:
    def gate(u: arb) -> arb:
        tail = _exp(-abs(u)).union(ZERO)  # erfc(u) <= e^(-u^2) for u >= 0
        return 1 - tail if u > 4 * PRECISION else tail if u < -4 * PRECISION else (-u).erfc() / 2

    def slope(z: arb) -> arb:
        u = c * z
        return gate(u) + (u * _exp(-u * u) / arb.pi().sqrt() if abs(u) < 4 * PRECISION else _remote(u))

    return Curve(lambda z: z * gate(c * z), slope, (-1 / c, 1 / c))


def _remote(u: arb) -> arb:
    """Holds w e^-|u| for |w| <= 3 |u|, since |u| e^(-|u| / 2) <= 1."""
    return arb(0, 3) * _exp(-abs(u) / 2)


def _silu(a: arb, b: arb) -> Curve:
    def inner(z: arb) -> arb:
        return z * (a + b * z * z)

    def slope(z: arb) -> arb:
        u = inner(z)
        return _sigmoid(u) + (_remote(u) if abs(u) > 8 * PRECISION else z * (a + 3 * b * z * z) * _bell(u))

    def bend(z: arb) -> arb:
        """Has the sign of the second derivative."""
        return 2 * a + 12 * b * z * z - z * (a + 3 * b * z * z) ** 2 * _tanh(inner(z) / 2)

    turn = _only_root(bend)
    return Curve(lambda z: z * _sigmoid(inner(z)), slope, (-turn, turn))


def _only_root(function: Callable[[arb], arb]) -> arb:
    """For a function on z > 0 that is positive before its only root and negative after it."""
    low = high = ONE
    for _ in range(1 << 14):
        if function(low) > 0 > function(high):
            break
        low, high = (low if function(low) > 0 else low / 2), (high if function(high) < 0 else high * 2)
    fields.require(function(low) > 0 > function(high), "an activation's parameters are out of range")
    for _ in range(PRECISION):  # an end moves only to a point whose sign is proved
        middle = (low * high).sqrt().mid()
        sign = function(middle)
        low, high = (middle if sign > 0 else low), (middle if sign < 0 else high)
    return low.union(high)


@lru_cache(1 << 12)
def define(name: str, parameters: tuple[Fraction, ...]) -> Curve:
    """To be called, like the functions that it returns, at the working precision PRECISION."""
    match name, [ball(parameter) for parameter in parameters]:
        case "tanh", []:
            return Curve(_tanh, lambda z: 4 * _bell(2 * z), (ZERO,), (ZERO, ZERO))
        case "sigmoid", []:
            return Curve(_sigmoid, _bell, (ZERO,), (ZERO, ZERO))
        case "softplus", []:
            return Curve(_softplus, _sigmoid, ())
        case "elu", [alpha]:
            return _elu(alpha)
        case "over_sqrt", [square] if square > 0:
            factor = square.rsqrt()
            return Curve(lambda z: z * factor, lambda _: factor, (), (factor, factor))
        case "gelu", []:
            return _gelu(arb(2).rsqrt())
        case "gelu", [c] if c > 0:
            return _gelu(c)
        case "silu", []:
            return _silu(ONE, ZERO)
        case "silu", [a, b] if a > 0 and b >= 0:
            return _silu(a, b)
        case "gelu_tanh", []:
            rate = (8 / arb.pi()).sqrt()
            return _silu(rate, rate * 44715 / 10**6)
    raise ValueError(f"unknown activation {name}")


def ball(number: Fraction) -> arb:
    return arb(fmpq(number.numerator, number.denominator))


def ends(ball: arb) -> Enclosure:
    """An interval of rationals that holds the ball."""

    def exact(point: arb) -> Fraction:
        mantissa, exponent = map(int, point.man_exp())
        return Fraction(mantissa << max(exponent, 0), 1 << max(-exponent, 0))

    fields.require(ball.is_finite(), "a smooth activation could not be enclosed")
    # The ends of a tiny ball could have huge denominators, so it is widened first.
    padded = ball + arb(0, (1, -2 * PRECISION)) if abs(ball) < arb((1, -PRECISION)) else ball
    return exact(padded.lower()), exact(padded.upper())
