"""What `auto` has to choose from, cheapest first. A solver is imported only when its turn comes."""

from __future__ import annotations

import math
from collections.abc import Iterator
from contextlib import suppress

from certify.bounds.branch_and_bound.warm_start import WarmStart
from certify.bounds.solver import Solver, SolverError, by_rows
from certify.bounds.zonotope import Enclosure
from certify.model.network import FloatNetwork
from certify.model.scaling import TIGHT_CURVES, with_arithmetic
from certify.runtime import clock
from certify.runtime.budget import Budget
from certify.search.auto import faces, halving, widening
from certify.search.auto.precision import ROOMY_BITS, adequate, precise, too_thin
from certify.search.auto.ranges import LARGE, narrowed
from certify.search.auto.relaxed_cases import RelaxedCases
from certify.search.auto.relaxing import Relaxing
from certify.search.auto.splitting import Splitting
from certify.search.auto.strategy import Strategy
from certify.search.ending import FEW_INPUTS
from certify.search.incumbent import Incumbent
from certify.search.start import Start
from checker.elaborate.floats import image
from checker.kernel import Norm

CHEAP = 0.1  # the part of the time left that a step may take without having been measured
FEW_UNITS = 40  # with so few unstable ones, a tree often closes the gap before SciPy has loaded
MANY_UNITS = 100  # from so many, CROWN on the gradient beats the zonotope
LARGE_BLOCK, HUGE_BLOCK = 700, 2500


def first_answers(first: Start, incumbent: Incumbent) -> Start:
    """Settle the arithmetic, and try the leaves that need no search."""
    if incumbent.decided():
        return first
    seconds, large = CHEAP * incumbent.budget().left(), first.problem.size > LARGE

    def sharpened(start: Start) -> Start:
        start = start if large else start.sharpened(seconds)
        return narrowed(start, incumbent) if start.problem.ranges == "interval" else start

    start = first if too_thin(first.problem) else sharpened(first)
    if too_thin(first.problem) or (start.case.region.unstable.sum() <= MANY_UNITS if large else _enclosable(start)):
        if (problem := precise(start.problem, incumbent)) is not start.problem:
            start = Start.of(problem)
            _enclose("interval", start, incumbent, 1)  # the bits have been paid for, and nothing uses them sooner
            start = start if incumbent.decided() else sharpened(start)
        for rule in "interval", "linear":
            if not incumbent.decided():
                _enclose(rule, start, incumbent)
    incumbent.witnesses.narrow(start.problem, start.case.region)
    return start


def closed_form(start: Start, incumbent: Incumbent) -> None:
    """Offer a first semidefinite bound, even past the deadline, if none has been found and it is quick.

    On a deep network it beats the enclosures by orders of magnitude.
    """
    from certify.bounds.ellipsoid.plans import ALWAYS_SECONDS
    from certify.bounds.ellipsoid.solvers import Layerwise

    def quick(solver: Solver, seconds: float) -> bool:
        cost = solver.cost(start.problem, start.case)
        return cost.seconds + cost.check_seconds <= seconds + incumbent.budget().left()

    always = ALWAYS_SECONDS / incumbent.settings.turns
    solver: Solver = Layerwise()
    if _wide(start):
        from certify.bounds.unstable.solver import UnstableUnits

        solver = units if quick(units := UnstableUnits(cuts=False), always) else solver
    if not quick(solver, 2 * always):
        return
    started = clock.now()
    with suppress(SolverError):
        for count, proof in enumerate(solver.solve(start.problem, start.case, Budget().within(always))):
            incumbent.offer(start.candidate(proof, solver.name))
            if count or clock.now() - started > proof.check_seconds / 2:  # a second costs little beside the check
                break


def _enclosable(start: Start) -> bool:
    """Whether an enclosure can be tight, because most slopes are nearly known, or else costs next to nothing."""
    problem, region = start.problem, start.case.region
    nonlinear = problem.relu.sum() + sum(
        len(js) for layer in FloatNetwork.of(problem).layers for js in layer.smooth.values()
    )
    doubt = image(region.slope_upper - region.slope_lower, problem.bits).sum()
    return doubt <= nonlinear / 8 or Enclosure("linear").cost(problem, start.case).seconds < 0.03


def _enclose(rule: str, start: Start, incumbent: Incumbent, share: float = 2 * CHEAP) -> None:
    if _cheap(Enclosure(rule), start, incumbent, share):
        incumbent.offer(start.candidate(next(Enclosure(rule).solve(start.problem, start.case, Budget())), rule))


def _cheap(enclosure: Enclosure, start: Start, incumbent: Incumbent, share: float) -> bool:
    cost = enclosure.cost(start.problem, start.case)
    return cost.seconds < share * min(incumbent.budget().left(), 300) and cost.megabytes < 2000


