"""Slater multipliers: those of the basic constraints that add a positive definite matrix to Q.

Every variable has a constraint that bounds its square: by a constant, or for d by d·w. The w of one layer
involves the layers before it, so these take their multipliers from the last layer back, each enough to
cover what the later ones left. They repair a draft, and give a solver a strictly feasible start.
"""

from __future__ import annotations

import numpy as np
from scipy import linalg

from checker.elaborate.affine_basis import AffineBasis, times
from checker.kernel import Array, Norm
from checker.kernel.rules.sos.constraints import System


def confining(system: System, variable: str) -> str:
    """The constraint in which the variable's square has the coefficient -1."""
    kind, j = variable[0], int(variable[1:])
    if kind == "d":
        return f"switch {j}" if system.unstable_relu[j] else f"sector {j}"
    if kind == "s" and system.unstable_relu[j]:
        return f"sign {j}"
    if kind == "t" and system.problem.question.norm is not Norm.INF:
        return "ball"
    return f"low {variable} * high {variable}"


def slater_multipliers(system: System, basis: AffineBasis, margins: Array) -> dict[str, float]:
    """Multipliers that add at least diag(margins) to Q, apart from the row and column of the constant."""
    multipliers = margins.copy()
    end = basis.one
    forms = {atom: row for panel in basis.panels for atom, row in zip(panel.atoms, panel.matrix, strict=True)}
    starts = {atom: panel.columns.start for panel in basis.panels for atom in panel.atoms}
    ends = [stage.units.stop for stage in system.problem.stages]
    layers = np.array(
        [np.searchsorted(ends, int(v[1:]), "right") if v[0] == "d" else -1 for v in basis.variables[:end]]
    )
    owed = np.diag(margins[:end])
    kept = 0.1 / len(ends)  # a share of each multiplier stays unspent, or deep networks are singular in floats
    for layer in sorted(set(layers.tolist()) - {-1}, reverse=True):
        start = int(np.searchsorted(layers, layer))
        multipliers[start:end] = 2 * _dominating(owed[start:, start:])
        incoming = np.zeros((end - start, basis.order))
        for row, variable in zip(incoming, basis.variables[start:end], strict=True):
            atom = f"w{variable[1:]}"
            row[starts[atom] : starts[atom] + len(forms[atom])] = forms[atom]
        coupling = owed[start:, :start] + multipliers[start:end, None] / 2 * incoming[:, :start]
        spare = linalg.cholesky(np.diag(multipliers[start:end] * (1 - kept)) - owed[start:, start:], lower=True)
        passed = linalg.solve_triangular(spare, coupling, lower=True) if start else coupling
        owed, end = owed[:start, :start] + times(passed.T, passed), start
    if end:
        euclidean = system.problem.question.norm is not Norm.INF
        multipliers[:end] = (1 + kept) * (_largest(owed) if euclidean else _dominating(owed))
    return {confining(system, v): float(k) for v, k in zip(basis.variables, multipliers, strict=True) if v != "1"}


def _dominating(matrix: Array) -> Array:
    """A diagonal that is at least the positive definite matrix."""
    roots = np.sqrt(matrix.diagonal())
    return _largest(matrix / roots / roots[:, None]) * matrix.diagonal()


def _largest(matrix: Array) -> float:
    if np.count_nonzero(matrix) == len(matrix):
        return float(matrix.max())
    return float(linalg.eigvalsh(matrix, driver="ev")[-1])
