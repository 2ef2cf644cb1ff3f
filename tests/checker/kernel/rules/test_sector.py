"""The sector inequality that the kernel reads off an ellipsoid leaf, and the value leaf's anchors."""

import re
from fractions import Fraction
from random import Random
from unittest import mock

import numpy as np
import pytest

from certify.bounds.ellipsoid.chain import Chain
from certify.bounds.ellipsoid.plans import Move, Plan, by_units
from certify.bounds.ellipsoid.propagation import EllipsoidPropagation
from certify.bounds.values.anchors import Anchors, FloatSector
from certify.bounds.values.multipliers import as_sector
from certify.model.network import FloatNetwork
from certify.model.scaling import problem_for
from checker.elaborate.advisor import advise
from checker.elaborate.floats import dense_image, image
from checker.elaborate.packing import pack
from checker.errors import Rejected
from checker.kernel import Domain, Norm, Smooth, Values
from checker.kernel.problem import Problem
from checker.kernel.rules.crown import root
from tests.checker.kernel import points
from tests.checker.kernel.forge import ABSOLUTE, RAMP, unscaled
from tests.convolutional import convolutional_scene
from tests.networks import question_for, random_network


def layers_for(problem, plan=lambda chain: by_units(chain, 1000), bits=64):
    with mock.patch("certify.bounds.ellipsoid.chain._weight_bits", lambda _: bits):
        chain = Chain(problem, root(problem))
    return None if chain.broken else as_sector(EllipsoidPropagation(chain, plan(chain)).leaf)


def shared(network, box=None, norm="2", arithmetic=None, **more):
    question, arithmetic = question_for(network, box, norm, "inf"), arithmetic or unscaled(network, 40)
    layers = layers_for(Problem(network, question, arithmetic), **more)
    return Values(network, question, {"arithmetic": arithmetic, "layers": layers}, advise)


def least_eigenvalue(values):
    """Of Σ λ ξ² - Σ 2 λ e (w - e), scaled to a unit diagonal, from the unrolled weights."""
    problem, sector = values.problem, values.sector
    free, on = sector.region.unstable[0], sector.region.slope_lower[0] > 0
    variables = np.flatnonzero(free | (np.arange(problem.size) < problem.inputs.stop))
    own, weights = np.eye(problem.size)[:, variables], image(sector.multipliers, 2 * problem.bits)
    e = own[problem.inputs]
    matrix = e.T * weights[problem.inputs] @ e
    for stage in problem.stages:
        w = dense_image(stage.weight) @ e
        e = own[stage.units] + w * on[stage.units, None]
        half = e.T * weights[stage.units] @ (w - e)
        matrix -= half + half.T
    roots = np.sqrt(matrix.diagonal())
    return np.linalg.eigvalsh(matrix / roots / roots[:, None])[0]


def by_frequencies(move):
    def plan(chain):
        plain = by_units(chain, 1000, blocks=False)
        grids = [link.grid if k == 1 or (k and move is Move.SPECTRAL) else None for k, link in enumerate(chain.links)]
        moves = [move if grid else old for grid, old in zip(grids, plain.moves, strict=True)]
        if move is Move.PERIODIC and grids[1]:
            if (second := chain.links[2].grid) and second.pitch == grids[1].pitch:
                least = np.maximum(second.exact.least_torus, grids[1].exact.least_torus)
                tori = [(), *[tuple(least.tolist())] * 2, *[()] * (len(moves) - 3)]
                return Plan((moves[0], move, move, *[Move.BLOCK] * (len(moves) - 3)), tuple(tori))
            moves[2:] = [Move.BLOCK] * (len(moves) - 2)
        return Plan(tuple(moves), tuple(tuple(grid.exact.least_torus.tolist()) if grid else () for grid in grids))

    return plan


PLANS = {
    "dense": lambda chain: by_units(chain, 1000),
    "diagonal": lambda chain: by_units(chain, 1000, blocks=False),
    "sparse": lambda chain: by_units(chain, -1),
    "periodic": by_frequencies(Move.PERIODIC),
    "spectral": by_frequencies(Move.SPECTRAL),
}


@pytest.mark.parametrize("kind", PLANS)
def test_each_kind_of_step_gives_a_semidefinite_matrix(kind):
    used = set()
    for seed in range(6):
        network = convolutional_scene(seed).network
        box, norm = [None, (0, 0.25)][seed % 2], ["2", "inf", "1"][seed % 3]
        arithmetic = problem_for(network, question_for(network, box, norm), 40).arithmetic
        question = question_for(network, box, norm, "inf")
        layers = layers_for(Problem(network, question, arithmetic), PLANS[kind])
        used |= {step["kind"] for step in layers["steps"][1:]}
        assert least_eigenvalue(Values(network, question, {"arithmetic": arithmetic, "layers": layers}, advise)) > -1e-9
    assert kind in used


@pytest.mark.parametrize("kind", ["dense", "sparse"])
def test_the_multipliers_waste_nothing_on_a_single_unit(kind):
    values = shared(RAMP, plan=PLANS[kind])
    assert np.allclose(image(values.sector.multipliers, 80)[:2], 1, atol=1e-2)
    assert 1 <= values.constants([{0: 1}])[0] < 1.01


