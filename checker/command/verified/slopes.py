"""A certificate of sensitivities as the program reads it: Lipschitz certificates, trees with their ends, and tables."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from fractions import Fraction
from typing import Any

from checker.claims.scope import strings
from checker.claims.sensitivity import Sensitivity
from checker.claims.sensitivity.heads import without_head
from checker.claims.sensitivity.monotone import Trend
from checker.claims.sensitivity.sensors import Sensors
from checker.claims.sensitivity.slopes import Point, Secant
from checker.command.verified import extracted
from checker.command.verified.coverage import require_covered
from checker.command.verified.lipschitz import prepared, same_lowering, spelled_out, written
from checker.errors import Unproved
from checker.kernel import Claim, Network, Question, verify, verify_slopes

ZERO = Fraction(0)


def check_table(
    certificate: dict[str, Any], claim: Sensitivity, stated: Question | None = None, trends: Sequence[Trend] = ()
) -> None:
    """With `trends`, the program also proves those on the domain that the user has `stated`."""
    given, expected = handed_over(certificate, claim, stated, trends)

    def replay(network: Network) -> None:
        for proof in given["proofs"]:
            verify(network, proof)
        _trees(network, claim.sensors, certificate.get("slopes", {}))

    extracted.require_printed(given, claim.subject, expected, replay)


def handed_over(
    certificate: dict[str, Any], claim: Sensitivity, stated: Question | None = None, trends: Sequence[Trend] = ()
) -> tuple[dict[str, Any], dict[str, Any]]:
    """What the program reads, and what it must print. Raises Unproved if the theorem does not cover the certificate."""
    sensors, network, part = claim.sensors, claim.subject, certificate.get("slopes", {})
    if sensors.noise is not None:
        raise Unproved("the Coq theorem does not cover the worst changes under noise")
    for tree in part.get("trees", []) + part.get("headless", []):
        require_covered(tree["nodes"], ["cells"])
    proofs = _with_table_bounds([prepared(proof, network) for proof in certificate["proofs"]], claim)

    free = set(claim.question.free_inputs(network.inputs))  # no pair differs in an input that the domain fixes
    tables = [_table(claim, claim.question, [(k, i) for k, i in claim.slopes if i in free], inner=True)]
    if stated is not None and trends:
        places = {output.number: k for k, output in enumerate(sensors.outputs)}
        domain = same_lowering(replace(stated, domain=replace(stated.domain, union=())), network, claim.question)
        tables.append(_table(claim, domain, [(places[k], i) for k, i, _ in trends], inner=False))
    trees = _trees(network, sensors, part)
    claims = zip((Claim.from_json(proof["claim"]) for proof in proofs), sensors.questions(), strict=True)
    constants = [spelled_out(replace(bounds, question=needed), network) for bounds, needed in claims]
    return (
        {"format": "sensitivities", "proofs": proofs, "trees": trees, "tables": [table for table, _ in tables]},
        {"constants": constants, "tables": [printed for _, printed in tables]},
    )


def _with_table_bounds(proofs: list[dict[str, Any]], claim: Sensitivity) -> list[dict[str, Any]]:
    """The certificate of a group of inputs claims the table's own bounds, which may be wider. That of a single input
    claims the table's lower bound, if no pair of its slope attains that."""
    places, result = {group: g for g, group in enumerate(claim.sensors.groups)}, []
    for (k, group), proof in zip(claim.sensors.bounded, proofs, strict=True):
        lower, upper = max(claim.lower[k][places[group]], ZERO), claim.upper[k][places[group]]
        bounds = {"lower": str(lower), "upper": str(upper)} if len(group.inputs) > 1 else {}
        if not bounds and lower > claim.slopes[k, group.inputs[0]].lower:
            bounds = {"lower": str(lower)}
        result.append(proof | {"claim": proof["claim"] | bounds})
    return result


def _trees(network: Network, sensors: Sensors, part: dict[str, Any]) -> list[dict[str, Any]]:
    """One without a head names the layer where its network ends, and the output that each of its rows serves."""
    trees = [with_ends(network, sensors.signed_question(), tree) for tree in part.get("trees", [])]
    if part.get("headless") and (found := without_head(network, sensors.signed_question())):
        head = {"layer": len(found[0].layers) - 1, "outputs": [output.number for output in sensors.outputs]}
        for tree in part["headless"]:
            tree = with_ends(*found, tree)
            trees.append(tree | {"head": head, "claim": tree["claim"] | {"digest": network.digest}})
    return trees


def with_ends(network: Network, question: Question, tree: dict[str, Any]) -> dict[str, Any]:
    """The tree with its question and the hull of its leaves, in last places of the rescaled problem."""
    theorem, arithmetic = verify_slopes(network, question, tree), tree["arithmetic"]
    step = Fraction(2) ** (arithmetic["outputs"] - arithmetic["directions"] - arithmetic["bits"])
    return tree | {
        "claim": written(Claim(question, ZERO, ZERO)),
        "above": [[int(end / step) for end in row] for row in theorem.upper],
        "below": [[int(-end / step) for end in row] for row in theorem.lower],
    }


def _table(
    claim: Sensitivity, question: Question, cells: list[tuple[int, int]], inner: bool
) -> tuple[dict[str, Any], dict[str, Any]]:
    """A table as the program reads it, and as it prints it. Only with `inner` does it have pairs of points."""
    sensors, domain, stars = claim.sensors, Claim(question, ZERO, ZERO), dict[Point, int]()
    places = {group.inputs: g for g, group in enumerate(sensors.groups)}

    def pair(secant: Secant) -> list[Any]:
        return [stars.setdefault(secant.star.point, len(stars)), str(secant.star.steps[secant.input])]

    read, printed, embedded = [], [], set(sensors.bounded)
    for k, i in cells:
        slope, output, g = claim.slopes[k, i], sensors.outputs[k], places[i,]
        lower = claim.lower[k][g]  # an embedded certificate proves one that is greater than the slope's
        falls, rises = (slope.falls, slope.rises) if inner else (None, None)
        numbers = {
            "units": output.scale / sensors.scale[i],
            "least": slope.least,
            "most": slope.most,
            "lower": (min(lower, slope.lower) if (k, sensors.groups[g]) in embedded else lower) * inner,
            "upper": claim.upper[k][g],
        }
        entry = {"output": output.number, "input": i} | {key: str(number) for key, number in numbers.items()}
        signs = {"never_falls": slope.least >= 0, "never_rises": slope.most <= 0}
        read.append(entry | {"pairs": [pair(secant) for secant in (falls, rises) if secant]})
        printed.append(entry | signs | {"falls": falls is not None, "rises": rises is not None})
    return (
        {"domain": written(domain), "stars": strings(list(stars)), "entries": read},
        {"domain": spelled_out(domain, claim.subject), "entries": printed},
    )
