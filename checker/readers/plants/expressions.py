"""The parser of expressions. No text is ever run as Python.

    sum      product (('+' | '-') product)*
    product  signed (('*' | '/') signed)*
    signed   ('+' | '-') signed | atom (('^' | '**') signed)?
    atom     number | name | function '(' sum (',' sum)* ')' | '(' sum ')'

So -x^2 is -(x^2). Languages disagree on a^b^c, which is refused.
"""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Callable, Mapping
from fractions import Fraction
from typing import Any, NamedTuple, NoReturn

from checker.errors import InputError
from checker.readers.domains import numbers
from checker.readers.plants import advice
from checker.readers.plants.program import ZERO, Program, Value

MAX_NESTING, MAX_LENGTH, MAX_NAME = 50, 100_000, 60

# An auditor must tell names apart. So a Latin or Greek letter with the very shape of another is left out, and dots
# stand only where they show: not on i, j, an accent or another dot.
_LETTER = "A-Za-z_À-ÏÑ-ÖØ-öø-ıĴ-ķĹ-ľŁ-ňŊ-žẋẏẍα-ξπ-ωϑϕϵΓΔΘΛΞΠΣΦΨΩ"
_NAME = f"[{_LETTER}](?:[{_LETTER}0-9₀-₉]|(?<![ijÀ-žẋẏẍ\u0307\u0308])[\u0307\u0308])*"
_NUMBER = r"(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]+)?"
_TOKEN = re.compile(rf"(?P<number>{_NUMBER})|(?P<name>{_NAME}(?:\.{_NAME})?)|\*\*|[^ ]")
_MODULE = re.compile(r"(np|numpy|jnp|math|torch)\.")
_SYMBOLS = str.maketrans("−–×·⋅∗÷µ", "--****/μ")

PI = "pi", "π"
FUNCTIONS: dict[str, tuple[int, Callable[..., Value]]] = {
    **{name: (1, lambda p, a, name=name: p.apply(name, a)) for name in ("sin", "cos", "exp", "log", "tanh")},
    "tan": (1, lambda p, a: p.divide(p.apply("sin", a), p.apply("cos", a))),
    "sqrt": (1, lambda p, a: p.power(a, Fraction(1, 2))),
    "abs": (1, Program.absolute),
    "min": (2, Program.minimum),
    "max": (2, Program.maximum),
    "clip": (3, Program.clip),
}
_OPERATORS = {"+": Program.add, "-": Program.subtract, "*": Program.multiply, "/": Program.divide}


class Token(NamedTuple):
    """`kind` is "number", "name", or None for a symbol. The text of the last token is empty."""

    kind: str | None
    text: str
    start: int


def plain(text: str) -> str:
    """With one spelling for each symbol, letter and space."""
    return re.sub(r"\s", " ", unicodedata.normalize("NFC", text).translate(_SYMBOLS))


class Expressions:
    """The names of one plant, and the program that its expressions are added to."""

    def __init__(self, barred: Mapping[str, str] | None = None) -> None:
        """`barred` says of other names of the plant why they cannot be used before they are defined."""
        self.program, self.barred, self.length = Program(), barred or {}, 0
        self.names: dict[str, Value] = {}

    def define(self, name: str, value: Value, where: str) -> None:
        if not re.fullmatch(_NAME, name) or len(name) > MAX_NAME or plain(name) != name:
            rule = f"a name has up to {MAX_NAME} Latin or Greek letters, digits and _, and starts with no digit"
            raise InputError(f"{where}: {name[: 2 * MAX_NAME]!r} cannot be a name; {rule}")
        if name in self.names or name in (*PI, *FUNCTIONS):
            raise InputError(f"{where}: the name {name!r} is already taken")
        self.names[name] = value

    def parse(self, text: str, where: str) -> Value:
        self.length += len(text)
        if self.length > MAX_LENGTH:
            raise InputError(f"{where}: a plant's expressions may have {MAX_LENGTH:,} characters in all")
        return _Parser(self, text, where).whole()


