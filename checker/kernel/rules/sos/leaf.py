"""The sum-of-squares leaf:  level - objective - Σ cuts = vᵀ Q v,  with Q positive semidefinite.

The left side is expanded exactly in the atoms, and must have degree 2. Substituting their rounded forms
gives Q, so a certificate holds no entry of it. What the rounding can hide is taken off Q's constant.
"""

from __future__ import annotations

from dataclasses import dataclass
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np
from flint import fmpq

from checker.kernel import fields
from checker.kernel.exact.integers import Integers
from checker.kernel.exact.polynomials import Polynomial, add, polynomial
from checker.kernel.exact.psd import Advisor, Hints, Seal, require_psd
from checker.kernel.model.norms import Norm
from checker.kernel.model.operators import IntegerOperator, Part
from checker.kernel.model.patterns import Sparse
from checker.kernel.problem import Problem
from checker.kernel.rules.case import Case, Leaf
from checker.kernel.rules.sos.constraints import System
from checker.kernel.rules.sos.cuts import Cut
from checker.kernel.rules.sos.forms import Forms, Substitution

MAX_ORDER = 10_000
REST = "r0"  # with the bilinear objective: o_0 without its terms in the last layer's d


@dataclass(frozen=True, eq=False)
class SumOfSquares(Leaf):
    """The rule `sos`."""

    fields, optional = ("bound", "bits", "factor_bits", "bilinear", "cuts"), ("sealed",)
    level: Fraction
    bits: int
    bilinear: bool
    cuts: list[Cut]
    seal: Seal

    @classmethod
    def decode(cls, node: dict[str, Any], problem: Problem) -> SumOfSquares:
        return cls(
            fields.number(node["bound"], "a leaf's bound"),
            problem.precision(node["bits"], "a leaf's bits", problem.bits + 1),
            fields.boolean(node["bilinear"], "bilinear"),
            [Cut.decode(cut) for cut in fields.sequence(node["cuts"], "the cuts")],
            Seal.decode(node),
        )

    def bound(self, problem: Problem, case: Case, advisor: Advisor | None) -> Fraction:
        system, hints = System(problem, *case), Hints(self.seal, advisor)
        substitution = Substitution(system, self.bits)
        goal = objective(substitution, self.bilinear)
        fields.require(goal.power == 1 or self.level >= 0, "the bound on a norm is negative")

        def quadratic(k: int) -> Polynomial:
            proved = self.cuts[k].expanded(system.constraint, hints)
            fields.require(
                all(len(monomial) <= 2 for monomial in proved), f"cut {k} is not quadratic: its identity fails"
            )
            return proved

        excess = add(
            [goal.polynomial, add(map(quadratic, range(len(self.cuts)))), polynomial((-(self.level**goal.power),))]
        )
        require_psd([[gram(substitution, {m: -c for m, c in excess.items()}, goal.rest)]], hints, "the leaf's matrix Q")
        hints.finish()
        return self.level


class Objective(NamedTuple):
    """The goal's value is at most `bound` if `polynomial` is at most bound^power."""

    polynomial: Polynomial
    power: int
    rest: Forms | None = None


def objective(substitution: Substitution, bilinear: bool) -> Objective:
    """`bilinear` writes d = w (1 + s)/2 in the last layer that has an unstable unit, as the paper does."""
    system = substitution.system
    rows = range(len(system.goal.rows))
    if len(rows) > 1:
        fields.require(not bilinear, "the bilinear objective needs a goal with one row")
        if system.problem.question.output_norm is Norm.ONE:
            return Objective(polynomial(*((1, f"y{k}", f"o{k}") for k in rows)), 1)
        return Objective(polynomial(*((1, f"o{k}", f"o{k}") for k in rows)), 2)  # the inf norm is at most the 2 norm
    layers = [stage.units for stage in system.problem.stages if system.unstable[stage.units].any()]
    if not bilinear or not layers:
        return Objective(polynomial((1, "o0")), 1)
    block, _ = substitution.form("o0")
    last = np.array([name[0] == "d" and int(name[1:]) >= layers[-1].start for name in block.variables])
    terms = []
    for k in np.flatnonzero(last).tolist():
        j, half = block.variables[k][1:], fmpq(block.matrix.item(0, k), 2 * substitution.one)
        terms += [polynomial((half, f"w{j}"), (half, f"s{j}", f"w{j}"))]
    return Objective(add([polynomial((1, REST)), *terms]), 1, block._replace(matrix=block.matrix * ~last))


