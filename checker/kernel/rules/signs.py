"""The signs that the Jacobian's entries can have. Nothing is rounded here, so a slope that is 0 stays 0.

An entry is a sum over paths of products of weights and slopes. It can be positive only if one of these products can.
"""

from __future__ import annotations

import numpy as np

from checker.kernel.exact.integers import Integers, Mask
from checker.kernel.exact.rationals import Real, Surd
from checker.kernel.model.activations import Activation
from checker.kernel.model.operators import IntegerOperator, Operator, Part
from checker.kernel.problem import Problem
from checker.kernel.rules.case import Regions

RISING = "identity", "relu", "tanh", "sigmoid", "softplus", "softsign", "erf", "exp", "elu"


def never_falls(activation: Activation) -> bool:
    """The enclosure of its slopes cannot say so: that is rounded outward, and reaches just below 0."""
    return activation.name in RISING and all(parameter >= 0 for parameter in activation.parameters)


class Signs:
    """For a problem whose directions each raise one input."""

    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        self.maps = [(_support(stage.weight, 1), _support(stage.weight, -1)) for stage in problem.stages]
        self.may_fall = np.zeros(problem.size, bool)
        for stage in problem.stages:
            for activation, units in stage.groups.items():
                self.may_fall[stage.units.start + units] = not never_falls(activation)
        self.inputs = np.array(problem.question.free_inputs(problem.inputs.stop), np.intp)

    def possible(self, regions: Regions) -> tuple[Mask, Mask]:
        """Where an entry may be positive, and where negative, with the axes (region, output, direction)."""
        rows = self.problem.stages[-1].width
        plus = np.tile(np.eye(rows, dtype=bool), (regions.total, 1))
        minus = np.zeros_like(plus)
        for stage, (positive, negative) in zip(reversed(self.problem.stages), reversed(self.maps), strict=True):
            rises = np.repeat(regions.slope_upper[:, stage.units] > 0, rows, 0)
            falls = np.repeat(regions.slope_lower[:, stage.units] < 0, rows, 0) & self.may_fall[stage.units]
            plus, minus = plus & rises | minus & falls, minus & rises | plus & falls
            kept = positive.backward(Integers.of(np.concatenate([plus, minus])))
            turned = negative.backward(Integers.of(np.concatenate([minus, plus])))
            plus, minus = np.split(kept.nonzero | turned.nonzero, 2)
        shape = regions.total, rows, len(self.inputs)
        return plus[:, self.inputs].reshape(shape), minus[:, self.inputs].reshape(shape)

    def narrowed(self, regions: Regions, centre: Integers, spread: Integers) -> tuple[Integers, Integers]:
        """The ends of centre ± spread, which has the axes of `possible`, cut off at 0 where a sign cannot occur."""
        (plus, minus), lower, upper = self.possible(regions), centre - spread, centre + spread
        return Integers.where(minus, lower, lower.maximum(0)), Integers.where(plus, upper, upper.minimum(0))


def _support(weight: Operator, sign: int) -> IntegerOperator:
    """A 1 wherever the exact weight may have this sign."""
    parts = []
    for block in weight.blocks:
        alike, opposed = (
            block.spread(np.array([_may_have(scale, side) for scale in block.scales.values])[block.scales.places], 0)
            for side in (sign, -sign)
        )
        parts.append(Part(*block[:3], Integers.of((block.mantissas > 0) & alike | (block.mantissas < 0) & opposed)))
    return IntegerOperator(weight.shape, parts)


def _may_have(number: Real, sign: int) -> bool:
    factors = [factor for _, factor in number.terms] if isinstance(number, Surd) else [number]
    return any(sign * factor > 0 for factor in factors)
