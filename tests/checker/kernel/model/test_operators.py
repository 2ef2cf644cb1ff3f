"""An operator does what its unrolled matrix does, whatever its patterns."""

from fractions import Fraction
from random import Random

import numpy as np
import pytest

from checker.errors import InputError, Rejected
from checker.kernel.exact.integers import Integers
from checker.kernel.exact.palettes import Palette
from checker.kernel.model import patterns
from checker.kernel.model.operators import IntegerOperator, Operator, Part
from checker.kernel.model.patterns import Axis, Convolution, Dense, Diagonal, Sparse
from tests.checker.kernel import blocks
from tests.checker.kernel.exact.test_integers import drawn, same, stored

SLIDING = Convolution((Axis(3, 2, 2),), 1, 1)


def whole(pattern, coefficients):
    return IntegerOperator(pattern.shape, [Part(*map(np.arange, pattern.shape), pattern, stored(coefficients))])


@pytest.mark.parametrize(("first", "second"), [(3, 3), (31, 31), (62, 1), (70, 5), (5, 130)])
@pytest.mark.parametrize("slab", [patterns.SLAB, 16])
def test_a_pattern_multiplies_as_its_unrolled_matrix(monkeypatch, first, second, slab):
    monkeypatch.setattr(patterns, "SLAB", slab)
    monkeypatch.setattr("checker.kernel.model.operators.WIDE", slab)
    random = Random(first + slab)
    for _ in range(40):
        pattern = blocks.any_pattern(random)
        coefficients, (height, width) = drawn(random, first, *pattern.layout, density=0.8), pattern.shape
        matrix, weight = blocks.unrolled(pattern, coefficients), whole(pattern, coefficients)
        count, rows = random.choice([0, 1, 3]), np.array(random.choices(range(height), k=4))
        vectors, covectors = (drawn(random, second, count, n, density=0.7) for n in (width, height))
        same(weight.forward(stored(vectors)), vectors @ matrix.T)
        same(weight.absolute.backward(stored(covectors)), covectors @ abs(matrix))
        same(weight.backward(stored(covectors)), covectors @ matrix)
        same(weight.take(rows), matrix[rows])
        support = blocks.unrolled(pattern, np.ones(pattern.layout, int))
        assert max(*support.sum(0), *support.sum(1)) <= pattern.terms
        small = blocks.drawn(random, range(9), pattern.layout)
        for axis in 0, 1:
            assert (
                pattern.sums(small.astype(int), axis).tolist() == blocks.unrolled(pattern, small).sum(1 - axis).tolist()
            )
        assert support.sum() <= pattern.size


