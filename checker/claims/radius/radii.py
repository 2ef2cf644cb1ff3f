"""The proved claim about radii, in words and as JSON."""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from decimal import Decimal
from fractions import Fraction
from functools import cached_property
from typing import Any

from checker.claims.describe import NORM_NAMES, SHOWN, Checked, Line, Wording, above, below, exactly
from checker.claims.radius.classifier import Classifier
from checker.claims.radius.evidence import Evidence
from checker.claims.scope import Statement, strings
from checker.kernel import Network, Norm


@dataclass(frozen=True)
class Radii:
    """Point p has the class classes[p] in real arithmetic. If radii[p] > 0, so has every valid point within that
    distance, in the claim's arithmetic. Inputs that the box fixes stay fixed.

    Within upper[p], some such point lacks that class in real arithmetic. The accuracy is also stated at `target`.
    """

    evidence: Evidence
    classes: tuple[int | None, ...]
    radii: tuple[Fraction, ...]
    upper: tuple[Fraction | None, ...]
    target: Fraction | None

    @property
    def classifier(self) -> Classifier:
        return self.evidence.classifier

    @property
    def subject(self) -> Network:
        """What the embedded proofs are about."""
        return self.classifier.scope.network

    @cached_property
    def _right(self) -> list[int]:
        """The points whose class is their label, or without labels all that have a class."""
        labels = self.classifier.labels or self.classes
        return [p for p, found in enumerate(self.classes) if found is not None and found == labels[p]]

    @property
    def right(self) -> list[Fraction]:
        """Their radii."""
        return [self.radii[p] for p in self._right]

    @property
    def unknown(self) -> int:
        """How many points are given no class. Each may be right: coarse scores make any lead look like a tie."""
        return self.classes.count(None)

    @cached_property
    def broken(self) -> list[Fraction]:
        """The upper ends that the right points have, in increasing order."""
        return sorted(upper for p in self._right if (upper := self.upper[p]) is not None)

    def at_most(self, radius: Fraction) -> int:
        """No more points are right that far, in real arithmetic."""
        return len(self._right) + self.unknown - bisect_right(self.broken, radius)

    def accuracy(self) -> list[tuple[Fraction, int]]:
        """(radius, how many points are right and certified that far), at round radii and at the target."""
        radii = sorted(radius for radius in self.right if radius)
        steps = set() if self.target is None else {self.target}
        if radii:
            top = radii[len(radii) * 99 // 100]
            power = Fraction(10) ** (Decimal(below(top)).adjusted() - 1)
            step = next(power * factor for factor in (1, 2, 5, 10) if top < 13 * power * factor)
            steps |= {k * step for k in range(1, int(top / step) + 1)}
        return [(step, len(radii) - bisect_left(radii, step)) for step in sorted(steps)]

    def to_json(self) -> dict[str, Any]:
        """Without the points."""
        given, leads, rounding = self.classifier, self.evidence.leads, self.evidence.rounding
        return given.scope.to_json() | {
            "precision": rounding.precision,
            "reach": strings(rounding.reach),
            "near_bits": rounding.bits,
            "norm": given.norm.value,
            "valid": strings(given.valid),
            "smallest": given.smallest,
            "threshold": strings(given.threshold),
            "margins": [m.value if isinstance(m, Norm) else list(m) for m in self.evidence.constants.theorems],
            "bits": leads.bits,
            "classified": len(leads.classes),
            "classes": list(self.classes),
            "radii": strings(self.radii),
            "upper": strings(self.upper),
            "target": strings(self.target),
            "labels": None if given.labels is None else list(given.labels),
            "data_digest": given.digest,
        }

    def checked(self, model: Any) -> Checked:
        summary = {
            "classes": list(self.classes),
            "radii": [below(radius) for radius in self.radii],
            "upper": [None if upper is None else above(upper) for upper in self.upper],
            "right": len(self._right),
            "accuracy": [{"radius": exactly(r), "points": n, "at_most": self.at_most(r)} for r, n in self.accuracy()],
            "tied": self.evidence.leads.classes.count(None),
            "data_digest": self.classifier.digest,
            "claim": self.to_json(),
        }
        return self.statement().checked(self, model, summary)

    def statement(self, limit: int | None = SHOWN) -> Statement:
        given, rounding = self.classifier, self.evidence.rounding
        lines = setting_in_words(given, limit)
        fixed = any(low is not None and low == high for low, high in given.scope.box or ())
        meaning = "no class changes within a positive radius" + ", while the fixed inputs stay fixed" * fixed
        data = "points, which have no labels" if given.labels is None else "points and labels"
        lines += [
            ("Norm", NORM_NAMES[given.norm]),
            *self._proofs(),
            ("Points", self._points()),
            ("Data digest", f"{given.digest}  (of the certificate's own {data}; see lipcheck --points)"),
            ("Radii", f"{_spread(self.radii, below)}  ({meaning})"),
        ]
        if found := [upper for upper in self.upper if upper is not None]:
            meaning = f"{len(found)} points lose their class to another, or to a tie, that near, in real arithmetic"
            lines.append(("Attacks", f"{_spread(found, above)}  ({meaning})"))
        lines.append(("Certified", self._table()))
        where = "on the domain" + ("" if rounding.reach is None else f", within {exactly(rounding.reach)} of a point")
        allowance = f"each real output {where}; the radii allow for that, or for a smaller E proved near a point"
        return Statement(given.scope, lines, rounding.execution, allowance)

    def _proofs(self) -> Iterator[Line]:
        constants = self.evidence.constants
        if theorems := constants.theorems.values():
            worst = max(theorems, key=lambda claim: claim.upper)
            bounds = f"between {below(worst.lower, 4)} and {above(worst.upper, 4)}"
            yield "Margins", f"{len(theorems)} proved; the constant with the largest bound lies {bounds}"
        if constants.values is not None:
            matrix = "; one shared matrix gives every margin a constant" * (constants.values.sector is not None)
            yield "Value proofs", f"{len(self.evidence.local)} points have their own{matrix}"

    def _points(self) -> str:
        leads, total = self.evidence.leads, len(self.radii)
        tied, skipped = leads.classes.count(None), total - len(leads.classes)
        zeros = {
            f"tied, as far as {leads.bits}-bit evaluation can tell": tied,
            "not tied, but given no class by the certificate": self.unknown - tied - skipped,
            "not evaluated, for lack of time": skipped,
            "outside the domain": sum(room < 0 for room in leads.room),
            "on its boundary (--clip says that inputs cannot cross it)": leads.room.count(Fraction(0)),
        }
        causes = "".join(f"; {count} {cause}" for cause, count in zeros.items() if count)
        return f"{total}, of which {sum(map(bool, self.radii))} have a positive radius{causes}"

    def _table(self) -> list[list[str]]:
        total, right = len(self.radii), len(self._right)
        steps = [(exactly(r) + " (target)" * (r == self.target), n, self.at_most(r)) for r, n in self.accuracy()]
        rows = [["radius", "points", "share" if self.classifier.labels is None else "certified accuracy", "at most"]]
        for radius, count, most in [("0 (real arithmetic)", right, right + self.unknown), *steps]:
            shares = below(Fraction(100 * count, total), 3), above(Fraction(100 * most, total), 3)
            rows.append([radius, str(count), *(f"{share}%" for share in shares)])
        return rows if self.broken else [row[:3] for row in rows]


def setting_in_words(given: Classifier, limit: int | None) -> list[Line]:
    """The domain, the valid inputs, and the rule for the class."""
    rule = f"the {'smallest' if given.smallest else 'largest'} output"
    if given.threshold is not None:
        one, zero = ("below", "above") if given.smallest else ("above", "below")
        rule = f"1 if the output is {one} {exactly(given.threshold)}, and 0 if it is {zero}"
    lines = given.scope.setting(limit)
    if given.valid is not None:
        valid = Wording(given.scope.names, limit).box(given.valid)
        lines.append(("Valid inputs", f"{valid}; the radii speak of no others"))
    return [*lines, ("Class", rule)]


def _spread(numbers: Sequence[Fraction], shown: Callable[[Fraction, int], str]) -> str:
    ordered = sorted(numbers)
    least, median, largest = (shown(ordered[k], 4) for k in (0, (len(ordered) - 1) // 2, -1))
    return f"least {least}, median {median}, largest {largest}"
