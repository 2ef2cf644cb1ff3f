"""Arithmetic on variables, recorded as the kernel's operations.

Equal subexpressions are one node, and rational constants are folded exactly. Nothing else is simplified that could
drop an operand: 0 * (1 / x) and x / x keep their division, and so stay undefined at x = 0.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import Any, TypeAlias

from flint import arb, ctx

from checker.errors import InputError
from checker.kernel import RELU, Formulas, Operation, Smooth
from checker.kernel.model import curves
from checker.readers.domains.numbers import LARGEST

MAX_EXPONENT, MAX_BITS = 100, 8192
ZERO, ONE = Fraction(0), Fraction(1)
POWERS = {exponent: Smooth(name) for name, exponent in curves.POWERS.items()}


@dataclass(frozen=True, eq=False)
class Node:
    """An operation on earlier nodes, or with the kind "variable" the one of the number `last`.

    `last` is the highest variable that it depends on. A constant has -1 there, and lies in its `enclosure`.
    """

    kind: Any
    operands: tuple[Node, ...]
    last: int
    enclosure: arb | None = None


Value: TypeAlias = Fraction | Node


def last_variable(value: Value) -> int:
    return value.last if isinstance(value, Node) else -1


def variable(index: int) -> Node:
    return Node("variable", (), index)


class Program:
    """Its methods raise InputError for a constant that is undefined or too large."""

    def __init__(self) -> None:
        self._nodes: dict[tuple[Any, frozenset[Node]], Node] = {}

    def pi(self) -> Node:
        return self._node("pi")

    def add(self, a: Value, b: Value) -> Value:
        if isinstance(a, Fraction) and isinstance(b, Fraction):
            return _limited(a + b)
        return b if a == 0 else a if b == 0 else self._node("+", a, b)

    def subtract(self, a: Value, b: Value) -> Value:
        return self.add(a, self.multiply(-ONE, b))

    def multiply(self, a: Value, b: Value) -> Value:
        a, b = (b, a) if isinstance(b, Fraction) else (a, b)
        if isinstance(a, Fraction):
            if isinstance(b, Fraction):
                return _limited(a * b)
            if b.kind == "*" and isinstance(factor := b.operands[0].kind, Fraction):
                a, b = _limited(a * factor), b.operands[1]
        return b if a == 1 else self.power(a, Fraction(2)) if a is b else self._node("*", a, b)

    def divide(self, a: Value, b: Value) -> Value:
        return self.multiply(a, self.power(b, -ONE))

    def power(self, base: Value, exponent: Value) -> Value:
        """Unless the exponent is an integer, a base that varies must stay positive. 0^0 is 1."""
        if isinstance(exponent, Node):
            return self.apply("exp", self.multiply(exponent, self.apply("log", base)))
        if abs(exponent) > MAX_EXPONENT:
            raise InputError(f"an exponent is beyond the limit of ±{MAX_EXPONENT}")
        if isinstance(base, Fraction) and not base and exponent < 0:
            raise InputError("this divides by zero")
        if isinstance(base, Fraction) and exponent.denominator == 1:
            return _limited(base**exponent.numerator)
        if exponent == 1 or base == 0:
            return base
        return self._node(POWERS.get(exponent) or Smooth("power", (exponent,)), base)

    def apply(self, name: str, a: Value) -> Value:
        """One of the kernel's smooth functions."""
        return self._node(Smooth(name), a)

    def absolute(self, a: Value) -> Value:
        return self.subtract(self.multiply(Fraction(2), self._relu(a)), a)

    def maximum(self, a: Value, b: Value) -> Value:
        a, b = sorted((a, b), key=last_variable)  # `a` occurs twice, which costs nothing if it is a constant
        return self.add(a, self._relu(self.subtract(b, a)))

    def minimum(self, a: Value, b: Value) -> Value:
        a, b = sorted((a, b), key=last_variable)
        return self.subtract(a, self._relu(self.subtract(a, b)))

    def clip(self, a: Value, low: Value, high: Value) -> Value:
        if isinstance(low, Fraction) and isinstance(high, Fraction) and low > high:
            raise InputError("the lower end is above the upper one; the order is clip(value, low, high)")
        return self.minimum(self.maximum(a, low), high)

    def formulas(self, results: Sequence[Value], variables: int) -> Formulas:
        """The operations that the results depend on, in the order in which they were made."""
        wanted = [*map(self._as_node, results)]
        needed = set(wanted)
        for node in reversed(self._nodes.values()):
            if node in needed:
                needed.update(node.operands)
        used = [node for node in self._nodes.values() if node in needed]
        places = {node: k for k, node in enumerate(used, variables)}

        def numbered(nodes: Sequence[Node]) -> tuple[int, ...]:
            return tuple(node.last if node.kind == "variable" else places[node] for node in nodes)

        return Formulas(tuple(Operation(node.kind, numbered(node.operands)) for node in used), numbered(wanted))

    def _relu(self, a: Value) -> Value:
        return max(a, ZERO) if isinstance(a, Fraction) else self._node(RELU, a)

    def _as_node(self, value: Value) -> Node:
        return value if isinstance(value, Node) else self._node(value)

    def _node(self, kind: Any, *values: Value) -> Node:
        operands = tuple(map(self._as_node, values))
        if (key := (kind, frozenset(operands))) not in self._nodes:  # both binary operations commute
            last = max(map(last_variable, operands), default=-1)
            enclosure = _enclosure(kind, [node.enclosure for node in operands]) if last < 0 else None
            self._nodes[key] = Node(kind, operands, last, enclosure)
        return self._nodes[key]


def ends(constant: Value) -> curves.Enclosure:
    """An interval that holds a value which depends on no variable."""
    with ctx.workprec(curves.PRECISION):
        return (constant, constant) if isinstance(constant, Fraction) else curves.ends(constant.enclosure)  # type: ignore[arg-type]


def _enclosure(kind: Any, balls: list[Any]) -> arb:
    with ctx.workprec(curves.PRECISION):
        if isinstance(kind, Smooth):
            found = curves.define(kind.name, kind.parameters).value(balls[0])
        elif kind == RELU:
            found = balls[0].max(curves.ZERO)
        elif balls:
            found = balls[0] + balls[1] if kind == "+" else balls[0] * balls[1]
        else:
            found = arb.pi() if kind == "pi" else curves.ball(kind)
        if not abs(found) < 2 * LARGEST:
            raise InputError("this constant is undefined, or larger than the limit of 1e308")
        return found


def _limited(number: Fraction) -> Fraction:
    if abs(number) > LARGEST or number.denominator.bit_length() > MAX_BITS:
        raise InputError(f"a constant is past the limits of 1e308 in size and {MAX_BITS} bits in its denominator")
    return number
