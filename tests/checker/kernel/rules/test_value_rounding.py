"""Each rounding term of the anchor and of the sector, against exact arithmetic at the worst case that it covers.

In a whole leaf, one term's slack hides the lack of another. So the parts are called alone, with very few bits.
"""

import re
from fractions import Fraction
from itertools import product
from random import Random
from types import SimpleNamespace
from unittest import mock

import numpy as np
import pytest

from checker.elaborate.advisor import advise
from checker.elaborate.packing import pack
from checker.errors import Rejected
from checker.kernel import Domain, Integers, Norm, Values
from checker.kernel.claim import MAX_ROWS
from checker.kernel.model.activations import IDENTITY
from checker.kernel.rules.case import Regions
from checker.kernel.rules.intervals import activate
from checker.kernel.rules.sector import Sector
from checker.kernel.rules.value import Anchor, _anchors, _input_terms, _sector_terms
from tests.checker.kernel.forge import RAMP, affine, unscaled
from tests.networks import network_of, question_for

ONE = 1 << 16
ALMOST = 1 - Fraction(1, 2**30)
PLAIN = {"ranges": "interval", "nodes": [{"rule": "value"}]}


def single(number):
    return Integers.of([[number]])


def refused(reason):
    return pytest.raises(Rejected, match=re.escape(reason))


def sparse_sector(network, box=None, bits=64, shift=None, norm="2", **arithmetic):
    """Sparse steps hold whatever their numbers are. The default shift keeps the forms' length."""
    widths = [network.inputs, *(layer.width for layer in network.layers), network.outputs]
    shift = 2 * (bits + 16) if shift is None else shift
    steps = [{"kind": "sparse", "numbers": [1] * width, "shift": shift} for width in widths]
    question = question_for(network, box, norm, "inf")
    start = [1 << bits] * len(question.free_inputs(network.inputs))
    layers = {"bits": bits, "factor_bits": 0, "start": start, "steps": steps}
    return Values(network, question, {"arithmetic": unscaled(network) | arithmetic, "layers": layers})


def test_a_units_term_covers_the_doubt_and_the_weights_rounding():
    random, bits = Random(0), 3
    for _ in range(200):
        z, at, output = (random.randint(-9, 9) for _ in range(3))
        doubt, weight, change = random.randint(0, 3), random.randint(0, 9), max(z, 0) - output
        anchor = Anchor(*map(single, (at, output, doubt, weight)))
        found = _sector_terms(anchor, single(z)[None], single(max(z, 0))[None], bits).item(0, 0, 0)
        for lost, error in product((0, 2 * ALMOST), (-doubt, doubt)):
            assert -2 * (weight + lost) * change * (z - at - error - change) <= found << bits


def test_the_inputs_terms_cover_the_rounding_of_the_weight_and_the_centre():
    random, bits = Random(0), 3
    for _ in range(1000):
        lower, upper = sorted(random.choices(range(random.choice([2, 2, 99])), k=2))
        middle, d = random.randint(lower, upper), random.randint(-9, 9)
        weight, times, spread = random.choices(range(random.choice([2, 9])), k=3)
        problem = SimpleNamespace(bits=bits, ball=SimpleNamespace(centre=Integers.of([middle])))
        anchor, inputs = Anchor(single(d), None, None, single(weight)), Regions(single(lower), single(upper), 1, 1)
        sector = SimpleNamespace(spread=lambda *_, spread=spread: spread)
        y, constant = _input_terms(problem, anchor, inputs, single(0), Integers.of([times]), sector)
        without = _input_terms(problem, anchor, inputs, single(0), Integers.of([0]), sector)[1]
        assert times * spread <= (constant - without).item(0) << bits
        for x, lost, moved in product((lower, upper), (0, 2 * ALMOST), (0, ALMOST)):
            exact = times * spread + (weight + lost) * d * (d - 2 * (x - middle - moved))
            assert exact <= (y.item(0, 0) * x + constant.item(0)) << bits


