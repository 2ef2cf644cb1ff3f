"""Tubes against simulations, and conditions that fail for only one cell, one state or one side."""

from dataclasses import replace
from fractions import Fraction as F

import numpy as np
import pytest

from checker.errors import Rejected
from checker.kernel import IDENTITY, RELU, Formulas, Integers, Network, Operation, Rounding, Smooth
from checker.kernel.loops.arithmetic import Arithmetic, Lost, ends
from checker.kernel.loops.flow import _displacement, flow
from checker.kernel.loops.tubes import Tubes
from checker.kernel.model.graphs import Range
from checker.kernel.rules.forms import Form
from checker.kernel.rules.second_order.cells import Cells
from tests.checker.kernel.forge import layer_with
from tests.checker.kernel.loops.test_theorem import HALF, TINY, box, claim_of, verify
from tests.networks import network_of
from tests.plants import compiled, plant_of

ONE = 1 << 16
OPEN = box((None, None), (None, None))


def tubes_of(claim, network=HALF, **chosen):
    return Tubes(network, claim, {"bits": 16, "symbols": 4, "substeps": 1} | chosen)


def points(*rows, radius=0):
    """A form with no symbols."""
    centres = Integers.of([[[round(x * ONE) for x in row] for row in rows]])
    return Form(centres, centres[0] * 0 + round(radius * ONE))


def assert_holds(form, row, states):
    directions = np.array([np.cos(angles := np.arange(32) * np.pi / 16), np.sin(angles)])
    terms = form.terms.data[:, row] @ directions
    support = terms[0] + abs(terms[1:]).sum(0) + form.radius.data[row] @ abs(directions)
    assert (states @ directions * ONE <= support).all()


@pytest.mark.parametrize("period", [None, 0.25])
@pytest.mark.parametrize("size", [F(1, 4), F(1, 200)])
@pytest.mark.parametrize("law", [("v/2 + sin(pi*x)/4", "p*u - x*v"), ("u", "abs(x - v)")])
def test_a_tube_holds_simulated_trajectories_and_their_differences(law, size, period):
    weight, bias = np.array([[1, -2], [3, 1], [0.5, 1], [-2, 1]]), np.array([0.5, -0.5, 0.25, 0.25])
    first, last = network_of((weight, bias), ([[1, -1, 0.5, 2]], [0.25])).layers
    network = Network((layer_with(first, [RELU, Smooth("tanh"), IDENTITY, RELU]), last))
    seen, spread, error = ["x^2 + x", "v"], float(size) / 10, size / 10
    plant = plant_of(network, list(law), period, observations=seen, parameters={"p": [1, 1 + spread]})[0]
    claim = replace(claim_of(("x", "v"), safe=OPEN, centre=(F(1, 5), F(2, 5))), plant=plant)
    claim = replace(claim, rounding=(Rounding(OPEN, (error,)),), weighting=((1 / size, F(0)), (F(0), 1 / size)))
    tubes, random = tubes_of(claim, network, substeps=3), np.random.default_rng(0)

    def values(texts, x, **more):
        return np.stack(compiled(texts)({"x": x[..., 0], "v": x[..., 1], **more}), -1)

    places = np.clip(random.uniform(-2, 2, (2, 400, 2)), -1, 1)
    places[1, :200] = places[0, :200] * (1 - random.random((200, 2)) / 100)
    x, form = [0.2, 0.4] + float(size) * places, tubes.from_cube(tubes.cube, paired=True)
    distances = np.maximum(abs(places[0] - places[1]).max(1, keepdims=True), 1e-9)
    for _ in range(2):
        form, hull = tubes.step(form, paired=True)
        z = values(seen, x) @ weight.T + bias
        u = np.maximum(z[..., 0], 0) - np.tanh(z[..., 1]) + z[..., 2] / 2 + 2 * np.maximum(z[..., 3], 0) + 0.25
        held = {"u": u + float(error) * random.choice([-1, 1], 400), "p": 1 + spread * random.integers(2, size=400)}
        for _ in range(1 if period is None else 50):
            assert (hull.lower.data <= x * ONE).all() and (x * ONE <= hull.upper.data).all()
            change = values(law, x, **held)
            x = change if period is None else x + period / 50 * values(law, x + period / 100 * change, **held)
        assert_holds(form, 0, x)
        assert_holds(form, 1, (x[0] - x[1]) / distances)


@pytest.mark.parametrize(("law", "least", "most"), [("pi", np.pi, np.pi), ("abs(x) + x", 1, 3), ("x^2", 0.25, 2.25)])
def test_a_formula_holds_pi_and_the_radius_of_its_argument(law, least, most):
    found = ends(Arithmetic(16, 1, 1).evaluate(claim_of((law,)).plant.law, (), 1, points([1, 0], radius=0.5)))
    assert found.lower.item(0, 0) <= least * ONE and most * ONE <= found.upper.item(0, 0)


