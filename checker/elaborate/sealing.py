"""Write the advisor's answers into a certificate, so that no untrusted code runs while it is checked."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from checker.elaborate.advisor import advise
from checker.elaborate.walking import subtrees
from checker.kernel import Array, Combinations, Domain, Network, Values, decoded
from checker.kernel.exact.psd import Advisor, Request
from checker.system import parallel


def seal(network: Network, certificate: dict[str, Any]) -> dict[str, Any]:
    """The certificate with each leaf sealed that needs hints. It counts only once the kernel has accepted it."""
    proof, nodes = decoded(network, certificate)[2], list(certificate["proof"])
    unsealed = {k for k, node in enumerate(proof.nodes) if "sealed" in node.optional and "sealed" not in nodes[k]}
    found = [(k, case) for k, case in subtrees(proof, unsealed) if k in unsealed] if unsealed else []

    def task(i: int) -> dict[str, Any]:
        return with_seal(nodes[found[i][0]], lambda advisor: proof.step(*found[i], advisor))

    for (k, _), leaf in zip(found, parallel.run(task, len(found)), strict=True):
        nodes[k] = leaf
    return certificate | {"proof": nodes}


def seal_value(values: Values, domain: Domain, rows: Combinations, proof: dict[str, Any]) -> dict[str, Any]:
    """A value proof that is one leaf, with its own matrix sealed. No search puts such a matrix into a tree."""
    leaf, *others = proof["nodes"]
    if others or leaf.get("sector") is None or "sealed" in leaf["sector"]:
        return proof
    sector = with_seal(leaf["sector"], lambda advisor: values.verify(domain, rows, proof, advisor))
    return proof | {"nodes": [leaf | {"sector": sector}]}


def with_seal(leaf: dict[str, Any], check: Callable[[Advisor], object]) -> dict[str, Any]:
    """The leaf with the answers that its `check` asks for, if there are any."""
    answers: list[Array] = []

    def record(request: Request) -> Array:
        answer = np.tril(advise(request))
        answers.extend(answer if answer.ndim == 3 else [answer])
        return answer

    check(record)
    return leaf | {"sealed": [*map(_rows, answers)]} if answers else leaf


def _rows(triangle: Array) -> list[list[int]]:
    """Each row from its first nonzero entry up to the diagonal."""
    pairs = enumerate(zip(triangle, (triangle != 0).argmax(1).tolist(), strict=True))
    return [row[first : i + 1].tolist() if row[first] else [] for i, (row, first) in pairs]
