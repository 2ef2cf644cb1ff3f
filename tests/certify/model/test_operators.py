"""Floating-point operators do what their unrolled matrices do."""

from random import Random

import numpy as np

from certify.model.operators import FloatBlock, FloatOperator
from checker.elaborate.floats import coefficients_image
from tests.checker.kernel import blocks


def test_blocks_are_put_in_their_places_and_keep_their_precision():
    random, numbers = Random(0), np.random.default_rng(0)
    for _ in range(40):
        pattern = blocks.any_pattern(random)
        exact = blocks.operator(random, pattern, pattern.shape[1] + random.randint(0, 2))
        image = FloatOperator(exact.shape, [FloatBlock(*b[:3], coefficients_image(b)) for b in exact.blocks])
        matrix = blocks.matrix_of(exact).astype(float)
        for found, expected in (image, matrix), (abs(image.T), abs(matrix.T)), (image.astype(np.float32), matrix):
            columns = numbers.normal(size=(expected.shape[1], *random.choice([(), (0,), (2,)])))
            assert np.allclose(found @ columns, expected @ columns, atol=1e-5)
        assert (image.astype(np.float32) @ np.ones(exact.shape[1], np.float32)).dtype == np.float32
