"""Forged claims, fields and witnesses, each beside an honest twin."""

import copy
import hashlib
import json
import struct
from dataclasses import FrozenInstanceError, replace
from fractions import Fraction
from functools import partial
from pathlib import Path

import pytest

from checker.errors import Rejected
from checker.kernel.claim import Claim, Reading
from checker.kernel.model.activations import IDENTITY, Smooth
from checker.kernel.model.network import Network
from checker.kernel.theorem import Theorem, verify
from tests.checker.kernel.forge import (
    ABSOLUTE,
    KINKED,
    LINEAR,
    RAMP,
    accept,
    affine,
    certificate,
    empty,
    layer_with,
    node,
    proves_exactly,
    reject,
    sos,
    split,
)
from tests.networks import network_of, question_for

PLANE = affine([[1, 2]])
TANH = network_of(([[1]], [0]), ([[1]], [0]), activation=Smooth("tanh"))
TINY = Fraction(1, 2**80)
GONE = object()


def honest():
    return certificate(PLANE, 3, lower=3, witness=([1, 1], [0, 0]), box=(0, 1))


def edited(document, path, value):
    result = place = copy.deepcopy(document)
    for key in path[:-1]:
        place = place[key]
    if value is GONE:
        del place[path[-1]]
    else:
        place[path[-1]] = value
    return result


@pytest.mark.parametrize(
    ("path", "value", "reason"),
    [
        ("format", "lipschitz-3", "the format must be"),
        ("proof", GONE, "has no field 'proof'"),
        ("assume", True, "must be a known one"),
        ("claim", [], "must be an object"),
        ("claim assume", True, "must be a known one"),
        ("claim box", GONE, "has no field 'box'"),
        ("claim digest", ABSOLUTE.digest, "another model"),
        ("claim digest", 0, "must be a string"),
        ("claim norm", "3", "the norm must be one of"),
        ("claim output_norm", "3", "the output norm must be one of"),
        ("claim lowering", GONE, "has no field 'lowering'"),
        ("claim lowering", 0, "the lowering must be"),
        ("claim lowering", 3, "the lowering must be"),
        ("claim lowering", True, "the lowering must be"),
        ("claim normalized", None, "true or false"),
        ("claim input_shape", [[0]], "a length must be"),
        ("claim names", ["x", "x"], "no two the same"),
        ("claim names", ["x"], "need a name each"),
        ("arithmetic defaults", GONE, "has no field 'defaults'"),
        ("arithmetic defaults", 0, "the set of defaults"),
        ("arithmetic defaults", 2, "the set of defaults"),
        ("claim logits", 0, "true or false"),
        ("claim box", [["0", "1"]], "the box has 1 intervals"),
        ("claim box", [["0", "1"], ["0", "1", "2"]], "has 3 entries, not 2"),
        ("claim box", [["0", "1"], ["1", "0"]], "the box is empty"),
        ("claim union", [[["0", "1"], ["0", "2"]]], "leaves the hull"),
        ("claim union", [[["0", "1"], ["-1", "1"]]], "leaves the hull"),
        ("claim union", [[["0", "1"], [None, "1"]]], "leaves the hull"),
        ("claim union", [[["0", "1"], ["0", None]]], "leaves the hull"),
        ("claim outputs", [], "a claim concerns from 1 to"),
        ("claim outputs", [{}] * 100_000, "a claim concerns from 1 to"),
        ("claim outputs", [{"1": "1"}], "there is no output 1"),
        ("claim outputs", [{"00": "1"}], "must be an index"),
        ("claim varying", [0, 2], "there is no input 2"),
        ("claim varying", [1, 0], "increasing order"),
        ("claim varying", [0, 1, 1], "increasing order"),
        ("claim varying", [0], "differ in a masked input"),
        ("claim weighting", [{"0": "1"}], "has 1 rows"),
        ("claim weighting", [{"0": "1"}, {"2": "1"}], "there is no input 2"),
        ("claim weighting", [{"0": "1"}, {"0": "1"}], "not invertible"),
        ("claim lower", "-1", "does not attain"),
        ("claim lower", str(3 + TINY), "does not attain"),
        ("claim upper", str(3 - TINY), "exceeds the upper bound"),
        ("claim upper", "-3", "exceeds the upper bound"),
        ("witness", None, "does not attain"),
        ("witness x", ["1"], "has 1 entries, not 2"),
        ("witness x", ["1", "1", "1"], "has 3 entries, not 2"),
        ("witness x", ["1", str(1 + TINY)], "outside the domain"),
        ("witness y", ["0", str(-TINY)], "outside the domain"),
        ("witness x", ["0", "0"], "points are equal"),
        ("witness biases", [["0"]], "must be a known one"),
        ("arithmetic bits", 15, "the number of bits"),
        ("arithmetic bits", 10**9, "the number of bits"),
        ("arithmetic bits", 16.0, "the number of bits"),
        ("arithmetic ranges", "given", "ranges must be one of"),
        ("arithmetic units", [0, 0], "has 2 entries, not 3"),
        ("arithmetic units", [0, 0, True], "the exponents"),
        ("arithmetic outputs", 10**9, "the exponents"),
        ("arithmetic directions", -(10**9), "the exponents"),
    ],
)
def test_one_forged_field_is_rejected(path, value, reason):
    accept(PLANE, honest())
    reject(PLANE, edited(honest(), path.split(), value), reason)


