"""The kernel's atoms, constraints and objective for one leaf, in floating point. Nothing is restated here."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from functools import cache, lru_cache, partial
from typing import NamedTuple

import numpy as np

from checker.elaborate.affine_basis import AffineBasis, Panel, coefficients
from checker.elaborate.floats import image
from checker.kernel import Array, Index, Norm, fields
from checker.kernel.exact.polynomials import Monomial, Polynomial
from checker.kernel.rules.sos import cuts
from checker.kernel.rules.sos import leaf as sos
from checker.kernel.rules.sos.constraints import System
from checker.kernel.rules.sos.forms import Forms, Substitution

BITS = 48
_KINDS = "td1xasy"  # in this order, the variables of a tangent are adjacent, and so are those of a value


class AffineForm(NamedTuple):
    """The atom is within `error` of row·variables, and at most `size` in magnitude. A variable has no row."""

    variables: list[str]
    row: Array | None
    error: float
    size: float


class FloatLeaf:
    def __init__(self, system: System, bits: int = BITS) -> None:
        self.system, self.bits = system, max(bits, system.problem.bits + 1)
        self.substitution = Substitution(system, self.bits)
        self.product: Callable[[str], cuts.Constraint] = lru_cache(1 << 16)(
            partial(named_product, constraints=system.constraint)
        )
        self.objective: Callable[[bool], sos.Objective] = cache(
            lambda bilinear: sos.objective(self.substitution, bilinear)
        )
        self.form = cache(self._form)
        self._blocks: dict[int, tuple[Array, Array, Array]] = {}

    def basis(self, atoms: Iterable[str]) -> AffineBasis:
        """A basis for these atoms, the variables that they involve, and the constraints that confine those."""
        seen, waiting = set[str](), {"1", *atoms}
        while waiting:
            seen |= waiting
            found = {f"w{atom[1:]}" for atom in waiting if atom[0] == "d"}
            if self.system.problem.question.norm is not Norm.INF and any(atom[0] == "t" for atom in waiting):
                found |= atoms_of([self.product("ball").polynomial])
            for names, _, rows in self._grouped(waiting):
                found.update(names[k] for k in np.flatnonzero(rows.any(0)))
            waiting = found - seen
        variables = [atom for atom in seen if self.form(atom).row is None]
        variables.sort(key=lambda name: (_KINDS.index(name[0]), len(name), name))
        fields.require(len(variables) <= sos.MAX_ORDER, f"the leaf's matrix Q has order above {sos.MAX_ORDER}")
        place = {name: k for k, name in enumerate(variables)}
        panels = []
        for names, members, rows in self._grouped(seen):
            live = np.flatnonzero(rows.any(0))
            columns = np.array([place["1"], *(place[names[k]] for k in live)])
            matrix = np.zeros((len(members), np.ptp(columns) + 1))
            matrix[:, columns[1:] - columns.min()] = rows[:, live]
            panels.append(Panel(members, slice(columns.min(), columns.max() + 1), matrix))
        return AffineBasis(variables, panels)

    def terms(self, quadratic: Polynomial, basis: AffineBasis) -> tuple[Index, Index, Array]:
        """The terms of minus the quadratic, with the coefficients rounded as the kernel rounds them."""
        scale = 1 << self.bits
        return *basis.pairs(quadratic), np.array([int((-c * scale).floor()) / scale for c in quadratic.values()])

    def hidden(self, quadratic: Polynomial, basis: AffineBasis) -> float:
        """What the kernel takes off Q's constant for the rounding of forms and coefficients, or a little more."""
        first, second = basis.pairs(quadratic)
        errors, sizes = np.array([self.form(atom)[2:] for atom in basis.atoms]).T
        step = 2.0**-self.bits
        carried = errors[first] * (sizes[second] + errors[second]) + sizes[first] * errors[second]
        each = (abs(coefficients(quadratic)) + step) * carried + step * sizes[first] * sizes[second]
        return 1.01 * float(each.sum()) + 3 * step * bool(each.any())  # the level is rounded too, unless it is 0

    def _grouped(self, atoms: Iterable[str]) -> list[tuple[list[str], list[str], Array]]:
        """(variables, atoms, their rows), for each set of atoms that are forms in the same variables."""
        groups: dict[int, tuple[list[str], list[str], list[Array]]] = {}
        for atom in sorted(atoms):
            form = self.form(atom)
            if form.row is not None:
                _, members, rows = groups.setdefault(id(form.variables), (form.variables, [], []))
                members.append(atom)
                rows.append(form.row)
        return [(names, members, np.array(rows)) for names, members, rows in groups.values()]

    def _form(self, atom: str) -> AffineForm:
        if atom == sos.REST and (rest := self.objective(True).rest):
            return self._row(rest, 0)
        limit = self.substitution.limit(atom)
        if limit is None:
            return self._row(*self.substitution.form(atom))
        return AffineForm([], None, 0.0, limit / self.substitution.one)

    def _row(self, block: Forms, k: int) -> AffineForm:
        if id(block) not in self._blocks:
            limits, matrix, errors = (image(part, self.bits) for part in block[1:])
            self._blocks[id(block)] = (
                matrix,
                errors,
                np.ldexp(np.ceil(np.ldexp((abs(matrix) * limits).sum(1), self.bits)), -self.bits) + errors,
            )
        matrix, errors, sizes = self._blocks[id(block)]
        return AffineForm(block.variables, matrix[k], float(errors[k]), float(sizes[k]))


def named_product(names: str, constraints: cuts.Constraints) -> cuts.Constraint:
    """A product of constraints, as a certificate writes it."""
    return cuts.product(cuts.read_names(names), constraints)


def atoms_of(polynomials: Iterable[Iterable[Monomial]]) -> set[str]:
    return {atom for polynomial in polynomials for monomial in polynomial for atom in monomial}
