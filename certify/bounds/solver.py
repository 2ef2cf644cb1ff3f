"""The one interface of everything that proves a bound on a case of a problem."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass
from fractions import Fraction
from typing import Any, NamedTuple, Protocol

from certify.runtime.budget import Budget
from certify.runtime.costs import Cost
from checker.kernel import Array, Norm
from checker.kernel.problem import Problem
from checker.kernel.proof import decode
from checker.kernel.rules.case import Case


class SolverError(RuntimeError):
    """A solver cannot run or gave nothing usable. The message names the cause and an alternative."""


def reason(error: BaseException) -> str:
    """One line that is never empty, although an exception's own text may be."""
    return " ".join(str(error).split()) or ("out of memory" if isinstance(error, MemoryError) else type(error).__name__)


@dataclass(frozen=True)
class Subproof:
    """A subtree of a certificate, in preorder, and the bound that it proves for the rescaled problem.

    It is rounded, and expected to pass, but counts only once the kernel has accepted it.
    `draft` is the same subtree with the solver's floating-point numbers. `moments` is the relaxation's
    solution, as a Gram factor: one vector per named atom ("1", "t3", "s17", ...), in the kernel's units.
    """

    bound: Fraction
    nodes: list[dict[str, Any]]
    check_seconds: float
    draft: list[dict[str, Any]] | None = None
    moments: dict[str, Array] | None = None


class Solver(Protocol):
    @property
    def name(self) -> str: ...

    def cost(self, problem: Problem, case: Case) -> Cost: ...

    def solve(self, problem: Problem, case: Case, budget: Budget) -> Iterator[Subproof]:
        """Proofs, none looser than the last, until convergence, `budget.enough` or the deadline."""


class Branching(NamedTuple):
    """An inner node of a proof and its cases. With no node, the one case is the one that was not split."""

    head: dict[str, Any] | None
    cases: list[Case]

    def joined(self, proofs: list[Subproof]) -> Subproof:
        return joined(self.head, proofs) if self.head else proofs[0]


def split(problem: Problem, case: Case, head: dict[str, Any] | None) -> Branching:
    return Branching(head, children(problem, case, head) if head else [case])


def by_rows(problem: Problem, case: Case, outputs: float = math.inf, signs: int = 0) -> Branching:
    """Split a goal of several rows into goals of one, unless that makes too many cases.

    Under the inf norm there is a case for each output, and at most `outputs` of them.
    Under the 1 norm there is one for each choice of the outputs' signs, and at most `signs`.
    """
    rows = len(case.goal.rows)
    counts = {Norm.INF: (rows, outputs), Norm.ONE: (1 << rows - 1, signs), Norm.TWO: (1, 0)}
    count, most = counts[problem.question.output_norm]
    return split(problem, case, {"rule": "rows", "cases": count} if 1 < count <= most else None)


def by_vertices(problem: Problem, case: Case) -> Branching:
    """Under the 1 norm on the inputs, a case for each vertex of the ball of directions."""
    applies = problem.question.norm is Norm.ONE and problem.dimension and not case.goal.fixed
    return split(problem, case, {"rule": "vertices", "cases": 2 * problem.dimension} if applies else None)


def joined(head: dict[str, Any], cases: list[Subproof]) -> Subproof:
    """The proof whose root is the inner node `head`. It keeps the moments of its loosest case."""
    worst, head = max(cases, key=lambda proof: proof.bound), head | {"cases": len(cases)}
    nodes = [head, *(node for proof in cases for node in proof.nodes)]
    drafted = any(proof.draft for proof in cases)
    draft = [head, *(node for proof in cases for node in proof.draft or proof.nodes)] if drafted else None
    return Subproof(worst.bound, nodes, sum(proof.check_seconds for proof in cases), draft, worst.moments)


def root_above(number: Fraction, power: int, bits: int) -> Fraction:
    """The number itself for the power 1, or its square root for 2, rounded up to about that many bits."""
    unit = Fraction(2) ** ((number.numerator.bit_length() - number.denominator.bit_length()) // power - bits)
    whole = math.ceil(number / unit**power)
    return (whole if power == 1 or not whole else math.isqrt(whole - 1) + 1) * unit


def children(problem: Problem, case: Case, head: dict[str, Any]) -> list[Case]:
    """The cases that the kernel derives from an inner node."""
    return decode({"cases": 1} | head, problem).cases(problem, case)