@pytest.mark.parametrize(
    "number", ["", "NaN", "inf", "1e9", "3/0", "3/-1", " 3", "3\n", "3_0", "+3", "\u0663", "9" * 5000, 3, float("nan")]
)
def test_a_number_has_one_grammar(number):
    for spelling in "3", "6/2", "3.00":
        assert verify(PLANE, edited(honest(), ["claim", "upper"], spelling)).upper == 3
    reject(PLANE, edited(honest(), ["claim", "upper"], number), "holds a rational")


def test_a_question_with_an_unknown_norm_is_refused():
    with pytest.raises(ValueError, match="not a valid Norm"):
        question_for(PLANE, norm="inf", output_norm="3")


def test_the_documented_example_is_accepted():
    (path,) = (Path(__file__).parents[3] / "docs").rglob("certificates.md")
    page = path.read_text(encoding="utf-8")
    accept(RAMP, json.loads(page.split("```json")[1].split("```")[0]))


def test_the_digest_is_that_of_the_documented_bytes():
    place = struct.pack("<q", 0)
    head = place.join([b"lipcert-network-2 1 1\n1 2 1\n1/2\n", b"identity\n", b"1 2 dense\n1\n", b""])
    entries = struct.pack("<7q", 0, 0, 1, 3, -1, -2, 1)
    assert network_of(([[0.75, -2]], [0.5])).digest == hashlib.sha256(head + entries).hexdigest()


def test_another_network_is_rejected_however_near():
    accept(RAMP, certificate(RAMP, 2))
    for other in network_of(([[1]], [0]), ([[1 + 2**-52]], [0])), network_of(([[1]], [0]), ([[1]], [5e-324])), TANH:
        reject(other, certificate(RAMP, 2), "another model")
    reject(replace(RAMP, has_biases=False), certificate(RAMP, 2), "another model")


def test_fixed_and_masked_inputs_do_not_count():
    proves_exactly(PLANE, 3, [LINEAR], box=[(0, 1), (0, None)])
    proves_exactly(PLANE, 1, [LINEAR], box=[(0, 1), (0.1, 0.1)])
    proves_exactly(PLANE, 2, [LINEAR], varying=(1,))
    accept(PLANE, certificate(PLANE, 0, box=(0.1, 0.1)))


def test_a_weighting_is_inverted_and_must_be_diagonal_beside_a_fixed_input():
    one, two = Fraction(1), Fraction(2)
    sheared, diagonal = ({0: one, 1: two}, {1: one}), ({0: one}, {1: two})
    proves_exactly(PLANE, 1, [LINEAR], weighting=sheared)
    proves_exactly(PLANE, 1, [LINEAR], weighting=diagonal, varying=(1,))
    reject(PLANE, certificate(PLANE, 9, weighting=sheared, varying=(1,)), "must be diagonal")
    witness = {"witness": ([0, 1], [0, 0]), "weighting": diagonal}
    accept(PLANE, certificate(PLANE, 2, lower=1, **witness))
    reject(PLANE, certificate(PLANE, 2, lower=1 + TINY, **witness), "does not attain")


