"""The relaxations of a network's Lipschitz problem, as choices among the kernel's constraints.

With one row the objective is bilinear, so the last unstable layer has the variables s and the earlier ones d.
Values (x, a, z) bear on the tangents only through s. With several rows and no fixed direction, negating all
tangents is a symmetry that makes each such link vanish, so values are left out.
"""

from __future__ import annotations

from functools import cached_property

import numpy as np
from scipy import linalg

from certify.bounds.sdp.relaxation import Clique, Relaxation, Row, Square, monomials
from checker.elaborate.affine_basis import AffineBasis, times
from checker.elaborate.float_leaf import FloatLeaf, atoms_of
from checker.elaborate.slater import confining

MAX_DOUBT = 1e-7  # past an unstable smooth unit, a value's form is only a rough enclosure, and of no use


class Families:
    def __init__(self, leaf: FloatLeaf) -> None:
        self.leaf, self.system = leaf, leaf.system
        self.bilinear = len(self.system.goal.rows) == 1
        self.objective = leaf.objective(self.bilinear)
        self.core = leaf.basis(atoms_of([self.objective.polynomial]))
        self.gated, self.last = (_numbers(self.core, kind) for kind in "ds")
        self.linked = self.bilinear or bool(self.system.goal.fixed)

    @cached_property
    def valued(self) -> list[int]:
        """The unstable ReLUs that bear on the objective, and whose pre-activation is known."""
        system = self.system
        units = [
            j
            for j in self.gated + self.last
            if self.linked and system.unstable_relu[j] and system.problem.has_bounds[j]
        ]
        return [j for j in units if self._exact(j)]

    @cached_property
    def values(self) -> AffineBasis:
        """The variables on which those pre-activations depend."""
        atoms = {f"z{j}" for j in self.valued}
        while True:
            basis = self.leaf.basis(atoms)
            if (more := {f"z{j}" for j in _numbers(basis, "a") if self._exact(j)}) <= atoms:
                return basis
            atoms |= more

    def sector(self) -> Relaxation:
        """The directions and the slopes alone: LipSDP in the Euclidean norm, GeoLIP in the infinity norm."""
        return Relaxation(self._confined(self.core.variables))

    def shor(self) -> Relaxation:
        """The paper's first-order relaxation: x in its box, and s·z >= 0."""
        outputs = set(_numbers(self.values, "a"))
        phases = [(f"phase {j}",) for j in self.valued if j not in outputs]
        return Relaxation([*self.sector().rows, *self._signs(self.valued), *self._links(), *phases])

    def hr2(self) -> Relaxation:
        """Shor, with blocks of order 2 on each {x_i, t_i} and each {s_j, z_j}, less the rows that these imply."""
        free = self.system.problem.question.free_inputs(self.system.problem.network.inputs)
        pairs = [(f"x{i}", f"t{k}") for k, i in enumerate(free)]
        inputs = [_input_clique(x, t) for x, t in pairs if x in self.values.place and t in self.core.variables]
        cliques = [*inputs, *map(_unit_clique, self.valued)]
        implied = {(square.times,) for clique in cliques for square in clique.squares}
        return Relaxation([row for row in self.shor().rows if row not in implied], cliques)

    def signed(self) -> Relaxation:
        """The sector relaxation with a variable s for every unstable unit, for cuts to work on."""
        return Relaxation([*self.sector().rows, *self._signs(self.gated if self.linked else [])])

    def products(self) -> Relaxation:
        """Four products a unit in place of HR-2's blocks, which give nearly all of their gain."""
        outputs = set(_numbers(self.values, "a"))
        rows = [*self.signed().rows, *self._links()]
        for j in self.valued:
            rows += [(f"low s{j} * high z{j}",), (f"high s{j} * low z{j}",)]
            rows += [] if j in outputs else [(f"on {j}",), (f"off {j}",)]
        return Relaxation(rows)

    def values_can_pay(self) -> bool:
        """Whether constraints on values can help. They cannot if all kinks meet in the box: every pattern occurs."""
        inputs = [k for k, name in enumerate(self.values.variables) if name[0] == "x"]
        if not self.valued or len(self.valued) > len(inputs):
            return bool(self.valued)
        forms = self.values.lift(np.eye(self.values.order))[[self.values.place[f"z{j}"] for j in self.valued]]
        slopes, offsets = forms[:, inputs], forms[:, self.values.one]
        try:
            factor = linalg.cho_factor(times(slopes, slopes.T))
        except np.linalg.LinAlgError:
            return True
        point = np.zeros((len(inputs), 1))
        for _ in range(30):  # project in turn onto the box and onto the kinks
            point = point.clip(-0.8, 0.8)
            point -= times(
                slopes.T, linalg.cho_solve(factor, times(slopes, point) + offsets[:, None], check_finite=False)
            )
            if abs(point).max() < 1:
                return False
        return True

    def _exact(self, j: int) -> bool:
        form = self.leaf.form(f"z{j}")
        return form.error <= MAX_DOUBT * form.size

    def _confined(self, variables: list[str]) -> list[Row]:
        return list(dict.fromkeys((confining(self.system, name),) for name in variables if name != "1"))

    def _signs(self, units: list[int]) -> list[Row]:
        """Tie s to d, for those of the units that have a d."""
        rows = []
        for j in sorted(set(units) & set(self.gated)):
            rows += [
                *self._confined([f"s{j}"]),
                (f"gate {j}",),
                *[(f"gated {j}",)] * bool(self.system.unstable_relu[j]),
            ]
        return rows

    def _links(self) -> list[Row]:
        """x lies in its box, and a = relu(z) is tied to s and d."""
        rows = self._confined(self.values.variables)
        valued, gated = set(self.valued), set(self.gated)
        for j in _numbers(self.values, "a"):
            rules = ["relu", "above"] * self._exact(j)
            rules += ["value", "valued"] * (j in valued) + ["cross", "crossed"] * (j in valued and j in gated)
            rows += [(f"low a{j}",), *((f"{rule} {j}",) for rule in rules)]
        return rows


def _numbers(basis: AffineBasis, kind: str) -> list[int]:
    return [int(name[1:]) for name in basis.variables if name[0] == kind]


def _input_clique(x: str, t: str) -> Clique:
    sides = [Square(f"low {atom} * high {atom}", monomials((x, t), 1)) for atom in (x, t)]
    return Clique([Square("1", monomials((x, t), 2)), *sides])


def _unit_clique(j: int) -> Clique:
    s, z = f"s{j}", f"z{j}"
    sides = [Square(names, monomials((s, z), 1)) for names in (f"phase {j}", f"low {z} * high {z}")]
    reduced = [monomial for monomial in monomials((s, z), 2) if monomial != (s, s)]
    return Clique([Square("1", reduced), *sides], {f"sign {j}": monomials((s, z), 2)})
