"""Rigorous enclosures of the smooth activations, from FLINT's ball arithmetic.

Each function is continuous and piecewise analytic. A new one is a `Curve` and a case of `define`.
proofs/smooth.md shows that the lists of turns are complete.

    tanh, sigmoid, softplus
    elu(a)          z for z >= 0, else a (e^z - 1)
    over_sqrt(v)    z / sqrt(v)
    gelu(c)         z (1 + erf(c z)) / 2;  without a parameter, c = 1 / sqrt(2)
    silu(a, b)      z sigmoid(a z + b z^3);  without parameters, a = 1 and b = 0
    gelu_tanh       silu(a, 0.044715 a) with a = sqrt(8 / pi)
    mish            z tanh(softplus(z))
    softsign        z / (1 + |z|)
    hardswish       z clip(z / 6 + 1 / 2, 0, 1)
    power(p)        z^p, for z > 0 unless p is an integer;  square, reciprocal, sqrt, rsqrt have p = 2, -1, 1/2, -1/2
    exp, log, sin, cos, erf
"""

from __future__ import annotations

import math
from collections.abc import Callable
from fractions import Fraction
from functools import lru_cache
from typing import Any, NamedTuple, TypeAlias

from flint import arb, arb_series, fmpq

from checker.errors import Undefined
from checker.kernel import fields

Enclosure: TypeAlias = tuple[Fraction, Fraction]

PRECISION = 192
MAX_SIZE = 1000  # bits before the point, of a function whose slopes have no global bound
ZERO, ONE = arb(0), arb(1)
POWERS = {"square": Fraction(2), "reciprocal": Fraction(-1), "sqrt": Fraction(1, 2), "rsqrt": Fraction(-1, 2)}


class Curve(NamedTuple):
    """The slope is monotone between neighbouring `turns`, and the value between neighbouring `peaks`.

    Both repeat with the `period`, if there is one. All slopes lie between those at the turns and the two `limits`;
    without limits they are unbounded. The function is analytic but at its `kinks`, which are turns, and perhaps at 0.
    `series` is its formula for a power series, on the branch that holds at the given point.
    """

    value: Callable[[arb], arb]
    slope: Callable[[arb], arb]
    series: Callable[[Any, arb], Any]
    turns: tuple[arb, ...] = ()
    limits: tuple[arb, arb] | None = ZERO, ONE
    peaks: tuple[arb, ...] = ()
    kinks: tuple[int, ...] = ()
    period: arb | None = None
    sides: tuple[int, ...] = ()  # if it is singular at 0, the signs of the arguments that it takes
    never_negative: bool = False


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


def _sigmoid_series(z: Any, at: arb) -> Any:
    return 1 / (1 + (-z).exp()) if at > 0 else 1 - 1 / (1 + z.exp())


def _softplus_series(z: Any, at: arb) -> Any:
    return z + (1 + (-z).exp()).log() if at > 0 else (1 + z.exp()).log()


def _with_dip(curve: Curve) -> Curve:
    """For a function whose only peak lies between its first turn, which is negative, and 0."""
    turn = curve.turns[0].mid()
    return curve._replace(peaks=(turn * _only_root(lambda share: curve.slope(turn * share)),))


def _elu(alpha: arb) -> Curve:
    """It is only called on the ball of a rational, which is 0 or has a sign."""
    return Curve(
        lambda z: z if z > 0 else alpha * (z.expm1() if z > -1 else _exp(z) - 1),
        lambda z: ONE if z > 0 else alpha * _exp(z) if z < 0 else alpha.union(ONE),
        lambda z, at: z if at > 0 else alpha * (z.exp() - 1),
        (ZERO,),
        peaks=(ZERO,),
        kinks=(0,),
    )


def _gelu(c: arb) -> Curve:
    def gate(u: arb) -> arb:
        tail = _exp(-abs(u)).union(ZERO)  # erfc(u) <= e^(-u^2) for u >= 0
        return 1 - tail if u > 4 * PRECISION else tail if u < -4 * PRECISION else (-u).erfc() / 2

    def slope(z: arb) -> arb:
        u = c * z
        return gate(u) + (u * _exp(-u * u) / arb.pi().sqrt() if abs(u) < 4 * PRECISION else _remote(u))

    return _with_dip(Curve(lambda z: z * gate(c * z), slope, lambda z, _: z * (-c * z).erfc() / 2, (-1 / c, 1 / c)))


def _remote(u: arb) -> arb:
    """Holds w e^-|u| for |w| <= 3 |u|, since |u| e^(-|u| / 2) <= 1."""
    return arb(0, 3) * _exp(-abs(u) / 2)


def _silu(a: arb, b: arb) -> Curve:
    def inner(z: Any) -> Any:
        return z * (a + b * z * z)

    def slope(z: arb) -> arb:
        u = inner(z)
        return _sigmoid(u) + (_remote(u) if abs(u) > 8 * PRECISION else z * (a + 3 * b * z * z) * _bell(u))

    def bend(z: arb) -> arb:
        """Has the sign of the second derivative."""
        return 2 * a + 12 * b * z * z - z * (a + 3 * b * z * z) ** 2 * _tanh(inner(z) / 2)

    def series(z: Any, at: arb) -> Any:
        return z * _sigmoid_series(inner(z), at)

    turn = _only_root(bend)
    return _with_dip(Curve(lambda z: z * _sigmoid(inner(z)), slope, series, (-turn, turn)))