@pytest.mark.parametrize(("norm", "step"), [("inf", 4), ("2", 5), ("1", 7)])
@pytest.mark.parametrize(("output_norm", "change"), [("inf", 12), ("2", 13), ("1", 17)])
def test_a_witness_attains_exactly_its_slope(norm, step, output_norm, change):
    network, slope = affine([[3, 1], [0, 3]]), Fraction(change, step)
    question = {"witness": ([3, -4], [0, 0]), "norm": norm, "output_norm": output_norm}
    accept(network, certificate(network, 9, lower=slope, **question))
    reject(network, certificate(network, 9, lower=slope + TINY, **question), "does not attain")


def test_a_witness_must_lie_in_the_union_and_not_just_in_its_hull():
    union = tuple(((Fraction(low), Fraction(low + 1)),) for low in (0, 2))
    accept(RAMP, certificate(RAMP, 1, lower=1, witness=([0], [3]), box=(0, 3), union=union))
    reject(RAMP, certificate(RAMP, 1, lower=1, witness=([0], [1.5]), box=(0, 3), union=union), "outside the domain")


def test_a_smooth_witness_gets_no_benefit_of_the_doubt():
    twins = network_of(([[1]], [0]), ([[1]], [0]), ([[1]], [0]), activation=Smooth("tanh"))
    for network in TANH, twins:
        accept(network, certificate(network, 2, lower="0.99", witness=(["0.01"], [0])))
        # The true slope is below 1, by far less than the width of any enclosure.
        near = [Fraction(1, 3 * 2**500)], [Fraction(-1, 7 * 2**500)]
        reject(network, certificate(network, 2, lower=1, witness=near), "does not attain")


def test_a_smooth_unit_cannot_be_rescaled():
    accept(TANH, edited(certificate(TANH, 2), ["arithmetic", "units"], [1, 0, 1]))
    reject(TANH, edited(certificate(TANH, 2), ["arithmetic", "units"], [0, 1, 0]), "cannot be rescaled")


@pytest.mark.parametrize("exponents", [{"units": [3, -2, 1, 2]}, {"directions": 3}, {"outputs": 3}, {"outputs": -3}])
def test_rescaling_does_not_change_what_is_proved(exponents):
    true, false = certificate(ABSOLUTE, 1, box=(-1, 1)), certificate(ABSOLUTE, 1 - TINY, box=(-1, 1))
    true["arithmetic"] |= exponents
    false["arithmetic"] |= exponents
    accept(ABSOLUTE, true)
    reject(ABSOLUTE, false, "do not reach")


def test_unknown_biases_allow_only_global_claims_and_a_witness_may_choose_them():
    network = Network(KINKED.layers, has_biases=False)
    document = certificate(network, 2, lower=2, witness=([0], [1]))
    accept(network, edited(document, ["witness", "biases"], [["1", "1"], ["0"]]))
    reject(network, document, "does not attain")
    reject(network, edited(document, ["witness", "biases"], [["1", "1"]]), "has 1 entries, not 2")
    reject(network, edited(document, ["witness", "biases"], [["1"], ["0"]]), "has 1 entries, not 2")
    reject(network, certificate(network, 2, box=(0, 1)), "stores no biases")
    reject(network, certificate(network, 2, union=(((None, None),),)), "stores no biases")


def test_a_huge_common_denominator_is_refused():
    wide = affine([[1] * 40])
    for count, verdict in (2, accept), (40, partial(reject, reason="common denominator")):
        x = [Fraction(int(k < count), 10**3000 + k) for k in range(40)]
        verdict(wide, certificate(wide, 40, witness=(x, [0] * 40)))


@pytest.mark.parametrize("z", [10**30, 10**70 + 1, Fraction(10**3000 + 1, 3)], ids=["large", "inexact", "huge"])
@pytest.mark.parametrize("name", ["tanh", "sigmoid"])
def test_a_huge_pre_activation_ends_in_a_verdict(name, z):
    network = network_of(([[1]], [0]), ([[1]], [0]), activation=Smooth(name))
    with pytest.raises(Rejected):
        verify(network, certificate(network, "1/8", witness=([z], [-z]), box=(-z, z)))


def paths(value, path=()):
    keys = value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ()
    for key in keys:
        yield (*path, key)
        yield from paths(value[key], (*path, key))


