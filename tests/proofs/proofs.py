"""Random questions, random proofs that use every rule but the two algebraic leaves, and a plain ellipsoid leaf."""

import bisect
from fractions import Fraction

import numpy as np
from hypothesis import strategies as st

from checker.elaborate.advisor import advise
from checker.elaborate.sealing import with_seal
from checker.errors import Rejected
from checker.kernel import IDENTITY, RELU, Claim, Integers, Layer, Network, Norm, Operator, Palette
from checker.kernel.exact.psd import Hints, Seal
from checker.kernel.problem import Problem
from checker.kernel.proof import decode
from checker.kernel.rules import ellipsoid, farkas
from checker.kernel.rules.case import Case, Goal
from checker.kernel.rules.crown import root
from tests.checker.kernel.forge import certificate, kernel_bound
from tests.proofs.both import objection


def _rows(random, height, width, coarse):
    """Coarse rows make kinks coincide. The others have thirds, which no number of bits holds."""

    def entry():
        return Fraction(random.randint(-1, 1)) if coarse else Fraction(random.randint(-99, 99), random.choice((64, 75)))

    return tuple({j: entry() for j in range(width) if random.random() < 0.85} for _ in range(height))


def _network(random):
    coarse, has_biases = random.random() < 0.4, random.random() < 0.9
    widths = [random.choice((1, 2, 2, 3, 7, 12)), *(random.randint(1, 5) for _ in range(random.randint(1, 4)))]
    layers = []
    for width, height in zip(widths, widths[1:], strict=False):
        bias = _rows(random, 1, height, coarse)[0] if has_biases and (not coarse or random.random() < 0.3) else {}
        activations = tuple(RELU if random.random() < 0.8 else IDENTITY for _ in range(height))
        weight = Operator.from_rows(width, _rows(random, height, width, coarse))
        layers.append(
            Layer(weight, Palette.of(bias.get(j, Fraction(0)) for j in range(height)), Palette.of(activations))
        )
    return Network(tuple(layers), has_biases)


def _question(random, network):
    n, question = network.inputs, {"norm": random.choice(tuple(Norm)), "output_norm": random.choice(tuple(Norm))}
    weighting = random.choice(("none", "none", "diagonal", "full"))
    if network.has_biases and random.random() < 0.85:
        ends = [(-1, 1), (-0.3, 0.1), (0, 2), (0.25, 0.5)] * 4 + [(None, 1), (0, None)]
        question["box"] = [random.choice(ends + [(0.1, 0.1)] * (weighting != "full")) for _ in range(n)]
    if weighting == "full":  # diagonally dominant but for the order of its rows
        rows = [row | {i: Fraction(2 * n)} for i, row in enumerate(_rows(random, n, n, False))]
        question["weighting"] = tuple(random.sample(rows, n))
    elif random.random() < 0.3:
        question["varying"] = tuple(i for i in range(n) if random.random() < 0.7)
    if weighting == "diagonal":
        question["weighting"] = tuple({i: Fraction(random.choice((-3, 1, 5)), 4)} for i in range(n))
    if random.random() < 0.4:
        question["outputs"] = _rows(random, random.randint(1, 3), network.outputs, random.random() < 0.5)
    return question


def _candidates(random, problem, case):
    """Nodes to try, in turn. The kernel turns down those that do not apply."""
    relus = np.flatnonzero(problem.relu).tolist()
    for _ in range(6 * (not case.goal.fixed)):
        multipliers = {str(j): str(random.randint(-1, 1)) for j in relus if random.random() < 0.4}
        try:
            excess, pinned = farkas.excess(problem, case.region, {int(j): Fraction(m) for j, m in multipliers.items()})
        except Rejected:
            continue
        if excess < 0:
            yield {"rule": "empty", "multipliers": multipliers}
        elif excess == 0 and pinned and random.random() < 0.5:
            yield {"rule": "flat", "multipliers": multipliers, "phases": {str(j): random.randint(0, 1) for j in pinned}}
    for _ in range(12):
        rule = random.choice(("split",) * 6 + ("lines", "rows", "direction", "vertices"))
        if rule == "direction":
            yield {"rule": rule, "index": random.randrange(problem.dimension + 1)}
        elif case.goal.fixed:
            continue
        elif rule == "split":
            yield {"rule": rule, "unit": random.choice([random.randrange(problem.inputs.stop), *relus])}
        elif rule == "lines":
            units = [j for j in relus if random.random() < 0.7]
            sides = [(j, random.choice(("low", "high"))) for j in relus * 2]
            bounds = [[j, side, [random.randint(-100, 4200) for _ in units]] for j, side in sides]
            yield {"rule": rule, "units": units, "bounds": bounds}
        else:
            yield {"rule": rule, "cases": 2 * problem.dimension}


