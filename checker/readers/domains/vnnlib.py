"""The inputs' domain of a VNN-LIB 1 file: a union of boxes.

A formula is `and` and `or` over comparisons. One that bounds an X_i by a number is a box; one about outputs
alone holds everywhere, for our purpose. Any other use of an input is refused, since the domain is then no box.
"""

from __future__ import annotations

import math
import re
import reprlib
from typing import TypeAlias

from checker.errors import InputError
from checker.readers.domains.numbers import Extended, finite

Term: TypeAlias = "str | list[Term]"
Bounds: TypeAlias = dict[int, tuple[Extended, Extended]]  # an input that is not listed is unbounded

MAX_NESTING = 32
MAX_BOXES = 10_000
MAX_INTERVALS = 2_000_000  # boxes times inputs

WHOLE = (-math.inf, math.inf)


def parse_vnnlib(text: str, name: str, inputs: int) -> list[Bounds]:
    declared, assertions = set(), []
    try:
        for command in _terms(text):
            match command:
                case ["declare-const", str(variable), "Real"] | ["declare-fun", str(variable), [], "Real"]:
                    if not re.fullmatch("[XY]_(0|[1-9][0-9]{0,8})", variable):
                        raise InputError(f"the variable {reprlib.repr(variable)} is neither X_i nor Y_i")
                    declared.add(variable)
                case ["assert", formula]:
                    assertions.append(formula)
                case ["set-logic" | "set-info" | "check-sat" | "get-model" | "exit", *_]:
                    pass
                case _:
                    raise InputError(f"{_shown(command)} is not a command of VNN-LIB 1")
        found = {variable for variable in declared if variable[0] == "X"}
        if len(found) != inputs:
            raise InputError(f"it declares {len(found)} inputs, but the model has {inputs}")
        if found != {f"X_{i}" for i in range(inputs)}:
            raise InputError(f"its inputs are not X_0 to X_{inputs - 1}")
        boxes = _boxes(["and", *assertions], declared, min(MAX_BOXES, max(1, MAX_INTERVALS // inputs)))
        if not boxes:
            raise InputError("the domain is empty: a lower bound is above an upper one")
    except InputError as error:
        raise InputError(f"{name}: {error}") from None
    return boxes


def _terms(text: str) -> list[Term]:
    stack: list[list[Term]] = [[]]
    for match in re.finditer(r";[^\n\r]*|[()]|[^\s();]+", text):
        if (token := match[0]) == "(":
            stack.append([])
            if len(stack) > MAX_NESTING + 1:
                raise InputError(f"it is nested deeper than the limit of {MAX_NESTING} levels")
        elif token == ")":
            if len(stack) == 1:
                raise InputError("a parenthesis closes that was never opened")
            stack[-2].append(stack.pop())
        elif token[0] != ";":
            if len(stack) == 1:
                raise InputError(f"{reprlib.repr(token)} stands outside all parentheses")
            stack[-1].append(token)
    if len(stack) > 1:
        raise InputError("it is truncated: a parenthesis is never closed")
    return stack[0]


def _boxes(formula: Term, declared: set[str], most: int) -> list[Bounds]:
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
        case ["<=" | "<" | ">=" | ">" | "=" as relation, left, right]:
            return [_comparison(str(relation), left, right, declared)]
    raise InputError(f"{_shown(formula)} is not supported: only and, or and comparisons are")


def _comparison(relation: str, left: Term, right: Term, declared: set[str]) -> Bounds:
    """A strict bound counts as its closure, which has the same constant."""
    variables = _variables([left, right])
    if unknown := variables - declared:
        raise InputError(f"{reprlib.repr(min(unknown))} is not declared")
    if variables and all(variable[0] == "Y" for variable in variables):
        return {}
    for variable, other, sense in (
        (left, right, relation[0]),
        (right, left, {"<": ">", ">": "<", "=": "="}[relation[0]]),
    ):
        if isinstance(variable, str) and variable in variables and not _variables(other):
            value = _constant(other)
            return {int(variable[2:]): (-math.inf if sense == "<" else value, math.inf if sense == ">" else value)}
    raise InputError(f"{_shown([relation, left, right])} does not bound one input by a number, so it is no box")


def _variables(term: Term) -> set[str]:
    if isinstance(term, str):
        return {term} if term[0].isalpha() else set()
    return set().union(*map(_variables, term))


def _constant(term: Term) -> Extended:
    match term:
        case str():
            return finite(term, "a bound")
        case ["-", inner]:
            return -_constant(inner)
        case ["/", str(top), str(bottom)] if finite(bottom, "a bound"):
            return finite(finite(top, "a bound") / finite(bottom, "a bound"), "a bound")
    raise InputError(f"{_shown(term)} is not a number")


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
