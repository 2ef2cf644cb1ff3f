"""From an unbounded domain to the faces of a box.

Multiply every bias of a ReLU network f by one more input λ. The result g is positively homogeneous, and f(x) = g(x, 1).
So each Jacobian of f is one of g on a face of a box around the origin. proofs/faces.md has the argument.
"""

from __future__ import annotations

from dataclasses import replace
from fractions import Fraction
from typing import Any

import numpy as np

from checker.kernel import fields
from checker.kernel.claim import Question
from checker.kernel.exact.palettes import Palette
from checker.kernel.model.activations import IDENTITY
from checker.kernel.model.domains import Domain
from checker.kernel.model.network import Layer, Network
from checker.kernel.model.operators import Operator
from checker.kernel.problem import Problem
from checker.kernel.rules.case import Case, Inner
from checker.kernel.rules.crown import refine, root

MAX_INPUTS, MAX_WEIGHTS, MAX_EXPONENT = 64, 1 << 20, 256
ZERO, ONE = Fraction(0), Fraction(1)


def objection(network: Network, question: Question) -> str:
    """Why the claim has no homogeneous form, or nothing."""
    if network.smooth or not network.has_biases or any(layer.irrational for layer in network.layers):
        return "only a ReLU network with known, rational weights and biases has a homogeneous form"
    if network.inputs > MAX_INPUTS or sum(layer.weight.size + layer.width for layer in network.layers) > MAX_WEIGHTS:
        return f"a homogeneous form may have {MAX_INPUTS} inputs and {MAX_WEIGHTS} weights"
    return "" if question.diagonal else "a homogeneous form needs a diagonal weighting"


def homogenised(network: Network, question: Question, sizes: Any) -> tuple[Network, Question]:
    """g, and a question whose constant is at least this one's. Input i ranges up to 2^sizes[i], and λ up to 1."""
    fields.require(not (reason := objection(network, question)), reason)
    inputs, layers = network.inputs, list[Layer]()
    for layer in network.layers:
        factor = layer.weight.shape[1]  # λ is the last entry of each layer, but for the outputs
        rows: list[Any] = [layer.weight.row(i) | {factor: layer.bias[i]} for i in range(layer.width)]
        kinds = [layer.activations[i] for i in range(layer.width)]
        if len(layers) + 1 < len(network.layers):
            rows, kinds = [*rows, {factor: ONE}], [*kinds, IDENTITY]
        layers.append(Layer(Operator.from_rows(factor + 1, rows), Palette.constant(ZERO, len(rows)), Palette.of(kinds)))
    box = []
    exponents = fields.integers(sizes, "the sizes of the homogeneous box", inputs, -MAX_EXPONENT, MAX_EXPONENT)
    for (lower, upper), exponent in zip(question.domain.hull(inputs), exponents, strict=True):
        size = Fraction(2) ** exponent
        box.append((-size if lower is None or lower < 0 else ZERO, size if upper is None or upper > 0 else ZERO))
    return Network(tuple(layers)), replace(
        question,
        domain=Domain((*box, (ZERO, ONE))),
        weighting=question.weighting and (*question.weighting, {inputs: ONE}),
        varying=tuple(question.free_inputs(inputs)),
    )


class Faces(Inner):
    """The rule `faces`: without biases, a Jacobian stays the same as its point moves out to a face of the box."""

    def cases(self, problem: Problem, case: Case) -> list[Case]:
        """A case for each end that is not 0, input by input. They cover the whole claim, whatever the region is."""
        biased = any(stage.smooth or stage.offset.nonzeros().any() for stage in problem.stages)
        around = problem.bounded.all() and all(lower <= 0 <= upper for lower, upper in problem.box)  # type: ignore[operator]
        fitting = around and not biased and problem.ball is None and problem.inputs.stop <= MAX_INPUTS + 1
        fields.require(fitting, "only a small box around the origin has faces, for a ReLU network without biases")
        whole, ends = root(problem).region, problem.ends
        units, sides = np.nonzero(np.stack([end.nonzero for end in ends], 1))
        faces, rows, high = whole.take(np.zeros(len(units), np.intp)), np.arange(len(units)), sides == 1
        # Each is one last place thick, so that it holds points inside the box.
        lower = faces.lower.replaced((rows[high], units[high]), ends[1][units[high]] - 1)
        upper = faces.upper.replaced((rows[~high], units[~high]), ends[0][units[~high]] + 1)
        faces = refine(problem, faces._replace(lower=lower, upper=upper)) if len(units) else faces
        return [Case(case.goal, faces.take([k])) for k in rows.tolist()]
