"""The backward pass: the Jacobian on each cell, as an affine form in the symbols of the forward pass.

Going back, the covector is replaced at each unit by an affine form. What that leaves out is not passed on through the
weights' magnitudes. It is multiplied by the unit's tangent, and becomes one generator of the result.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from checker.kernel.exact.integers import Integers
from checker.kernel.problem import Problem, Rounded
from checker.kernel.rules.forms import Form, on_rows
from checker.kernel.rules.second_order.layers import Linearised
from checker.kernel.rules.second_order.products import Chain


class Jacobian(NamedTuple):
    """Entry (i, row, cell) is the derivative of the row along direction i. It lies within `radius` of
    centre + generators · ε, for some ε in [-1, 1] that is the same for all directions.

    The generators run along the last axis: first the forward pass's symbols, on which all rows agree too, and then one
    for each unit after the inputs.
    """

    centre: Integers
    generators: Integers
    radius: Integers

    @property
    def spread(self) -> Integers:
        """Each entry lies within this of the centre."""
        return abs(self.generators).sum(-1) + self.radius


def jacobian(problem: Problem, chain: Chain, rows: Integers, layers: list[Linearised]) -> Jacobian:
    """Of rows @ C J T."""
    bits, maps, (symbols, count, width) = problem.bits, chain.maps, layers[-1].slopes.z.shape
    start = Integers.zeros(1 + symbols, len(rows), count, width).replaced(0, rows[:, None] << bits)
    covectors, generators, radius = Form(start, Integers.zeros(1)), [], Integers.zeros(1)
    for layer, affine in zip(reversed(layers), reversed(maps[:-1]), strict=True):
        product, missed = layer.slopes.times(covectors, bits)
        missed = missed + product.radius
        generators.append((missed * layer.tangent[:, None]) >> bits)
        # The tangent's own radius, and the rounding of each new generator.
        radius = radius + (missed * layer.radius[:, None]).sum(-1).ceil(bits) + missed.shape[-1]
        covectors = _back(affine, product.terms, bits)
    last = _back(maps[-1], covectors.terms, bits)
    # The radius at the inputs meets each entry of T, which may exceed its rounded one by 1.
    reach = maps[-1].weight.absolute.backward(Integers.of(np.ones((1, problem.inputs.stop), bool)))[0]
    rest = last.radius + (covectors.radius * (reach + problem.inputs.stop)).ceil(bits)
    terms = last.terms.moved(lambda plane: np.swapaxes(plane, 0, 3))
    radius = radius + rest.moved(lambda plane: np.moveaxis(plane, 2, 0))
    return Jacobian(terms[..., 0], Integers.join([terms[..., 1:], *reversed(generators)], -1), radius)


def _back(affine: Rounded, terms: Integers, bits: int) -> Form:
    """Multiply by a layer's weights. The radius is the same for all units."""
    # Each weight of an inexact row is off by at most 1, and rounding a term moves a form by less than 1.
    noise = (abs(terms).sum(0) * affine.inexact).sum(-1).ceil(bits) + len(terms)
    return Form(on_rows(affine.weight.backward, terms) >> bits, noise[..., None])
