"""Rounds of cuts: solve, add the rows that the solution violates most, drop those that it does not need."""

from __future__ import annotations

import math
from collections.abc import Iterator

import numpy as np

from certify.budget import Budget
from certify.sdp.costs import size_of
from certify.sdp.program import Program, Solution
from certify.sdp.prover import Prover, numerics, require_room
from certify.sdp.relaxation import Relaxation, Row
from certify.sdp.separation import Separator
from certify.solver import Proof
from checker.kernel.cases import Case
from checker.kernel.problem import Problem

P = dict(tol=1e-3, add=2.0, drop=0.03)


def tighten(problem: Problem, case: Case, budget: Budget, backend: str) -> Iterator[Proof]:
    size = size_of(problem, case, "products")
    require_room(size, backend)
    with numerics(size):
        prover = Prover(problem, case, backend, size.entries)
        families = prover.families
        rows = list((families.products() if families.values_can_pay() else families.signed()).rows)
    best, idle, separator, tolerance = math.inf, 0, None, P["tol"]
    while True:
        with numerics(size):
            program = prover.compiled(Relaxation(rows), separator and separator.frame)
            solution = prover.solved(program, budget, tolerance)
            proof = prover.proof(program, solution)
        idle = 0 if proof.bound < best * (1 - tolerance / 2) else idle + 1
        if proof.bound < best:
            best = float(proof.bound)
            yield proof
        if best <= budget.enough or budget.expired() or tolerance < P["tol"]:
            return
        with numerics(size):
            separator = separator or Separator(prover.image, program.frame)
            kept = _needed(program, solution, prover.cushion(program))
            lifted = program.frame.lifted(solution.moments)
            added = separator.violated(lifted, int(P["add"] * program.frame.order), set(rows)) if idle < 3 else []
        if not added:
            tolerance = 1e-5
        rows = [*kept, *added] if added else rows


def _needed(program: Program, solution: Solution, cushion: dict[str, float]) -> list[Row]:
    slack = -program.apply(solution.moments)
    sizes = np.sqrt(program.frame.lifted(solution.moments).diagonal())
    extents = abs(program.sparse) @ (sizes[program.first] * sizes[program.second])
    idle = np.zeros(program.size, bool)
    idle[program.signed] = (slack > P["drop"] * extents)[program.signed]
    return [row for row, drop in zip(program.rows, idle[1:], strict=True) if not drop or row[0] in cushion]
