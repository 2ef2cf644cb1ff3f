"""A network of blocks proves what its unrolled twin proves, and one with irrational layers nothing false."""

from dataclasses import replace
from fractions import Fraction
from itertools import product
from random import Random

import mpmath
import numpy as np
import pytest

from checker.errors import Rejected
from checker.kernel.exact.integers import Integers
from checker.kernel.exact.palettes import Palette
from checker.kernel.exact.rationals import Rationals, Surd, approximation, over_sqrt
from checker.kernel.model.activations import RELU
from checker.kernel.model.network import Layer, Network
from checker.kernel.model.operators import Operator
from checker.kernel.model.patterns import Axis, Convolution
from checker.kernel.rules.case import Goal
from checker.kernel.rules.sos.constraints import System
from checker.kernel.rules.sos.forms import Substitution
from tests.checker.kernel import blocks
from tests.checker.kernel.forge import (
    INTERVAL,
    LINEAR,
    RAMP,
    accept,
    certificate,
    empty,
    kernel_bound,
    node,
    posed,
    reject,
    sos,
    split,
)
from tests.checker.kernel.points import Point
from tests.checker.kernel.rules.sos.test_forms import atoms_at, form_value
from tests.checker.kernel.rules.test_enclosures import squared_goal
from tests.proofs.proofs import ellipsoid_leaf, random_proof

ROOT_TWO = over_sqrt(Fraction(1, 2))
SURDS = ROOT_TWO, over_sqrt(Fraction(7)) * Fraction(-5, 3), ROOT_TWO + over_sqrt(Fraction(3)) * -2 + 1, Fraction(1)


def twin(network):
    def flat(layer):
        rows = [dict(enumerate(row)) for row in blocks.matrix_of(layer.weight)]
        return replace(layer, weight=Operator.from_rows(layer.weight.shape[1], rows))

    return Network(tuple(map(flat, network.layers)))


def about(network, document):
    return document | {"claim": document["claim"] | {"digest": network.digest}}


@pytest.mark.parametrize("seed", range(6))
def test_blocks_prove_exactly_what_their_unrolled_twin_proves(seed):
    random = Random(seed)
    network = blocks.network(random, blocks.RATIONAL[:-1])
    flat, document = twin(network), random_proof(random, network, rescale=False)
    assert flat.digest != network.digest
    assert kernel_bound(flat, about(flat, document)) == Fraction(document["claim"]["upper"])
    point = [Fraction(random.randint(-9, 9), 7) for _ in range(network.inputs)]
    assert network.at(point) == flat.at(point)
    for kind in "sparse", "dense":
        assert ellipsoid_leaf(*posed(network, (-1, 1)), kind) == ellipsoid_leaf(*posed(flat, (-1, 1)), kind)

    def forms(network):
        problem, region = posed(network, (-1, 1))
        found = Substitution(system := System(problem, Goal.whole(problem), region), 24)
        atoms = found.tangents | found.values
        defined = [system.constraint(f"define {atom}") for atom in atoms if atom[0] in "zw"]
        return defined, [(block.matrix[k].tolist(), block.errors.item(k)) for block, k in atoms.values()]

    assert forms(network) == forms(flat)


@pytest.mark.parametrize("unit", [1, 4], ids=["an input", "an output"])
def test_the_units_of_a_channel_take_one_exponent(unit):
    weight = Operator.whole(Convolution((Axis(3, 2, 2),), 1, 1), Integers.of([[[1, 1]]]), np.zeros((1, 1, 2), int))
    network = Network((Layer(weight, Palette.constant(Fraction(0), 2), Palette.constant(RELU, 2)),))
    document = certificate(network, 2)
    document["arithmetic"]["units"] = [1, 1, 1, -2, -2]
    accept(network, document)
    document["arithmetic"]["units"][unit] += 1
    reject(network, document, "must be scaled alike")