def test_damage_anywhere_ends_in_rejection_or_a_true_claim():
    square = {"times": "1", "basis": ["1"], "gram": [["0"]]}
    proof = [
        node("lines", 1, units=[1], bounds=[[3, "low", [0]]]),
        split(1),
        sos(2, {"low t0 * high t0": 1}, {"squares": [square], "equalities": {"define o0": {"1": "0"}}}, sealed=[]),
        split(2),
        node("flat", 1, multipliers={}, phases={}),
        node("direction", 2, index=0),
        LINEAR,
        LINEAR,
        empty({1: 1, 2: 1}),
    ]
    network = network_of(([[1], [-1]], [0, -0.5]), ([[1, 1]], [0]))
    document = certificate(network, 2, proof, 1, ([0], [1]), ranges="interval", outputs=({0: Fraction(1)},))
    document["proof"][2:3] = [split(2), LINEAR, document["proof"][2]]
    accept(network, document)
    for path in paths(document):
        for value in GONE, None, -1, 10**30, 0.5, "", "0", [], [[]], {}, {"": ""}:
            try:
                claim = verify(network, edited(document, path, value))
            except Rejected:
                continue
            assert claim.lower <= 1 <= claim.upper


def test_the_digest_covers_an_activations_parameters():
    one, other = (network_of(([[1]], [0]), last=Smooth("elu", (Fraction(alpha),))) for alpha in (1, 9))
    reject(other, certificate(one, 9), "another model")


def test_only_verify_makes_a_theorem():
    theorem = verify(PLANE, honest())
    claim = Claim(theorem.question, theorem.lower, Fraction(0))
    assert Theorem.required(theorem) is theorem
    assert type(Theorem.from_json(claim.to_json())) is Claim
    for forgery in (
        lambda: Theorem(claim.question, claim.lower, claim.upper, None),
        lambda: replace(theorem, upper=Fraction(0)),
        lambda: type("Forged", (Theorem,), {}),
        lambda: Theorem.required(claim),
    ):
        with pytest.raises(TypeError, match="verify"):
            forgery()
    with pytest.raises(FrozenInstanceError):
        theorem.upper = Fraction(0)


def test_a_theorem_shares_nothing_with_its_certificate():
    document = certificate(PLANE, 3, box=(0, 1), outputs=({0: Fraction(1)},))
    theorem, stated = verify(PLANE, document), copy.deepcopy(document["claim"])
    document["claim"]["outputs"][0]["0"] = document["claim"]["box"][0][1] = "9"
    assert theorem.to_json() == stated


def test_a_malformed_network_cannot_be_built():
    layer = PLANE.layers[0]
    with pytest.raises(ValueError, match="a bias and an activation per unit"):
        layer_with(layer, [IDENTITY] * 2, bias=[0, 0])
    with pytest.raises(ValueError, match="the outputs of the one before"):
        Network((layer, layer))


def test_the_proved_claim_says_how_the_file_was_read():
    accept(RAMP, certificate(RAMP, 1, reading=Reading("relu", True, ((1, 1),), True), names=("x",), varying=(0,)))


def test_a_weighting_is_zero_where_it_has_no_entry_and_its_inverse_has_fractions():
    swapped = {1: Fraction(4)}, {0: Fraction(1)}
    proves_exactly(PLANE, 1, [LINEAR], weighting=swapped, norm="1")


@pytest.mark.parametrize("exponent", [3, -3])
@pytest.mark.parametrize(("weight", "box"), [(1, (-9, -2)), (1, (2, 9)), (-1, (-9, -2)), (-1, (2, 9))])
def test_rescaling_moves_the_box_and_the_biases_alike(exponent, weight, box):
    reach = max(weight * end for end in box)
    for bias, true in (0.5 - reach, 1), (-0.5 - reach, 0):
        network = network_of(([[weight]], [bias]), ([[1]], [0]))
        document = edited(certificate(network, true, box=box), ["arithmetic", "units"], [exponent, exponent, 0])
        accept(network, document)
        if true:
            reject(network, edited(document, ["claim", "upper"], "0.99"), "do not reach")


def test_one_smooth_unit_of_several_cannot_be_rescaled():
    network = network_of(([[1], [1]], [0, 0]), ([[1, 1]], [0]), activation=Smooth("tanh"))
    reject(network, edited(certificate(network, 9), ["arithmetic", "units"], [0, 0, 1, 0]), "cannot be rescaled")


def test_a_bias_just_off_the_grid_is_not_taken_for_exact():
    network = network_of(([[1]], [2.0**-17]), ([[1]], [0]))
    reject(network, certificate(network, 0, box=(-1, 0)), "do not reach")


def test_every_row_of_the_output_matrix_counts():
    proves_exactly(RAMP, 3, [LINEAR], outputs=({0: Fraction(1)}, {0: Fraction(3)}))
