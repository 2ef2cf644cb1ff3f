"""The folder of certificates. A claim's is NAME.cert.json.

One that is about another model or domain is never overwritten. It moves to earlier/, where it is found again if
that model comes back. So does a file that is no certificate.
"""

from __future__ import annotations

import hashlib
import json
from collections.abc import Iterator
from contextlib import suppress
from fractions import Fraction
from pathlib import Path
from typing import Any, NamedTuple, cast

from certify.tasks.gate.project import Requirement, file_name, sensors_for
from checker.claims import lipschitz, loading, saving, sensitivity, thresholds
from checker.claims.sensitivity import Sensitivity, monotone
from checker.errors import InputError, Rejected, rejecting
from checker.kernel import LOWERING, Claim, Question, Theorem, fields
from checker.readers import questions
from checker.system import document, files


class Proved(NamedTuple):
    """A certificate that the checker has accepted on this machine, and its claim."""

    certificate: dict[str, Any]
    claim: Theorem | Sensitivity

    @staticmethod
    def checked(certificate: Any, requirement: Requirement) -> Proved:
        """Raises Rejected, also if the certificate bounds something else."""
        certificate = loading.assuming(loading.loaded(certificate), requirement.question.accuracy)
        if requirement.trends:
            fields.text(certificate.get("format"), "the format", (sensitivity.FORMAT,))
            with rejecting():
                table = sensitivity.check(certificate, requirement.network).claim
                parts = monotone.differences(table, requirement.network, requirement.question)
            fields.require(not parts, f"the certificate is about another claim (other {', '.join(parts)})")
            return Proved(certificate, table)
        proved = Claim.from_json(certificate.get("claim")).question
        with rejecting():
            requirement = requirement.in_lowering(proved.reading.lowering)
            proved.validate(requirement.network)
        if parts := questions.differences(proved, requirement.question, requirement.network):
            raise Rejected(f"the certificate is about another claim (other {', '.join(parts)})")
        return Proved(certificate, lipschitz.prove(requirement.network, certificate))

    def verdict(self, requirement: Requirement) -> thresholds.Verdict | monotone.Verdict:
        asked = requirement.network, requirement.question
        if isinstance(self.claim, Sensitivity):
            return monotone.judge(self.claim, *asked, requirement.trends)
        return thresholds.judge(self.claim, *asked, cast(Fraction, requirement.at_most))


class Store:
    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def path(self, requirement: Requirement) -> Path:
        return self.folder / file_name(f"{requirement.name}.cert.json")

    def _earlier(self, requirement: Requirement, label: str) -> Path:
        return self.folder / "earlier" / file_name(f"{requirement.name}-{label}.cert.json")

    def _places(self, requirement: Requirement) -> Iterator[Path]:
        """A label covers the digest, so each lowering has its own."""
        yield self.path(requirement)
        for lowering in range(LOWERING, 0, -1) if (self.folder / "earlier").is_dir() else ():
            with suppress(InputError):  # the model is past the limits of that lowering
                yield self._earlier(requirement, _wanted(requirement.in_lowering(lowering)))

    def find(self, requirement: Requirement) -> tuple[Proved, Path] | str:
        """A stored certificate that still checks, a deciding one if possible; or else why there is none."""
        reason, undecided = "no certificate is stored", None
        for path in self._places(requirement):
            if not path.exists():
                continue
            try:
                proved = Proved.checked(path, requirement)
            except Rejected as rejection:
                reason = f"{path} does not serve: {rejection}"
                continue
            if proved.verdict(requirement).status != "undecided":
                return proved, path
            undecided = proved, path
        return undecided or reason

    def save(self, requirement: Requirement, proved: Proved) -> Path:
        path = self.path(requirement)
        if files.occupied(path):
            old = files.read_bytes(path, document.MAX_BYTES)
            label = hashlib.sha256(old).hexdigest()[:12]  # for a file that is no certificate
            with suppress(Rejected):
                label = _held(loading.loaded(document.parse(old)))
            if label != _held(proved.certificate) or not saving.CERTIFICATE.recognises(path):
                _move(path, self._earlier(requirement, label))
        saving.save(proved.certificate, path, requirement.network)
        return path


def _move(path: Path, target: Path) -> None:
    """Without their model neither can be checked, so a file at `target` that claims to be tighter stays too."""
    make_folder(target.parent)
    looser = False
    with suppress(Rejected, InputError):
        looser = saving.advantage(loading.loaded(path), loading.loaded(target)) in (0, 1)
    path.replace(target if looser else files.unused(target, ".cert.json"))


def make_folder(folder: Path) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"cannot make the folder {folder}: {error.strerror}") from None


def _wanted(requirement: Requirement) -> str:
    """The label of the certificate that a search would write."""
    return _table_label(sensors_for(requirement).to_json()) if requirement.trends else _label(requirement.question)


def _held(certificate: dict[str, Any]) -> str:
    claim = fields.mapping(certificate.get("claim"), "the claim")
    is_table = certificate.get("format") == sensitivity.FORMAT
    return _table_label(claim) if is_table else _label(Claim.from_json(claim).question)


def _table_label(claim: dict[str, Any]) -> str:
    return _hashed({key: claim.get(key) for key in ("digest", "box", "ball", "norm", "scale", "groups", "outputs")})


def _hashed(asked: dict[str, Any]) -> str:
    return hashlib.sha256(json.dumps(asked, sort_keys=True).encode()).hexdigest()[:12]


def _label(question: Question) -> str:
    """Without the lowering, which the digest implies, it is also the label that release 0.1.0 gave."""
    return _hashed({key: value for key, value in question.to_json().items() if key not in ("lowering", "accuracy")})
