"""A certified accuracy: a share of the user's points keep the right class within a radius."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

from checker.claims.describe import NORM_NAMES, Line, exactly
from checker.claims.radius import Radii
from checker.claims.radius.checking import described
from checker.claims.radius.classifier import Classifier, box_of, read_target
from checker.claims.radius.radii import setting_in_words
from checker.claims.requirements.base import SETTING, Running, Status, ask
from checker.claims.scope import Scope
from checker.errors import InputError
from checker.kernel import Domain, Network, within
from checker.readers.domains import numbers
from checker.readers.domains.points import DATA_OPTIONS, Sources


@dataclass(frozen=True, eq=False)
class Accuracy(Running):
    """Without labels, any class is the right one. That is easier, and so has an option of its own."""

    KEYS = "certified_accuracy", "certified_share"
    TAKES = *SETTING, *DATA_OPTIONS, "target", "norm", "smallest", "threshold", "real"
    CLAIM = Radii
    SERVES = "--certified-accuracy and --certified-share apply to radius certificates only"

    classifier: Classifier
    sources: Sources
    target: Fraction
    share: Fraction

    @staticmethod
    def read(network: Network, options: Mapping[str, Any]) -> Accuracy:
        labelled = "labels" in options or "label_column" in options
        key, other = Accuracy.KEYS if labelled else Accuracy.KEYS[::-1]
        if other in options:
            raise InputError("--certified-accuracy needs --labels or --label-column, and --certified-share takes none")
        flag = "--" + key.replace("_", "-")
        if "points" not in options or "target" not in options:
            raise InputError(f"{flag} needs --points FILE, and the radius as --target R")
        share, target = _share(options[key], flag), read_target(options["target"])
        sources = Sources(*map(options.get, DATA_OPTIONS))
        question = ask(network, {**options, "columns": None, "box": box_of(options)}, ("norm",))
        rule = {name: options[name] for name in ("norm", "clip", "smallest", "threshold") if name in options}
        classifier = Classifier.asked(Scope.asked(network, question, real=True), sources, **rule)
        return Accuracy(network, question, bool(options.get("real")), classifier, sources, target, share)

    @property
    def data(self) -> Sources:
        return self.sources

    def __str__(self) -> str:
        what = "keep their class" if self.classifier.labels is None else "have their label as their class"
        count, norm = len(self.classifier.points), self.classifier.norm.value
        return (
            f"at least {exactly(100 * self.share)}% of the {count} points {what} "
            f"within the radius {exactly(self.target)}, in the {norm} norm"
        )

    def lines(self) -> list[Line]:
        given = self.classifier
        return [
            *setting_in_words(given, None),
            ("Norm", NORM_NAMES[given.norm]),
            ("Data", described(len(given.points), given.labels, given.digest)),
            self._arithmetic(),
        ]

    def differences(self, claim: Radii) -> list[str]:
        ours, theirs = self.classifier, claim.classifier
        agreed = {
            "valid range": _valid_within(ours, theirs),
            "norm": ours.norm is theirs.norm or self.network.inputs == 1,
            "rule for the class": (ours.smallest, ours.threshold) == (theirs.smallest, theirs.threshold),
            "points or labels": (ours.digest, ours.labels) == (theirs.digest, theirs.labels),
        }
        parts = self._setting(theirs.scope, claim.evidence.rounding.precision)
        return parts + [part for part, same in agreed.items() if not same]

    def _decided(self, claim: Radii) -> tuple[Status, str]:
        needed = math.ceil(self.share * len(self.classifier.points))
        certified, most = sum(radius >= self.target for radius in claim.right), claim.at_most(self.target)
        if certified >= needed:
            return "proved", f"it takes {needed}, and {certified} are certified"
        if most < needed and self._within(claim.classifier.scope) and _valid_within(claim.classifier, self.classifier):
            return "refuted", f"it takes {needed}, and wrong classes and attacks leave {most}, in real arithmetic"
        return "undecided", f"it takes {needed}, and only {certified} are certified"


def _valid_within(inner: Classifier, outer: Classifier) -> bool:
    inputs = inner.scope.network.inputs
    return within(Domain(inner.valid).hull(inputs), Domain(outer.valid).hull(inputs))


def _share(given: Any, flag: str) -> Fraction:
    percent = isinstance(given, str) and given.strip().endswith("%")
    share = numbers.finite(given.strip()[:-1], flag) / 100 if percent else numbers.finite(given, flag)
    if not 0 < share <= 1:
        raise InputError(f"{flag} is a share above 0 and up to 1, such as 0.9, or a percentage with its sign: 90%")
    return share
