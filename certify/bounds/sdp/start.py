"""A start for the interior point method: strictly feasible multipliers, and the moments that centre them."""

from __future__ import annotations

import math

import numpy as np

from certify.bounds.sdp import cones
from certify.bounds.sdp.newton import Point
from certify.bounds.sdp.program import Program
from checker.elaborate.affine_basis import AffineBasis
from checker.elaborate.float_leaf import FloatLeaf
from checker.elaborate.repair import least_level
from checker.elaborate.slater import confining, slater_multipliers
from checker.kernel import Array, Norm


def typical_sizes(leaf: FloatLeaf, basis: AffineBasis) -> Array:
    """The size that each variable would have, if those in the layers before it were independent."""
    sizes = np.array([leaf.form(name).size or 1.0 for name in basis.variables])
    directions = sum(name[0] == "t" for name in basis.variables)
    if directions and leaf.system.problem.question.norm is not Norm.INF:
        sizes[:directions] = directions**-0.5
    forms = {atom: (panel, k) for panel in basis.panels for k, atom in enumerate(panel.atoms)}
    for k, name in enumerate(basis.variables[directions : basis.one], directions):
        panel, row = forms[f"w{name[1:]}"]
        sizes[k] = np.linalg.norm(panel.matrix[row] * sizes[panel.columns]) or 1.0
    return sizes


def balanced_multipliers(leaf: FloatLeaf, basis: AffineBasis) -> dict[str, float]:
    """Slater multipliers under which every bounded variable weighs about the same, though the t must outweigh the d."""
    multipliers = slater_multipliers(leaf.system, basis, typical_sizes(leaf, basis) ** -2)
    directions = sum(name[0] == "t" for name in basis.variables)
    if basis.one == directions:
        return multipliers
    names = (confining(leaf.system, variable) for variable in basis.variables[: basis.one])
    tangents = {name: multipliers[name] for name in names}
    spent = _spent(leaf, basis, tangents) / max(1, directions) or 1.0
    return multipliers | {name: multiplier / spent for name, multiplier in tangents.items()}


def _spent(leaf: FloatLeaf, basis: AffineBasis, multipliers: dict[str, float]) -> float:
    """The level that these multipliers use up."""
    terms = [(m, -k * float(c)) for names, k in multipliers.items() for m, c in leaf.product(names).polynomial.items()]
    matrix = basis.quadratic(*basis.pairs(m for m, _ in terms), np.array([c for _, c in terms]))
    return least_level(matrix, basis.one, 0.0, np.zeros(basis.order))


def start(program: Program, multipliers: dict[str, float]) -> Point:
    """`multipliers` names rows whose sum makes Z definite, apart from the constant. Raises LinAlgError if not."""
    basis, signed = program.basis, program.signed
    y = program.multipliers(multipliers)
    padding = program.adjoint(y)
    least = least_level(padding, basis.one, 0.0, np.zeros(basis.order))
    y[0] = least + max(1.0, abs(least) / math.sqrt(basis.order))
    padding[basis.one, basis.one] += y[0]
    y *= 2 * max(cones.matrix_rate(_factor(padding), program.cost, 30), 0.0) or 1.0

    # The other inequalities get multipliers small enough to leave Z definite, each by its own size.
    factor = _factor(program.cost + program.adjoint(y))
    sizes = np.sqrt(basis.lifted(cones.inverse(factor)).diagonal())
    extents = abs(program.sparse) @ (sizes[program.first] * sizes[program.second])
    others = np.zeros(program.size)
    others[signed] = (y[signed] == 0) / np.where(extents[signed] > 0, extents[signed], 1.0)
    if others.any():
        y += others / max(1.0, 3 * cones.matrix_rate(factor, program.adjoint(others), 30))
    return centred(program, y)


def centred(program: Program, y: Array) -> Point:
    """The point on X Z = μ I whose constant has about the right square."""
    basis = program.basis
    z = program.cost + program.adjoint(y)
    inverse = cones.inverse(_factor(z))
    mu = 1 / inverse[basis.one, basis.one]
    x, slack = mu * inverse, mu / y[program.signed]
    if not program.moments:
        return Point(x, slack, np.zeros(0), [], y, z, [])
    sizes = dict(zip(basis.atoms, np.sqrt(basis.lifted(x).diagonal()).tolist(), strict=True))
    extents = np.array([math.prod(sizes.get(atom, 1.0) for atom in monomial) for monomial in program.moments.monomials])
    localising, grams = [], []
    for stack in program.moments.stacks:
        diagonals = (abs(stack.constant) + abs(stack.coefficients) @ extents).reshape(stack.shape).diagonal(0, 1, 2)
        diagonals = 2 * np.where(diagonals > 0, diagonals, 1.0)[:, :, None]
        localising.append(np.eye(stack.shape[1]) * diagonals)
        grams.append(np.eye(stack.shape[1]) * mu / diagonals)
    return Point(x, slack, np.zeros(len(extents)), localising, y, z, grams)


def _factor(matrix: Array) -> Array:
    if (factor := cones.cholesky(matrix)) is None:
        raise np.linalg.LinAlgError("the start is not positive definite")
    return factor
