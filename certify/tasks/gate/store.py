"""The folder of certificates. A claim's is NAME.cert.json.

One that is about another model or domain is never overwritten. It moves to earlier/, where it is found again if
that model comes back. So does a file that is no certificate.
"""

from __future__ import annotations

import hashlib
import json
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from certify.tasks.gate.project import Entry, file_name, table_for
from checker.claims import formats, lipschitz, loading, radius, saving, sensitivity
from checker.claims.loop import contraction, safety
from checker.claims.requirements import Accuracy, Budget, Constant, Contracting, Monotone, Requirement, Safe
from checker.claims.scope import Scope, strings
from checker.errors import InputError, Rejected, rejecting
from checker.kernel import FORMAT, LOWERING, Claim, Question, fields
from checker.system import document, files

R = TypeVar("R", bound=Requirement)

FORMATS = {
    Constant: FORMAT,
    Monotone: sensitivity.FORMAT,
    Budget: sensitivity.FORMAT,
    Accuracy: radius.FORMAT,
    Safe: safety.FORMAT,
    Contracting: contraction.FORMAT,
}
# The fields of a derived claim that its label in earlier/ covers.
LABELLED = {
    sensitivity.FORMAT: ("digest", "box", "ball", "norm", "scale", "groups", "outputs", "noise"),
    radius.FORMAT: ("digest", "box", "ball", "norm", "data_digest", "target"),
    safety.FORMAT: ("digest", "plant", "start", "safe"),
    contraction.FORMAT: ("digest", "box", "A", "B", "disturbance"),
}


class Proved(NamedTuple):
    """A certificate that the checker has accepted on this machine, and its claim."""

    certificate: dict[str, Any]
    claim: Any

    @staticmethod
    def checked(certificate: Any, required: Requirement) -> Proved:
        """Raises Rejected, also if the certificate is about something else."""
        certificate, network = loading.loaded(certificate), required.network
        fields.text(certificate.get("format"), "the format", (FORMATS[type(required)],))
        if isinstance(required, Constant | Monotone):  # their proofs serve any accuracy
            certificate = loading.assuming(certificate, required.question.accuracy)
        with rejecting():
            if isinstance(required, Constant):  # before the proof, which may take long
                stated = Claim.from_json(certificate.get("claim"))
                stated.question.validate(network := in_lowering(required, stated.question.reading.lowering).network)
                _require_covered(required, stated)
                return Proved(certificate, lipschitz.prove(network, certificate))
            claim = formats.examine(certificate, network, required.data).claim
            _require_covered(required, claim)
        return Proved(certificate, claim)


def _require_covered(required: Requirement, claim: Any) -> None:
    parts = required.differences(claim)
    fields.require(not parts, f"the certificate is about another claim (other {', '.join(parts)})")


def in_lowering(required: R, lowering: int) -> R:
    network, question = loading.in_lowering(required.network, required.question, lowering)
    return replace(required, network=network, question=question)


class Store:
    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def path(self, entry: Entry) -> Path:
        return self.folder / file_name(f"{entry.name}.cert.json")

    def sealed(self, entry: Entry) -> Path:
        """Where a report leaves the claim's sealed certificate."""
        return self.folder / "sealed" / file_name(f"{entry.name}.sealed.json")

    def _earlier(self, entry: Entry, label: str) -> Path:
        return self.folder / "earlier" / file_name(f"{entry.name}-{label}.cert.json")

    def _places(self, entry: Entry) -> Iterator[Path]:
        """A label covers the digest, so each lowering has its own. Only a constant was required in earlier ones."""
        yield self.path(entry)
        if not (self.folder / "earlier").is_dir():
            return
        yield self._earlier(entry, _wanted(entry.required))
        for lowering in range(LOWERING - 1, 0, -1) if isinstance(entry.required, Constant) else ():
            with suppress(InputError):  # the model is past the limits of that lowering
                yield self._earlier(entry, _wanted(in_lowering(entry.required, lowering)))

    def find(self, entry: Entry) -> tuple[Proved, Path] | str:
        """A stored certificate that still checks, a deciding one if possible; or else why there is none."""
        reason, undecided = "no certificate is stored", None
        for path in self._places(entry):
            if not path.exists():
                continue
            try:
                proved = Proved.checked(path, entry.required)
            except Rejected as rejection:
                reason = f"{path} does not serve: {rejection}"
                continue
            if entry.required.judge(proved.claim).status != "undecided":
                return proved, path
            undecided = proved, path
        return undecided or reason

    def save(self, entry: Entry, proved: Proved) -> Path:
        path, required = self.path(entry), entry.required
        if files.occupied(path):
            old = files.read_bytes(path, document.MAX_BYTES)
            label = hashlib.sha256(old).hexdigest()[:12]  # for a file that is no certificate
            with suppress(Rejected):
                label = _held(loading.loaded(document.parse(old)))
            if label != _held(proved.certificate) or not saving.CERTIFICATE.recognises(path):
                _move(path, self._earlier(entry, label))
        kept = saving.save(proved.certificate, path, required.network, data=required.data)
        if kept and required.judge(kept.claim).status == "undecided" != required.judge(proved.claim).status:
            _move(path, self._earlier(entry, _held(proved.certificate)))  # it is tighter, but not where that counts
            document.save(proved.certificate, path, saving.CERTIFICATE)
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


def _wanted(required: Requirement) -> str:
    """The label of the certificate that a search would write."""
    claim = Scope.asked(required.network, required.question, real=True).to_json()
    match required:
        case Monotone():
            claim = table_for(required).to_json()
        case Budget():
            claim = required.sensors.to_json()
        case Accuracy(classifier=given):
            claim |= {"norm": given.norm.value, "data_digest": given.digest, "target": str(required.target)}
        case Safe(description=plant):
            claim |= {"plant": plant.to_json(), "start": strings([required.start]), "safe": strings(required.safe)}
        case Contracting(plant=linear):
            claim |= {"A": strings(linear.a), "B": strings(linear.b), "disturbance": strings(required.disturbance)}
        case _:
            return _label(required.question)
    return _held({"format": FORMATS[type(required)], "claim": claim})


def _held(certificate: dict[str, Any]) -> str:
    claim = fields.mapping(certificate.get("claim"), "the claim")
    keys = LABELLED.get(fields.text(certificate.get("format"), "the format"))
    return _label(Claim.from_json(claim).question) if keys is None else _hashed({key: claim.get(key) for key in keys})


def _hashed(asked: dict[str, Any]) -> str:
    return hashlib.sha256(json.dumps(asked, sort_keys=True).encode()).hexdigest()[:12]


def _label(question: Question) -> str:
    """Without the lowering, which the digest implies, it is also the label that release 0.1.0 gave."""
    return _hashed({key: value for key, value in question.to_json().items() if key not in ("lowering", "accuracy")})