def _mish() -> Curve:
    def slope(z: arb) -> arb:
        return _tanh(_softplus(z)) + 4 * z * _bell(2 * _softplus(z)) * _sigmoid(z)

    def bend(z: arb) -> arb:
        """Has the sign of the second derivative."""
        w = z.exp()
        return 2 + z * (1 + w / (w + 1) - 4 * w * (w + 1) / (w * w + 2 * w + 2))

    def series(z: Any, at: arb) -> Any:
        return z * (2 * _sigmoid_series(2 * _softplus_series(z, at), ONE) - 1)

    turns = -_only_root(lambda z: bend(-z)), _only_root(bend)
    return _with_dip(Curve(lambda z: z * _tanh(_softplus(z)), slope, series, turns))


def _hardswish() -> Curve:
    def slope(z: arb) -> arb:
        middle = (2 * z + 3) / 6
        return ZERO if z < -3 else ONE if z > 3 else middle if abs(z) < 3 else middle.union(ONE if z > 0 else ZERO)

    def series(z: Any, at: arb) -> Any:
        return 0 * z if at < -3 else z if at > 3 else z * (z + 3) / 6

    turns, peaks = (arb(-3), arb(3)), (arb(-1.5),)
    return Curve(lambda z: z * (z + 3).max(ZERO).min(arb(6)) / 6, slope, series, turns, peaks=peaks, kinks=(-3, 3))


def _softsign() -> Curve:
    def series(z: Any, at: arb) -> Any:
        return 1 - 1 / (1 + z) if at > 0 else 1 / (1 - z) - 1

    return Curve(lambda z: z / (1 + abs(z)), lambda z: (1 + abs(z)) ** -2, series, (ZERO,), (ZERO, ZERO), kinks=(0,))


def _wave(phase: arb) -> Curve:
    """sin(z + phase)."""
    pi = arb.pi()

    def value(z: Any, _: arb = ZERO) -> Any:
        return (z + phase).sin()

    turns, peaks = (-phase, pi - phase), (pi / 2 - phase, -pi / 2 - phase)
    return Curve(value, lambda z: (z + phase).cos(), value, turns, (ZERO, ZERO), peaks, period=2 * pi)


def _power(p: Fraction) -> Curve:
    def raised(z: Any, exponent: Fraction) -> Any:
        if exponent.denominator > 1:
            return (z.log() * ball(exponent)).exp()
        return math.prod([1 / z if exponent < 0 else z] * abs(exponent.numerator), start=0 * z + 1)

    sides = (1,) if p.denominator > 1 else (-1, 1) if p < 0 else ()
    zero = () if sides else (ZERO,)
    formulas = (
        (lambda z: raised(z, p)),
        (lambda z: ball(p) * raised(z, p - 1) if p else ZERO),
        lambda z, _: raised(z, p),
    )
    return Curve(*formulas, zero, None, zero, sides=sides, never_negative=p % 2 != 1)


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
    step = (ZERO,), (ZERO, ZERO)  # the turns and the limits of a function that is shaped like an S
    match name, [ball(parameter) for parameter in parameters]:
        case "tanh", []:
            return Curve(_tanh, lambda z: 4 * _bell(2 * z), lambda z, at: 2 * _sigmoid_series(2 * z, at) - 1, *step)
        case "sigmoid", []:
            return Curve(_sigmoid, _bell, _sigmoid_series, *step, never_negative=True)
        case "softplus", []:
            return Curve(_softplus, _sigmoid, _softplus_series, never_negative=True)
        case "elu", [alpha]:
            return _elu(alpha)
        case "over_sqrt", [square] if square > 0:
            factor = square.rsqrt()
            return Curve(lambda z: z * factor, lambda _: factor, lambda z, _: z * factor, (), (factor, factor))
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
        case "mish", []:
            return _mish()
        case "softsign", []:
            return _softsign()
        case "hardswish", []:
            return _hardswish()
        case "erf", []:
            return Curve(arb.erf, lambda z: 2 * _exp(-z * z) / arb.pi().sqrt(), lambda z, _: z.erf(), *step)
        case "sin" | "cos", []:
            return _wave(ZERO if name == "sin" else arb.pi() / 2)
        case "exp", []:
            return Curve(_exp, _exp, lambda z, _: z.exp(), limits=None, never_negative=True)
        case "log", []:
            return Curve(arb.log, lambda z: 1 / z, lambda z, _: z.log(), limits=None, sides=(1,))
        case "power", [p]:
            if not abs(p) <= MAX_SIZE:
                raise Undefined(f"power({parameters[0]})", f"has an exponent beyond {MAX_SIZE}")
            return _power(parameters[0])
        case _, [] if name in POWERS:
            return _power(POWERS[name])
    raise ValueError(f"unknown activation {name}")


def taylor(curve: Curve, z: arb, terms: int) -> list[arb]:
    """The first Taylor coefficients at each point of a ball with no kink inside. They need not be finite."""
    try:
        found = curve.series(arb_series([z, 1], prec=terms), z.mid())
    except (ValueError, ZeroDivisionError):  # a divisor's ball holds 0
        return [arb.nan()] * terms
    return [found[k] if k < found.prec else arb.nan() for k in range(terms)]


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