def _grow(random, problem, case, leaves):
    for node in _candidates(random, problem, case) if leaves > 1 else ():
        if node["rule"] == "empty":
            return [node]
        try:
            children = decode({"cases": 1} | node, problem).cases(problem, case)
        except Rejected:
            continue
        below = [_grow(random, problem, child, (leaves - 1) // len(children)) for child in children]
        return [node | {"cases": len(children)}, *(node for nodes in below for node in nodes)]
    return [{"rule": random.choice(("linear", "linear", "interval"))}]


def ellipsoid_leaf(problem, region, kind):
    """A sealed leaf with steps of one kind, and the least bound that it proves, to 1/256."""
    case, hints = Case(Goal.whole(problem), region), Hints(Seal(30, None), advise)
    start = form = Integers.of([1 << 20] * problem.dimension)
    steps = []
    for link in ellipsoid.links(problem, case, 24):
        sparse = ellipsoid.EllipsoidStep("sparse", Integers.of([1] * len(link.live)), 2 * (24 + problem.bits))
        step = sparse._replace(kind=kind)
        if kind == "dense":
            unstable = int((link.slope_lower < link.slope_upper).sum()) * (len(form.shape) == 2)
            step = step._replace(numbers=Integers.of([abs(form).measure().bound * len(form) + 1] * unstable))
            form = ellipsoid._dense_step(link, form, ellipsoid._charge(link, form) << 12, step, hints)[0]
        steps.append({"kind": kind, "numbers": step.numbers.tolist(), "shift": step.shift})
    leaf = {
        "rule": "layers",
        "bits": 24,
        "factor_bits": 30,
        "start": start.tolist(),
        "steps": steps,
        "bound": str(2**20),
    }
    leaf = with_seal(leaf, lambda advisor: decode(leaf, problem).bound(problem, case, advisor))

    def proves(n):
        return not objection(decode(leaf | {"bound": f"{n}/256"}, problem).bound, problem, case, None)

    return leaf | {"bound": f"{bisect.bisect(range(2**28), False, key=proves)}/256"}


def _problem(network, document):
    return Problem(network, Claim.from_json(document["claim"]).question, document["arithmetic"])


def random_proof(random, network, rescale=True, claim=None):
    """A certificate that claims exactly what the Python kernel proves. `claim` may change its question in place."""
    bits, ranges = random.choice((16, 17, 26, 70)), random.choice(("linear", "linear", "interval", "zonotope"))
    document = certificate(network, 0, bits=bits, ranges=ranges, **_question(random, network))
    arithmetic = document["arithmetic"]
    arithmetic["defaults"] = random.randint(1, 3) if network.smooth else 1
    if claim is not None:
        claim(document["claim"])
    if rescale and random.random() < 0.6:
        kinds = [IDENTITY] * network.inputs + [kind for layer in network.layers for kind in layer.activations]
        arithmetic["units"] = [random.randint(-3, 3) * (kind in (IDENTITY, RELU)) for kind in kinds]
        arithmetic |= {"directions": random.randint(-3, 3), "outputs": random.randint(-3, 3)}
    problem = _problem(network, document)
    document["proof"] = _grow(random, problem, root(problem), random.choice((1, 12, 24, 40)))
    document["claim"]["upper"] = str(kernel_bound(network, document))
    return document


def _proved(random):
    network = _network(random)
    return network, random_proof(random, network)


proved = st.randoms(use_true_random=True).map(_proved)
