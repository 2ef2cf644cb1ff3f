"""GELU and SiLU, where a file spells them out in several nodes.

An elementwise node whose constants are scalars is noted as a `Step`. At a product of two variable tensors, the
steps behind it are unfolded into the form plain(x) + factor(x) * gate(argument(x)), with exact polynomials in
one earlier tensor x. The activation that results has the file's own constants as its parameters. It is one
unit with a global slope, which a product is not.
"""

from __future__ import annotations

from collections.abc import Iterator
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np
from flint import fmpq, fmpq_poly

from checker.kernel import Activation, Array, Smooth
from checker.readers.models.arrays import exact, has_roots, is_variable
from checker.readers.models.onnx.node import Node
from checker.readers.models.trace import Trace

GATES = "Erf", "Tanh", "Sigmoid"
ARITY = dict.fromkeys(GATES, 1) | dict.fromkeys(("Add", "Sub", "Mul", "Div", "Pow"), 2)
STEPS = 32  # the most that are unfolded; the tanh form needs 10


class Step(NamedTuple):
    operator: str
    operands: tuple[str | fmpq, ...]  # names of variable tensors, or scalars


class Form(NamedTuple):
    plain: fmpq_poly
    factor: fmpq_poly = fmpq_poly()
    gate: tuple[str, fmpq_poly] | None = None


def step_of(node: Node, names: list[str]) -> Step | None:
    """None unless the node applies one formula to each element of its variable operands."""
    if ARITY.get(node.operator) != len(names) or not all(names) or node.unread:
        return None
    ranks = [x.ndim for x in node.operands if is_variable(x)]
    scalars = [x for x in node.operands if not is_variable(x)]
    if not ranks or any(x.size != 1 or has_roots(x) or x.ndim > min(ranks) or x == -np.inf for x in scalars):
        return None
    pairs = zip(names, node.operands, strict=True)
    return Step(
        node.operator, tuple(name if is_variable(x) else fmpq(*exact(x).item().as_integer_ratio()) for name, x in pairs)
    )


def recognise(trace: Trace, step: Step, steps: dict[str, Step], values: dict[str, Any]) -> Array | None:
    """The step's result, if it is a multiple of GELU or SiLU of an earlier tensor."""
    for name in _factors(step, steps, 3):
        form = _unfold(step, name, steps, iter(range(STEPS)))
        if form is not None and (found := _activation(form)) is not None:
            trace.omit("a GELU or SiLU in several nodes is read as one function, which rounds differently")
            return trace.affine(trace.activate(values[name], found[0]), found[1])
    return None


def _factors(step: Step, steps: dict[str, Step], depth: int) -> Iterator[str]:
    if depth and step.operator in ("Mul", "Div"):
        for name in (operand for operand in step.operands if isinstance(operand, str)):
            yield name
            yield from _factors(steps[name], steps, depth - 1) if name in steps else ()


def _unfold(value: Step | str | fmpq, x: str, steps: dict[str, Step], fuel: Iterator[int]) -> Form | None:
    if isinstance(value, fmpq):
        return Form(fmpq_poly([value]))
    if isinstance(value, str):
        return (
            Form(fmpq_poly([0, 1])) if value == x else _unfold(steps[value], x, steps, fuel) if value in steps else None
        )
    if next(fuel, None) is None:
        return None
    forms = []
    for operand in value.operands:
        form = _unfold(operand, x, steps, fuel)
        if form is None or max(form.plain.degree(), form.factor.degree()) > 3:
            return None
        forms.append(form)
    a, b, last = forms[0], forms[-1], value.operands[-1]
    if a.gate and (b.gate or value.operator == "Pow"):  # this also refuses a gate behind a gate
        return None
    match value.operator:
        case "Add":
            return Form(a.plain + b.plain, a.factor + b.factor, a.gate or b.gate)
        case "Sub":
            return Form(a.plain - b.plain, a.factor - b.factor, a.gate or b.gate)
        case "Mul":
            return Form(a.plain * b.plain, a.factor * b.plain + a.plain * b.factor, a.gate or b.gate)
        case "Div" if isinstance(last, fmpq) and last != 0:
            return Form(a.plain / last, a.factor / last, a.gate)
        case "Pow" if isinstance(last, fmpq) and last in (2, 3):
            return Form(a.plain ** int(last.p))
    return Form(fmpq_poly(), fmpq_poly([1]), (value.operator, a.plain)) if value.operator in GATES else None


def _activation(form: Form) -> tuple[Activation, Fraction] | None:
    """An activation, and the number by which it is multiplied."""
    if form.gate is None:
        return None
    gate, argument = form.gate
    scale, rate, cubic = (Fraction(int(c.p), int(c.q)) for c in (form.factor[1], argument[1], argument[3]))
    odd = argument == fmpq_poly([0, argument[1], 0, argument[3]]) and rate > 0 and cubic >= 0
    if not odd or form.factor != fmpq_poly([0, form.factor[1]]) or form.plain != form.factor * int(gate != "Sigmoid"):
        return None
    if gate == "Erf":
        return None if cubic else (Smooth("gelu", (rate,)), 2 * scale)
    if gate == "Tanh":  # 1 + tanh(u) = 2 sigmoid(2 u)
        scale, rate, cubic = 2 * scale, 2 * rate, 2 * cubic
    return Smooth("silu", () if rate == 1 and not cubic else (rate, cubic)), scale
