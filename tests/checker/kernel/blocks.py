"""Random operators and networks of several blocks, and their unrolled matrices, worked out without the kernel."""

import math
from fractions import Fraction
from itertools import product

import numpy as np

from checker.kernel.exact.integers import Integers
from checker.kernel.exact.palettes import Palette
from checker.kernel.model.activations import IDENTITY, RELU
from checker.kernel.model.network import Layer, Network
from checker.kernel.model.operators import Block, Operator
from checker.kernel.model.patterns import Axis, Convolution, Dense, Diagonal, Sparse

RATIONAL = tuple(map(Fraction, (1, 1, 1, "-2/3", "5/4", 0)))


def convolution(random, longest=5, most=2):
    """Its windows may hang over either end, skip positions, or miss the input altogether."""

    def axis():
        sizes = (random.randint(1, top) for top in (longest, min(4, longest), 3, 3, 2))
        return Axis(*sizes, random.randint(-1, 3))

    groups = random.randint(1, most)
    channels, filters = (groups * random.randint(1, most) for _ in range(2))
    axes = tuple(axis() for _ in range(random.randint(1, most)))
    return Convolution(axes, channels, filters, groups, random.choice([1, 1, 2]), random.random() < 0.4)


def plain_pattern(random, height, width):
    if height == width and random.random() < 0.5:
        return Diagonal(height)
    kept = np.array([random.random() < 0.5 for _ in range(height * width)]).reshape(height, width)
    return random.choice([Dense(height, width), Sparse((height, width), *np.nonzero(kept))])


def any_pattern(random):
    return convolution(random) if random.random() < 0.6 else plain_pattern(random, *random.choices([1, 3, 4], k=2))


def unrolled(pattern, coefficients):
    matrix = np.zeros(pattern.shape, object)
    if not isinstance(pattern, Convolution):
        matrix[pattern.sites] = coefficients
        return matrix
    lengths, windows, kernel = ([axis[k] for axis in pattern.axes] for k in range(3))
    before, after = (windows, lengths) if pattern.transposed else (lengths, windows)
    tensor = matrix.reshape(pattern.samples, pattern.filters, *after, pattern.samples, pattern.channels, *before)
    kernels, width = coefficients.reshape(pattern.filters, -1, *kernel), pattern.channels // pattern.groups
    for window, tap in product(np.ndindex(*windows), np.ndindex(*kernel)):
        at = [w * a.stride + k * a.dilation - a.padding for w, k, a in zip(window, tap, pattern.axes, strict=True)]
        if all(0 <= position < length for position, length in zip(at, lengths, strict=True)):
            source, target = (window, at) if pattern.transposed else (at, window)
            for sample, filter_, k in np.ndindex(pattern.samples, pattern.filters, width):
                channel = filter_ * pattern.groups // pattern.filters * width + k
                tensor[sample, filter_, *target, sample, channel, *source] += kernels[filter_, k, *tap]
    return matrix


def drawn(random, choices, shape):
    return np.array(random.choices(choices, k=math.prod(shape)), object).reshape(shape)


def block(random, pattern, rows, columns, scales=RATIONAL):
    mantissas = Integers.of(drawn(random, [0, 1, -1, 3, -5, 2**24 - 1], pattern.layout))
    exponents = drawn(random, [0, 0, -1, -2, -30], pattern.layout).astype(np.int32) - 24 * (mantissas > 9)
    per_row = random.choices(scales, k=len(rows))
    shared = Palette.of(per_row[k] for k in pattern.leaders(0))
    return Block(np.array(rows), np.array(columns), pattern, mantissas, exponents, shared)


def operator(random, pattern, width, scales=RATIONAL):
    """The pattern on shuffled rows and columns, with a block beside it and one below it."""
    height, taken = pattern.shape
    rows, columns = random.sample(range(height + 1), height + 1), random.sample(range(width), width)
    places = (rows[:height], columns[taken:]), (rows[height:], columns)
    blocks = [block(random, plain_pattern(random, len(i), len(j)), i, j, scales) for i, j in places if j]
    return Operator((height + 1, width), (block(random, pattern, rows[:height], columns[:taken], scales), *blocks))


powers_of_two = np.frompyfunc(lambda exponent: Fraction(2) ** exponent, 1, 1)


def matrix_of(weight):
    """Its entries are Fractions and Surds."""
    matrix = np.full(weight.shape, Fraction(0))
    for rows, columns, pattern, mantissas, exponents, scales in weight.blocks:
        coefficients = mantissas.data.astype(object) * powers_of_two(exponents)
        matrix[np.ix_(rows, columns)] = unrolled(pattern, coefficients) * np.array(list(scales))[:, None]
    return matrix


def network(random, scales=RATIONAL):
    """Two layers with a convolution each, and one with two outputs."""
    layers, width = [], 7
    for _ in range(2):
        patterns = iter(lambda: convolution(random, 3), None)
        pattern = next(p for p in patterns if 2 <= p.shape[0] <= 6 and width - 4 <= p.shape[1] <= width)
        weight = operator(random, pattern, width, scales)
        width = weight.shape[0]
        bias = Palette.of(scale * Fraction(random.randint(-2, 2), 3) for scale in random.choices(scales, k=width))
        layers.append(Layer(weight, bias, Palette.of(random.choices([RELU, RELU, IDENTITY], k=width))))
    last = Operator((2, width), (block(random, Dense(2, width), range(2), range(width), scales[:2]),))
    return Network((*layers, Layer(last, Palette.constant(Fraction(0), 2), Palette.constant(IDENTITY, 2))))
