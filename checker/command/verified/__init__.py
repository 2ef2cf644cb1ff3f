"""Put an accepted certificate to the checker that is extracted from the Coq proof.

    extracted.py  the program, and the files that it reads
    coverage.py   the rules that lie outside the theorem
    lipschitz.py  a bound on the constant, and --at-most
    radii.py      radii and the certified accuracy
    slopes.py     a table of sensitivities, and --increasing and --decreasing
    loops.py      a closed loop in discrete time

The module of a claim rewrites the certificate for the program, which trusts none of that, and requires that it prints
the claim that `lipcheck` states. docs/internals/verified.md says what is proved.
"""

from __future__ import annotations

from typing import Any

from checker.claims import loading
from checker.claims.describe import Checked
from checker.claims.loop.contraction import Loop
from checker.claims.loop.safety import Safety
from checker.claims.radius import Radii
from checker.claims.requirements import Accuracy, AnyVerdict, Constant, Monotone, Requirement
from checker.claims.sensitivity import Sensitivity
from checker.command.verified.extracted import NETWORK, export, program, run
from checker.command.verified.lipschitz import check_threshold, check_verified
from checker.command.verified.loops import check_contraction, check_safety
from checker.command.verified.radii import check_radii
from checker.command.verified.slopes import check_table
from checker.errors import Unproved
from checker.kernel import Theorem

__all__ = ["NETWORK", "check_verified", "confirm", "export", "program", "run"]


def confirm(
    certificate: dict[str, Any],
    checked: Checked,
    required: Requirement | None = None,
    verdict: AnyVerdict | None = None,
) -> str:
    """What the program has accepted, in words. The `verdict` is the one on what is `required`."""
    claim, network, status = checked.claim, checked.network, verdict and verdict.status
    if isinstance(claim, Theorem) and network is not None:
        certificate = loading.assuming(certificate, ())
        if isinstance(required, Constant) and status != "undecided":
            check_threshold(certificate, network, required.question, required.at_most)
            return f"both bounds, and that the threshold is {status}"
        check_verified(certificate, network)
        return "both bounds"
    if isinstance(claim, Radii):
        target = required.target if isinstance(required, Accuracy) else None
        check_radii(certificate, claim, target)
        also = "" if target is None else ", also at the required radius"
        return "the classes, the radii, the attacks and the certified accuracy" + also
    if isinstance(claim, Sensitivity):
        if isinstance(required, Monotone) and status == "proved":
            check_table(certificate, claim, required.question, required.trends)
            return "the constants, the slopes and their signs, and proves what is required"
        check_table(certificate, claim)
        return "the constants, the slopes and their signs"
    if isinstance(claim, Safety):
        check_safety(claim)
        return "the loop's safety, its return to the ellipsoid, its bounds in the limit and any rate"
    if isinstance(claim, Loop):
        check_contraction(certificate, claim)
        return "the loop's rate, its invariant set, its bounds in the limit and its gain"
    raise Unproved(f"the Coq theorem does not cover certificates in the format {certificate.get('format')}")
