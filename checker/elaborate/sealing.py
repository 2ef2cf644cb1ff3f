"""Write the advisor's answers into a certificate, so that checking it involves no floating point."""

from __future__ import annotations

from typing import Any

from checker.elaborate.advisor import advise
from checker.kernel.claim import Claim
from checker.kernel.exact.integers import Integers
from checker.kernel.model.network import Network
from checker.kernel.verify import verify
from checker.system import parallel


def seal(network: Network, certificate: dict[str, Any]) -> tuple[dict[str, Any], Claim]:
    """The sealed certificate, and its claim as verified with no advisor."""
    proof = certificate.get("proof")
    if isinstance(proof, list):  # in Python, two places of a proof may hold one object
        certificate = {**certificate, "proof": [dict(node) if isinstance(node, dict) else node for node in proof]}
    answers: dict[int, list[list[list[int]]]] = {}

    def record(leaf: dict[str, Any], kind: str, *arguments: Any) -> Integers:
        answer = advise(leaf, kind, *arguments)
        answers.setdefault(id(leaf), []).append(_triangle(answer))
        return answer

    def runner(task: Any, count: int) -> list[Any]:
        results = parallel.run(lambda share: (task(share), _drained(answers)), count)
        for _, recorded in results:
            answers.update(recorded)  # a fork keeps each object's id
        return [bound for bound, _ in results]

    claim = verify(network, certificate, record, runner)
    if not answers:
        return certificate, claim
    proof = [{**node, "sealed": answers[id(node)]} if id(node) in answers else node for node in certificate["proof"]]
    sealed = {**certificate, "proof": proof}
    return sealed, verify(network, sealed, None, parallel.run)


def seal_polynomial(certificate: dict[str, Any]) -> dict[str, Any]:
    from checker.claims import polynomial

    answers = []

    def record(proof: dict[str, Any], kind: str, *arguments: Any) -> Integers:
        answers.append(advise(proof, kind, *arguments))
        return answers[-1]

    polynomial.verify(certificate, record)
    if answers:
        certificate = {**certificate, "proof": {**certificate["proof"], "sealed": list(map(_triangle, answers))}}
    polynomial.verify(certificate)
    return certificate


def _drained(answers: dict[int, Any]) -> dict[int, Any]:
    taken = dict(answers)
    answers.clear()
    return taken


def _triangle(matrix: Integers) -> list[list[int]]:
    """Each row from its first nonzero entry up to the diagonal."""
    firsts = (matrix.data != 0).argmax(1).tolist()
    return [
        row[first : i + 1].tolist() if row[first] else []
        for i, (row, first) in enumerate(zip(matrix.data, firsts, strict=True))
    ]
