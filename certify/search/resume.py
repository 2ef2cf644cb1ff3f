"""Take an earlier certificate up again: as the proof to beat, and as the witness to start from."""

from __future__ import annotations

from typing import Any

from certify.runtime import clock
from certify.search.incumbent import Candidate, Incumbent
from certify.witness.exact import Witness
from checker.elaborate.advisor import advise
from checker.errors import InputError, Rejected
from checker.kernel.verify import verify
from checker.system import parallel


def resume(certificate: dict[str, Any], incumbent: Incumbent) -> None:
    """It is checked first, so that a false one cannot mislead the search, and its check's time is known."""
    problem, started = incumbent.witnesses.problem, clock.now()
    incumbent.settings.report("checking the earlier certificate")
    try:
        claim = verify(problem.network, certificate, advise, parallel.run)
    except Rejected as rejection:
        raise InputError(f"--resume needs a certificate that checks, but {rejection}") from None
    if claim.question != problem.question:
        raise InputError("--resume needs a certificate of the same claim: the domain, norms or outputs differ")
    seconds = clock.now() - started
    incumbent.witnesses.adopt(Witness(claim.lower, certificate["witness"]))
    incumbent.offer(
        Candidate(claim.upper, "the earlier proof", seconds, certificate["arithmetic"], lambda: certificate["proof"])
    )
