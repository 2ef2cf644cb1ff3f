"""Put one certificate to both checkers."""

from fractions import Fraction

from checker.command import verified
from checker.errors import Rejected
from checker.kernel import verify
from checker.readers.released.formats import migrated


def objection(check, *arguments):
    try:
        check(*arguments)
    except Rejected as rejection:
        return str(rejection)
    return None


def agree(network, certificate):
    """Whether the sealed certificate is accepted. Fails if the two checkers differ."""
    kernel, extracted = objection(verify, network, migrated(certificate)), objection(verified.run, certificate, network)
    assert (kernel is None) == (extracted is None), (kernel, extracted)
    return kernel is None


def claiming(certificate, **bounds):
    return {**certificate, "claim": certificate["claim"] | {key: str(value) for key, value in bounds.items()}}


def both_prove_exactly(network, certificate, upper):
    assert agree(network, claiming(certificate, upper=upper))
    assert not agree(network, claiming(certificate, upper=upper - Fraction(1, 2**200)))
