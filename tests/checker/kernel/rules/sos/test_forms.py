"""Constraints, rounded forms, objectives and the matrix Q hold exactly at points of their regions."""

import math
from fractions import Fraction
from functools import cache
from random import Random

import numpy as np

from checker.errors import Rejected
from checker.kernel.exact.polynomials import polynomial
from checker.kernel.rules.case import Goal
from checker.kernel.rules.sos import leaf as sos
from checker.kernel.rules.sos.constraints import System
from checker.kernel.rules.sos.forms import Substitution
from tests.checker.kernel.points import direction, scene, settled

SEEDS = range(200)
KINDS = "txdasyzweo"
OF_UNITS = "sector gate sign switch gated phase on off above relu value valued cross crossed".split()  # noqa: SIM905


def atoms_at(system, point, t):
    problem = system.problem
    w, e, slopes = point.w @ t, point.e @ t, settled(problem, system.region, point)
    o = np.array(system.goal.rows.tolist(), object) @ e[problem.stages[-1].units]
    values = {"t": t, "z": point.z, "a": point.a, "w": w, "e": e, "o": o, "y": [1 if v > 0 else -1 for v in o]}

    def position(values, lows, highs):
        return [(2 * v - lo - hi) / (hi - lo) if lo < hi else 0 for v, lo, hi in zip(values, lows, highs, strict=True)]

    values["x"], values["s"] = (
        position(point.z, system.lower, system.upper),
        position(slopes, system.slope_lower, system.slope_upper),
    )
    values["d"] = [tangent * Fraction(1 + s) / 2 for tangent, s in zip(w, values["s"], strict=True)]
    named = {f"{kind}{j}": Fraction(v) for kind in KINDS for j, v in enumerate(values[kind]) if system.exists(kind, j)}
    return named | {"1": Fraction(1)}


@cache
def situations(seed):
    (problem, pairs), random, found = scene(seed), Random(seed), []
    for region, point in pairs[2:]:
        fixes = problem.question.norm == "inf" and problem.dimension and random.random() < 0.4
        goal = Goal(Goal.whole(problem).rows[: random.choice([1, 9])], {0: random.choice([-1, 1])} if fixes else {})
        system = System(problem, goal, region)
        atoms = atoms_at(system, point, direction(random, problem, goal.fixed))
        found.append((Substitution(system, problem.bits + 1), atoms))
    return found


def value(terms, atoms):
    return sum(Fraction(int(c.p), int(c.q)) * math.prod(atoms[atom] for atom in m) for m, c in terms.items())


def form_value(block, row, atoms):
    """In units of the last binary place."""
    return sum(c * atoms[name] for c, name in zip(block.matrix[row].tolist(), block.variables, strict=True) if c)


def test_every_named_constraint_holds():
    seen = set()
    for seed in SEEDS[:100]:
        for substitution, atoms in situations(seed)[1:3]:
            system = substitution.system
            names = [f"{rule} {atom}" for rule in ("low", "high", "define") for atom in atoms]
            names += [f"{rule} {j}" for rule in OF_UNITS for j in np.flatnonzero(system.unstable)]
            for name in [*names, "ball"]:
                try:
                    constraint = system.constraint(name)
                except Rejected:
                    continue
                seen.add(name.rstrip("0123456789 "))
                result = value(constraint.polynomial, atoms)
                assert result == 0 if constraint.equality else result >= 0, (seed, name)
    sides = {f"{side} {kind}" for side in ("low", "high") for kind in "txsyza"}
    assert seen >= {"ball", *OF_UNITS, *sides, *(f"define {kind}" for kind in "tozawe")}


def test_every_atom_is_within_its_limit_or_its_forms_error():
    for seed in SEEDS:
        for substitution, atoms in situations(seed):
            for atom, true in atoms.items():
                if (limit := substitution.limit(atom)) is not None:
                    assert abs(true) * substitution.one <= limit, (seed, atom)
                else:
                    block, row = substitution.form(atom)
                    error = abs(true * substitution.one - form_value(block, row, atoms))
                    assert error <= block.errors.item(row), (seed, atom)


def test_the_objective_is_at_least_the_goal():
    for seed in SEEDS:
        for substitution, atoms in situations(seed):
            system = substitution.system
            rows = [atoms[f"o{k}"] for k in range(len(system.goal.rows))]
            objective = sos.objective(substitution, bilinear=len(rows) == 1)
            rest = Fraction(form_value(objective.rest, 0, atoms), substitution.one) if objective.rest else 0
            result = value(objective.polynomial, atoms | {sos.REST: rest})
            if len(rows) == 1:
                assert abs(result - rows[0]) * substitution.one <= (
                    objective.rest.errors.item(0) if objective.rest else 0
                )
            else:
                assert result >= 0
                assert result ** (2 // objective.power) >= system.problem.question.output_norm.squared(rows)


def variables_of(substitution, names):
    found = {"1"}
    for name in names:
        if substitution.limit(name) is None:
            block, row = substitution.form(name)
            found |= {block.variables[k] for k in np.flatnonzero(block.matrix.data[row])}
        else:
            found.add(name)
    return sorted(found, key=lambda name: ("txdasy1".index(name[0]), len(name), name))


def test_the_matrix_q_never_exceeds_its_quadratic():
    for seed in SEEDS:
        random = Random(seed)
        for substitution, atoms in situations(seed):
            pairs = [random.choices([*atoms, "1", "1"], k=2) for _ in range(random.choice([1, 1, 1, 4]))]
            sizes = [random.choice([1, 64, Fraction(1, 3), Fraction(1, 2**30)]) for _ in pairs]
            terms = [(size, *(atom for atom in pair if atom != "1")) for size, pair in zip(sizes, pairs, strict=True)]
            v = np.array([atoms[name] for name in variables_of(substitution, {a for pair in pairs for a in pair})])
            gaps = []
            for sign in 1, -1:
                quadratic = polynomial(*((sign * size, *monomial) for size, *monomial in terms))
                q = np.array(sos.gram(substitution, quadratic, None).tolist(), object)
                assert (q == q.T).all()
                gaps.append(value(quadratic, atoms) - v @ q @ v / (2 * substitution.one**3))
            assert min(gaps) >= 0, (seed, terms)
