"""The kernel's arrays and matrices agree with Python's integers and fractions, on every path."""

import math
import operator
from fractions import Fraction
from random import Random

import numpy as np
import pytest
from checker.kernel.exact.matrix import Matrix
from checker.readers.models.floats import dense_matrix

from checker.kernel.exact.integers import Integers, Sparse

WIDTHS = [0, 1, 20, 31, 32, 61, 62, 63, 64, 100]


def drawn(random, bits, *shape, density=1):
    """Python integers of magnitude up to 2^bits, most of them at that edge."""
    top = 1 << bits

    def entry():
        return random.choice([top, top - 1, top - 1, random.randint(0, top)]) * random.choice([1, 1, -1])

    entries = [entry() if random.random() < density else 0 for _ in range(math.prod(shape))]
    return np.array(entries, dtype=object).reshape(shape)


def same(result, expected):
    assert result.tolist() == expected.tolist()
    entries = result.data.ravel().tolist()
    assert set(map(type, entries)) <= {int}  # a NumPy scalar inside an object array would wrap around later
    assert max(map(abs, entries), default=0) <= result.bound


@pytest.mark.parametrize("first", WIDTHS)
def test_operations_on_two_arrays_are_exact(first):
    random = Random(first)
    for second in WIDTHS:
        for less in 0, 1:
            a, b = (np.clip(drawn(random, n, 4, 5), less - (1 << n), (1 << n) - less) for n in (first, second))
            x, y, mask = Integers.of(a), Integers.of(b), a > b
            for operation in operator.add, operator.sub, operator.mul:
                same(operation(x, y), operation(a, b))
                same(operation(operation(x, y), y), operation(operation(a, b), b))
                same(operation(x, 1 << second), operation(a, 1 << second))
            same(x // (abs(y) + 1), a // (abs(b) + 1))
            same(x.maximum(y), np.maximum(a, b))
            same(x.minimum(y), np.minimum(a, b))
            same(Integers.where(mask, x, y), np.where(mask, a, b))
            same(x * mask, a * mask)
            same(x.replaced(mask, y[mask]), np.where(mask, b, a))
            same(Integers.join([x, y], 1), np.concatenate([a, b], 1))
            same(x @ y.T, a @ b.T)
            changed = x.replaced((1, 2), 1 << second)
            assert x.tolist() == a.tolist()
            a[1, 2] = 1 << second
            same(changed, a)


@pytest.mark.parametrize("bits", WIDTHS)
def test_operations_on_one_array_are_exact(bits):
    random = Random(bits)
    a = drawn(random, bits, 6, 5)
    a[0, :2] = -(1 << bits), 1 - (1 << bits)
    x = Integers.of(a)
    same(-x, -a)
    same(abs(x), abs(a))
    same(x.sum(0), a.sum(0))
    same(abs(x).sum(1), abs(a).sum(1))
    same(x.max(1), a.max(1))
    same(
        abs(x).sum_by(np.array([1, 1, 1, 1, 3, 3]), 5),
        np.array([0 * a[0], sum(abs(a[:4])), 0 * a[0], sum(abs(a[4:])), 0 * a[0]]),
    )
    same(abs(x).sqrt(), np.frompyfunc(lambda n: math.isqrt(n) + (math.isqrt(n) ** 2 < n), 1, 1)(abs(a)))
    for shift in 0, 1, 31, 62, 63, 64, 200:
        same(x << shift, a << shift)
        same(x >> shift, a >> shift)
        same(Integers.of(a[:1, 1:2]) >> shift, a[:1, 1:2] >> shift)
        same(x.ceil(shift), (a + (1 << shift) - 1) >> shift)
        assert (x.inexact(shift) == (a % (1 << shift) != 0)).all()
        exponents = np.array([random.randint(-shift, shift) for _ in range(5)])
        same(x.scaled(exponents), (a << (exponents + 200).astype(object)) >> 200)


def test_floats_and_mismatched_shapes_are_refused():
    with pytest.raises(TypeError):
        Integers.of(np.array([0.5]))
    with pytest.raises(TypeError):
        np.array([1 << 62]) * Integers.of([4])
    with pytest.raises(ValueError, match="do not match"):
        Integers.zeros(2, 3) @ Integers.zeros(2, 3)


@pytest.mark.parametrize("inner", [1, 2, 3, 16, 17])
def test_a_product_is_exact_where_its_sum_just_overflows(inner):
    edge = math.isqrt((1 << 63) // inner)
    for entry in edge - (1 << 13), edge - 1, edge, edge + 1:
        a = np.full((13, inner), entry, dtype=object)
        same(Integers.of(a) @ Integers.of(a.T), a @ a.T)
    a = np.array([[1 << 31] + [1] * inner], dtype=object)
    same(Integers.of(a) @ Integers.of(a.T), a @ a.T)


@pytest.mark.parametrize("bits", [20, 70])
@pytest.mark.parametrize(("size", "left", "right"), [(30, 1, 1), (204, 0.02, 0.2), (204, 0.2, 0.02), (204, 0.2, 0.2)])
def test_large_products_are_exact(bits, size, left, right):
    random = Random(bits)
    a, b = drawn(random, bits, size, size + 1, density=left), drawn(random, bits, size + 1, size + 2, density=right)
    a[3], a[:, 5], b[7], b[:, 9] = 0, 0, 0, 0
    product, probe = Integers.of(a) @ Integers.of(b), np.array([random.getrandbits(64) for _ in b.T], dtype=object)
    assert (product.data.astype(object) @ probe).tolist() == (a @ (b @ probe)).tolist()
    assert abs(product.data).max() <= product.bound


@pytest.mark.parametrize("bits", [10, 31, 62, 80])
@pytest.mark.parametrize(("size", "density"), [(5, 0), (5, 0.6), (140, 0.02)])
def test_sparse_matrices_agree_with_dense_ones(bits, size, density):
    random = Random(bits)
    a, vectors = drawn(random, bits, size, size + 1, density=density), drawn(random, bits, 2, size + 1, density=0.7)
    sparse, rows = Sparse.of(Integers.of(a)), np.array([4, 0, 4, size - 1])
    same(sparse.T.dense, a.T)
    same(sparse.absolute.dense, abs(a))
    same(sparse.take(rows), a[rows])
    same(sparse.times(Integers.of(vectors.T)), a @ vectors.T)
    same(sparse.forward(Integers.of(vectors)), vectors @ a.T)
    same(sparse.backward(Integers.of(vectors[:, 1:])), vectors[:, 1:] @ a)


@pytest.mark.parametrize("seed", range(30))
def test_a_matrix_agrees_with_its_fractions(seed):
    random, fractions = Random(seed), np.frompyfunc(Fraction, 1, 1)
    floats = np.array([random.choice([0, 1, -3, 0.1, -0.7]) * 2.0 ** random.choice([0, 0, -70, 70]) for _ in range(12)])
    scales = [Fraction(random.choice([1, -2, 5]), random.choice([1, 3])) if seed % 3 else Fraction(1) for _ in range(4)]
    exact = fractions(floats.reshape(4, 3)) * np.array(scales)[:, None]
    matrix = dense_matrix(floats.reshape(4, 3), scales)
    if seed % 2:
        matrix = Matrix.from_rows(3, [dict(enumerate(row)) for row in exact])
    rows, columns = np.array([0, 3, -2, 0]), np.array([1, 0, -4])
    matrix, exact = matrix.rescaled(rows, columns), exact * fractions(2.0 ** (rows[:, None] + columns))

    vector = [Fraction(random.randint(-9, 9), random.randint(1, 9)) for _ in range(4)]
    assert matrix.apply(vector[:3]) == list(exact @ vector[:3])
    assert matrix.apply_absolute(vector[:3]) == list(abs(exact) @ vector[:3])
    assert matrix.apply_transposed(vector) == list(vector @ exact)
    for bits in 16, 62, 200:
        rounded, inexact = matrix.rounded(bits)
        same(rounded.dense, exact * 2**bits // 1)
        assert inexact.tolist() == (exact * 2**bits % 1 != 0).any(1).tolist()
    with pytest.raises(ValueError, match="does not match"):
        matrix.apply(vector)


@pytest.mark.parametrize(
    ("rows", "columns", "reason"),
    [
        ([0], [0, 1], "differ in length"),
        ([0, 2], [0, 0], "outside its shape"),
        ([0, 0], [0, 2], "outside its shape"),
        ([0, 0], [-1, 0], "outside its shape"),
        ([0, 0], [1, 1], "repeated or out of order"),
        ([1, 0], [0, 0], "repeated or out of order"),
    ],
)
def test_a_malformed_matrix_cannot_be_built(rows, columns, reason):
    with pytest.raises(ValueError, match=reason):
        Matrix((2, 2), np.array(rows), np.array(columns), Integers.of([1, 1]), np.zeros(2, int), (Fraction(1),) * 2)


def test_operands_that_are_not_wrapped_count_in_the_bound():
    x = Integers.of([1 << 40])
    same(x * -(1 << 40), np.array([-(1 << 80)], object))
    same(x * np.array([1 << 40]), np.array([1 << 80], object))
    same(-Integers.of(np.array([-(1 << 63)])), np.array([1 << 63], object))
    same(Integers.of(np.array([True])) + Integers.of(np.array([True])), np.array([2]))


def test_a_product_of_negative_entries_is_exact_where_it_just_overflows():
    a = np.full((1, 256), -math.isqrt(1 << 55) - 1, dtype=object)
    same(Integers.of(a) @ Integers.of(a.T), a @ a.T)


def test_a_sparse_product_takes_every_slab():
    a, b = np.ones((1, 1 << 11), int), np.ones((1 << 11, (1 << 10) + 1), int)
    same(Sparse.of(Integers.of(a)).times(Integers.of(b)), a @ b)


def test_a_scale_common_to_all_rows_is_not_dropped():
    assert dense_matrix(np.array([[3.0]]), [Fraction(2)]).rounded(4)[0].dense.tolist() == [[96]]


def test_a_product_just_past_a_word_is_not_read_as_a_float():
    a = -np.eye(13, dtype=object)
    a[0, 0] = (1 << 63) + 1
    same(Integers.of(a) @ Integers.of(np.eye(13, dtype=int)), a)
