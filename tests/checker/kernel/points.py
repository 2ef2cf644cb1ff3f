"""Problems on which rounding does its worst, and what really happens at points of their regions."""

import math
from fractions import Fraction
from functools import cache
from random import Random
from typing import NamedTuple

import mpmath
import numpy as np

from checker.kernel.exact.integers import Integers
from checker.kernel.model.activations import IDENTITY, RELU, Smooth
from checker.kernel.model.network import Network
from checker.kernel.model.norms import Norm
from checker.kernel.problem import DEFAULTS, Problem
from checker.kernel.rules import branching
from checker.kernel.rules.crown import Lines, refine, root
from tests.checker.kernel.forge import layer_with, unscaled
from tests.networks import network_of, question_for

SMOOTH = Smooth("tanh"), Smooth("sigmoid")


def smooth_at(activation, z):
    """(value, slope), to 150 bits, from another library than the kernel's."""
    with mpmath.workprec(200):
        z = mpmath.mpf(z.numerator) / z.denominator
        tanh = mpmath.tanh(z if activation.name == "tanh" else z / 2)
        pair = (tanh, 1 - tanh**2) if activation.name == "tanh" else ((1 + tanh) / 2, (1 - tanh**2) / 4)
        return tuple(Fraction(int(mpmath.nint(number * 2**150)), 2**150) for number in pair)


def value_and_slope(activation, z):
    if activation in SMOOTH:
        return smooth_at(activation, z)
    if activation == Smooth("square"):
        return z * z, 2 * z
    return (z, 1) if activation == IDENTITY or z > 0 else (0, 0)


def generate(random):
    """Narrow layers leave the enclosures no slack, and a number just below the grid loses the most by rounding."""
    widths = [random.choice([1, 1, 2, 3, 7]), *random.choices([1, 1, 2, 3], k=random.randint(1, 4))]
    kinds = random.choice([[RELU], [RELU, IDENTITY], [RELU, IDENTITY], [IDENTITY], [RELU, IDENTITY, *SMOOTH]])
    signs, size = random.choice([[1], [1, -1], [1, -1]]), random.choice([1, 1, 4])

    def numbers(count, style):
        grid = 2**16 if style & 1 else 2
        return [
            random.choice(signs) * random.randint(0, size * grid) / grid - (style & 2) * 2**-41 for _ in range(count)
        ]

    layers = []
    for before, width in zip(widths, widths[1:], strict=False):
        style = random.randrange(4)
        pair = [numbers(before, style) for _ in range(width)], numbers(width, random.choice([0, style, 2]))
        layer = network_of(pair).layers[0]
        layers.append(layer_with(layer, tuple(random.choices(kinds, k=width))))
    network = Network(tuple(layers), has_biases=random.random() > 0.05)

    intervals = [(-1, 1), (-1, 1), (-9, 7), (-0.3, 0.7), (0, 2), (5.1, 5.101), (-1e-4, 1e-4), (0.1, 0.1)]
    box = random.choices(intervals + [(0, None)] * (random.random() < 0.2), k=widths[0])
    more = {}
    if random.random() < 0.2:
        more["varying"] = tuple(range(1, widths[0]))
    if random.random() < 0.3:
        more["weighting"] = tuple({i: Fraction(random.randint(1, 9), 7)} for i in range(widths[0]))
    if random.random() < 0.3:
        more["outputs"] = tuple({k: Fraction(random.randint(-9, 9), 3) for k in range(widths[-1])} for _ in range(2))
    question = question_for(network, box if network.has_biases else None, *random.choices(tuple(Norm), k=2), **more)
    arithmetic = unscaled(network, random.choice([16] * 6 + [31, 64]), random.choice(["linear"] * 4 + ["interval"]))
    return Problem(network, question, arithmetic)


def relaxed(activation, lower, upper, bits):
    return activation.relax(Integers.of(lower), Integers.of(upper), bits, DEFAULTS[1].pieces, on_grid=True)


def fractions(matrix):
    columns = np.eye(matrix.shape[1], dtype=int).tolist()
    return np.array([matrix.apply(list(map(Fraction, c))) for c in columns], object).reshape(matrix.shape[::-1]).T


class Point(NamedTuple):
    """Per unit: z, a, the slope, and the gradients of z and of a with respect to the direction."""

    z: np.ndarray
    a: np.ndarray
    slope: np.ndarray
    w: np.ndarray
    e: np.ndarray


def evaluate(problem, weights, x):
    parts = [Point(x, x, np.ones(len(x), object), weights[-1], weights[-1])]
    for stage, weight in zip(problem.stages, weights, strict=False):
        kinds = {k: kind for kind, units in stage.groups.items() for k in units.tolist()}
        z, w = weight @ parts[-1].a + stage.bias, weight @ parts[-1].e
        pairs = [value_and_slope(kinds[k], value) for k, value in enumerate(z)]
        a, slope = np.array(pairs, object).T
        parts.append(Point(z, a, slope, w, w * slope[:, None]))
    return Point(*map(np.concatenate, zip(*parts, strict=True)))


def sample(random, problem, weights):
    """Mostly next to a corner of the box, and never on a kink that the point could leave."""
    x = []
    for low, high in problem.box:
        low, high = Fraction(-3) if low is None else low, Fraction(3) if high is None else high
        nudge = Fraction(random.randint(1, 999), 2**60)
        x.append(low + (high - low) * random.choice([nudge, 1 - nudge, nudge, 1 - nudge, Fraction(random.random())]))
    return evaluate(problem, weights, np.array(x, object))


def descend(random, problem, region, point):
    """A child of the region that must hold the point."""
    unstable = region.slope_lower.data[0] < region.slope_upper.data[0]
    units = [
        j
        for j in range(problem.size)
        if (problem.bounded[j] if j < problem.inputs.stop else problem.relu[j] and unstable[j])
    ]
    if not units or random.random() < 0.2:
        everything = list(range(problem.size))
        bounds = [
            [j, side, [random.randint(-500, 4600) for _ in everything]] for j in everything for side in ("low", "high")
        ]
        return refine(problem, region, Lines.decode({"units": everything, "bounds": bounds}, problem))
    unit = random.choice(units)
    both = branching.split(problem, region, np.array([unit]))
    cut = Fraction(both.upper.item(0, unit), problem.one) if unit < problem.inputs.stop else 0
    return both.take([int(point.z[unit] > cut)])


@cache
def scene(seed):
    """A problem, and some (region, point in it), at the root and below."""
    random = Random(seed)
    problem = generate(random)
    weights = [*(fractions(stage.weight) for stage in problem.stages), fractions(problem.directions)]
    top, pairs = root(problem).region, []
    for depth in 0, 0, 0, 0, 1, 3:
        region, point = top, sample(random, problem, weights)
        for _ in range(depth):
            region = descend(random, problem, region, point)
        pairs.append((region, point))
    return problem, pairs


def settled(problem, region, point):
    """The slopes, where a ReLU that rests on its kink takes the phase that the region gave it."""
    on = problem.relu & (point.z == 0) & (region.slope_lower.data[0] > 0)
    return np.where(on, 1, point.slope)


def direction(random, problem, fixed):
    """Next to the boundary of the unit ball."""
    t = np.array([Fraction(fixed.get(i, random.choice([-1, 1]))) for i in range(problem.dimension)], object)
    if problem.question.norm == "inf" or not len(t):
        return t
    return t / (len(t) if problem.question.norm == "1" else Fraction(math.isqrt(len(t) * 4**40 - 1) + 1, 2**40))
