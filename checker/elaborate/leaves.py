"""From the draft of a sum-of-squares leaf to a leaf that the kernel will accept.

The cuts are rounded and projected. Q follows from them, and the bound is the least that leaves Q definite by
the margin that its factor needs. All of that is decided in floating point, so the exact check runs only once.
Short numbers are tried first, and longer ones only if the short ones cost too much of the bound.
"""

from __future__ import annotations

import math
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np
from flint import fmpq

from checker.elaborate import precise
from checker.elaborate.advisor import FLOAT_BITS, margin
from checker.elaborate.float_leaf import FloatLeaf, atoms_of
from checker.elaborate.projection import DraftCut, Projected, dyadic, real
from checker.elaborate.repair import NOISE, best_multiple, least_level
from checker.elaborate.slater import slater_multipliers
from checker.errors import Rejected
from checker.kernel import fields
from checker.kernel.exact.polynomials import Polynomial, add
from checker.kernel.exact.psd import ELIMINATED
from checker.kernel.problem import MAX_BITS

PRICE = 3e-5  # the share of the bound that short numbers may cost
PRECISIONS = ((26, 30), (40, 42), (53, FLOAT_BITS))  # bits of the cuts and of the factor; 30 stays within int64


class RoundedLeaf(NamedTuple):
    """objective + cuts <= level, and Q is definite enough for a factor with these bits."""

    level: float
    cuts: list[dict[str, Any]]
    bits: int
    factor_bits: int


def round_leaf(leaf: FloatLeaf, draft: Any, price: float = PRICE) -> dict[str, Any]:
    """Raises Rejected if the draft is malformed or beyond repair."""
    draft = fields.record(draft, "a leaf", ("rule", "bound", "bilinear", "cuts"), ("bits", "factor_bits"))
    bilinear = fields.boolean(draft["bilinear"], "bilinear")
    power = leaf.objective(bilinear).power
    drafts = [DraftCut(cut, leaf.product) for cut in fields.sequence(draft["cuts"], "the cuts")]
    best = RoundedLeaf(math.inf, [], 0, 0)
    with np.errstate(all="ignore"):
        stated = float(np.float64(real(draft["bound"], "a leaf's bound")) ** power)
        target = stated + power * price * abs(stated)
        for bits, factor_bits in PRECISIONS:
            cuts = [cut for part in drafts if (cut := part.projected(bits))]
            quadratic = add([leaf.objective(bilinear).polynomial, *(cut.polynomial for cut in cuts)])
            leaf = _fine_enough(leaf, quadratic, price * abs(stated) / 8)
            before = best.level
            found = _repaired(leaf, quadratic, cuts, factor_bits, target, price)
            if found.level < before - price * abs(found.level) or before == math.inf:
                best = found
            if best.level <= target or (best.level < math.inf and before <= best.level * (1 + 4 * price)):
                break
        level = precise.least_level(leaf, quadratic, bilinear) if best.level > target else math.inf
        if level < best.level * (1 - price):
            best = RoundedLeaf(level, [cut.cut for cut in cuts if cut.cut], leaf.bits, precise.BITS)
    if not math.isfinite(best.level):
        raise Rejected("no increase of the bound repairs the draft")
    bound = _rounded_up(max(best.level, 0.0) ** (1 / power))
    numbers = {"bound": str(bound), "bits": best.bits, "factor_bits": best.factor_bits}
    return {"rule": "sos", **numbers, "bilinear": bilinear, "cuts": best.cuts}


def _fine_enough(leaf: FloatLeaf, quadratic: Polynomial, allowed: float) -> FloatLeaf:
    """More bits, while they shrink what the rounding of the forms can hide."""
    basis = leaf.basis(atoms_of([quadratic]))
    hidden = leaf.hidden(quadratic, basis)
    while 0 < allowed < hidden and 2 * leaf.bits <= MAX_BITS // 4:
        finer = FloatLeaf(leaf.system, 2 * leaf.bits)
        if not (less := finer.hidden(quadratic, basis)) < hidden / 2:
            break
        leaf, hidden = finer, less
    return leaf


def _repaired(
    leaf: FloatLeaf, quadratic: Polynomial, cuts: list[Projected], factor_bits: int, target: float, price: float
) -> RoundedLeaf:
    basis = leaf.basis(atoms_of([quadratic]))
    factor_bits = max([factor_bits, *(cut.factor_bits for cut in cuts)])
    share = margin(basis.order, factor_bits if basis.order > ELIMINATED else FLOAT_BITS)
    terms = leaf.terms(quadratic, basis)
    matrix, magnitudes = basis.quadratic(*terms), basis.magnitudes(*terms)
    noise = magnitudes * (NOISE * math.sqrt(basis.order))
    level = least_level(matrix, basis.one, share, noise) + leaf.hidden(quadratic, basis)
    plain = RoundedLeaf(level, [cut.cut for cut in cuts if cut.cut], leaf.bits, factor_bits)
    if level <= target or basis.order == 1 or not np.isfinite(matrix).all():
        return plain

    # Rounding errs relative to each entry, and a first-order solver relative to the level.
    sizes = np.array([leaf.form(variable).size or 1.0 for variable in basis.variables])
    margins = magnitudes + (abs(target) or 1.0) / basis.order / sizes**2
    try:
        multipliers = slater_multipliers(leaf.system, basis, margins)
    except (np.linalg.LinAlgError, ValueError):
        return plain
    padding = basis.matrix(_combined(leaf, {name: dyadic(value, 53) for name, value in multipliers.items()}))
    coarse = noise + 2.0 ** (4 - leaf.bits)  # the kernel will round these multipliers too
    multiple = best_multiple(
        lambda t: least_level(matrix - t * padding, basis.one, share, coarse), 2 * share, price / 4
    )
    if not all(math.isfinite(multiple * value) for value in multipliers.values()):
        return plain
    bits = 12 if multiple < 2.0**-12 else 30
    exact = {name: dyadic(multiple * value * (1 + 2.0 ** (4 - bits)), bits) for name, value in multipliers.items()}
    quadratic = add([quadratic, _combined(leaf, exact)])
    terms = leaf.terms(quadratic, basis)
    level = least_level(basis.quadratic(*terms), basis.one, share, noise) + leaf.hidden(quadratic, basis)
    return plain._replace(level=level, cuts=_merged(plain.cuts, exact)) if level < plain.level else plain


def _combined(leaf: FloatLeaf, multipliers: dict[str, fmpq]) -> Polynomial:
    return add({m: k * c for m, c in leaf.product(name).polynomial.items()} for name, k in multipliers.items())


def _merged(cuts: list[dict[str, Any]], multipliers: dict[str, fmpq]) -> list[dict[str, Any]]:
    """Quadratic terms fit in any cut, and the first usually names these constraints already."""
    first = cuts[0] if cuts else {}
    old = first.get("multipliers", {})
    new = {name: str(value + fmpq(old.get(name, 0))) for name, value in multipliers.items()}
    return [first | {"multipliers": old | new}, *cuts[1:]]


def _rounded_up(value: float) -> Fraction:
    mantissa, exponent = math.frexp(value)
    return (math.floor(math.ldexp(mantissa, 26)) + 2) * Fraction(2) ** (exponent - 26) if value else Fraction(0)
