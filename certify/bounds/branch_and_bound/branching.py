"""Where to split a region.

A unit's branching score is the part of the zonotope's slack that its unstable slope causes. Each unit passes its
score on to the inputs, in proportion to how far each moves its pre-activation, and the input with the most is halved.
A ReLU's phase is split instead where halving cannot help: kinks that run together, or too many inputs.
docs/internals/search.md compares this rule with others.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from certify.model.network import FloatNetwork
from checker.elaborate.floats import image
from checker.kernel import Array, Index, Norm
from checker.kernel.problem import Problem
from checker.kernel.rules.case import Regions
from checker.kernel.rules.zonotope import Zonotope

NO_SPLIT = -1
MAX_INPUTS = 32  # halving one of more inputs than this gains too little
FEW_INPUTS = 4  # so few are always worth halving
KINKS_PER_INPUT = 4  # with no more unstable ReLUs than this, phases alone make the smaller tree
PHASE_WEIGHT = 0.4  # a phase's score against an input's: its cases may be empty, and each costs a linear program


class Progress(NamedTuple):
    """Per region: the slack at the last clear gain on its path, and the number of splits since."""

    slack: Array
    stalled: Array

    @staticmethod
    def fresh(count: int) -> Progress:
        return Progress(np.full(count, np.inf), np.zeros(count))


class Brancher:
    def __init__(self, problem: Problem, root: Regions, phases: bool = True) -> None:
        """Without `phases`, it halves an input wherever it can."""
        self.problem, self.network, self.phases = problem, FloatNetwork.of(problem), phases
        widths = image((root.upper - root.lower)[0, problem.inputs], problem.bits)
        mass = np.where(widths * problem.one > 2, widths * self.network.layers[0].column_sums, 0)
        heaviest = np.argsort(-mass, kind="stable")[: min(MAX_INPUTS, np.count_nonzero(mass))]
        # Halving each input once takes 2^inputs cases.
        few_kinks = np.count_nonzero(root.unstable) <= KINKS_PER_INPUT * len(heaviest)
        phases_only = phases and few_kinks and len(heaviest) > FEW_INPUTS and not self.network.smooth
        self.inputs = heaviest if 2 * mass[heaviest].sum() > mass.sum() and not phases_only else heaviest[:0]
        self.crowd = max(8, np.count_nonzero(root.unstable) // 4)
        self.widths = widths[self.inputs]

    def branching_score(self, regions: Regions, enclosed: Zonotope) -> Array:
        """The slack that each unit causes in each region. The goal's rows count in proportion to their size."""
        bits, rows = self.problem.bits, len(enclosed.centre) // regions.total
        noise = abs(image(enclosed.generators, bits)).sum(1)
        if rows > 1:
            sizes = abs(image(enclosed.centre, bits)).sum(1) + np.bincount(enclosed.owner, noise, len(enclosed.centre))
            shares = sizes.reshape(-1, rows) / (sizes.reshape(-1, rows).max(1, keepdims=True) + 1e-300)
            noise *= shares.ravel()[enclosed.owner] ** (4 if self.problem.question.output_norm is Norm.INF else 1)
        places = enclosed.owner // rows * self.problem.size + enclosed.source
        return np.bincount(places, noise, regions.total * self.problem.size).reshape(regions.total, -1)

    def choose(self, regions: Regions, score: Array, before: Progress) -> tuple[Index, Progress]:
        slack, each = score.sum(1), np.arange(regions.total)
        unstable = np.count_nonzero(score, axis=1)
        gained = (slack < 0.8 * before.slack) | (unstable > self.crowd)  # at the top of a tree, nothing gains yet
        progress = Progress(np.where(gained, slack, before.slack), np.where(gained, 0, before.stalled + 1))

        kinks = score * self.problem.relu
        phase = np.where(kinks.any(1), kinks.argmax(1), NO_SPLIT)
        if not len(self.inputs):
            return phase, progress
        shares, discounted = self._shares(regions, score)
        best = discounted.argmax(1)
        few = (unstable <= 2) | (progress.stalled > 2 * len(self.inputs))
        prefer_phase = self.phases & (phase != NO_SPLIT) & (few | (shares[each, best] < PHASE_WEIGHT * kinks.max(1)))
        return np.where(prefer_phase | (discounted[each, best] <= 0), phase, self.inputs[best]), progress

    def _shares(self, regions: Regions, score: Array) -> tuple[Array, Array]:
        """Each input's share of the scores, plain and with a discount for the units whose range has shrunk the most.

        Without the discount, a kink that depends on one input alone would have that input halved for ever.
        """
        problem = self.problem
        widths = image((regions.upper - regions.lower)[:, self.inputs], problem.bits)
        slopes = image(regions.slope_lower + regions.slope_upper, problem.bits + 1)
        moves = np.tile(np.eye(problem.inputs.stop)[self.inputs], (regions.total, 1, 1))
        moved = self.network.jvp(self.network.by_layer(slopes[:, None]), moves)
        shares, discounted = np.zeros_like(widths), np.zeros_like(widths)
        for layer in self.network.layers:
            if not score[:, layer.units.start :].any():
                break
            sizes = abs(next(moved))
            now, at_root = (widths[:, None] @ sizes)[:, 0] + 1e-100, self.widths @ sizes + 1e-100
            each = score[:, layer.units] / now
            shares += (sizes @ each[:, :, None])[:, :, 0]
            discounted += (sizes @ (each * np.sqrt(now / at_root))[:, :, None])[:, :, 0]
        return shares * widths, discounted * widths * (widths * problem.one >= 2)
