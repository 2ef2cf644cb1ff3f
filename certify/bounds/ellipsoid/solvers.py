"""The layer-by-layer solver, and the product of norms that it must never lose to."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from fractions import Fraction

import numpy as np

from certify.bounds.ellipsoid.ascent import Ascent
from certify.bounds.ellipsoid.chain import Chain
from certify.bounds.ellipsoid.plans import Move, Plan, affordable, affordable_by_frequencies, by_units, cost_of
from certify.bounds.ellipsoid.propagation import EllipsoidPropagation
from certify.bounds.solver import Branching, Subproof, by_rows
from certify.bounds.zonotope import Enclosure
from certify.runtime.budget import Budget
from certify.runtime.costs import Cost
from checker.kernel import Norm
from checker.kernel.problem import Problem
from checker.kernel.rules.case import Case

AT_ONCE = 3.0  # seconds for the first proof and its check
MAX_ROUNDS, PATIENCE = 24, 3
MAX_ROW_CASES, MAX_ROW_SECONDS = 64, 300
INTERVAL = Enclosure("interval")

Beaten = Callable[[float], bool]  # whether a bound with this logarithm is above one that is proved already


@dataclass(frozen=True)
class Layerwise:
    """The closed form first, then optimised multipliers, then, for several outputs, multipliers for each.

    It stops within `tolerance` of the best bound that its rule can prove.
    """

    tolerance: float = 1e-4
    name: str = "layers"

    def cost(self, problem: Problem, case: Case) -> Cost:
        chain = Chain.of(problem, case)
        return INTERVAL.cost(problem, case) if chain.broken else cost_of(chain, affordable(chain, AT_ONCE))

    def solve(self, problem: Problem, case: Case, budget: Budget) -> Iterator[Subproof]:
        for best in self.together(problem, case, budget):
            yield best
        rows = by_rows(problem, case, MAX_ROW_CASES, MAX_ROW_CASES)
        checks = len(rows.cases) * best.check_seconds  # and the rows take about as long to solve
        if not rows.head or case.goal.fixed:
            return
        if best.bound > budget.enough and 2 * checks < min(budget.left(), MAX_ROW_SECONDS):
            yield from self._row_by_row(problem, rows, budget.within(budget.left() - checks), best)

    def together(self, problem: Problem, case: Case, budget: Budget) -> Iterator[Subproof]:
        """At least one proof, however little time is left."""
        chain = Chain.of(problem, case)
        if chain.broken:
            yield from INTERVAL.solve(problem, case, budget)
            return
        best: Fraction | float = math.inf

        def beaten(log_value: float) -> bool:
            return isinstance(best, Fraction) and log_value > _log(best) + self.tolerance

        for propagation in self._propagations(chain, budget, beaten):
            if propagation.bound < best:
                best = propagation.bound
                yield _subproof(propagation)
            if best <= budget.enough:
                return

    def _propagations(self, chain: Chain, budget: Budget, beaten: Beaten) -> Iterator[EllipsoidPropagation]:
        """Frequencies come before the larger dense blocks, and get little time if those fit everywhere."""
        first, tightest = affordable(chain, min(AT_ONCE, budget.left())), by_units(chain, math.inf)
        yield EllipsoidPropagation(chain, first)
        passes = 1 if any(chain.comparators) else 4  # there the closed form may be the best, and a cheaper plan is not
        plan = max(first, affordable(chain, budget.left(), passes), key=lambda p: cost_of(chain, p).check_seconds)
        if first != tightest and not budget.expired():
            share = budget.left() / (8 if plan == tightest else 1)
            if periodic := affordable_by_frequencies(chain, 0.8 * share, passes):
                yield EllipsoidPropagation(chain, periodic)
                later = cost_of(chain, plan)
                reserved = max(cost_of(chain, periodic).check_seconds, 4 * later.seconds + later.check_seconds)
                seconds = float(np.clip(budget.left() - reserved, share / 4, share))
                yield from self._optimised(chain, periodic, budget.within(seconds), beaten)
        if plan != first:
            yield EllipsoidPropagation(chain, plan)
        if (check := cost_of(chain, plan).check_seconds) > 1:
            budget = budget.within(budget.left() - check)
        yield from self._optimised(chain, plan, budget, beaten)

    def _optimised(self, chain: Chain, plan: Plan, budget: Budget, beaten: Beaten) -> Iterator[EllipsoidPropagation]:
        """Rounds of ever more sweeps. After each, the slack moves by factors of 4 while that helps."""
        if budget.expired():
            return
        ascent, seconds = Ascent(chain, plan), cost_of(chain, plan).seconds
        sweeps = int(np.clip(2 * seconds / ascent.sweep_seconds, 30, 300))
        multipliers = any(plan.joins(k) and (plan.tori[k] or len(link.unstable)) for k, link in enumerate(chain.links))
        patience = 1 if Move.SPECTRAL in plan.moves else PATIENCE  # its torus loses what no sweep can win back
        slack, gap, stalls = 1 / 64, math.inf, 0
        for _ in range(MAX_ROUNDS):
            if stalls >= patience or budget.left() <= seconds:
                return
            budget.report("tuning the multipliers, layer by layer")
            before, sweeping = ascent.log_value, budget.within(max(budget.left() - 3 * seconds, budget.left() / 3))
            for _ in range(sweeps):
                ascent.sweep()
                if beaten(ascent.log_value):
                    return
                if sweeping.expired():
                    break
            guides, tried, now = ascent.guides(), dict[float, float](), slack
            while now not in tried and self.tolerance / 16 < now <= 16 and not budget.expired():
                try:
                    yield (propagation := EllipsoidPropagation(chain, plan, guides, now))
                    tried[now] = _log(propagation.bound) - ascent.log_value
                except np.linalg.LinAlgError:
                    tried[now] = math.inf
                slack = min(tried, key=lambda s: (tried[s], -s))
                if tried[slack] <= self.tolerance:
                    return
                if not multipliers:
                    break
                now = slack / 4 if tried[slack] < math.inf and slack / 4 not in tried else slack * 4
            reached = min(tried.values(), default=math.inf)
            settled = abs(ascent.log_value - before) < min(reached, 1) / 20
            stalls = 0 if reached < 0.8 * gap else stalls + settled
            if settled and reached > gap / 2:
                ascent.widen()
            gap, sweeps, slack = min(gap, reached), min(2 * sweeps, 2000), min(slack, 1)

    def _row_by_row(self, problem: Problem, rows: Branching, budget: Budget, together: Subproof) -> Iterator[Subproof]:
        """Bound each row on its own, but only until it is below the loosest row so far."""
        proofs: list[Subproof] = []
        for child in rows.cases:
            share = budget.within(2 * budget.left() / (len(rows.cases) - len(proofs) + 1))
            enough = max([budget.enough, *(float(proof.bound) for proof in proofs)])
            *_, proof = self.together(problem, child, replace(share, enough=enough))
            if proof.bound >= together.bound:
                return
            proofs.append(proof)
        yield rows.joined(proofs)


@dataclass(frozen=True)
class Product:
    """The product of the layers' induced norms, or a bound below it.

    Euclidean norms give spectral norms: of a large convolution on a torus, and Schur's bound where neither fits.
    For the other two, the kernel's interval leaf is no looser than the product. Mixed norms take the better.
    """

    name: str = "product"

    def cost(self, problem: Problem, case: Case) -> Cost:
        chain = Chain.of(problem, case)
        if not _euclidean(problem, chain):
            return INTERVAL.cost(problem, case)
        return cost_of(chain, affordable(chain, AT_ONCE, blocks=False))

    def solve(self, problem: Problem, case: Case, budget: Budget) -> Iterator[Subproof]:
        chain, best = Chain.of(problem, case), None
        if (
            not _euclidean(problem, chain)
            or problem.question.norm is not Norm.TWO
            or problem.question.output_norm is not Norm.TWO
        ):
            yield (best := next(INTERVAL.solve(problem, case, budget)))
        if not _euclidean(problem, chain):
            return
        plan = affordable(chain, budget.left(), blocks=False)
        exact = plan == by_units(chain, math.inf, blocks=False)
        for each in [plan] if exact else [plan, affordable_by_frequencies(chain, budget.left(), blocks=False)]:
            if each and (
                (proof := _subproof(EllipsoidPropagation(chain, each))).bound < (best.bound if best else math.inf)
            ):
                yield (best := proof)


def rough(problem: Problem, case: Case, seconds: float) -> Subproof | None:
    """One pass in short numbers, if it has dense blocks throughout, and fits into this time with its check."""
    chain = Chain(problem, case, rough=True)
    if chain.broken or (plan := affordable(chain, seconds)) != by_units(chain, math.inf):
        return None
    try:
        return _subproof(EllipsoidPropagation(chain, plan))
    except np.linalg.LinAlgError:
        return None


def _subproof(propagation: EllipsoidPropagation) -> Subproof:
    return Subproof(propagation.bound, [propagation.leaf], cost_of(propagation.chain, propagation.plan).check_seconds)


def _euclidean(problem: Problem, chain: Chain) -> bool:
    """Whether spectral norms are of use."""
    return Norm.TWO in (problem.question.norm, chain.output_norm) and not chain.broken


def _log(number: Fraction) -> float:
    return math.log(number.numerator) - math.log(number.denominator)
