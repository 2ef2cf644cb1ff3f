"""Find the cuts that a relaxation's solution violates most.

Products: two linear constraints, such as (1 + s)(U - z) >= 0. Triangles: for atoms scaled to [-1, 1],

    1 + ab + ac + bc = ((1 + a)(1 + b)(1 + c) + (1 - a)(1 - b)(1 - c)) / 2 >= 0,

and likewise with any atom negated. So a triangle is two products with one multiplier, whose cubic terms cancel.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection
from typing import TypeAlias

import numpy as np
from scipy import sparse

from certify.bounds.sdp.relaxation import Row
from checker.elaborate.affine_basis import AffineBasis
from checker.elaborate.float_leaf import FloatLeaf
from checker.kernel import Array, Norm

NEIGHBOURS = 64
LEAST_VIOLATION = 2e-3
KINDS = "tsxyza"
SHARE = 3  # an atom may be in this many times its even share of the new cuts

Violation: TypeAlias = tuple[float, tuple[int, ...]]  # the slack, and the signed lines


class Separator:
    """Works on lines: the constant, each bounded atom scaled to [-1, 1], and each a - z, all as forms in the atoms."""

    def __init__(self, leaf: FloatLeaf, basis: AffineBasis) -> None:
        system, self.basis = leaf.system, basis
        kinds = KINDS if system.problem.question.norm is Norm.INF else KINDS[1:]
        self.atoms, lines = ["1"], [{"1": 1.0}]
        for atom in basis.atoms:
            if atom[0] in kinds and atom[1:].isdigit() and (atom[0] != "t" or atom in basis.variables):
                low, high = (float(leaf.product(f"{side} {atom}").polynomial.get((), 0)) for side in ("low", "high"))
                if low + high > 0:
                    self.atoms.append(atom)
                    lines.append({atom: 2 / (high + low), "1": (low - high) / (high + low)})
        self.above = [atom[1:] for atom in self.atoms if atom[0] == "a" and f"z{atom[1:]}" in basis.place]
        for j in self.above:
            scale = 2 / -float(system.lower[int(j)]) if system.lower[int(j)] else 1.0
            lines.append({f"a{j}": scale, f"z{j}": -scale})
        rows, columns = zip(*((k, basis.place[atom]) for k, line in enumerate(lines) for atom in line), strict=True)
        values = [value for line in lines for value in line.values()]
        self.lines = sparse.csr_array((values, (rows, columns)), (len(lines), len(basis.atoms)))

    def violated(self, lifted: Array, count: int, known: Collection[Row]) -> list[Row]:
        """Up to `count` new rows for these moments of the atoms. They are spread over the atoms, which works better."""
        moments = self.lines @ (self.lines @ lifted).T
        size = len(self.atoms)
        each = max(4, 6 * count // size)
        found = [*self._triangles(moments[:size, :size], each), *self._products(moments, each)]
        found.sort(key=lambda candidate: candidate[0])
        chosen, uses, most = dict[Row, None](), Counter[int](), max(2, SHARE * 3 * count // size)
        for _, members in found:
            if (
                all(uses[abs(k)] < most for k in members)
                and (row := self._row(members)) not in known
                and row not in chosen
            ):
                chosen[row] = None
                uses.update(map(abs, members))
                if len(chosen) == count:
                    break
        return list(chosen)

    def _triangles(self, moments: Array, each: int) -> list[Violation]:
        """Two of a violated triangle's products are negative. Try each atom as the one they share, with its closest."""
        size, found = len(moments), list[Violation]()
        width = min(NEIGHBOURS, size - 2)
        if width < 2:
            return []
        b, c = np.triu_indices(width, 1)
        for a in range(1, size):
            closeness = abs(moments[a])
            closeness[[0, a]] = -1.0
            near = np.argpartition(-closeness, width - 1)[:width]
            signs, strengths = np.where(moments[a, near] > 0, -1, 1), closeness[near]
            slack = (moments[near[:, None], near] * signs * signs[:, None] - strengths - strengths[:, None])[b, c] + 1
            signed = (near * signs).tolist()
            found += [(slack[k], (a, signed[b[k]], signed[c[k]])) for k in _worst(slack, each)]
        return found

    def _products(self, moments: Array, each: int) -> list[Violation]:
        """Factor k is 1 + line k, factor -k is 1 - line k, and the lines past the atoms are factors as they are."""
        size, found = len(self.atoms), list[Violation]()
        factors = np.r_[1 : len(moments), -np.arange(1, size)]
        lines, signs, constants = abs(factors), np.sign(factors), abs(factors) < size
        means = constants + signs * moments[0, lines]
        for k, (line, sign) in enumerate(zip(lines.tolist(), signs.tolist(), strict=True)):
            slack = (sign * (constants[:k] * moments[line, 0] + signs[:k] * moments[line, lines[:k]])) + constants[
                k
            ] * means[:k]
            found += [(slack[other], (sign * line, int(factors[other]))) for other in _worst(slack, each // 2)]
        return found

    def _row(self, members: tuple[int, ...]) -> Row:
        ordered = sorted(members, key=abs)
        sides = (1, -1) if len(members) == 3 else (1,)
        return tuple(sorted(" * ".join(self._factor(side * k) for k in ordered) for side in sides))

    def _factor(self, k: int) -> str:
        if k >= len(self.atoms):
            return f"above {self.above[k - len(self.atoms)]}"
        return f"low {self.atoms[k]}" if k > 0 else f"high {self.atoms[-k]}"


def _worst(slack: Array, count: int) -> list[int]:
    violated = np.flatnonzero(slack < -LEAST_VIOLATION)
    return (violated if len(violated) <= count else violated[np.argpartition(slack[violated], count)[:count]]).tolist()
