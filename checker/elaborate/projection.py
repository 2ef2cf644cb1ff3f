"""Round a cut to dyadic numbers, and project it exactly onto its identity (after Peyrl and Parrilo).

A cut is linear in its numbers: each multiplies a known polynomial, its column. The terms above degree 2
must cancel. Rounding leaves a tiny residual, which elimination hands to the simplest columns that can take
it, so that the numbers stay short. If that leaves a cone, the draft is first moved further inside.
"""

from __future__ import annotations

import math
import sys
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
from flint import fmpq

from checker.elaborate import inward
from checker.elaborate.advisor import margin
from checker.elaborate.echelon import Echelon
from checker.errors import Rejected
from checker.kernel import Array, Integers, fields
from checker.kernel.exact.polynomials import Monomial, Polynomial, collect, read_monomial
from checker.kernel.exact.psd import ELIMINATED, eliminates
from checker.kernel.rules.sos.cuts import Constraint

MAX_REPAIRED = 1 << 24  # high monomials times numbers
GRAM_FACTOR_BITS = 42  # enough for the factor of every Gram matrix that is too large for elimination


class Projected(NamedTuple):
    """`polynomial` is the cut plus the offset. `factor_bits` is the least that its Gram matrices need."""

    cut: dict[str, Any]
    polynomial: Polynomial
    factor_bits: int


def real(value: Any, what: str) -> float:
    """A draft's number: JSON's own, or a string as in a certificate."""
    number = fields.number(value, what) if isinstance(value, str) else value
    valid = isinstance(value, str) or type(value) in (int, float)
    if not (valid and abs(number) <= sys.float_info.max):
        raise Rejected(f"{what} must be a finite number")
    return float(number)


def dyadic(value: float, bits: int, scale: float | None = None) -> fmpq:
    """The nearest multiple of about scale / 2^bits. By default, `bits` significant bits."""
    shift = bits - math.frexp(value if scale is None else scale)[1]
    whole = round(math.ldexp(value, shift))
    return fmpq(whole, 1 << shift) if shift >= 0 else fmpq(whole << -shift)