def precise(number):
    """To 600 binary places, from another library than the kernel's."""
    if not isinstance(number, Surd):
        return Fraction(number)
    with mpmath.workprec(900):
        terms = (
            f.numerator * mpmath.sqrt(mpmath.mpf(s.denominator) / s.numerator) / f.denominator for s, f in number.terms
        )
        return Fraction(int(mpmath.nint(mpmath.ldexp(sum(terms), 600))), 2**600)


def test_surds_add_multiply_and_are_approximated_within_the_last_place():
    assert ROOT_TWO * ROOT_TWO == 2
    assert ROOT_TWO + ROOT_TWO * -1 == 0
    assert over_sqrt(Fraction(4, 9)) == Fraction(3, 2)
    for a, b in product(SURDS, repeat=2):
        for number, true in (a + b, precise(a) + precise(b)), (a * b, precise(a) * precise(b)):
            for bits in -3, 0, 1, 16, 200:
                assert abs(approximation(number, bits) - true) <= Fraction(2) ** -bits


@pytest.mark.parametrize("seed", range(20))
def test_an_irrational_entry_is_rounded_to_within_one_and_its_row_is_inexact(seed):
    random = Random(seed)
    pattern = blocks.any_pattern(random)
    weight = blocks.operator(random, pattern, pattern.shape[1] + 1, SURDS)
    weight = weight.rescaled(np.full(weight.shape[0], random.choice([0, 90, -9])), np.zeros(weight.shape[1], int))
    true = np.frompyfunc(precise, 1, 1)(blocks.matrix_of(weight))
    for bits in 2, 16, 70:
        rounded, inexact = weight.rounded(bits)
        errors = abs(true * 2**bits - np.array(rounded.take(np.arange(len(true))).tolist(), object))
        assert (errors < 1).all()
        assert not errors[~inexact].any()


def truth_at(network, x):
    unit = np.eye(len(x), dtype=object)
    parts = [Point(x, x, np.ones(len(x), object), unit, unit)]
    for layer in network.layers:
        weight = np.frompyfunc(precise, 1, 1)(blocks.matrix_of(layer.weight))
        z, w = weight @ parts[-1].a + list(map(precise, layer.bias)), weight @ parts[-1].e
        slope = np.array(
            [int(kind != RELU or value > 0) for kind, value in zip(layer.activations, z, strict=True)], object
        )
        parts.append(Point(z, z * slope, slope, w, w * slope[:, None]))
    parts.append(Point(parts[-1].a, parts[-1].a, np.ones(network.outputs, object), parts[-1].e, parts[-1].e))
    return Point(*map(np.concatenate, zip(*parts, strict=True)))


@pytest.mark.parametrize("seed", range(6))
def test_every_rule_encloses_an_irrational_network(seed):
    """On a box that is nearly a point, the rounding of the weights is all the room that there is."""
    random = Random(seed)
    network, radius = blocks.network(random, SURDS), Fraction(1, 2 ** random.choice([1, 30]))
    x = np.array([Fraction(random.randint(-99, 99), 8) for _ in range(network.inputs)])
    box, point = [(v - radius, v + radius) for v in x], truth_at(network, x)
    problem, region = posed(network, box)
    lower, upper = (np.array(part[0].tolist(), object) for part in region[:2])
    assert ((lower <= point.z * problem.one) & (point.z * problem.one <= upper)).all()

    for bits in None, 20:
        centres, radii = (np.array(p.fractions()) for p in network.evaluate(Rationals.of(x).at(None), bits))
        assert (abs(point.a[-2:] - centres) <= radii).all()
        assert radii.max() < (2.0**-150 if bits is None else 0.01)

    bounds = [kernel_bound(network, certificate(network, 0, [leaf], box=box)) for leaf in (LINEAR, INTERVAL)]
    bounds += [Fraction(ellipsoid_leaf(problem, region, kind)["bound"]) for kind in ("sparse", "dense")]
    assert min(bounds) ** 2 >= squared_goal(point.e[-2:], "inf", "inf", {})

    forms = Substitution(system := System(problem, Goal.whole(problem), region), 17)
    atoms = atoms_at(system, point, np.array(random.choices([1, -1], k=len(x)), object))
    for atom, (block, row) in (forms.tangents | forms.values).items():
        assert abs(atoms[atom] * forms.one - form_value(block, row, atoms)) <= block.errors.item(row), atom


