"""What the trees of a table aim at, and for how long."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from fractions import Fraction
from typing import Any, TypeAlias

import numpy as np

from certify.bounds.branch_and_bound.choices import Choices
from certify.model.network import FloatNetwork
from certify.model.scaling import FAST_BITS, FINE_BITS, problem_for, with_arithmetic
from certify.runtime import clock
from certify.runtime.budget import Budget
from certify.search.slopes.leaves import Grower, SecondOrderCells, Zonotopes
from certify.search.slopes.samples import NOISE, Samples
from certify.search.slopes.tree import Tree
from certify.search.start import Start
from checker.claims.sensitivity import slopes
from checker.claims.sensitivity.heads import without_head
from checker.claims.sensitivity.monotone import Trend
from checker.claims.sensitivity.sensors import Sensors
from checker.errors import Rejected
from checker.kernel import Array, Network, Question
from checker.kernel.rules.second_order.cells import axes

Posed: TypeAlias = tuple[Network, Question]

EXACT_BITS = 240  # with so many, the float32 weights of a few layers multiply without rounding, and so cancel
MAX_GENERATORS = 1 << 25  # entries, in one zonotope
MAX_AXES, CELL_SECONDS = 12, 0.02  # of one cell
POLISH_SECONDS = 1.0
STARS = 0.1  # of the time
ENTRY_SECONDS = 2e-4  # to derive, state and write one entry of the table


class SlopeSearch:
    """Some input must be free. Each method's budget must also hold the check of all that was found.

    If the network has a head, a second search works on the `body` before it: there no kink or flat tail hides a sign.
    """

    def __init__(
        self, sensors: Sensors, trends: Sequence[Trend], gap: float, budget: Budget, body: Posed | None = None
    ) -> None:
        self.sensors, self.gap = sensors, gap
        posed = body or (sensors.scope.network, sensors.signed_question())
        budget.report("reading the ranges")
        start = Start.of(problem_for(*posed, ranges="interval"))
        affordable = start.setup_seconds(start.problem.bits) <= max(0.5, budget.left() / 6)
        if start.problem.bounded.any() and not start.problem.uses_crown and affordable:
            start = Start.of(with_arithmetic(start.problem, ranges="linear"))
        self.start, self.samples = start, Samples(start.problem)
        self.samples.explore(budget.within(budget.left() / 20), 12)

        self.required = np.zeros(self.samples.best.shape, bool)  # the ends that must be at most 0
        columns = {i: j for j, i in enumerate(self.samples.free.tolist())}
        for k, output in enumerate(sensors.outputs):
            for trend in (trend for trend in trends if trend.output == output.number):
                self.required[int(trend.sign < 0), k, columns[trend.input]] = True

        network = FloatNetwork.of(start.problem)
        curved = sum(len(units) for layer in network.layers for units in layer.smooth.values())
        each = 2e-9 * network.entries + 4e-7 * start.problem.size + 7e-5 * curved + 4e-5 * self.samples.rows
        self.steps = int(np.clip(max(0.3, STARS * budget.left()) / each, 2, self.required.size))
        self.reserve = ENTRY_SECONDS * self.required.size / 2 + each * self.steps
        self.reserve *= body is None  # a body's points state nothing
        self.growers = self._growers(budget)
        self.trees = [Tree(next(self.growers), self.samples)]
        self.body: SlopeSearch | None = None
        if body is None and 5 * self.trees[0].check_seconds < budget.left() and (headless := without_head(*posed)):
            self.body = SlopeSearch(sensors, trends, gap, budget, headless)

    def _growers(self, budget: Budget) -> Iterator[Grower]:
        """The most promising comes first. Each later one is tried only if a target is still missed."""
        start, rows = self.start, self.samples.rows
        problem, unstable = start.problem, int(start.case.region.unstable.sum())
        network, kinked = FloatNetwork.of(problem), (start.case.region.unstable[0] & problem.relu).any()
        fitting = network.smooth and problem.has_bounds.all() and 0 < len(axes(problem)) <= MAX_AXES
        plain = [Choices.plain(problem)._replace(signs=0)] if fitting else []
        cells = (SecondOrderCells(start, choices) for choices in plain if choices.seconds(problem, rows) < CELL_SECONDS)
        if not (kinked and self.required.any()):  # cells cannot split a phase, which an exact 0 may need
            yield from cells

        small = rows * unstable * int(network.sizes[:, :2].max()) <= MAX_GENERATORS
        symbols = small and 2e-9 * rows * unstable * network.entries <= max(0.5, budget.left() / 6)
        generic = self.samples.points.mean(0)
        first = Zonotopes(start, generic, symbols)
        if symbols and not first.halves and problem.uses_crown and start.seconds < budget.left() / 40:
            tuned = start.with_alpha_crown(budget.within(budget.left() / 20))
            if tuned.case.region.unstable.sum() < unstable:
                first = Zonotopes(tuned, generic, symbols)
        yield first
        yield from cells
        for bits in FINE_BITS, EXACT_BITS:
            if bits > problem.bits and bits / FAST_BITS * 10 * start.seconds < budget.left():
                try:
                    yield Zonotopes(Start.of(with_arithmetic(problem, bits=bits)), generic, symbols)
                except Rejected:  # past the kernel's limit on work
                    return

    @property
    def hull(self) -> Array:
        return np.min([self._by_body, *(tree.hull for tree in self.trees)], 0)

    @property
    def _by_body(self) -> Array:
        if self.body is None:
            return np.full(self.required.shape, np.inf)
        return self.body.hull.clip(0) * float(self.body.start.problem.unit / self.start.problem.unit)

    def _for_body(self, budget: Budget) -> Budget:
        """Half of the time that is not needed for the check."""
        held = self.body.check_seconds if self.body else 0
        return budget.within(held + (budget.left() - self.check_seconds) / 2)

    @property
    def missed(self) -> bool:
        """Whether some end is not known to within the gap."""
        return bool((self.hull > self.samples.best + self.gap * self.samples.sizes).any())

    def require(self, budget: Budget) -> None:
        """Aim only at the required signs."""
        budget.report("deciding the required signs")
        self.samples.explore(budget.within(budget.left() / 10), 8, self.required & (self.hull > 0))
        if self.body and (self.required & (self.hull > 0) & (self.samples.best <= NOISE)).any():
            self.body.require(self._for_body(budget))
        self._aim(lambda: np.where(self.required & (self.samples.best <= NOISE), 0, np.inf), budget, True)

    def explore(self, budget: Budget) -> None:
        """Look for steeper points, for the ends that miss the gap."""
        self.samples.explore(budget, 400, self.hull > self.samples.best + self.gap * self.samples.sizes)

    def narrow(self, budget: Budget) -> None:
        """Aim at the gap for all ends. Once that is reached, briefly at a tenth of it, and at each sign."""
        if self.body and (self.missed or ((self.hull > 0) & (self.samples.best <= NOISE)).any()):
            self.body.narrow(self._for_body(budget))
        samples, started = self.samples, clock.now()
        budget.report(f"narrowing {self.required.size // 2} slopes")
        self._aim(lambda: samples.best + self.gap * samples.sizes, budget, False)

        def signs() -> Array:
            return np.where(samples.best <= NOISE, 0, np.inf)

        self._aim(signs, self._briefly(budget, clock.now() - started), False)
        self._aim(lambda: samples.best + self.gap / 10 * samples.sizes, self._briefly(budget, 0), False)

    def _briefly(self, budget: Budget, seconds: float) -> Budget:
        return budget.within(max(POLISH_SECONDS, seconds) + self.check_seconds)

    @property
    def check_seconds(self) -> float:
        return self.reserve + sum(part.check_seconds for part in (*self.trees, self.body) if part)

    def _aim(self, targets: Callable[[], Array], budget: Budget, patient: bool) -> None:
        """A further tree is planted only where the earlier ones have nothing left to split."""
        for k in range(slopes.MAX_TREES // 2):
            if budget.left() <= self.check_seconds or (self.hull <= targets()).all():
                return
            if k == len(self.trees):
                stuck = (np.min([self._by_body, *(tree.settled for tree in self.trees)], 0) > targets()).any()
                if not stuck or (grower := next(self.growers, None)) is None:
                    return
                self.trees.append(Tree(grower, self.samples))
            tree = self.trees[k]
            others = np.min([self._by_body, *(other.hull for other in self.trees if other is not tree)], 0)

            def unmet(others: Array = others) -> Array:
                return np.where(others <= (wanted := targets()), np.inf, wanted)

            tree.grow(unmet, budget.within(budget.left() - self.check_seconds + tree.check_seconds), patient)

    def open_constants(self) -> list[tuple[int, int]]:
        """The entries (place of the output, input) whose constant is not known to within the gap, worst first."""
        upper, lower = self.hull.max(0), self.samples.best.max(0)
        rows, columns = np.nonzero(upper > (1 + self.gap) * lower.clip(0) + 1e-6 * self.samples.sizes)
        order = np.argsort(-(upper / self.samples.sizes)[rows, columns], kind="stable")
        return [*zip(rows[order].tolist(), self.samples.free[columns[order]].tolist(), strict=True)]

    def constant(self, entry: tuple[int, int]) -> Fraction:
        """The bound that the trees give it."""
        column = int(np.searchsorted(self.samples.free, entry[1]))
        return Fraction(self.hull[:, entry[0], column].max()) * self.start.problem.unit

    @property
    def growing(self) -> bool:
        """Whether more time would go into halving inputs, which narrows all entries at once."""
        return any(tree.grower.halves and len(tree.open) and len(tree.nodes) < tree.room for tree in self.trees)

    def part(self) -> dict[str, Any]:
        """The trees that decide some end, and the stars."""
        stars = self.samples.stars(self.sensors.scope, self.required & (self.samples.best > NOISE), self.steps)
        part = {"trees": self._proofs(), "stars": [star.to_json() for star in stars]}
        helps = (self._by_body < np.min([tree.hull for tree in self.trees], 0)).any()
        return part | ({"headless": self.body._proofs()} if self.body and helps else {})

    def _proofs(self) -> list[dict[str, Any]]:
        return [self.trees[k].proof() for k in np.unique(np.argmin([tree.hull for tree in self.trees], 0))]