def test_the_controls_hold_a_bias_but_their_differences_do_not():
    network = network_of(([[1], [1]], [0, 0]), ([[1, 1]], [3]))
    tubes = tubes_of(replace(claim_of(), digest=network.digest), network)
    lower, upper = ends(tubes._controls(Arithmetic(16, 1, 2), points([1], [1])))
    assert (lower.data <= [[5 * ONE], [2 * ONE]]).all() and (upper.data >= [[5 * ONE], [2 * ONE]]).all()


def flowed(law, variables, time, substeps=1):
    rows = len(variables.radius)
    return flow(Arithmetic(16, rows, rows), claim_of((law,), 1).plant, variables, time, substeps)


@pytest.mark.parametrize("sign", [1, -1])
def test_a_flow_holds_its_whole_path(sign):
    _, hull = flowed(str(sign), points([0, 0]), F(1, 3))
    assert hull.lower.item(0, 0) <= min(0, sign * ONE / 3) and max(0, sign * ONE / 3) <= hull.upper.item(0, 0)
    after, hull = flowed("x", points([sign, 0], radius=0.5), F(1, 2), 4)
    for found, nearest in (hull, 0.5), (ends(after), 0.5 * np.exp(0.5)):
        least, most = sorted(sign * ONE * np.array([nearest, 1.5 * np.exp(0.5)]))
        assert found.lower.item(0, 0) <= least and most <= found.upper.item(0, 0)


@pytest.mark.parametrize("sign", [1, -1])
def test_a_flow_sees_the_law_between_its_start_and_its_end(sign):
    """The speed falls from 1.4 to 1, which it reaches at the distance 0.4 and the time log 1.4."""
    lower, upper = ends(flowed(f"{sign}*max(1.4 - {sign}*x, 1)", points([0, 0]), F(1))[0])
    assert lower.item(0, 0) <= sign * (1.4 - np.log(1.4)) * ONE <= upper.item(0, 0)


@pytest.mark.parametrize(("law", "start"), [("3*max(x - 5, 0)", 6), ("3*min(x + 5, 0)", -6)])
def test_a_flow_that_outruns_every_box_is_lost_in_its_cell(law, start):
    with pytest.raises(Lost, match="no box was found") as lost:
        flowed(law, points([0, 0], [start, 0]), F(1))
    assert lost.value.cells.tolist() == [False, True]


