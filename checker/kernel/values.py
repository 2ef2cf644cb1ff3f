"""Claims about values, and the one way to prove them:

    row · f(x) <= upper    for each row, and every x in the domain.

A data set makes thousands of such claims about one network. `Values` holds what their proofs share.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Any, TypeAlias, final

import numpy as np

from checker.errors import rejecting
from checker.kernel import fields
from checker.kernel.batches import largest_bound
from checker.kernel.claim import MAX_ROWS, Question
from checker.kernel.exact.integers import Integers
from checker.kernel.exact.psd import Advisor
from checker.kernel.exact.rationals import root_above
from checker.kernel.model.domains import Domain
from checker.kernel.model.network import Network
from checker.kernel.model.norms import Norm
from checker.kernel.problem import Problem
from checker.kernel.proof import VALUE_RULES, Proof
from checker.kernel.rules.case import Case
from checker.kernel.rules.crown import refine, root
from checker.kernel.rules.sector import Sector, ValueGoal
from checker.kernel.theorem import Sealed

Combinations: TypeAlias = Sequence[dict[int, int]]  # of the outputs, as one {output: coefficient} per row


@dataclass(frozen=True)
class ValueClaim:
    """Of the question, only the model, the domain and the norm of its ball matter."""

    question: Question
    rows: tuple[dict[int, int], ...]
    upper: Fraction


@final
@dataclass(frozen=True, init=False)
class ValueTheorem(Sealed, ValueClaim):
    """A claim about values that is proved. Only `Values.verify` makes one."""


class Values:
    """`shared` has the arithmetic, and may have the `layers` of a sector inequality for the question's whole box."""

    def __init__(self, network: Network, question: Question, shared: Any, advisor: Advisor | None = None) -> None:
        plain = Question(question.digest, Domain(question.domain.box), question.norm, reading=question.reading)
        fields.require(
            replace(question, output_norm=Norm.INF) == plain, "values are bounded on a box, with a plain norm"
        )
        fields.require(network.has_biases, "the biases are unknown, and so are the values")
        fields.require(network.outputs <= MAX_ROWS, f"values are bounded for at most {MAX_ROWS} outputs")
        with rejecting():
            plain.validate(network)
        fields.record(shared, "what the value proofs share", ("arithmetic", "layers"))
        self.problem = problem = Problem(network, plain, shared["arithmetic"])
        self.unit = Fraction(2) ** shared["arithmetic"]["outputs"]  # a value is `unit` times the rescaled problem's
        layers = shared["layers"]
        self.sector = None if layers is None else Sector.of(layers, problem, root(problem).region, advisor)

    def constants(self, rows: Combinations) -> list[Fraction] | None:
        """Per row, a Lipschitz constant of row · f on the whole box."""
        self._require_outputs(rows)
        return self.sector and [root_above(self.sector.squared_slope(row)) * self.problem.unit for row in rows]

    def start(self, domain: Domain, rows: Combinations, ranges: str) -> tuple[Problem, Case]:
        """The root of a proof on a part of the box."""
        problem = self.problem.on(domain, ranges)
        fields.require(problem.bounded.all(), "values are bounded only on a bounded domain")
        fields.require(0 < len(rows) <= MAX_ROWS, f"a claim about values has from 1 to {MAX_ROWS} rows")
        self._require_outputs(rows)
        places = np.array([(i, k) for i, row in enumerate(rows) for k in row], np.intp).reshape(-1, 2).T
        entries = Integers.of([entry for row in rows for entry in row.values()])
        matrix = Integers.zeros(len(rows), problem.network.outputs).replaced(tuple(places), entries)
        region = root(problem).region if self.sector is None else refine(problem, self.sector.ranges(problem))
        return problem, Case(ValueGoal(matrix, sector=self.sector), region)

    def verify(self, domain: Domain, rows: Combinations, proof: Any, advisor: Advisor | None = None) -> ValueTheorem:
        """The least bound that the proof shows. Raises Rejected if it is no proof."""
        fields.record(proof, "a value proof", ("ranges", "nodes"))
        problem, start = self.start(domain, rows, proof["ranges"])
        tree = Proof(problem, proof["nodes"], VALUE_RULES)
        upper = largest_bound(tree, start, advisor, lambda task, count: map(task, range(count))) * self.unit
        theorem = object.__new__(ValueTheorem)
        vars(theorem).update(question=problem.question, rows=tuple(map(dict, rows)), upper=upper)
        return theorem

    def _require_outputs(self, rows: Combinations) -> None:
        outputs = range(self.problem.network.outputs)
        valid = all(k in outputs and type(entry) is int for row in rows for k, entry in row.items())
        fields.require(valid, "a row must give outputs of the model integer coefficients")