class _Parser:
    def __init__(self, scope: Expressions, text: str, where: str) -> None:
        self.scope, self.text, self.where = scope, text, where
        found = [Token(match.lastgroup, match[0], match.start()) for match in _TOKEN.finditer(text)]
        self.tokens, self.place, self.depth = [*found, Token(None, "", len(text))], 0, 0

    def whole(self) -> Value:
        value = self._sum()
        if self.tokens[self.place].text:
            self._unexpected("an operator")
        return value

    def _sum(self) -> Value:
        value = self._product()
        while token := self._take("+", "-"):
            value = self._applied(token, _OPERATORS[token.text], value, self._product())
        return value

    def _product(self) -> Value:
        value = self._signed()
        while token := self._take("*", "/"):
            value = self._applied(token, _OPERATORS[token.text], value, self._signed())
        return value

    def _signed(self, in_exponent: bool = False) -> Value:
        self.depth += 1
        if self.depth > MAX_NESTING:
            self._fail(self.tokens[self.place], f"this is nested deeper than the limit of {MAX_NESTING} levels")
        if token := self._take("+", "-"):
            value = self._applied(token, _OPERATORS[token.text], ZERO, self._signed(in_exponent))
        else:
            value = self._atom()
            if token := self._take("^", "**"):
                if in_exponent:
                    self._fail(token, "a^b^c is ambiguous; write (a^b)^c or a^(b^c)")
                value = self._applied(token, Program.power, value, self._signed(True))
        self.depth -= 1
        return value

    def _atom(self) -> Value:
        token = self.tokens[self.place]
        if self._take("("):
            return self._closed(token, self._sum())
        if token.kind is None:
            self._unexpected("a number, a name or '('")
        self.place += 1
        if token.kind == "number":
            return numbers.finite(token.text, self._position(token))
        name = _MODULE.sub("", token.text) if _MODULE.match(token.text) else token.text
        if name in FUNCTIONS:
            return self._call(token, name)
        if name in PI:
            return self.scope.program.pi()
        if token.text not in self.scope.names:
            called = self.tokens[self.place].text == "("
            known = FUNCTIONS if called else (*self.scope.names, PI[0])
            self._fail(token, self.scope.barred.get(token.text) or advice.unknown(name, known, called))
        return self.scope.names[token.text]

    def _call(self, token: Token, name: str) -> Value:
        count, function = FUNCTIONS[name]
        if not (opening := self._take("(")):
            self._fail(token, f"{name} is a function, and needs its argument in parentheses")
        arguments = [self._sum()]
        while self._take(","):
            arguments.append(self._sum())
        self._closed(opening, ZERO)
        if len(arguments) != count:
            self._fail(token, f"{name} takes {count} argument{'s' * (count > 1)}, not {len(arguments)}")
        return self._applied(token, function, *arguments)

    def _closed(self, opening: Token, value: Value) -> Value:
        if not self.tokens[self.place].text:
            self._fail(opening, "this '(' is never closed")
        if not self._take(")"):
            self._unexpected("an operator or ')'")
        return value

    def _take(self, *symbols: str) -> Token | None:
        token = self.tokens[self.place]
        if token.text not in symbols:
            return None
        self.place += 1
        return token

    def _applied(self, token: Token, function: Callable[..., Any], *operands: Value) -> Value:
        try:
            return function(self.scope.program, *operands)
        except InputError as error:
            self._fail(token, str(error))

    def _unexpected(self, expected: str) -> NoReturn:
        token, before = self.tokens[self.place], self.tokens[self.place - 1].text
        self._fail(token, advice.unexpected(before, token.text, token.kind is not None, expected))

    def _position(self, token: Token) -> str:
        return f"{self.where}, column {token.start + 1}"

    def _fail(self, token: Token, reason: str) -> NoReturn:
        error = InputError(f"{self._position(token)}: {reason}")
        for line in advice.excerpt(self.text, token.start, len(token.text)):
            error.add_note(line)
        raise error from None
