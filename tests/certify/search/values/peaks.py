"""What the tests of `peak` share."""

from fractions import Fraction

from certify.runtime.budget import Budget
from certify.search.values import shared
from checker.kernel import Domain, Norm, Question


def posed(network, norm="inf", radius=1, centre=0, clip=None, matrix=False):
    """The values on the clipping box, and a ball in it."""
    box = clip and (tuple(map(Fraction, clip)),) * network.inputs
    values = shared.find(network, Question(network.digest, Domain(box), norm), Budget(), matrix).values
    return values, Domain.around([Fraction(centre)] * network.inputs, Fraction(radius), Norm(norm), box)


def value_at(network, rows, point):
    outputs = network.at(list(point))[0]
    return max(sum(entry * outputs[k] for k, entry in row.items()) for row in rows)


def rules(found):
    return {node["rule"] for node in found.proof["nodes"]}
