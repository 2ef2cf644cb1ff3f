"""Eliminate atoms by a triangular system of equalities, exactly, and keep the quotients.

Each dependent atom has one equality that is linear in it, and otherwise holds only atoms of lower rank.
A sign has the equality 1 - s² = 0. What remains is a polynomial in the free atoms, with no sign squared.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Mapping
from functools import cache
from heapq import heappop, heappush
from typing import NamedTuple

from flint import fmpq

from checker.kernel.exact.polynomials import Monomial, Polynomial
from checker.kernel.rules.sos.cuts import Constraints

MAX_WORK = 1_000_000


class TooLarge(Exception):
    """Even listing the relaxation would take too long. The message is a phrase that gives the size."""


class Rule(NamedTuple):
    """The equality that eliminates an atom. Ranks are distinct."""

    rank: int
    name: str


class Rewriter:
    def __init__(self, constraints: Constraints, rule: Callable[[str], Rule | None], signs: Mapping[str, str]) -> None:
        self.constraints, self.rule, self.signs = constraints, cache(rule), signs
        self.work = 0

    def reduced(self, polynomial: Polynomial) -> Polynomial:
        """The polynomial in the free atoms. Raises TooLarge once all calls together exceed MAX_WORK."""
        return self._divide(polynomial, MAX_WORK)[0]

    def divided(self, polynomial: Polynomial) -> tuple[Polynomial, dict[str, Polynomial]]:
        """(rest, quotients), with polynomial = rest + Σ quotients[name] × that equality."""
        return self._divide(polynomial, None)

    def _divide(self, polynomial: Polynomial, limit: int | None) -> tuple[Polynomial, dict[str, Polynomial]]:
        rest: Polynomial = {}
        quotients = defaultdict[str, Polynomial](dict)
        waiting: dict[str, Polynomial] = {}  # by the atom that goes first
        queue: list[tuple[int, str, str]] = []

        def file(monomial: Monomial, coefficient: fmpq) -> None:
            rules = [(rule, atom) for atom in monomial if (rule := self.rule(atom))]
            if not rules:
                return _add(rest, monomial, coefficient)
            rule, atom = max(rules)
            if atom not in waiting:
                heappush(queue, (-rule.rank, rule.name, atom))
            return _add(waiting.setdefault(atom, {}), monomial, coefficient)

        for term in polynomial.items():
            file(*term)
        while queue:
            _, name, atom = heappop(queue)
            terms, tail = waiting.pop(atom), dict(self.constraints(name).polynomial)
            lead = tail.pop((atom,))
            self.work += len(terms) * len(tail)
            if limit is not None and self.work > limit:
                raise TooLarge(f"polynomials that take over {limit:,} terms to write out")
            for monomial, coefficient in terms.items():
                shift, factor = _without(monomial, atom, 1), coefficient / lead
                _add(quotients[name], shift, factor)
                for m, c in tail.items():
                    file(tuple(sorted(shift + m)), -factor * c)
        return self._unsquared(rest, quotients), {name: terms for name, terms in quotients.items() if terms}

    def _unsquared(self, polynomial: Polynomial, quotients: defaultdict[str, Polynomial]) -> Polynomial:
        rest: Polynomial = {}
        for monomial, coefficient in polynomial.items():
            for name, shift in self.steps(monomial):
                _add(quotients[name], shift, -coefficient)
                monomial = shift
            _add(rest, monomial, coefficient)
        return rest

    def steps(self, monomial: Monomial) -> list[tuple[str, Monomial]]:
        """(a sign's equality, what is left without that sign's square), until no sign is squared."""
        steps = []
        for atom in dict.fromkeys(monomial) if len(set(monomial)) < len(monomial) else ():
            while atom in self.signs and monomial.count(atom) > 1:
                monomial = _without(monomial, atom, 2)
                steps.append((self.signs[atom], monomial))
        return steps


def _without(monomial: Monomial, atom: str, count: int) -> Monomial:
    k = monomial.index(atom)
    return monomial[:k] + monomial[k + count :]


def _add(polynomial: Polynomial, monomial: Monomial, coefficient: fmpq) -> None:
    if total := polynomial.pop(monomial, 0) + coefficient:
        polynomial[monomial] = total