def searches(start: Start, incumbent: Incumbent) -> Iterator[Strategy]:
    problem, region = start.problem, start.case.region
    quick = start.seconds < CHEAP / 10 * incumbent.budget().left()
    share = CHEAP / (
        2 if problem.inputs.stop <= FEW_INPUTS else 10
    )  # with few, later nodes cost far less than the root
    splits = start.seconds < share * incumbent.budget().left() and _cheap(Enclosure("linear"), start, incumbent, share)
    tree_first = splits and (region.unstable).sum() <= FEW_UNITS
    cells = halving.affordable(problem, incumbent.budget().left()) if quick else 0
    if few_inputs := halving.promising(problem, cells):
        yield halving.Halving(incumbent, start, cells)
    if tree_first:
        yield (tree := _tree(start, incumbent))

    from certify.bounds import gradient
    from certify.bounds.ellipsoid.solvers import Layerwise

    tuned = _tuned(start, incumbent) if few_inputs else _finely_tuned(start, incumbent)
    if gradient.couples(problem, start.case):
        yield Relaxing(incumbent, tuned, gradient.Coupled())
    # Whole layers and the unstable units alone have the same optimum. Coq checks the first, so it leads where it can.
    wide, backend = _wide(start), incumbent.settings.solver
    quick_cuts = problem.dimension > LARGE_BLOCK and problem.question.norm is Norm.INF
    if not wide:
        yield (layers := Relaxing(incumbent, tuned, Layerwise()))
    if wide or quick_cuts or _largest_block(start) > HUGE_BLOCK:
        from certify.bounds.unstable.solver import UnstableUnits

        yield (units := Relaxing(incumbent, tuned, UnstableUnits(), prior_factor=0 if wide else 0.8))
        if wide and not (units.history and units.history[-1][1] < math.inf):
            yield Relaxing(incumbent, tuned, Layerwise())
        if by_rows(problem, start.case).head:
            yield (units := Relaxing(incumbent, tuned, UnstableUnits(), each_row=True, prior_factor=0.5))
    if quick and (cones := widening.search(incumbent, problem)):
        yield cones
    if region.unstable.sum() > MANY_UNITS and gradient.applies(problem, start.case):
        yield Relaxing(incumbent, tuned, gradient.Gradient(), prior_factor=1.0)
    if cells >= halving.FEWEST_CELLS and not few_inputs:
        yield halving.Halving(incumbent, start, cells)
    if splits and not tree_first:
        yield (tree := _tree(start, incumbent))

    if splits and faces.applies(problem):
        yield faces.FaceSplitting(incumbent, problem)

    from certify.bounds.sdp.solvers import Sector, Tightening

    tightening = Relaxing(incumbent, tuned, Tightening(backend), each_row=True, prior_factor=0.8)
    # On global Euclidean claims about several outputs, its cuts have gained nothing on the layers' bound.
    euclidean = problem.question.norm is problem.question.output_norm is Norm.TWO and len(start.case.goal.rows) > 1
    if euclidean and not problem.bounded.any() and not tightening.quick():
        return
    yield tightening
    # Splitting inputs derives many regions, which is several times faster with the fewer bits of the linear leaves.
    coarse = _tuned(tree.start, incumbent) if splits and tree.start.problem.bits < problem.bits else tuned
    if wide and problem.bounded.any():
        yield RelaxedCases(incumbent, coarse, UnstableUnits(cuts=False), units, directions=False, scored=splits)
    elif splits and not wide:
        yield RelaxedCases(incumbent, coarse, Layerwise(tolerance=3e-3), layers, directions=False)
    if splits:
        leaves, after = (UnstableUnits(cuts=False), units) if wide else (Sector(backend), layers)
        yield RelaxedCases(incumbent, tuned, leaves, after, directions=True, stronger=Tightening(backend, head_start=8))
        yield RelaxedCases(incumbent, tuned, Tightening(backend), tightening, directions=True)


def _tuned(start: Start, incumbent: Incumbent) -> Start:
    """With α-CROWN's ranges, if they are cheap."""
    budget, problem = incumbent.budget(), start.problem
    cheap = problem.uses_crown and len(FloatNetwork.of(problem).layers) * start.seconds < CHEAP * budget.left()
    return start.with_alpha_crown(budget.within(CHEAP * budget.left())) if cheap else start


def _finely_tuned(start: Start, incumbent: Incumbent) -> Start:
    """The same with each smooth unit enclosed in many pieces. In a deep network that gains orders of magnitude."""
    problem, budget = start.problem, incumbent.budget()
    if not (problem.network.smooth and problem.uses_crown) or start.seconds > CHEAP / 2 * budget.left():
        return _tuned(start, incumbent)
    start = Start.of(with_arithmetic(problem, defaults=TIGHT_CURVES))
    cheap = start.seconds < CHEAP * budget.left()
    return start.with_alpha_crown(budget.within(CHEAP * budget.left())) if cheap else start


def _wide(start: Start) -> bool:
    """Whether blocks for whole layers would be large, and most of their units stable."""
    return _largest_block(start) > LARGE_BLOCK and 2 * start.case.region.unstable.sum() < start.problem.relu.sum()


def _largest_block(start: Start) -> int:
    """The order of the layer-by-layer proof's largest block, if each holds a whole layer."""
    network = FloatNetwork.of(start.problem)
    return int((network.sizes[1:, 0] + network.counts(start.case.region.unstable[0])[:-1]).max())


def _tree(start: Start, incumbent: Incumbent) -> Splitting:
    roomy, earlier = with_arithmetic(start.problem, bits=ROOMY_BITS), incumbent.settings.resume
    start = Start.of(roomy) if adequate(roomy, incumbent) else start
    earlier = earlier if earlier and "homogeneous" not in earlier["arithmetic"] else None
    return Splitting(incumbent, start, WarmStart(start.problem, earlier["proof"]) if earlier else None)
