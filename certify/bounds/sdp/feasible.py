"""Two ways from the first-order method's multipliers to feasible ones.

Adding Slater multipliers is quick, and costs little of the bound where the network is shallow. Otherwise the
cuts' multipliers are frozen into the objective, and the interior point method finds the best for the other rows.
"""

from __future__ import annotations

import copy

import numpy as np

from certify.bounds.sdp.program import Program
from certify.bounds.sdp.prover import Prover
from certify.runtime.budget import Budget
from checker.elaborate.repair import best_multiple, least_level
from checker.elaborate.slater import slater_multipliers
from checker.kernel import Array

BITS = 12  # the multipliers are no more accurate than this, and short ones make a small certificate


def shifted(prover: Prover, program: Program, y: Array, weights: Array) -> Array:
    """y plus the best multiple of the Slater multipliers. Entry 0 is the level, which is infinite if none helps."""
    y, basis = _shortened(y), program.basis
    padding = program.multipliers(slater_multipliers(prover.leaf.system, basis, weights))
    z, change, noise = program.cost + program.adjoint(y), program.adjoint(padding), np.zeros(basis.order)

    def level(multiple: float) -> float:
        return least_level(z + multiple * change, basis.one, 1e-5, noise)

    multiple = best_multiple(level, 2e-3, 3e-4)
    return np.r_[level(multiple), (y + multiple * padding)[1:]]


def polished(prover: Prover, part: Program, program: Program, y: Array, budget: Budget) -> Array:
    """The best multipliers for the rows of `part`, given those of the program's other rows."""
    places = {row: k for k, row in enumerate(program.rows, 1)}
    free, y, rest = [0, *(places[row] for row in part.rows)], _shortened(y), copy.copy(part)
    y[free] = 0.0
    rest.cost = part.cost + program.adjoint(y)
    y[free] = prover.solved(rest, budget, 1e-4).y
    return y


def _shortened(y: Array) -> Array:
    mantissas, exponents = np.frexp(y)
    return np.ldexp(np.rint(np.ldexp(mantissas, BITS)), exponents - BITS)
