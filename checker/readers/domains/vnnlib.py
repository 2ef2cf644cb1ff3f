"""The inputs' domain of a VNN-LIB file, of version 1 or 2: a union of boxes.

A formula is `and` and `or` over comparisons. One that is linear in a single input bounds it. Any formula about
outputs alone holds everywhere, for our purpose. Any other use of an input is refused, since the domain is then no box.
"""

from __future__ import annotations

import math
import re
import reprlib
from collections.abc import Iterator
from fractions import Fraction
from itertools import pairwise, product
from typing import TypeAlias

from checker.errors import InputError
from checker.readers.domains.numbers import Extended, finite

Term: TypeAlias = "str | list[Term]"
Bounds: TypeAlias = dict[int, tuple[Extended, Extended]]  # an input that is not listed is unbounded
Declared: TypeAlias = dict[str, int | None]  # each input's number by its name, and None for the other variables
Linear: TypeAlias = dict[str, Fraction]  # coefficients by variable, with the constant under ""

MAX_NESTING = 32
MAX_BOXES = 10_000
MAX_INTERVALS = 2_000_000  # boxes times inputs
MAX_DENOMINATOR_BITS = 8192

WHOLE = (-math.inf, math.inf)
SIGNS = {"<": {-1}, "<=": {-1, 0}, "=": {0}, "==": {0}, ">=": {0, 1}, ">": {1}}  # of left minus right

_TOKEN = re.compile(r';[^\n\r]*|"[^"\n]*"|[^\s();\[]+(?:\s*\[[0-9,\s]*\])?|\S')


