"""Branch and bound for an unbounded domain, on the faces of the homogeneous network's box."""

from __future__ import annotations

from typing import Any

import numpy as np

from certify.bounds.solver import Branching, split
from certify.model.network import FloatNetwork
from certify.model.scaling import problem_for
from certify.search.auto.precision import ROOMY_BITS
from certify.search.auto.splitting import Splitting
from certify.search.incumbent import Incumbent
from certify.search.start import Start
from checker.kernel import Array
from checker.kernel.problem import Problem
from checker.kernel.rules import faces

MAX_INPUTS, MAX_WEIGHTS = 12, 1 << 18
NEAREST = 1e-6  # the least λ of a point that is offered as a witness


def applies(problem: Problem) -> bool:
    small = problem.inputs.stop <= MAX_INPUTS and FloatNetwork.of(problem).entries <= MAX_WEIGHTS
    return small and not problem.bounded.all() and not faces.objection(problem.network, problem.question)


class FaceSplitting(Splitting):
    """The homogeneous problem has the original's `unit`, so the bounds of the two compare as they are."""

    def __init__(self, incumbent: Incumbent, problem: Problem) -> None:
        first = FloatNetwork(problem.network).layers[0]
        biases, columns = abs(first.bias).sum(), first.column_sums
        # A box of this size holds about half of the first layer's kinks.
        sizes = np.log2(np.where(columns * biases > 0, biases / (columns + 1e-300), 1))
        self.sizes = np.rint(sizes).clip(-faces.MAX_EXPONENT, faces.MAX_EXPONENT).astype(int).tolist()
        network, question = faces.homogenised(problem.network, problem.question, self.sizes)
        arithmetic = problem_for(network, question, ROOMY_BITS).arithmetic
        shift = problem.arithmetic["outputs"] - problem.arithmetic["directions"]
        self.original, arithmetic["directions"] = problem, arithmetic["outputs"] - shift
        super().__init__(incumbent, Start.of(Problem(network, question, arithmetic)))

    def roots(self, start: Start) -> Branching:
        ends = sum(int(end.nonzero.sum()) for end in start.problem.ends)
        return split(start.problem, start.case, {"rule": "faces", "cases": ends})

    def generic(self) -> Array:
        lower, upper = np.array(self.start.problem.box, float).T
        return lower + (upper - lower) * np.random.default_rng(0).random(len(lower))

    def stated(self, problem: Problem) -> dict[str, Any]:
        return problem.arithmetic | {"homogeneous": self.sizes}

    def offer_points(self, points: Array) -> None:
        ours, theirs = (np.array(p.arithmetic["units"][p.inputs]) for p in (self.start.problem, self.original))
        points = np.ldexp(points, ours)
        super().offer_points(np.ldexp(points[:, :-1] / np.maximum(points[:, -1:], NEAREST), -theirs))
