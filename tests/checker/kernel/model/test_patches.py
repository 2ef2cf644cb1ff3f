"""A product with cropped layers is the product with the whole ones."""

from random import Random

import numpy as np

from checker.kernel.exact.integers import Integers
from checker.kernel.model.patches import TILE, Patch, tiles
from checker.kernel.model.patterns import Axis, Convolution
from tests.checker.kernel import blocks


def rounded(random, pattern):
    return blocks.operator(random, pattern, pattern.shape[1] + random.randint(0, 2)).rounded(40)[0]


def test_a_patch_has_the_image_of_its_whole_vectors():
    for seed in range(400):
        random = Random(seed)
        weight = rounded(random, blocks.convolution(random, 7) if seed % 4 else blocks.any_pattern(random))
        matrix = weight.take(np.arange(weight.shape[0])).data.astype(object)
        for through, whole in (Patch.forward, matrix.T), (Patch.backward, matrix):
            units = np.array(random.sample(range(len(whole)), min(len(whole), random.choice([0, 1, 1, 2, 5]))), np.intp)
            values = blocks.drawn(random, [1, -2, 3 << 50], (2, len(units)))
            image = through(Patch(units, Integers.of(values)), weight)
            assert len(set(image.units.tolist())) == len(image.units)
            assert image.at(np.arange(whole.shape[1]), whole.shape[1]).tolist() == (values @ whole[units]).tolist(), (
                seed
            )


def test_tiles_take_each_unit_once_and_stay_in_a_small_part_of_the_image():
    pattern = Convolution((Axis(32, 32, 3, padding=1),) * 2, 2, 2)
    weight = blocks.Operator(pattern.shape, (blocks.block(Random(0), pattern, range(2048), range(2048)),)).rounded(20)[
        0
    ]
    groups = tiles(weight, np.arange(2048), 2048)
    assert sorted(np.concatenate(groups).tolist()) == list(range(2048))
    assert max(len(Patch(g, Integers.zeros(1, len(g))).backward(weight).units) for g in groups) <= 2 * TILE