def parse_vnnlib(text: str, name: str, inputs: int) -> list[Bounds]:
    declared: Declared = {}
    assertions = []
    try:
        for command in _terms(text):
            match command:
                case ["declare-const", str(variable), "Real"] | ["declare-fun", str(variable), [], "Real"]:
                    if not re.fullmatch("[XY]_(0|[1-9][0-9]{0,8})", variable):
                        raise InputError(f"the variable {reprlib.repr(variable)} is neither X_i nor Y_i")
                    declared[variable] = int(variable[2:]) if variable[0] == "X" else None
                case ["declare-network", str(), *tensors]:
                    if declared:
                        raise InputError("it declares several networks, but a claim is about one")
                    declared = _network(tensors, inputs)
                case ["assert", formula]:
                    assertions.append(formula)
                case ["vnnlib-version", str(version)] if re.fullmatch(r"<?[12]\.[0-9]+>?", version):
                    pass
                case ["set-logic" | "set-info" | "check-sat" | "get-model", *_]:
                    pass
                case _:
                    raise InputError(f"{_shown(command)} is not a command of VNN-LIB 1 or 2")
        found = set(declared.values()) - {None}
        if len(found) != inputs:
            raise InputError(f"it declares {len(found)} inputs, but the model has {inputs}")
        if found != set(range(inputs)):
            raise InputError(f"its inputs are not X_0 to X_{inputs - 1}")
        boxes = _boxes(["and", *assertions], declared, min(MAX_BOXES, max(1, MAX_INTERVALS // inputs)))
        if not boxes:
            raise InputError("the domain is empty: a lower bound is above an upper one")
    except InputError as error:
        raise InputError(f"{name}: {error}") from None
    return boxes


def _network(tensors: list[Term], inputs: int) -> Declared:
    """The inputs are numbered in the order of their declarations, and each tensor in row-major order."""
    names: list[str] = []
    others: Declared = {}
    for tensor in tensors:
        match tensor:
            case ["declare-output" | "declare-hidden", str(name), *_]:
                others[name] = None
            case ["declare-input", str(name), str(kind), *node] if shape := re.search(r"\[([0-9,]{0,200})\]$", kind):
                if names and node:
                    raise InputError("several inputs with ONNX names are not supported; declare them in order, without")
                sizes = [int(size) for size in shape[1].split(",") if size]
                if not 0 < math.prod(sizes) <= inputs - len(names):
                    raise InputError(f"{_shown(tensor)} does not fit the model's {inputs} inputs")
                places = product(*map(range, sizes))
                names += [f"{name}[{','.join(map(str, place))}]" if place else name for place in places]
            case _:
                raise InputError(f"{_shown(tensor)} declares no input or output")
    return others | {name: i for i, name in enumerate(names)}


def _terms(text: str) -> Iterator[Term]:
    """The commands before (exit)."""
    stack: list[list[Term]] = [[]]
    for match in _TOKEN.finditer(text):
        if (token := match[0]) == "(":
            stack.append([])
            if len(stack) > MAX_NESTING + 1:
                raise InputError(f"it is nested deeper than the limit of {MAX_NESTING} levels")
        elif token == ")":
            if len(stack) == 1:
                raise InputError("a parenthesis closes that was never opened")
            if len(stack) > 2:
                stack[-2].append(stack.pop())
            elif (command := stack.pop()) == ["exit"]:
                return
            else:
                yield command
        elif token[0] != ";":
            if len(stack) == 1:
                raise InputError(f"{reprlib.repr(token)} stands outside all parentheses")
            stack[-1].append("".join(token.split()))
    if len(stack) > 1:
        raise InputError("it is truncated: a parenthesis is never closed")


def _boxes(formula: Term, declared: Declared, most: int) -> list[Bounds]:
    """Distinct boxes, none of them empty."""
    match formula:
        case ["or", *parts]:
            distinct = {}
            for part in parts:
                distinct.update({frozenset(box.items()): box for box in _boxes(part, declared, most)})
                _require_few(len(distinct), most)
            return [{}] if frozenset() in distinct else list(distinct.values())
        case ["and", *parts]:
            common: Bounds = {}
            unions = []
            for part in parts:
                if len(boxes := _boxes(part, declared, most)) != 1:
                    unions.append(boxes)
                elif not _intersect(common, boxes[0]):
                    unions.append([])
            result = [common]
            for union in unions:
                _require_few(len(result) * len(union), most)
                result = [box for first in result for second in union if _intersect(box := dict(first), second)]
            return result
    variables = _variables(formula)
    if unknown := [
        name for name in variables if name not in declared and declared.get(name.split("[")[0], 0) is not None
    ]:
        raise InputError(f"{reprlib.repr(min(unknown))} is not declared")
    if variables and all(declared.get(name) is None for name in variables):
        return [{}]
    match formula:
        case [str(relation), left, right] if relation in SIGNS:
            return _comparison(relation, left, right, declared)
        case [str(relation), *chain] if relation in SIGNS and len(chain) > 2:
            return _boxes(["and", *([relation, left, right] for left, right in pairwise(chain))], declared, most)
    raise InputError(f"{_shown(formula)} is not supported: on inputs, only and, or and comparisons are")


def _comparison(relation: str, left: Term, right: Term, declared: Declared) -> list[Bounds]:
    """A strict bound counts as its closure, which has the same constant."""
    form, signs = _linear(["-", left, right]), SIGNS[relation]
    constant = form.pop("", Fraction(0))
    match [(declared.get(name), factor) for name, factor in form.items() if factor]:
        case []:
            return [{}] if (constant > 0) - (constant < 0) in signs else []
        case [(int(i), factor)]:
            end, sign = finite(-constant / factor, "a bound"), 1 if factor > 0 else -1
            return [{i: (-math.inf if -sign in signs else end, math.inf if sign in signs else end)}]
    raise InputError(f"{_shown([relation, left, right])} does not bound one input by a number, so it is no box")


def _variables(term: Term) -> set[str]:
    if isinstance(term, str):
        return {term} if term[0].isalpha() else set()
    return set().union(*map(_variables, term[1:]))


def _linear(term: Term) -> Linear:
    match term:
        case str():
            return {term: Fraction(1)} if term[0].isalpha() else {"": finite(term, "a bound")}
        case ["-", inner]:
            return {name: -factor for name, factor in _linear(inner).items()}
        case ["+" | "-" | "*" | "/" as operator, first, *rest]:
            form = _linear(first)
            for other in map(_linear, rest):
                if operator in ("+", "-"):
                    for name, factor in other.items():
                        form[name] = _modest(form.get(name, 0) + (factor if operator == "+" else -factor))
                    continue
                if operator == "*" and form.keys() == {""}:
                    form, other = other, form
                if other.keys() != {""} or len(form) > 2 or (operator == "/" and not other[""]):
                    raise InputError(f"{_shown(term)} is not a number or a multiple of one input, so it is no box")
                scale = other[""] if operator == "*" else 1 / other[""]
                form = {name: _modest(factor * scale) for name, factor in form.items()}
            return form
    raise InputError(f"{_shown(term)} is not a number")


def _modest(value: Fraction) -> Fraction:
    """So that a long product costs little."""
    if value.denominator.bit_length() > MAX_DENOMINATOR_BITS:
        raise InputError(f"a denominator is longer than the limit of {MAX_DENOMINATOR_BITS} bits")
    return finite(value, "a bound")


def _intersect(box: Bounds, other: Bounds) -> bool:
    """Cut `box` down, and tell whether anything is left."""
    for i, (low, high) in other.items():
        least, most = box.get(i, WHOLE)
        box[i] = max(low, least), min(high, most)
    return all(box[i][0] <= box[i][1] for i in other)


def _require_few(count: int, most: int) -> None:
    if count > most:
        raise InputError(f"the domain has more than the limit of {most:,} boxes")


def _shown(term: Term) -> str:
    def text(term: Term) -> str:
        return term if isinstance(term, str) else f"({' '.join(map(text, term[:5]))})"

    return repr(text(term)[:80])
