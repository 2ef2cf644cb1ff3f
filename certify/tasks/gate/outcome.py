"""What became of a claim, in words, as JSON and as JUnit XML."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple
from xml.etree import ElementTree

from certify.tasks.gate.project import Entry
from certify.tasks.gate.store import Proved
from checker.claims import describe
from checker.claims.requirements import AnyVerdict, Constant
from checker.claims.sensitivity import monotone
from checker.system.files import Kind

JUNIT = Kind.starting(
    "a JUnit file that lipcert wrote", rb"<\?xml version='1.0' encoding='utf-8'\?>\s*<testsuites name="
)


class Outcome(NamedTuple):
    """Without a verdict, `note` says why there is none."""

    entry: Entry
    note: str = "the run ended before this claim was decided"
    verdict: AnyVerdict | None = None
    proved: Proved | None = None
    certificate: Path | None = None
    reused: bool = False
    seconds: float = 0.0

    @property
    def status(self) -> str:
        return "error" if self.verdict is None else self.verdict.status

    def line(self) -> str:
        required = self.entry.required
        if self.proved is None or self.verdict is None:
            return self.note
        how = "; ".join(filter(None, ["reused" if self.reused else f"{self.seconds:.1f} s", self.note]))
        if isinstance(required, Constant):
            bounds = "{lower} <= L <= {upper}".format_map(self._summary())
            return f"{bounds}, wanted at most {describe.exactly(required.at_most)} ({how})"
        if isinstance(self.verdict, monotone.Verdict):
            wanted = f"wanted that {monotone.in_words(self.verdict.trends, self.verdict.names)}"
            return f"{wanted}{f'; {self.verdict.reason}' * (self.status != 'proved')} ({how})"
        return f"wanted that {required}; {self.verdict.reason} ({how})"

    def details(self) -> str:
        if self.proved is None or self.verdict is None:
            return self.note
        claim, model, required = self.proved.claim, self.entry.model, self.entry.required
        if isinstance(required, Constant):
            words = describe.in_words(claim, required.network, model, required.question)
        else:
            words = claim.checked(model).words
        verdict = [(required.LABEL, str(self.verdict)), *self.verdict.points()]
        return describe.aligned([*words, *verdict, ("Certificate", str(self.certificate))])

    def _summary(self) -> dict[str, Any]:
        if self.proved is None:
            return {}
        if isinstance(required := self.entry.required, Constant):
            return describe.summary(self.proved.claim, required.question)
        return self.proved.claim.checked(self.entry.model).summary

    def to_json(self) -> dict[str, Any]:
        return {
            "name": self.entry.name,
            "verdict": self.status,
            **self._summary(),
            **({} if self.verdict is None else self.verdict.to_json()),
            "certificate": self.certificate and str(self.certificate),
            "reused": self.reused,
            "seconds": round(self.seconds, 3),
            "note": self.note,
        }


def unfinished(suite: str, reason: str) -> bytes:
    """The JUnit XML of a run that did not get as far as its claims: one test case, with an error."""
    totals = {"name": describe.one_line(suite), "tests": "1", "failures": "0", "errors": "1"}
    root = ElementTree.Element("testsuites", totals)
    cases = ElementTree.SubElement(root, "testsuite", totals)
    case = ElementTree.SubElement(cases, "testcase", classname=totals["name"], name="lipcert run")
    ElementTree.SubElement(case, "error", type="error", message=describe.one_line(reason))
    return _serialised(root)


def junit(suite: str, outcomes: Sequence[Outcome]) -> bytes:
    """A refuted or undecided claim is a failure, and one without a verdict an error. None is ever skipped."""
    statuses = [outcome.status for outcome in outcomes]
    totals = {
        "name": describe.printable(suite),
        "tests": str(len(outcomes)),
        "failures": str(statuses.count("refuted") + statuses.count("undecided")),
        "errors": str(statuses.count("error")),
        "time": f"{sum(outcome.seconds for outcome in outcomes):.3f}",
    }
    root = ElementTree.Element("testsuites", totals)
    cases = ElementTree.SubElement(root, "testsuite", totals, skipped="0")
    for outcome in outcomes:
        names = {"classname": totals["name"], "name": outcome.entry.name}
        case = ElementTree.SubElement(cases, "testcase", names, time=f"{outcome.seconds:.3f}")
        if outcome.status == "proved":
            child = ElementTree.SubElement(case, "system-out")
        else:
            kind, message = "error" if outcome.verdict is None else "failure", describe.printable(outcome.line())
            child = ElementTree.SubElement(case, kind, type=outcome.status, message=f"{outcome.status}: {message}")
        child.text = describe.printable(outcome.details())
    return _serialised(root)


def _serialised(root: ElementTree.Element) -> bytes:
    ElementTree.indent(root)
    return ElementTree.tostring(root, "utf-8", xml_declaration=True) + b"\n"