def ramp(scale=Fraction(1), bias=Fraction(0)):
    """relu(scale x + bias)."""
    (block,) = RAMP.layers[0].weight.blocks
    weight = Operator((1, 1), (block._replace(scales=Palette.of([scale])),))
    return Network((Layer(weight, Palette.of([bias]), Palette.of([RELU])), RAMP.layers[1]))


def test_an_irrational_slope_is_neither_attained_from_above_nor_bounded_from_below():
    network, below = ramp(ROOT_TWO), precise(ROOT_TWO) - Fraction(1, 2**599)
    witness = {"witness": ([1], [0]), "bits": 200}
    accept(network, certificate(network, below + Fraction(1, 2**180), lower=below - Fraction(1, 2**180), **witness))
    reject(network, certificate(network, 2, lower=below + Fraction(1, 2**598), **witness), "does not attain")
    for bits in range(16, 40):
        reject(network, certificate(network, below, bits=bits), "do not reach")


@pytest.mark.parametrize("network", [ramp(ROOT_TWO), ramp(bias=ROOT_TWO * -1)], ids=["weight", "bias"])
@pytest.mark.parametrize(
    ("last", "reason"),
    [
        ([empty({1: 1})], "needs exact weights"),
        ([node("flat", 1, multipliers={"1": "1"}, phases={}), LINEAR], "needs exact weights"),
        ([sos(9, {"low t0 * high t0": 1, "define w1": 0})], "there is no constraint"),
    ],
    ids=["empty", "flat", "define"],
)
def test_no_exact_step_passes_through_an_irrational_layer(network, last, reason):
    proof = [split(1), LINEAR, *last]
    accept(ramp(), certificate(ramp(), 9, proof, box=(None, -1)))
    reject(network, certificate(network, 9, proof, box=(None, -1)), reason)


def test_an_irrational_operator_has_no_exact_image():
    with pytest.raises(Rejected, match="needs exact weights"):
        ramp(ROOT_TWO).layers[0].weight.apply([Fraction(1)])


def test_the_digest_covers_every_part_of_a_block():
    def digest(pattern, **changes):
        block = blocks.block(Random(0), pattern, range(2), range(3), SURDS[-1:])._replace(**changes)
        return Network(
            (Layer(Operator((3, 3), (block,)), Palette.of([Fraction(0)] * 3), Palette.of([RELU] * 3)),)
        ).digest

    axes = Axis(3, 2, 2), Axis(3, 2, 2, stride=2), Axis(3, 2, 2, dilation=2), Axis(3, 2, 2, padding=1)
    patterns = [*(Convolution((axis,), 1, 1) for axis in axes), Convolution((Axis(2, 3, 2),), 1, 1, transposed=True)]
    changes = [
        {"rows": np.array([0, 2])},
        {"columns": np.array([1, 0, 2])},
        {"mantissas": Integers.of([[[7, 7]]])},
        {"exponents": np.array([[[7, 7]]])},
        *({"scales": Palette.constant(scale, 2)} for scale in SURDS[:-1]),
    ]
    digests = [*map(digest, patterns), *(digest(patterns[0], **change) for change in changes)]
    assert len(set(digests)) == len(digests)


@pytest.mark.parametrize("seed", range(3))
def test_a_large_networks_values_are_enclosed(monkeypatch, seed):
    random = Random(seed)
    network = blocks.network(random)
    x = [Fraction(random.randint(-99, 99), 7) for _ in range(network.inputs)]
    exact, none = network.at(x)
    monkeypatch.setattr("checker.kernel.model.network.LARGE", 0)
    centres, radii = network.at(x)
    assert not any(none) and 0 < max(radii) < 2.0**-150
    assert all(abs(value - centre) <= radius for value, centre, radius in zip(exact, centres, radii, strict=True))