@pytest.mark.parametrize("norm", ["2", "inf", "1"])
@pytest.mark.parametrize("activation", [points.RELU, Smooth("tanh")])
def test_constants_and_ranges_hold_at_sampled_points(norm, activation):
    network, random = random_network([3, 5, 4, 3], 1, activation), np.random.default_rng(0)
    values, floats, centre = shared(network, (-1, 1), norm), FloatNetwork(network), np.array([0.5, -0.875, 0])
    steps = random.normal(size=(500, 3)) ** 3
    steps /= 4 * np.linalg.norm(steps, float(norm), 1, keepdims=True)
    passed, start = floats.forward(np.clip(centre + steps, -1, 1)), floats.forward(centre[None])
    steepest = 4 * abs((passed.outputs - start.outputs) @ [1, 0, -1]).max()
    assert steepest <= values.constants([{0: 1, 2: -1}])[0] < 30 * steepest
    domain = Domain.around(list(map(Fraction, centre)), Fraction(1, 4), Norm(norm), values.problem.question.domain.box)
    region, z = values.sector.ranges(values.problem.on(domain, "interval")), np.concatenate(passed.z, 1)
    assert (image(region.lower, 40)[:, 3:-3] <= z).all()
    assert (z <= image(region.upper, 40)[:, 3:-3]).all()


def anchored(seed):
    """Narrow networks, few bits and the best anchors: the bound has no slack in which an error could hide."""
    random = Random(seed)
    while (problem := points.generate(random)).network.smooth or not problem.network.has_biases:
        continue
    network, norm = problem.network, problem.question.norm
    values = shared(network, norm=norm, arithmetic=unscaled(network, 16), bits=random.choice([16, 24, 64]))
    centre = [Fraction(random.randint(-99, 99), random.choice([64, 7, 99])) for _ in range(network.inputs)]
    domain = Domain.around(centre, Fraction(1, random.choice([1, 3, 100])), norm)
    return values, domain, np.array(centre, float), float(domain.box[0][1] - centre[0])


@pytest.mark.parametrize("seeds", [range(40), range(40, 80)])
def test_no_point_exceeds_an_anchored_leaf(seeds):
    tight = 0
    for seed in seeds:
        values, domain, centre, radius = anchored(seed)
        if values.sector is None:
            continue
        problem, sign = values.problem, 1 - 2 * (seed % 2)
        sector = FloatSector.of(problem, values.sector, FloatNetwork.of(problem).astype(np.float32))
        rows = sign * np.eye(1, problem.network.outputs)
        anchors = Anchors(sector, centre, (-np.inf, np.inf), rows, radius)
        for _ in range(30):
            anchors.step()
        proof = {"ranges": "interval", "nodes": [anchors.leaf(slice(None), 16, 1e-5)]}
        upper = values.verify(domain, [{0: sign}], proof).upper
        step = anchors.lifts[0, problem.inputs].astype(float)
        step *= radius / (np.linalg.norm(step, float(problem.question.norm)) + 1e-30) * (1 - 1e-9)
        reached = max(sign * problem.network.at(list(map(Fraction, centre + k * step)))[0][0] for k in (0, 1))
        assert reached <= upper
        tight += upper - reached < 0.01
    assert tight > 12


def refused(reason):
    return pytest.raises(Rejected, match=re.escape(reason))


def leaf(problem, weight=1, **more):
    nodes = [{"rule": "value", "anchor": [0, pack([0] * problem.size)], "weights": [weight], **more}]
    return {"ranges": "interval", "nodes": nodes}


def test_a_negative_weight_is_rejected():
    values = shared(ABSOLUTE)
    with refused("the weights must hold integers from 0"):
        values.verify(question_for(ABSOLUTE, (-1, 1)).domain, [{0: 1}], leaf(values.problem, -1))


def test_a_smooth_unit_takes_no_anchor():
    values = shared(network := random_network([1, 2, 1], 0, Smooth("tanh")))
    with refused("without smooth units"):
        values.verify(question_for(network, (-1, 1)).domain, [{0: 1}], leaf(values.problem))


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (lambda steps: steps[:-1], "the steps end before the last layer"),
        (lambda steps: [*steps, steps[-1]], "a step goes beyond the last layer"),
        (lambda steps: [steps[0] | {"kind": "dense", "numbers": []}, *steps[1:]], "the inputs' form must be diagonal"),
        (lambda steps: [*steps[:2], steps[2] | {"numbers": [steps[2]["numbers"][0], 1]}, *steps[3:]], "too small"),
    ],
)
def test_forged_sectors_shared_or_a_leafs_own(change, reason):
    question, arithmetic = question_for(ABSOLUTE, (-1, 1), "2", "inf"), unscaled(ABSOLUTE, 40)
    honest = layers_for(problem := Problem(ABSOLUTE, question, arithmetic))
    forged = honest | {"steps": change(honest["steps"])}
    with refused(reason):
        Values(ABSOLUTE, question, {"arithmetic": arithmetic, "layers": forged}, advise)
    plain = Values(ABSOLUTE, question, {"arithmetic": arithmetic, "layers": None})
    assert plain.verify(question.domain, [{0: 1}], leaf(problem, sector=honest), advise).upper >= 1
    with refused(reason):
        plain.verify(question.domain, [{0: 1}], leaf(problem, sector=forged), advise)