@pytest.mark.parametrize(
    ("bits", "step", "speed", "gain", "width"),
    [(3, 0.001, 10**5, 0, 400), (3, 1, 300, 120, 1000), (20, 8, 4, 4, 50), (20, 1, 10**7, 2 * 10**7, 10**6)],
    ids=["time", "matrix", "products", "remainder"],
)
def test_the_displacement_holds_the_exact_one_where_each_error_dominates(bits, step, speed, gain, width):
    random, count = np.random.default_rng(0), 2000
    (w, g), a = random.integers(-speed, speed + 1, (2, count)), random.integers(-gain, gain + 1, count)
    middle, half = random.integers(1 - width, width, count), np.full(count, width)
    radius = random.integers(speed // 100 + 1, size=count)
    velocity = Form(Integers.of(np.stack([w, g, a])[..., None]), Integers.of(radius[:, None]))
    found = _displacement(velocity, 2, Integers.of(middle[:, None]), Integers.of(half[:, None]), F(str(step)), bits)
    slope, (centre, generator), checked = a / width + 1e-30, found.terms.data[..., 0], 0
    for sign, side in (1, 1), (1, -1), (-1, 1), (-1, -1):
        true = (w + sign * g + side * radius - slope * middle) * np.expm1(slope * step) / slope
        inside = abs(true - middle) < half
        assert (abs(true - centre - sign * generator) <= found.radius.data[:, 0] + 1e-6)[inside].all()
        checked += inside.sum()
    assert checked > count / 2


def test_a_bound_on_rounding_counts_only_where_its_box_holds_all_observations():
    narrow = Rounding(box((-1, 1), (-1, 1)), (F(1, 3 * ONE),))
    tubes = tubes_of(claim_of(rounding=(Rounding(OPEN, (F(1),)), narrow)))
    seen = Range(Integers.of([[-ONE, 0], [0, -ONE - 1], [0, 0]]), Integers.of([[0, ONE], [0, 0], [ONE + 1, 0]]))
    assert tubes._rounding(Arithmetic(16, 3, 3), seen).tolist() == [[1], [ONE], [ONE]]


def test_noise_counts_in_the_box_of_a_bound_on_rounding():
    noisy = claim_of(plant={"noise": 0.1}, ultimate=(F(1),))
    verify(replace(noisy, rounding=(Rounding(box((-2, 3.101)), (F(0),)),)))
    with pytest.raises(Rejected, match="no bound on rounding errors holds"):
        verify(replace(noisy, rounding=(Rounding(box((-2, 3.099)), (F(0),)),)))


def test_a_cell_holds_both_its_ends_and_all_differences():
    tubes, cells = tubes_of(claim_of()), Cells(Integers.of([[2]]), Integers.of([[5]]))
    lower, upper = ends(tubes.from_cells(cells))
    assert lower.item(0, 0) <= 2 and upper.item(0, 0) >= 5
    lower, upper = ends(tubes.from_cube(cells, paired=True))
    assert lower.item(1, 0) <= -ONE and upper.item(1, 0) >= ONE


@pytest.mark.parametrize("sign", [1, -1])
def test_a_shift_holds_the_unrounded_centre(sign):
    lower, upper = ends(tubes_of(claim_of(centre=(F(1, 3),)))._shifted(points([0]), sign))
    assert lower.item(0, 0) <= sign * ONE / 3 <= upper.item(0, 0)


def test_fewer_symbols_hold_the_states_though_the_inverse_rounds_badly():
    tubes = tubes_of(claim_of(weighting=((F(ONE * 5, 7),),)), symbols=2)
    lower, upper = ends(tubes._reduced(Form(Integers.zeros(3, 1, 1), Integers.of([[ONE]]))))
    assert lower.item(0, 0) <= -ONE and upper.item(0, 0) >= ONE


PLANE = {"law": ("x/8 + 0*u", "v/8"), "start": ()}


@pytest.mark.parametrize(
    ("true", "false", "reason"),
    [
        ({"start": (box((1, 2)), box((2, 3)))}, {"safe": box((-2, 2.9))}, "leaves the safe box"),
        (PLANE, {"safe": box((-2, 2), (-2, 0.9))}, "leaves the safe box"),
        ({"start": (box((0, 0)), box((3, 3)))}, {"steps": 1}, "does not reach"),
        ({"start": (box((1.5, 1.5)), box((3, 3)))}, {"steps": 1}, "does not reach"),
        ({"start": (box((0, 0.9999)),), "steps": 0}, {"start": (box((0, 1.0001)),)}, "does not reach"),
        ({"law": ("x + u + 0.1",), "ultimate": (F(3, 10) + TINY,)}, {"ultimate": (F(29, 100),)}, "ultimate"),
        ({"centre": (F(1, 4),), "ultimate": (F(35, 100),)}, {"ultimate": (F(33, 100),)}, "ultimate"),
        (PLANE, {"ultimate": (F(1), F(1, 513))}, "ultimate"),
        ({"law": ("x + u + 0.49",), "start": (), "ultimate": (F(2),)}, {"law": ("x + u + 0.51",)}, "does not return"),
    ],
)
def test_a_condition_holds_for_each_cell_and_each_state(true, false, reason):
    verify(claim_of(**true), core=[0, -1, -1])
    with pytest.raises(Rejected, match=reason):
        verify(claim_of(**true | false), core=[0, -1, -1])


@pytest.mark.parametrize("place", [0, 19, 20, 39])
def test_each_cell_lies_in_a_batch(place):
    start = [box((1, 3))] * 40
    start[place] = box((4, 4.001))
    with pytest.raises(Rejected, match="does not reach"):
        verify(claim_of(start=tuple(start), safe=box((-2, 5))))


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({"period": F(0)}, "period must be positive"),
        ({"period": F(-1)}, "period must be positive"),
        ({"observations": Formulas((), (0, 0))}, "must have 1 results"),
        ({"observations": Formulas((), (-1,))}, "must have 1 results"),
        ({"parameters": ((F(1), F(0)),)}, "interval is empty"),
    ],
)
def test_a_malformed_plant_is_rejected(changes, reason):
    claim = claim_of()
    with pytest.raises(Rejected, match=reason):
        verify(replace(claim, plant=claim.plant._replace(**changes)))


def test_the_controller_must_be_known_and_fit_the_rounding():
    unknown = Network(HALF.layers, has_biases=False)
    with pytest.raises(Rejected, match="no biases"):
        claim_of(digest=unknown.digest).validate(unknown)
    with pytest.raises(Rejected, match="assumptions on rounding"):
        verify(claim_of(rounding=(Rounding(OPEN, (F(0),)),)))


def test_a_long_formula_makes_the_batches_small():
    """Each of its 2000 values has 2000 terms in each cell, and all are held at once."""
    claim, law = claim_of(), Formulas(tuple(Operation(RELU, (k + 1,)) for k in range(2000)), (2001,))
    assert tubes_of(replace(claim, plant=claim.plant._replace(law=law))).batch * 2000**2 <= 1 << 24


def test_a_tube_has_a_limit_on_memory():
    n, claim = 100, claim_of()
    plant = claim.plant._replace(law=Formulas((), (0,) * n), period=F(1))
    with pytest.raises(Rejected, match="past the limit on memory"):
        tubes_of(replace(claim, plant=plant), symbols=2 * n, substeps=256)
