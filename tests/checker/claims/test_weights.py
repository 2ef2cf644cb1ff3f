"""What the floating-point error needs to know of a product's weights, against their unrolled matrix."""

from random import Random

import numpy as np

from checker.claims.floating_point.weights import NONE, Weights
from tests.checker.kernel import blocks


def test_terms_sizes_and_maxima_are_those_of_the_unrolled_matrix():
    random, numbers, padded = Random(0), np.random.default_rng(0), 0
    for _ in range(150):
        pattern = blocks.any_pattern(random)
        floats = 3.0 ** numbers.integers(-4, 5, pattern.layout) * (numbers.random(pattern.layout) < random.random())
        matrix, weights = blocks.unrolled(pattern, floats).astype(float), Weights(pattern, floats)
        values = numbers.integers(-3, 3, pattern.shape[1])
        assert (weights.terms == (matrix != 0).sum(1)).all()
        assert (weights.growth == np.frexp(matrix.max(1))[1].clip(0)).all()
        assert (weights.maxima(values) == np.where(matrix != 0, values, NONE).max(1)).all()

        met = blocks.unrolled(pattern, 1 + np.arange(floats.size).reshape(floats.shape)).astype(int)
        unmet = np.delete(floats, met[met > 0] - 1)
        assert weights.padded == (max(0, np.frexp(unmet.max())[1]) if unmet.any() else None)
        padded += unmet.any()
    assert padded > 10
