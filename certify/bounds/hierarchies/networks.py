"""A case of a network's Lipschitz problem as a task, in the directions t, slopes s, inputs x and output signs y.

Tangents and values are multiplied out, so the objective has one degree for t and one for each layer with an
unstable slope, as in the paper. The only equalities left are s² = 1, by which bases are easily reduced.
"""

from __future__ import annotations

from functools import partial

import numpy as np

from certify.bounds.hierarchies.rewriting import Rewriter, Rule
from certify.bounds.hierarchies.tasks import Task, degree
from checker.elaborate.float_leaf import atoms_of, named_product
from checker.errors import Rejected
from checker.kernel import Norm
from checker.kernel.exact.polynomials import Polynomial, polynomial
from checker.kernel.rules.sos import leaf as sos
from checker.kernel.rules.sos.constraints import System
from checker.kernel.rules.sos.forms import Substitution

_KINDS = "zwadeo"  # within a unit, each depends only on earlier ones


def goal_of(system: System) -> sos.Objective:
    return sos.objective(Substitution(system, system.problem.bits + 1), bilinear=False)


def slopes_task(system: System) -> Task:
    """The task in the directions and slopes alone, in which any combination of slopes may occur."""
    signs = {f"s{j}": f"sign {j}" for j in np.flatnonzero(system.unstable_relu)}
    rewriter, goal = Rewriter(system.constraint, partial(_rule, system), signs), goal_of(system).polynomial
    objective = rewriter.reduced(goal)
    euclidean = system.problem.question.norm is not Norm.INF and any(atom[0] == "t" for atom in atoms_of([objective]))
    return Task(rewriter, goal, objective, {"ball": system.constraint("ball").polynomial} if euclidean else {})


def with_phases(task: Task, system: System, most: int) -> Task:
    """Add s·z >= 0 and (z - L)(U - z) >= 0, up to the degree `most`, wherever z is a polynomial."""
    rewriter, needed = task.rewriter, set(task.variables)
    inequalities: dict[str, Polynomial] = dict(task.inequalities)
    for j in np.flatnonzero(system.unstable_relu & system.problem.has_bounds)[::-1]:
        z = rewriter.reduced(polynomial((1, f"z{j}"))) if f"s{j}" in needed else {}
        atoms = atoms_of([z])
        if not atoms or any(atom[0] == "a" for atom in atoms):  # the output of a smooth unit
            continue
        for names, reach in (f"phase {j}", degree(z) + 1), (f"low z{j} * high z{j}", 2 * degree(z)):
            if reach <= most:
                inequalities[names] = rewriter.reduced(named_product(names, system.constraint).polynomial)
                needed |= atoms
    return Task(rewriter, task.goal, task.objective, inequalities)


def _rule(system: System, atom: str) -> Rule | None:
    kind, j = atom[0], int(atom[1:])
    if kind == "t":
        return Rule(-1 - j, f"define {atom}") if j in system.goal.fixed else None
    if kind not in _KINDS:
        return None
    rank = (j + system.problem.size * (kind == "o")) * len(_KINDS) + _KINDS.index(kind)
    if kind == "d" or (kind == "a" and system.unstable_relu[j]):
        return Rule(rank, f"gate {j}" if kind == "d" else f"value {j}")
    try:
        system.constraint(f"define {atom}")
    except Rejected:
        return None
    return Rule(rank, f"define {atom}")