@pytest.mark.parametrize(("bits", "sector_bits"), [(16, 16), (16, 24), (24, 16)])
def test_the_doubt_covers_all_that_parts_a_true_point_from_the_rounded_pass(bits, sector_bits):
    """Through identities, z - Z - w is the true z less the rounded weights' image of x - X, less Z."""
    random, one = Random(0), 1 << bits
    for _ in range(60):
        grid, nudge = random.choice([4, 2**16]), random.choice([0, 2**-41, 2**-41])
        numbers = [random.randint(1, random.choice([2, 4 * grid])) / grid - nudge for _ in range(4)]
        network = network_of(([numbers[:1]], numbers[1:2]), ([numbers[2:3]], numbers[3:]), activation=IDENTITY)
        x = (random.randint(0, random.choice([1, one, 9 * one])) + random.choice([0, ALMOST])) / Fraction(one)
        values = Values(
            network, question_for(network, norm="2"), {"arithmetic": unscaled(network, bits), "layers": None}
        )
        problem, (_, region) = values.start(Domain.around([x], Fraction(0), Norm.TWO), [{0: 1}], "interval")
        passed = [activate(problem, {}, region.take(np.s_[:, k : k + 1]))[1] for k in range(4)]
        sector, d = Sector(sector_bits, region, Integers.zeros(4), None, None), random.randint(-9, 9)
        anchors = _anchors(problem, sector, passed, Integers.of([[d, 0, 0, 0]]), Integers.of([1]))
        z, w = x, Fraction(-d)
        for stage, rounded, anchor in zip(problem.stages, problem.rounded(sector_bits), anchors[1:], strict=False):
            z = stage.weight.apply([z])[0] + stage.bias[0]
            w *= Fraction(rounded.weight.forward(single(1)).item(0, 0), 1 << sector_bits)
            assert abs(z * one - anchor.z.item(0, 0) - w) <= anchor.doubt.item(0, 0)


