"""A bound on the Lipschitz constant: the kernel's own claim, with the floating-point error beside it."""

from __future__ import annotations

from typing import Any

from checker.claims import describe, loading
from checker.claims.describe import Checked
from checker.claims.floating_point.execution import execution_error
from checker.elaborate.advisor import advise
from checker.kernel import Network, Theorem, verify
from checker.system import parallel


def prove(network: Network, certificate: Any) -> Theorem:
    """Verify on all cores. For a leaf that is not sealed, the untrusted advisor proposes the hints."""
    return verify(network, certificate, advise, parallel.run, parallel.cores())


def check(certificate: dict[str, Any], model: Any) -> Checked:
    network = loading.network_for(certificate, model)
    theorem = prove(network, certificate)
    execution = execution_error(network, theorem.question)
    words = [*describe.in_words(theorem, network, loading.name_of(model)), execution.words()]
    return Checked(theorem, network, words, describe.summary(theorem) | {"floating_point": execution.to_json()})
