"""Certificates about a polynomial on a box. They state the problem themselves, so no model is needed.

    objective + cut = upper,   as polynomials

The cut rule makes the cut non-negative at every feasible point, so the objective is at most `upper` there.
A feasible point gives `lower`. Variable number i is the atom v<i>, and u<i> is the same moved to [-1, 1].
The argument is in proofs/polynomial.md.
"""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from itertools import groupby
from math import prod
from typing import Any, NamedTuple

from flint import fmpq

from checker.claims import describe
from checker.claims.describe import Checked
from checker.elaborate.advisor import advise
from checker.errors import InputError, Rejected
from checker.kernel import fields
from checker.kernel.exact.polynomials import (
    Polynomial,
    add,
    collect,
    polynomial,
    rational,
    read_monomial,
    read_polynomial,
)
from checker.kernel.exact.psd import Advisor, Hints, Seal
from checker.kernel.rules.sos import cuts
from checker.kernel.rules.sos.cuts import Constraint

FORMAT = "polynomial-1"


@dataclass(frozen=True)
class PolynomialProblem:
    """Maximise `objective` over the points of `box` at which each inequality is >= 0 and each equality is 0."""

    box: dict[str, tuple[Fraction, Fraction]]
    objective: Polynomial
    inequalities: tuple[Polynomial, ...] = ()
    equalities: tuple[Polynomial, ...] = ()

    @staticmethod
    def from_json(value: Any) -> PolynomialProblem:
        value = fields.record(value, "the problem", ("box", "objective", "inequalities", "equalities"))
        box = {}
        for name, ends in fields.mapping(value["box"], "the box").items():
            fields.require(read_monomial(name) == (name,), f"{name[:80]!r} is no variable")
            low, high = fields.numbers(ends, "an interval", 2)
            box[name] = low, high
            fields.require(low <= high, f"the interval of {name} is empty")
        objective = read_polynomial(value["objective"])
        inequalities, equalities = (
            tuple(map(read_polynomial, fields.sequence(value[key], f"the {key}")))
            for key in ("inequalities", "equalities")
        )
        for part in objective, *inequalities, *equalities:
            fields.require(all(name in box for monomial in part for name in monomial), "a variable has no interval")
        return PolynomialProblem(box, objective, inequalities, equalities)

    def to_json(self) -> dict[str, Any]:
        def written(part: Polynomial) -> dict[str, str]:
            return {"*".join(monomial) or "1": str(c) for monomial, c in part.items()}

        return {
            "box": {name: [str(low), str(high)] for name, (low, high) in self.box.items()},
            "objective": written(self.objective),
            "inequalities": list(map(written, self.inequalities)),
            "equalities": list(map(written, self.equalities)),
        }

    @cached_property
    def numbers(self) -> dict[str, int]:
        """Variables are numbered in the order of their names, as JSON need not keep that of an object's keys."""
        return {name: i for i, name in enumerate(sorted(self.box))}

    def in_atoms(self, part: Polynomial) -> Polynomial:
        return collect((tuple(sorted(f"v{self.numbers[name]}" for name in m)), c) for m, c in part.items())

    @cached_property
    def _constraints(self) -> dict[str, Constraint]:
        named = {f"inequality {k}": Constraint(self.in_atoms(g)) for k, g in enumerate(self.inequalities)}
        named |= {f"equality {k}": Constraint(self.in_atoms(h), True) for k, h in enumerate(self.equalities)}
        for name, i in self.numbers.items():
            (low, high), u, v = self.box[name], f"u{i}", f"v{i}"
            named[f"low {u}"] = Constraint(polynomial((1,), (1, u)))
            named[f"high {u}"] = Constraint(polynomial((1,), (-1, u)))
            named[f"define {v}"] = Constraint(polynomial(((low + high) / 2,), ((high - low) / 2, u), (-1, v)), True)
        return named

    def constraint(self, name: str) -> Constraint:
        if name not in self._constraints:
            raise Rejected(f"there is no constraint {name[:80]!r} here")
        return self._constraints[name]

    def admits(self, point: Mapping[str, Fraction]) -> bool:
        return (
            all(low <= point[name] <= high for name, (low, high) in self.box.items())
            and all(evaluated(g, point) >= 0 for g in self.inequalities)
            and all(evaluated(h, point) == 0 for h in self.equalities)
        )


