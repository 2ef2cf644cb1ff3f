"""What the page says about a derived claim, beyond the checker's own words."""

from __future__ import annotations

import base64
import tempfile
from pathlib import Path
from typing import Any, NamedTuple

from certify.tasks.report.statement import MAX_ROWS, PageTable
from checker.claims import describe
from checker.claims.loop.safety import Safety
from checker.claims.scope import Scope
from checker.kernel import Claim
from checker.kernel.loops.theorem import Half


class Explanation(NamedTuple):
    title: str
    sentence: str
    symbols: str
    caption: str


KINDS = {
    "sensitivity-2": Explanation(
        "Sensitivity",
        "If two points x and y of the domain differ only in one input or group g, output k changes by at most the "
        "table's constant times that difference, in real arithmetic. Both are measured in the units given below. For a "
        "single input, the change divided by the difference also lies in the interval of its slopes; where that has "
        "one sign, the output is monotone in the input.",
        "|output k at x − output k at y| ≤ L(k, g) ‖x − y‖",
        "The bounds of the table.",
    ),
    "radius-2": Explanation(
        "Robustness radii",
        "The certificate lists points p, each with a class and a radius r(p). If that is positive, every valid input "
        "within this distance of the point has the same class. Inputs that the domain fixes stay fixed. Where it "
        "lists an upper end, some valid input that near has another class or a tie, in real arithmetic.",
        "0 < r(p) and ‖x − p‖ ≤ r(p)  ⟹  class(x) = class(p)",
        "The share of the points that are certified up to each radius, and the share that the attacks leave.",
    ),
    "loop-2": Explanation(
        "Closed-loop contraction",
        "In real arithmetic and under the same w, one step of the loop brings any two states of the domain closer by "
        "the rate, in the norm below. A trajectory that starts in the invariant set stays there, as long as w stays "
        "within the stated disturbance.",
        "‖W (x⁺ − y⁺)‖₂ ≤ rate ‖W (x − y)‖₂",
        "The invariant set. The trajectories are simulated, and are no part of the proof.",
    ),
    "safety-1": Explanation(
        "Closed-loop safety",
        "Every trajectory of the plant below, under the model's control, that begins in the start set stays in the "
        "safe box for all time. It reaches the ellipsoid, and ends up within the stated distance of its centre c.",
        "x(0) ∈ start  ⟹  x(t) ∈ safe for all t ≥ 0,  and |x(t) − c| ≤ limit in the end",
        "The start cells, the tubes that the checker computes for some of them, and the ellipsoid. The trajectories "
        "are simulated, and are no part of the proof.",
    ),
}
BUDGET = Explanation(
    "Noise budget",
    "If a true point x lies in the domain, and a measured point y within the noise of it, output k differs between "
    "them by at most its worst change. The noise and the outputs are measured in the units given below.",
    "|output k at x − output k at y| ≤ change(k)",
    "The bounds on each output's worst change.",
)
POLYNOMIAL = Explanation(
    "Bound",
    "At every point of the domain that meets the constraints below, the polynomial p is at most the upper bound. "
    "If there is a lower bound, p reaches it at one such point, which the certificate names.",
    "lower ≤ max p(x) ≤ upper",
    "",
)


def facts(certificate: dict[str, Any], claim: Any, scope: Scope, axes: Any) -> dict[str, Any]:
    from certify.tasks.plots import plot

    with tempfile.TemporaryDirectory() as folder:
        plot(claim, picture := Path(folder, "plot.png"), axes)
        encoded = base64.b64encode(picture.read_bytes()).decode()
    proofs = certificate.get("proofs", [])
    rows = [_row(k, proof, scope) for k, proof in enumerate(proofs[:MAX_ROWS])]
    parts = PageTable(
        ("Proof", "Box", "Outputs", "Varying inputs", "Lower", "Upper", "Nodes"), rows, len(proofs) - len(rows)
    )
    is_budget = certificate["claim"].get("changes") and not certificate["claim"]["upper"]
    kind = BUDGET if is_budget else KINDS[certificate["format"]]
    found: dict[str, Any] = {"kind": kind, "picture": encoded, "parts": parts}
    if isinstance(claim, Safety):
        halves = (Half.decode(scope.network, claim.theorem, claim.proof, name) for name in ("approach", "core"))
        found |= {"cells": [len(half.cells.lower) for half in halves], "smooth": True}
    return found


def _row(k: int, proof: dict[str, Any], scope: Scope) -> tuple[str, ...]:
    claim, wording = Claim.from_json(proof["claim"]), describe.Wording(scope.names, None)
    question = claim.question
    box = "the domain" if question.domain == scope.whole.domain else "widened by the noise"
    outputs = wording.outputs(question.outputs) if question.digest == scope.network.digest else "the loop's next state"
    varying = "all" if question.varying is None else wording.inputs(question.varying)
    bounds = describe.below(claim.lower), describe.above(claim.upper)
    return str(k), box, outputs, varying, *bounds, f"{len(proof['proof']):,}"
