"""The one interface of everything that proves a bound on a case of a problem."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from fractions import Fraction
from typing import Any, NamedTuple, Protocol

from certify.runtime.budget import Budget
from checker.kernel.exact.integers import Array
from checker.kernel.problem import Problem
from checker.kernel.rules.branching import Case


class SolverError(RuntimeError):
    """A solver cannot run or gave nothing usable. The message names the cause and an alternative."""


def reason(error: BaseException) -> str:
    """Never empty, although an exception's own text may be."""
    return str(error) or ("out of memory" if isinstance(error, MemoryError) else type(error).__name__)


class Cost(NamedTuple):
    """Estimates, known beforehand: to the first useful proof, to check it, and the peak memory of both."""

    seconds: float
    check_seconds: float
    megabytes: float


@dataclass(frozen=True)
class Proof:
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

    def cost(self, problem: Problem, case: Case) -> Cost | None:
        """None if the solver does not apply to this case."""

    def solve(self, problem: Problem, case: Case, budget: Budget) -> Iterator[Proof]:
        """Proofs, none looser than the last, until convergence, `budget.enough` or the deadline."""


def joined(head: dict[str, Any], cases: list[Proof]) -> Proof:
    """The proof whose root is the inner node `head`. It keeps the moments of its loosest case."""
    worst, head = max(cases, key=lambda proof: proof.bound), head | {"cases": len(cases)}
    nodes = [head, *(node for proof in cases for node in proof.nodes)]
    drafted = any(proof.draft for proof in cases)
    draft = [head, *(node for proof in cases for node in proof.draft or proof.nodes)] if drafted else None
    return Proof(worst.bound, nodes, sum(proof.check_seconds for proof in cases), draft, worst.moments)