def gram(substitution: Substitution, quadratic: Polynomial, rest: Forms | None) -> Integers:
    """A positive multiple of a matrix Q with vᵀQv <= quadratic at every point of the region."""
    bits = substitution.bits
    pairs = [(*monomial, "1", "1")[:2] for monomial in quadratic]
    atoms = sorted({"1", *(atom for pair in pairs for atom in pair)})
    limits = {atom: None if rest and atom == REST else substitution.limit(atom) for atom in atoms}
    blocks: dict[int, tuple[Forms, list[str], list[int]]] = {}
    for atom in (atom for atom in atoms if limits[atom] is None):
        block, row = (rest, 0) if rest and atom == REST else substitution.form(atom)
        _, names, rows = blocks.setdefault(id(block), (block, [], []))
        names.append(atom)
        rows.append(row)
    used = [
        (names, block._replace(matrix=block.matrix[rows], errors=block.errors[rows]))
        for block, names, rows in blocks.values()
    ]

    # This order keeps a Cholesky factor sparse: the inputs come first, the constant last.
    needed = {block.variables[k] for _, block in used for k in np.flatnonzero(block.matrix.nonzero.any(0))}
    needed |= {atom for atom in atoms if limits[atom] is not None}
    variables = sorted(needed, key=lambda name: ("txdasy1".index(name[0]), len(name), name))
    order = len(variables)
    fields.require(order <= MAX_ORDER, f"the leaf's matrix Q has order above {MAX_ORDER}")
    place = {name: k for k, name in enumerate([*variables, *(name for names, _ in used for name in names)])}
    forms = Integers.join([Integers.zeros(0, order), *(_aligned(block, place, order) for _, block in used)])
    sizes = Integers.join(
        [Integers.of([limits.get(name) or 0 for name in variables]), *(b.sizes(bits) for _, b in used)]
    )
    errors = Integers.join([Integers.zeros(order), *(block.errors for _, block in used)])

    first, second = np.sort(np.array([[place[a], place[b]] for a, b in pairs], np.intp).reshape(-1, 2), 1).T
    exact = [coefficient * (1 << bits) for coefficient in quadratic.values()]
    values = Integers.of([int(coefficient.floor()) for coefficient in exact])
    inexact = np.array([coefficient.q != 1 for coefficient in exact], bool)
    # A term c p q errs by the errors of the two forms (`hidden`), and by less than |p q| where c was rounded.
    hidden = abs(values) * (errors[first] * (sizes[second] + errors[second]) + sizes[first] * errors[second])
    slack = (hidden + sizes[first] * sizes[second] * inexact)[None].sum(1)

    # half = Fᵀ S F, where F stacks the identity on `forms`, and S holds `values` above its diagonal.
    def times_forms(chosen: Any, height: int, rows: Any) -> Integers:
        at = np.flatnonzero(chosen)[np.lexsort((second[chosen], rows[chosen]))]
        pattern = Sparse((height, len(forms)), rows[at], second[at] - order)
        part = Part(np.arange(height), np.arange(len(forms)), pattern, values[at])
        return IntegerOperator(pattern.shape, [part]).forward(forms.T).T

    half = times_forms((first < order) & (second >= order), order, first) << bits
    if (first >= order).any():
        half = half + forms.T @ times_forms(first >= order, len(forms), first - order)
    plain = first[second < order], second[second < order]
    half = half.replaced(plain, half[plain] + (values[second < order] << 2 * bits))
    half = half.replaced(np.s_[-1:, -1], half[-1:, -1] - slack)
    return half + half.T


def _aligned(block: Forms, place: dict[str, int], order: int) -> Integers:
    live = np.flatnonzero(block.matrix.nonzero.any(0))
    columns = np.array([place[block.variables[k]] for k in live], np.intp)
    return Integers.zeros(len(block.matrix), order).replaced(np.s_[:, columns], block.matrix[:, live])
