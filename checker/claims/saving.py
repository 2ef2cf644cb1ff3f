"""Write certificates so that no tighter proof of the same claim is lost.

A certificate of another claim is replaced: the user reran a command with another box or a retrained model.
An earlier file counts as tighter only once the checker has accepted it again, for the same model.
"""

from __future__ import annotations

import math
from contextlib import suppress
from pathlib import Path
from typing import Any

from checker import elaborate
from checker.claims import formats, loading
from checker.claims.describe import Checked
from checker.claims.radius import Supplier
from checker.errors import InputError, Rejected, rejecting
from checker.kernel import fields
from checker.readers.released.formats import comparable
from checker.system import document, files

# By the name of a format: the field of a claim that holds its bounds, 1 if smaller ones are tighter and -1 if larger
# ones are, and the other fields that are results. The remaining fields say what is claimed.
_RESULTS = {
    "lipschitz": ("upper", 1, {"lower", "names", "accuracy"}),
    "polynomial": ("upper", 1, {"lower"}),
    "sensitivity": ("upper", 1, {"lower", "changes", "attained", "signs"}),
    "radius": ("radii", -1, {"margins", "classes", "upper", "reach", "near_bits", "bits", "classified", "points"}),
    "loop": ("rate", 1, {"weighting", "radius", "gain", "offset", "ultimate", "tolerated"}),
    "safety": ("ultimate", 1, {"rounding", "weighting", "steps", "stride", "rate", "settling"}),
}


def _format_in(path: Path) -> object:
    with suppress(Rejected):
        return loading.loaded(path, floats=True).get("format")
    return None


CERTIFICATE = files.Kind("a certificate", lambda path: _format_in(path) in tuple(formats.FORMATS))
DRAFT = files.Kind("a draft", lambda path: _format_in(path) == elaborate.DRAFT)


def save(
    certificate: dict[str, Any],
    path: files.Location,
    model: Any,
    chosen: tuple[str, ...] = (),
    data: Supplier | None = None,
) -> Checked | None:
    """Leave the tighter proof and the steeper witness in the file. If either is the earlier file's, return what the
    file now proves. `chosen` names further fields of the claim that the search chose, and not the user.
    `data` gives the points of a radius certificate."""
    with suppress(Rejected):  # there is no earlier certificate, or it proves nothing
        earlier = _earlier(path)
        if (lead := advantage(earlier, certificate, chosen)) is not None:
            stated = fields.numbers(certificate["claim"].get("accuracy", []), "the accuracy")
            stored, earlier = earlier, loading.assuming(earlier, stated)  # a Lipschitz proof serves any accuracy
            best, other = (earlier, certificate) if lead > 0 else (certificate, earlier)
            with suppress(Rejected):  # a witness that does not carry over must not cost the tighter proof
                if other.get("witness") and (not best.get("witness") or _lower(other) > _lower(best)):
                    claim = best["claim"] | {"lower": other["claim"].get("lower")}
                    checked = _examined(both := best | {"claim": claim, "witness": other["witness"]}, model)
                    document.save(both, path, CERTIFICATE)
                    return checked
            if best is earlier:
                checked = _examined(earlier, model, data)
                if earlier != stored:
                    document.save(earlier, path, CERTIFICATE)
                return checked
    document.save(certificate, path, CERTIFICATE)
    return None


def save_exactly(certificate: dict[str, Any], path: files.Location, model: Any, data: Supplier | None = None) -> None:
    """For a command that must write this very certificate: it fails if the file holds a tighter one."""
    with suppress(Rejected):
        if (advantage(earlier := _earlier(path), certificate) or 0) > 0:
            _examined(earlier, model, data)
            raise InputError(f"cannot write {path}: it proves a tighter bound; delete it or choose another name")
    document.save(certificate, path, CERTIFICATE)


def advantage(first: dict[str, Any], second: dict[str, Any], chosen: tuple[str, ...] = ()) -> int | None:
    """How many more of the first's bounds are tighter than looser, by its own word; None if the claims differ."""
    names = [fields.text(c.get("format"), "the format", formats.FORMATS).rpartition("-")[0] for c in (first, second)]
    key, sign, results = _RESULTS[names[0]]
    claims = [fields.mapping(certificate.get("claim"), "the claim") for certificate in (first, second)]
    claims = [*map(comparable, claims)] if names[0] == "radius" else claims
    asked = [
        {k: value for k, value in claim.items() if k not in {key, "digest", "lowering", *results, *chosen}}
        for claim in claims
    ]
    ours, theirs = (_numbers([claim.get(key) or [], claim.get("changes") or []]) for claim in claims)
    if names[0] != names[1] or asked[0] != asked[1] or len(ours) != len(theirs):
        return None
    regions = [_volume(claim.get("start", [])) for claim in claims]
    if regions[0] != regions[1]:  # a region of attraction that the search chose counts for more than any bound
        return 1 if regions[0] > regions[1] else -1
    rates = [claim.get("rate") is not None for claim in claims]
    if names[0] == "safety" and rates[0] != rates[1]:  # and so does a proof that the loop contracts
        return 1 if rates[0] else -1
    signs = [_decided(claim) for claim in claims]
    if signs[0] != signs[1]:  # a sign that is known counts for more than any bound
        return 1 if signs[0] > signs[1] else -1
    return sign * sum((a < b) - (a > b) for a, b in zip(ours, theirs, strict=True))


def _volume(boxes: Any) -> Any:
    ends = [_numbers(fields.sequence(box, "a box")) for box in fields.sequence(boxes, "the start")]
    return sum(math.prod(high - low for low, high in zip(box[::2], box[1::2], strict=False)) for box in ends)


def _decided(claim: dict[str, Any]) -> set[tuple[int, int]]:
    """The entries of a table of sensitivities whose sign is known."""
    rows = [fields.text(row, "a row of signs") for row in fields.sequence(claim.get("signs", []), "the signs")]
    return {(k, j) for k, row in enumerate(rows) for j, sign in enumerate(row) if sign != "?"}


def _examined(certificate: dict[str, Any], model: Any, data: Supplier | None = None) -> Checked:
    with rejecting():  # the model may be past the limits of the earlier certificate's lowering
        return formats.examine(certificate, model, data)


def _earlier(path: files.Location) -> dict[str, Any]:
    fields.require(files.occupied(path), "there is no earlier certificate")
    return loading.loaded(path)


def _numbers(value: Any) -> list[Any]:
    return (
        [n for part in value for n in _numbers(part)] if isinstance(value, list) else [fields.number(value, "a bound")]
    )


def _lower(certificate: dict[str, Any]) -> Any:
    return fields.number(certificate["claim"].get("lower"), "the lower bound")
