"""A stencil is accepted only if it gives exactly the layer's matrix."""

from random import Random

import numpy as np
import pytest

from checker.errors import Rejected
from checker.kernel.exact.integers import Integers
from checker.kernel.model.operators import IntegerOperator, Part
from checker.kernel.model.patterns import Axis, Convolution
from checker.kernel.model.stencils import Layout, stencil_of
from tests.checker.kernel.forge import integer_operator


def layout(shape, cell, **more):
    return Layout.decode({"images": [{"shape": shape, "cell": cell}], **more}, len(cell), int(np.prod(shape)))


def convolution(pattern, seed=0):
    taps = Integers.of(np.random.default_rng(seed).integers(1, 9, pattern.layout))
    return IntegerOperator(pattern.shape, [Part(*map(np.arange, pattern.shape), pattern, taps)])


def matrix_of(weight):
    return weight.take(np.arange(weight.shape[0])).data


def restricted(stencil, after, before):
    steps = before.cell - after.cell[:, None]
    pairs = zip(stencil.offsets, stencil.taps.data, strict=True)
    return sum(tap[np.ix_(after.channel, before.channel)] * (steps == offset).all(2) for offset, tap in pairs)


@pytest.mark.parametrize("seed", range(24))
def test_the_stencil_of_any_convolution_gives_its_matrix(seed):
    random = Random(seed)
    groups, samples, transposed = random.choice([1, 2]), random.choice([1, 1, 2]), seed % 3 == 0
    axes = tuple(
        Axis(*(random.randint(*ends) for ends in ((3, 7), (2, 4), (2, 3), (1, 3), (1, 2), (0, 1))))
        for _ in range(1 + seed % 2)
    )
    pattern = Convolution(axes, groups * random.randint(1, 2), groups * 2, groups, samples, transposed)
    sides = [([x.length for x in axes], [x.stride for x in axes]), ([x.windows for x in axes], [1] * len(axes))]
    (lengths, cell), (windows, window) = sides[::-1] if transposed else sides
    before = layout([samples * pattern.channels, *lengths], cell)
    after = layout([samples * pattern.filters, *windows], window)
    matrix = matrix_of(convolution(pattern, seed))
    for weight in convolution(pattern, seed), integer_operator(matrix):
        assert (restricted(stencil_of(weight, after, before)[0], after, before) == matrix).all()


SAME = Convolution((Axis(6, 6, 3, padding=1),), 2, 2)
LINE = layout([2, 6], [1])


@pytest.mark.parametrize(("place", "value"), [((-1, -1), 99), ((-1, -1), 0), ((-1, -6), 1), ((0, 0), 0)])
def test_one_weight_out_of_place_is_found(place, value):
    matrix = matrix_of(convolution(SAME))
    matrix[place] = value
    if place == (-1, -6):  # alone on its diagonal, it is a tap; with a neighbour that lacks it, it is not
        stencil_of(integer_operator(matrix), LINE, LINE)
        matrix[-1, -5] = 1
    with pytest.raises(Rejected, match="do not commute"):
        stencil_of(integer_operator(matrix), LINE, LINE)


@pytest.mark.parametrize(
    ("pattern", "after", "before"),
    [
        (Convolution((Axis(12, 6, 3, 2, padding=1),), 1, 2), LINE, layout([1, 12], [1])),
        (Convolution((Axis(12, 6, 3, 2, padding=1),), 1, 2), LINE, layout([1, 12], [3])),
        (Convolution(SAME.axes, 2, 2, groups=2), layout([1, 12], [1]), layout([1, 12], [1])),
        (SAME, LINE, layout([2, 6], [1], order=[*range(10), 11, 10])),
        (SAME, layout([3, 4], [1]), LINE),
    ],
)
def test_a_layout_with_another_stride_or_other_channels_is_rejected(pattern, after, before):
    with pytest.raises(Rejected, match="do not commute"):
        stencil_of(convolution(pattern), after, before)


def test_a_channel_is_padded_if_a_unit_reads_beyond_it():
    matrix = np.c_[np.eye(6, dtype=int), np.eye(6, k=1, dtype=int)]
    assert stencil_of(integer_operator(matrix), layout([1, 6], [1]), LINE)[1].tolist() == [False, True]
    assert not stencil_of(integer_operator(matrix[:5]), layout([1, 5], [1]), LINE)[1].any()


def test_taps_that_all_miss_the_input_make_no_stencil():
    pattern, point = Convolution((Axis(1, 1, 3, padding=1),), 1, 1), layout([1, 1], [1])
    weight = IntegerOperator((1, 1), [Part(np.arange(1), np.arange(1), pattern, Integers.of([[[1, 0, 1]]]))])
    with pytest.raises(Rejected, match="no weights"):
        stencil_of(weight, point, point)


def test_a_layout_may_hold_its_units_in_any_order():
    order = np.random.default_rng(0).permutation(12)
    matrix, before = matrix_of(convolution(SAME))[:, np.argsort(order)], layout([2, 6], [1], order=order.tolist())
    assert (restricted(stencil_of(integer_operator(matrix), LINE, before)[0], LINE, before) == matrix).all()
