"""Branching rules side by side: the bound of a tree of equal size under each."""

from __future__ import annotations

import shlex
from fractions import Fraction

import numpy as np

from benchmarks.common import Selection, header, random_layers, relu_network, row
from benchmarks.published import claims
from certify.bounds.branch_and_bound.branching import NO_SPLIT, Brancher, Progress
from certify.bounds.branch_and_bound.expansion import Expander
from certify.bounds.branch_and_bound.frontier import Frontier
from certify.model.scaling import problem_for
from certify.search.auto.precision import ROOMY_BITS
from certify.search.start import Start
from checker.claims.describe import above
from checker.elaborate.floats import image
from checker.kernel import Array, Index
from checker.kernel.batches import largest_bound
from checker.kernel.proof import Proof
from checker.kernel.rules.case import Regions
from checker.kernel.rules.crown import root
from checker.readers import questions, read_model
from checker.system import parallel

NODES = 2000
PUBLISHED = ("hcas", "double-pendulum", "acas-property-3", "lunar-lander", "gcas")


class Widest(Brancher):
    """The input that has been halved least."""

    def choose(self, regions: Regions, score: Array, before: Progress) -> tuple[Index, Progress]:
        widths = image((regions.upper - regions.lower)[:, self.inputs], self.problem.bits) / self.widths
        return self.inputs[widths.argmax(1)], before


class Counting(Brancher):
    """As ours, but with the same score for every unstable unit."""

    def choose(self, regions: Regions, score: Array, before: Progress) -> tuple[Index, Progress]:
        return super().choose(regions, 1.0 * (score > 0), before)


class Phases(Brancher):
    """The ReLU with the highest score."""

    def choose(self, regions: Regions, score: Array, before: Progress) -> tuple[Index, Progress]:
        return np.where(score.any(1), score.argmax(1), NO_SPLIT), before


RULES = {
    "Widest input": Widest,
    "Unstable units counted": Counting,
    "Phases only": Phases,
    "Branching score (ours)": Brancher,
}


def _bound(start: Start, rule: type[Brancher]) -> str:
    problem = start.problem
    expander = Expander(
        problem, [start.case.goal], start.case.region, np.random.default_rng(0).normal(size=problem.inputs.stop)
    )
    expander.brancher = rule(problem, start.case.region, rule is not Widest)
    frontier = Frontier(problem, [start.case])
    frontier.attach(None, expander.plant(start.case))
    while len(frontier.reach) < NODES and frontier.useful(0):
        parents, leaves = frontier.pop(4 + len(frontier.reach) // 32, 0)
        frontier.attach(parents, expander.expand(0, leaves, 0))
    checked: Fraction = (
        largest_bound(Proof(problem, frontier.proof(frontier.upper)), root(problem), None, parallel.run) * problem.unit
    )
    return f"{float(above(checked)):.4g}"


def run(options: Selection) -> None:
    network = relu_network(random_layers([4, 40, 40, 40, 1]))
    asked = {"random 4-40-40-40": (network, questions.ask(network, box="-2:2"))}
    for name, claim in claims("tight", options).items():
        if name in PUBLISHED and options.networks:
            path, *words = shlex.split(claim["args"])
            box = next(word.removeprefix("--box=") for word in words if word.startswith("--box="))
            network = read_model(options.networks / path)
            asked[name] = network, questions.ask(network, box=box if ":" in box else options.networks / box, output=0)
    header("Claim", *RULES)
    for name, (network, question) in asked.items():
        start = Start.of(problem_for(network, question, ROOMY_BITS))
        row(name, *(_bound(start, rule) for rule in RULES.values()))