class Maximum(NamedTuple):
    """The objective is at most `upper` at every feasible point. Unless `lower` is None, it reaches that at one."""

    statement: PolynomialProblem
    lower: Fraction | None
    upper: Fraction


def evaluated(part: Polynomial, point: Mapping[str, Fraction]) -> Fraction:
    value = sum((c * prod(rational(point[name]) for name in monomial) for monomial, c in part.items()), fmpq(0))
    return Fraction(int(value.p), int(value.q))


def verify(certificate: Any, advisor: Advisor | None = None) -> Maximum:
    certificate = fields.record(certificate, "the certificate", ("format", "claim", "witness", "proof"))
    fields.text(certificate["format"], "the format", (FORMAT,))
    claim = fields.record(certificate["claim"], "the claim", ("problem", "lower", "upper"))
    statement, upper = PolynomialProblem.from_json(claim["problem"]), fields.number(claim["upper"], "the upper bound")

    proof = fields.record(certificate["proof"], "the proof", ("cut", "factor_bits"), ("sealed",))
    hints, decoded = Hints(Seal.decode(proof), advisor), cuts.Cut.decode(proof["cut"])
    cuts.require_affordable([decoded], lambda name: len(statement.constraint(name).polynomial) or 1)
    cut = decoded.expanded(statement.constraint, hints)
    hints.finish()
    identity = add([statement.in_atoms(statement.objective), cut, polynomial((-upper,))])
    fields.require(not identity, "the identity fails: the objective plus the cut is not the upper bound")

    if claim["lower"] is None:
        fields.require(certificate["witness"] is None, "there is a witness, but no lower bound")
        return Maximum(statement, None, upper)
    lower = fields.number(claim["lower"], "the lower bound")
    given = fields.record(certificate["witness"], "the witness", statement.box)
    point = {name: fields.number(value, "a coordinate of the witness") for name, value in given.items()}
    fields.require(statement.admits(point), "the witness is not feasible")
    fields.require(evaluated(statement.objective, point) >= lower, "the witness does not reach the lower bound")
    return Maximum(statement, lower, upper)


def check(certificate: dict[str, Any], model: Any) -> Checked:
    if model is not None:  # or it would seem that something had been proved about the model
        raise InputError("this certificate is about a polynomial, and about no model: give it alone")
    claim = verify(certificate, advise)
    lower = None if claim.lower is None else describe.below(claim.lower)
    summary = {"upper": describe.above(claim.upper), "lower": lower, "claim": certificate["claim"]}
    return Checked(claim, None, in_words(claim), summary)


def in_words(claim: Maximum) -> list[tuple[str, str]]:
    statement = claim.statement
    box = (
        f"{name} in [{describe.exactly(low)}, {describe.exactly(high)}]" for name, (low, high) in statement.box.items()
    )
    return [
        ("Maximise", _in_words(statement.objective)),
        ("Domain", ", ".join(box) or "one point"),
        *(("Subject to", f"{_in_words(g)} >= 0") for g in statement.inequalities),
        *(("Subject to", f"{_in_words(h)} = 0") for h in statement.equalities),
        ("Upper bound", describe.above(claim.upper)),
        ("Lower bound", "none: no feasible point is given" if claim.lower is None else describe.below(claim.lower)),
    ]


def _in_words(part: Polynomial) -> str:
    terms = []
    for monomial, c in sorted(part.items(), key=lambda term: (-len(term[0]), term[0])):
        powers = [f"{name}^{len(list(run))}".removesuffix("^1") for name, run in groupby(monomial)]
        size = [describe.exactly(abs(Fraction(int(c.p), int(c.q))))] * (abs(c) != 1 or not monomial)
        terms.append(f"{'-' if c < 0 else '+'} {'*'.join(size + powers)}")
    return re.sub("^- ", "-", " ".join(terms).removeprefix("+ ")) or "0"