def test_the_spread_covers_the_longer_side_and_the_multipliers_rounding():
    problem = SimpleNamespace(bits=2, ball=None, inputs=slice(0, 1))
    for multiplier, upper in product(range(9), range(9)):
        found = Sector(2, None, Integers.of([multiplier]), None, None).spread(problem, single(0), single(upper))
        assert (multiplier + ALMOST) * (upper - upper // 2) ** 2 <= found << 4


@pytest.mark.parametrize("shift", [None, 0])
def test_the_reach_is_rounded_up_and_the_multipliers_down(shift):
    """Without a shift, the scale falls below its last place."""
    sector = sparse_sector(affine([[1 + 2**-20]]), shift=shift).sector
    assert sector.reach.item(1) > ONE
    assert ONE**2 * (1 - 2**-20) < sector.multipliers.item(0) < ONE**2


def test_a_multiplier_is_rounded_down_where_its_form_is_one():
    """The inputs' scale is then just above 2^6."""
    assert sparse_sector(RAMP, shift=230).sector.multipliers.item(0) == ONE**2 // 64 - 1


def test_a_constant_counts_the_last_form_beside_its_diagonal():
    network, step = affine([[1], [1]]), {"kind": "dense", "numbers": [], "shift": 160}
    steps = [step | {"kind": "sparse", "numbers": [1]}, step, step]
    shared = {"arithmetic": unscaled(network), "layers": {"bits": 64, "factor_bits": 40, "start": [1 << 30]}}
    shared["layers"]["steps"] = steps
    both, apart = Values(network, question_for(network), shared, advise).constants([{0: 1, 1: 1}, {0: 1, 1: -1}])
    assert 2 <= both < 2.01
    assert apart < 0.1


@pytest.mark.parametrize(
    ("weight", "centre", "radius"), [(8, ALMOST, 0), (8, ALMOST, 3), (0.25, 0, 3), (0.25, 0, 1), (0.25, 3, 1)]
)
def test_ranges_cover_the_rounding_of_the_centre_and_of_the_reach(weight, centre, radius):
    """The centre and the radius are in last places."""
    values = sparse_sector(affine([[weight]]))
    domain = Domain.around([Fraction(centre) / ONE], Fraction(radius, ONE), Norm.TWO)
    region = values.sector.ranges(values.problem.on(domain, "interval"))
    assert region.lower.item(0, 1) <= Fraction(weight) * (centre - radius)
    assert region.upper.item(0, 1) >= Fraction(weight) * (centre + radius)


def test_a_dead_unit_keeps_its_range_though_its_reach_is_nothing():
    values = sparse_sector(network_of(([[1]], [-9]), ([[1]], [0])), (-1, 1))
    region = values.sector.ranges(values.problem.on(values.problem.question.domain, "interval"))
    assert (region.lower.item(0, 1), region.upper.item(0, 1)) == (-10 * ONE, -8 * ONE)


def test_bounds_and_constants_are_in_the_models_units():
    values = sparse_sector(affine([[3]]), units=[-2, 1], outputs=5, directions=2)
    assert 6 <= values.verify(question_for(RAMP, (1, 2)).domain, [{0: 1}], PLAIN).upper < 6.01
    assert 3 <= values.constants([{0: 1}])[0] < 3.01


def test_a_weight_that_would_magnify_the_multipliers_rounding_is_rejected():
    leaf = {"rule": "value", "anchor": [0, pack([0] * 4)], "weights": [ONE**2 + 1]}
    with refused("the weights must hold integers from 0"):
        sparse_sector(RAMP).verify(question_for(RAMP, (-1, 1)).domain, [{0: 1}], PLAIN | {"nodes": [leaf]})


def test_a_sector_without_a_direction_or_a_positive_multiplier_is_rejected():
    with refused("an input that is not fixed"):
        sparse_sector(RAMP, (1, 1), norm="inf")
    steps = [{"kind": "dense", "numbers": [], "shift": 0}, {"kind": "diagonal", "numbers": [0], "shift": 0}]
    steps += [{"kind": "sparse", "numbers": [1], "shift": 0}] * 3
    layers = {"bits": 16, "factor_bits": 0, "start": [], "steps": steps, "sealed": [[[0]]]}
    with refused("a multiplier must be positive"):
        Values(RAMP, question_for(RAMP, (1, 1), "2", "inf"), {"arithmetic": unscaled(RAMP), "layers": layers})


def test_a_constant_needs_a_row_of_outputs():
    with refused("a row must give outputs"):
        sparse_sector(RAMP).constants([{-1: 1}])


@pytest.mark.parametrize(
    ("question", "reason"),
    [(question_for(affine([[2]])), "another model"), (question_for(RAMP, [(0, 1)] * 2), "has 2 intervals")],
)
def test_the_question_must_be_about_the_model(question, reason):
    with refused(reason):
        Values(RAMP, question, {"arithmetic": unscaled(RAMP), "layers": None})


def test_a_periodic_last_form_is_unrolled_once_and_gives_true_constants():
    network, layout = affine([[3, 0], [0, 3]]), {"images": [{"shape": [1, 2], "cell": [1]}]}
    step = {"kind": "sparse", "numbers": [1, 1], "shift": 160}
    periodic = step | {"kind": "periodic", "numbers": [], "torus": [2], "before": layout, "after": layout}
    layers = {"bits": 64, "factor_bits": 40, "start": [1 << 30] * 2, "steps": [step, step, periodic]}
    shared = {"arithmetic": unscaled(network), "layers": layers}
    values = Values(network, question_for(network, None, "2", "inf"), shared, advise)
    assert values.sector.last.form.shape == (2, 2)
    assert 15 <= values.constants([{0: 3, 1: -4}])[0] < 15.1


def test_sizes_are_refused_beforehand():
    with refused(f"at most {MAX_ROWS} outputs"):
        sparse_sector(affine([[1]] * (MAX_ROWS + 1)))
    with mock.patch("checker.kernel.rules.value.MAX_ENTRIES", 7), refused("over 7 rows times units"):
        sparse_sector(RAMP).verify(question_for(RAMP, (0, 1)).domain, [{0: 1}] * 2, PLAIN)


def test_a_shift_cannot_make_every_units_reach_a_long_number():
    with refused("past the limit on its length"):
        sparse_sector(RAMP, shift=32768)
