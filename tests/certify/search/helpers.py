from fractions import Fraction

from certify.runtime import clock
from certify.search.prove import Settings, prove


def proved(network, question, seconds=20, gap="0.001", **settings):
    return prove(network, question, Settings(deadline=clock.now() + seconds, gap=Fraction(gap), **settings))


def rules(outcome):
    return {node["rule"] for node in outcome.certificate["proof"]}