class DraftCut:
    """The numbers of a cut in one vector. With an `offset`, it is cut + offset that must have at most `degree`."""

    def __init__(
        self, draft: Any, product: Callable[[str], Constraint], offset: Polynomial | None = None, degree: int = 2
    ) -> None:
        self.draft = fields.record(draft, "a cut", (), ("multipliers", "squares", "equalities"))
        self.offset, self.degree = offset or {}, degree
        self.columns: list[Polynomial] = []
        self.signed: list[int] = []  # the numbers that must not be negative
        self.grams: list[Array] = []  # for each Gram matrix, where its entries are
        values: list[float] = []

        def append(value: float, shift: Monomial, polynomial: Polynomial, count: int = 1) -> int:
            values.append(value)
            shifted = shift or count > 1
            self.columns.append(
                {tuple(sorted(shift + m)): c * count for m, c in polynomial.items()} if shifted else polynomial
            )
            return len(values) - 1

        # Elimination prefers the earlier columns: those of the equalities are free, and a plain square's are monomials.
        self.equalities: dict[str, dict[str, int]] = {}
        for names, terms in fields.mapping(draft.get("equalities", {}), "the equalities").items():
            fields.require(product(names).equality, f"{names!r} is no equality")
            self.equalities[names] = {
                monomial: append(real(value, "a coefficient"), read_monomial(monomial), product(names).polynomial)
                for monomial, value in fields.mapping(terms, "a polynomial").items()
            }
        for square in fields.sequence(draft.get("squares", []), "the squares"):
            fields.record(square, "a square", ("times", "basis", "gram"))
            basis = [read_monomial(monomial) for monomial in fields.sequence(square["basis"], "a basis")]
            fields.require(basis, "a basis is empty")
            rows = fields.sequence(square["gram"], "a Gram matrix", len(basis))
            gram = [
                [real(v, "an entry of a Gram matrix") for v in fields.sequence(r, "a row", len(basis))] for r in rows
            ]
            factor = product(fields.text(square["times"], "a product of constraints")).polynomial
            places = np.zeros((len(basis), len(basis)), np.intp)
            for i, m in enumerate(basis):
                for j, n in enumerate(basis[: i + 1]):
                    places[i, j] = places[j, i] = append(gram[i][j] / 2 + gram[j][i] / 2, m + n, factor, 1 + (i != j))
            self.grams.append(places)
        self.multipliers: dict[str, int] = {}
        for names, value in fields.mapping(draft.get("multipliers", {}), "the multipliers").items():
            self.multipliers[names] = append(real(value, "a multiplier"), (), product(names).polynomial)
            if not product(names).equality:
                self.signed.append(self.multipliers[names])
        self.values = np.array(values)

    def projected(self, bits: int) -> Projected | None:
        """With numbers of about that many bits, or None if no valid cut was found near the draft."""
        for values in self._candidates(bits):
            numbers = self._rounded(values, bits)
            polynomial = self._cancel(numbers)
            if polynomial is not None and self._in_cones(numbers):
                large = any(len(places) > ELIMINATED for places in self.grams)
                return Projected(self._written(numbers), polynomial, GRAM_FACTOR_BITS * large)
        return None

    def _rounded(self, values: Array, bits: int) -> list[fmpq]:
        scales = abs(values)
        for places in self.grams:
            roots = np.sqrt(scales[places.diagonal()])
            scales[places] = np.maximum(roots * roots[:, None], scales[places])
        return [dyadic(value, bits, scale) for value, scale in zip(values.tolist(), scales.tolist(), strict=True)]

    def _expanded(self, numbers: list[fmpq]) -> Polynomial:
        pairs = zip([fmpq(1), *numbers], [self.offset, *self.columns], strict=True)
        return collect((m, number * c) for number, column in pairs if number for m, c in column.items())

    def _high(self, polynomial: Polynomial) -> Polynomial:
        return {monomial: c for monomial, c in polynomial.items() if len(monomial) > self.degree}

    def _cancel(self, numbers: list[fmpq]) -> Polynomial | None:
        """Change the numbers so that the high terms cancel, and return what is left."""
        polynomial = self._expanded(numbers)
        if not (residual := self._high(polynomial)):
            return polynomial
        span = Echelon[int]()
        for k, column in enumerate(self.columns):
            if high := self._high(column):
                span.include(k, high)
        rest, combination = span.divide(residual)
        for k, change in combination.items():
            numbers[k] -= change
        changes = [(m, -change * c) for k, change in combination.items() for m, c in self.columns[k].items()]
        return None if rest else collect([*polynomial.items(), *changes])

    def _in_cones(self, numbers: list[fmpq]) -> bool:
        grams = ([[numbers[k] for k in row] for row in places.tolist()] for places in self.grams)
        return all(numbers[k] >= 0 for k in self.signed) and all(map(_semidefinite, grams))

    def _candidates(self, bits: int) -> Iterator[Array]:
        """The draft itself, and then points inside the cones that nearly satisfy the identity."""
        yield inward.inside(self.values, self.signed, [], 0.0)
        rows: dict[Monomial, int] = {}
        columns = enumerate([*self.columns, self.offset])
        entries = [(rows.setdefault(m, len(rows)), k, float(c)) for k, p in columns for m, c in self._high(p).items()]
        if not len(self.values) or len(rows) * len(self.values) > MAX_REPAIRED:
            return
        identity = np.zeros((len(rows), len(self.values) + 1))
        for row, column, entry in entries:
            identity[row, column] = entry
        yield from inward.repairs(self.values, self.signed, self.grams, identity[:, :-1], identity[:, -1], bits)

    def _written(self, numbers: list[fmpq]) -> dict[str, Any]:
        def nonzero(places: dict[str, int]) -> dict[str, str]:
            return {key: str(numbers[k]) for key, k in places.items() if numbers[k]}

        cut = {
            "multipliers": nonzero(self.multipliers),
            "squares": [
                square | {"gram": [[str(numbers[k]) for k in row] for row in places.tolist()]}
                for square, places in zip(self.draft.get("squares", []), self.grams, strict=True)
            ],
            "equalities": {names: terms for names, places in self.equalities.items() if (terms := nonzero(places))},
        }
        return {key: part for key, part in cut.items() if part}


def _semidefinite(gram: list[list[fmpq]]) -> bool:
    if len(gram) <= ELIMINATED:
        common = math.lcm(*(int(entry.q) for row in gram for entry in row))
        return eliminates(Integers.of([[int((entry * common).p) for entry in row] for row in gram]))
    matrix = np.array([[float(entry) for entry in row] for row in gram])
    matrix[np.diag_indices(len(gram))] *= 1 - margin(len(gram), GRAM_FACTOR_BITS)
    used = matrix.any(0)
    try:
        np.linalg.cholesky(matrix[np.ix_(used, used)])
    except np.linalg.LinAlgError:
        return False
    return True