@pytest.mark.parametrize(
    "pattern",
    [
        Convolution((Axis(7, 4, 3, 2, 1, 1), Axis(6, 3, 2, 1, 3, 0)), 8, 6, 2, 2),
        Convolution((Axis(9, 5, 3, 2, 1, 1), Axis(5, 5, 3, 1, 1, 1)), 4, 6, 2, 1, True),
        Sparse((70, 60), *np.nonzero(np.random.default_rng(0).random((70, 60)) < 0.5)),
        Diagonal(600),
    ],
    ids=["convolution", "transposed", "sparse", "diagonal"],
)
def test_a_large_batch_is_exact_in_floating_point_limbs(monkeypatch, pattern):
    random, kinds, real = Random(0), set(), type(pattern).forward
    monkeypatch.setattr(type(pattern), "forward", lambda self, c, x: kinds.add(c.dtype.kind) or real(self, c, x))
    coefficients, repeated = drawn(random, 40, *pattern.layout), np.arange((1 << 20) // pattern.size + 1) % 2
    matrix, weight = blocks.unrolled(pattern, coefficients), whole(pattern, coefficients)
    for apply, plain in (weight.forward, matrix.T), (weight.backward, matrix):
        vectors = drawn(random, 70, 2, len(plain))
        same(apply(stored(vectors)[repeated])[-2:], (vectors @ plain)[repeated[-2:]])
    assert "f" in kinds


@pytest.mark.parametrize("seed", range(40))
def test_an_operator_agrees_with_its_fractions(seed):
    random = Random(seed)
    pattern = blocks.any_pattern(random)
    weight = blocks.operator(random, pattern, pattern.shape[1] + random.choice([0, 2]))
    exact, first = blocks.matrix_of(weight), weight.blocks[0]
    shifts = [blocks.drawn(random, [0, 3, -2, 70, -70], [n]).astype(int) for n in weight.shape]
    for axis, at in enumerate(first[:2]):
        shifts[axis][at] = shifts[axis][at][pattern.leaders(axis)]
    if seed % 3 == 0:
        weight = Operator.from_rows(weight.shape[1], [dict(enumerate(row)) for row in exact])
    weight, exact = weight.rescaled(*shifts), exact * blocks.powers_of_two(shifts[0][:, None] + shifts[1])

    covector, vector = ([Fraction(random.randint(-9, 9), random.randint(1, 9)) for _ in range(n)] for n in exact.shape)
    assert weight.apply(vector) == list(exact @ vector)
    assert weight.apply(vector, absolute=True) == list(abs(exact) @ vector)
    assert weight.apply_transposed(covector) == list(covector @ exact)
    for i in random.choices(range(len(exact)), k=3):
        assert [weight.row(i).get(j, 0) for j in range(exact.shape[1])] == list(exact[i])
    columns = np.array(vector) > 0
    assert (weight.nonzeros(columns) >= (exact[:, columns] != 0).sum(1)).all()
    for bits in 16, 62, 200:
        rounded, inexact = weight.rounded(bits)
        same(rounded.take(np.arange(len(exact))), exact * 2**bits // 1)
        assert inexact.tolist() == (exact * 2**bits % 1 != 0).any(1).tolist()
    with pytest.raises(ValueError, match="do not match"):
        weight.apply([*vector, Fraction(1)])


def test_stored_floats_are_read_exactly():
    floats = np.array([[0.0, -0.0, 0.1, -3.0, 5e-324, 2.0**-1022, np.finfo(float).max]])
    assert blocks.matrix_of(Operator.dense(floats)).tolist() == [list(map(Fraction, floats[0].tolist()))]
    for bad in np.nan, np.inf:
        with pytest.raises(InputError, match="NaN or infinite"):
            Operator.dense(np.array([[bad]]))


def test_a_scale_common_to_all_rows_is_not_dropped():
    weight = Operator.whole(Dense(1, 1), Integers.of([[3]]), np.zeros((1, 1), int), Palette.of([Fraction(2)]))
    assert weight.rounded(4)[0].take(np.arange(1)).tolist() == [[96]]


@pytest.mark.parametrize(
    ("rows", "columns", "reason"),
    [
        ([0, 2], [0, 0], "outside its shape"),
        ([0, 0], [0, 2], "outside its shape"),
        ([0, 0], [-1, 0], "outside its shape"),
        ([0, 0], [1, 1], "repeated or out of order"),
        ([1, 0], [0, 0], "repeated or out of order"),
        ([0], [0, 1], "differ in size"),
    ],
)
def test_a_malformed_sparse_matrix_cannot_be_built(rows, columns, reason):
    with pytest.raises(ValueError, match=reason):
        Operator.whole(Sparse((2, 2), np.array(rows), np.array(columns)), Integers.of([1, 1]), np.zeros(2, int))


@pytest.mark.parametrize(
    ("pattern", "mantissas", "exponents"),
    [(Dense(2, 3), (1, 3), (2, 3)), (Dense(1, 3), (2, 3), (2, 3)), (SLIDING, (1, 1, 3), (1, 1, 3))],
)
def test_a_block_needs_exactly_the_coefficients_of_its_pattern(pattern, mantissas, exponents):
    with pytest.raises(ValueError, match="differ in size"):
        Operator.whole(pattern, Integers.zeros(*mantissas), np.zeros(exponents, int))


@pytest.mark.parametrize(
    ("rows", "columns", "reason"),
    [([1, 2], [1, 2], "overlap"), ([2, 2], [0, 1], "repeats a row"), ([0, 1], [2, 4], "outside its matrix")],
)
def test_no_two_entries_share_a_place(rows, columns, reason):
    def built(*places):
        return Operator((4, 4), tuple(blocks.block(Random(0), Dense(2, 2), *at) for at in (([0, 1], [0, 1]), places)))

    assert built([1, 2], [2, 3]).size == 8
    with pytest.raises(ValueError, match=reason):
        built(rows, columns)


def test_the_rows_of_a_channel_share_their_scale():
    numbers = Integers.zeros(1, 1, 2), np.zeros((1, 1, 2), int)
    with pytest.raises(Rejected, match="scaled alike"):
        Operator.whole(SLIDING, *numbers, Palette.of([Fraction(1), Fraction(2)]))
