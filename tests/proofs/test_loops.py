"""The two checkers agree on closed loops in discrete time."""

import json
from dataclasses import replace
from fractions import Fraction as F
from random import Random

import pytest

import certify
import checker
from checker.command.verified import confirm
from checker.command.verified.loops import check_contraction, run_safety
from checker.errors import Unproved
from checker.kernel import Rounding, Smooth, verify_loop
from checker.kernel.loops.arithmetic import ends
from checker.kernel.loops.theorem import Half, settling
from tests.checker.claims.forge import saved
from tests.checker.kernel.loops.test_theorem import HALF, TINY, box, claim_of
from tests.networks import network_of
from tests.plants import plant_of
from tests.proofs.both import objection
from tests.proofs.test_agreement import mutated

LAWS = (
    ["x / 2 + v / 8", "v / 2 + u / 16"],
    ["x / 2 + sin(v) * x / 8", "clip(v / 2 + u / 16, -0.2, 0.3) + gain * x"],
    ["tanh(x + u / 8) / 2 + cos(pi * v) / 64", "v^2 / 8 + (exp(x / 8) - 1) * gain + abs(v) / 4"],
    ["x / (3 + v) + u / 32", "sqrt(4 + x) - 2 + log(4 + v) / 16 + (5 + x)^-1.5 + v^3 / 16"],
)


def proof_of(approach=(-1,), core=(-1,), **arithmetic):
    chosen = {"bits": 32, "symbols": 8, "substeps": 1} | arithmetic
    return {key: {"arithmetic": chosen, "tree": [*tree]} for key, tree in (("approach", approach), ("core", core))}


def agree(network, claim, proof):
    kernel, extracted = objection(verify_loop, network, claim, proof), objection(run_safety, network, claim, proof)
    assert (kernel is None) == (extracted is None), (kernel, extracted)
    return kernel is None


def generated(seed):
    """A loop with two states, and a claim about it that leaves room."""
    random = Random(seed)

    def layer(height, width):
        return [[F(random.randint(-9, 9), 13) for _ in range(width)] for _ in range(height)], [F(1, 7)] * height

    network = network_of(layer(3, 2), layer(3, 3), layer(1, 3), **({"activation": Smooth("tanh")} if seed % 3 else {}))
    noises = {"disturbance": ["0", "0.001"], "noise": ["0.01", "0"]} if seed % 2 else {}
    plant = plant_of(network, LAWS[seed % 4], parameters={"gain": ["0.01", "0.02"]}, **noises)[0]
    rounding = Rounding(box((None, 9), (-9, 9)), (F(1, 100),)), Rounding(box((-0.5, 0.5), (-1, 1)), (F(1, 1000),))
    claim = replace(
        claim_of(),
        digest=network.digest,
        plant=plant,
        rounding=rounding,
        start=(box((0.5, 1.5), (-1, 0.3)), box((-1.1, -1), (0, 0))),
        safe=box((-3, 3), (None, 3)),
        centre=(F(1, 30), F(0)),
        weighting=((F(3, 2), F(1, 3)), (F(0), F(7, 5))),
        steps=9,
        stride=4,
        rate=F(99, 100),
        ultimate=(F(1), F(1)),
    )
    chosen = {"bits": random.choice([20, 32, 70]), "symbols": random.choice([4, 5, 12])}
    return network, claim, proof_of([0, -1, -1, 1, -1, -1], [1, 0, -1, -1, -1], **chosen)


def tightened(network, claim, proof):
    """With the least rate and ultimate bounds that the kernel's tubes give."""
    tubes, cells = Half.decode(network, claim, proof, "core")
    count, states, one = len(cells.lower), tubes.from_cube(cells, True), 1 << tubes.bits
    for _ in range(claim.stride):
        states, _ = tubes.step(states, True)
    rate = F(max(tubes.norms(states.rows(slice(count, None))).tolist()), one)
    late = [ends(form) for form in list(settling(tubes, claim, cells))[claim.settling :]]
    sides = [row for hull in late for end in hull for row in end.tolist()]
    far = tuple(max(abs(F(row[j], one) - middle) for row in sides) for j, middle in enumerate(claim.centre))
    return replace(claim, rate=rate, ultimate=far)


