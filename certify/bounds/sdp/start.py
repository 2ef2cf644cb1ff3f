"""A start for the interior point method: strictly feasible multipliers, and the moments that centre them."""

from __future__ import annotations

import math

import numpy as np

from certify.bounds.sdp import cones
from certify.bounds.sdp.newton import Point
from certify.bounds.sdp.program import Program
from checker.elaborate.cushions import confining, cushion
from checker.elaborate.frames import Frame
from checker.elaborate.images import Image
from checker.elaborate.repair import least_level
from checker.kernel.exact.integers import Array


def typical_sizes(image: Image, frame: Frame) -> Array:
    """Of the variables, if those before each d were independent."""
    sizes = np.array([image.form(name).size or 1.0 for name in frame.variables])
    directions = sum(name[0] == "t" for name in frame.variables)
    if directions and image.system.problem.question.norm != "inf":
        sizes[:directions] = directions**-0.5
    forms = {atom: (panel, k) for panel in frame.panels for k, atom in enumerate(panel.atoms)}
    for k, name in enumerate(frame.variables[directions : frame.one], directions):
        panel, row = forms[f"w{name[1:]}"]
        sizes[k] = np.linalg.norm(panel.matrix[row] * sizes[panel.columns]) or 1.0
    return sizes


def network_cushion(image: Image, frame: Frame) -> dict[str, float]:
    """A cushion under which every bounded variable weighs about the same, though the t must carry all the d."""
    multipliers = cushion(image.system, frame, typical_sizes(image, frame) ** -2)
    directions = sum(name[0] == "t" for name in frame.variables)
    if frame.one == directions:
        return multipliers
    names = (confining(image.system, variable) for variable in frame.variables[: frame.one])
    tangents = {name: multipliers[name] for name in names}
    spent = _spent(image, frame, tangents) / max(1, directions) or 1.0
    return multipliers | {name: multiplier / spent for name, multiplier in tangents.items()}


def _spent(image: Image, frame: Frame, multipliers: dict[str, float]) -> float:
    """The level that these multipliers use up."""
    terms = [(m, -k * float(c)) for names, k in multipliers.items() for m, c in image.product(names).polynomial.items()]
    matrix = frame.quadratic(*frame.pairs(m for m, _ in terms), np.array([c for _, c in terms]))
    return least_level(matrix, frame.one, 0.0, np.zeros(frame.order))


def start(program: Program, multipliers: dict[str, float]) -> Point:
    """`multipliers` names rows whose sum makes Z definite, apart from the constant. Raises LinAlgError if not."""
    frame, signed = program.frame, program.signed
    y = program.multipliers(multipliers)
    padding = program.adjoint(y)
    least = least_level(padding, frame.one, 0.0, np.zeros(frame.order))
    y[0] = least + max(1.0, abs(least) / math.sqrt(frame.order))
    padding[frame.one, frame.one] += y[0]
    y *= 2 * max(cones.matrix_rate(_factor(padding), program.cost, 30), 0.0) or 1.0

    # The other inequalities get multipliers small enough to leave Z definite, each by its own size.
    factor = _factor(program.cost + program.adjoint(y))
    sizes = np.sqrt(frame.lifted(cones.inverse(factor)).diagonal())
    extents = abs(program.sparse) @ (sizes[program.first] * sizes[program.second])
    others = np.zeros(program.size)
    others[signed] = (y[signed] == 0) / np.where(extents[signed] > 0, extents[signed], 1.0)
    if others.any():
        y += others / max(1.0, 3 * cones.matrix_rate(factor, program.adjoint(others), 30))
    return centred(program, y)


def centred(program: Program, y: Array) -> Point:
    """The point on X Z = μ I whose constant has about the right square."""
    frame = program.frame
    z = program.cost + program.adjoint(y)
    inverse = cones.inverse(_factor(z))
    mu = 1 / inverse[frame.one, frame.one]
    x, slack = mu * inverse, mu / y[program.signed]
    if not program.moments:
        return Point(x, slack, np.zeros(0), [], y, z, [])
    sizes = dict(zip(frame.atoms, np.sqrt(frame.lifted(x).diagonal()).tolist(), strict=True))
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