@pytest.mark.parametrize("seed", range(6))
def test_both_prove_the_same_rate_and_ultimate_bound_to_the_last_bit(seed):
    network, claim, proof = generated(seed)
    tight, less = tightened(network, claim, proof), F(1, 2**200)
    assert agree(network, tight, proof)
    assert not agree(network, replace(tight, rate=tight.rate - less), proof)
    ultimate = tuple(far - less * (j == seed % 2) for j, far in enumerate(tight.ultimate))
    assert not agree(network, replace(tight, ultimate=ultimate), proof)


@pytest.mark.parametrize(
    "changes",
    [
        {"steps": 1},
        {"start": (box((4, 4.001)),), "safe": box((-2, 5))},
        {"safe": box((-1.01, 2.999999))},
        {"safe": box((-0.999999, None))},
        {"rate": F(1, 4) - TINY},
        {"rate": F(1)},
        {"settling": 2},
        {"stride": 0},
        {"centre": (F(5),), "safe": box((None, None)), "ultimate": (F(9),)},
        {"weighting": ((F(0),),)},
        {"digest": "0"},
        {"rounding": ()},
        {"rounding": (Rounding(box((None, None)), (F(-1),)),)},
        {"rounding": (Rounding(box((-2, 2.999)), (F(0),)),)},
        {"rounding": (Rounding(box((None, None)), (F(1, 1000),)),)},
        {"law": ("x + u + 0 * log(x)",)},
    ],
)
def test_both_reject_a_false_claim(changes):
    assert not agree(HALF, claim_of(**changes), proof_of())


def test_both_judge_a_mutated_proof_alike():
    honest, random = proof_of([0, 0, -1, -1, -1], [0, -1, -1]), Random(0)
    assert agree(HALF, claim_of(rate=None), honest)
    proofs = [mutated(random, json.loads(json.dumps(honest))) for _ in range(30)]
    assert {agree(HALF, claim_of(), proof) for proof in proofs} == {True, False}


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    layers = ([[1, 0.5], [-1, -0.5]], [0.01, 0]), ([[-0.5, 0.4]], [0.02])
    return saved(tmp_path_factory.mktemp("loop"), *layers)


LINEAR = {"A": [[0.9, 0.2], [0.1, 0.5]], "B": [1, 0.25], "box": (-1, 1)}


@pytest.mark.parametrize("more", [{}, {"disturbance": [0, 0.01]}])
def test_the_program_proves_a_linear_loop_and_nothing_stronger(model, more):
    certificate = certify.loop(model, LINEAR | more, real=True).certificate
    loop = checker.check(certificate, model)
    assert (loop.tolerated is None) == bool(more)
    assert "gain" in confirm(certificate, loop.checked(model))
    less, system = F(99, 100), loop.system
    forgeries = [
        *({key: getattr(loop, key) * less} for key in ("rate", "gain")),
        {"offset": F(-1, 10**9)},
        {"ultimate": (loop.ultimate[0], loop.ultimate[1] * less - F(1, 10**30))},
        {"radius": loop.radius / less},
        {"disturbance": (F(1), F(1))},
        {"tolerated": (loop.tolerated or 1) / less},
        {"system": replace(system, center=(system.center[0] + F(1, 1000), system.center[1]))},
        {"system": replace(system, b=((F(1),), (F(1, 3),)))},
    ]
    for changes in forgeries:
        assert objection(check_contraction, certificate, replace(loop, **changes)), changes


def test_a_flow_and_floating_point_errors_lie_outside(model):
    given = {"states": ["x", "v"], "controls": ["u"], "start": (-0.5, 0.5)}
    stepped, flowing = given | {"next": ["x + u", "v / 2"]}, given | {"derivative": ["u", "-v"], "period": 0.5}

    def confirmed(plant, **options):
        certificate = certify.loop(model, plant, **options).certificate
        return confirm(certificate, checker.check(certificate, model).checked(model))

    assert "safety" in confirmed(stepped, real=True)
    with pytest.raises(Unproved, match="differential equation"):
        confirmed(flowing, real=True)
    for plant in stepped, LINEAR:
        with pytest.raises(Unproved, match="floating-point"):
            confirmed(plant)
