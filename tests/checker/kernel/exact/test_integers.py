"""The kernel's arrays agree with Python's integers, in every storage and on every path."""

import math
import operator
from random import Random

import numpy as np
import pytest

from checker.errors import Rejected
from checker.kernel.exact import integers, words
from checker.kernel.exact.integers import Integers

WIDTHS = [0, 1, 20, 31, 32, 55, 56, 61, 62, 63, 64, 100, 112, 116, 117, 118, 173, 1023, 1024]


@pytest.fixture(params=["objects", "words"])
def storage(request, monkeypatch):
    """The arrays are small, so wide numbers would otherwise always be Python's integers."""
    if request.param == "words":
        monkeypatch.setattr(integers, "SMALL", 0)


def stored(array):
    """`Integers.of` keeps Python's integers, and an operation then chooses the storage."""
    return Integers.of(array) + 0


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
def test_operations_on_two_arrays_are_exact(first, storage):
    random = Random(first)
    for second in WIDTHS[first % 2 :: 2]:
        for less in 0, 1:
            a, b = (np.clip(drawn(random, n, 4, 5), less - (1 << n), (1 << n) - less) for n in (first, second))
            x, y, mask = stored(a), stored(b), a > b
            for operation in operator.add, operator.sub, operator.mul:
                same(operation(x, y), operation(a, b))
                same(operation(operation(x, y), y), operation(operation(a, b), b))
                same(operation(x, 1 << second), operation(a, 1 << second))
            for relation in operator.lt, operator.le, operator.gt, operator.ge:
                for other, plain in (y, b), (x, a), (0, 0), (1 << second, 1 << second):
                    assert (relation(x, other) == relation(a, plain)).all()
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
def test_operations_on_one_array_are_exact(bits, storage):
    random = Random(bits)
    a = drawn(random, bits, 6, 5)
    a[0, :2] = -(1 << bits), 1 - (1 << bits)
    x = stored(a)
    assert (x.nonzero == (a != 0)).all()
    assert x.item(0, 1) == a[0, 1]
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
    for shift in 0, 1, 31, 55, 56, 57, 62, 63, 64, 112, 200:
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


def test_operands_that_are_not_wrapped_count_in_the_bound():
    x = Integers.of([1 << 40])
    same(x * -(1 << 40), np.array([-(1 << 80)], object))
    same(x * np.array([1 << 40]), np.array([1 << 80], object))
    same(-Integers.of(np.array([-(1 << 63)])), np.array([1 << 63], object))
    same(Integers.of(np.array([True])) + Integers.of(np.array([True])), np.array([2]))


def test_a_product_of_negative_entries_is_exact_where_it_just_overflows():
    a = np.full((1, 256), -math.isqrt(1 << 55) - 1, dtype=object)
    same(Integers.of(a) @ Integers.of(a.T), a @ a.T)


def test_a_product_just_past_a_word_is_not_read_as_a_float():
    a = -np.eye(13, dtype=object)
    a[0, 0] = (1 << 63) + 1
    same(Integers.of(a) @ Integers.of(np.eye(13, dtype=int)), a)


def test_the_storage_changes_at_its_thresholds():
    def storage_of(bound, size):
        planes = stored(np.full(size, bound, object)).planes
        return len(planes), planes[0].dtype

    small, long = integers.SMALL, 1 << integers.LONG
    assert storage_of(2**63 - 1, small) == (1, np.int64)
    assert storage_of(2**63, small) == (2, np.int64)
    assert storage_of(2**63, small - 1) == storage_of(long, small) == (1, object)
    assert storage_of(long - 1, small)[0] > 2


STEPS = [
    lambda x, y, n: x + y,
    lambda x, y, n: x - y,
    lambda x, y, n: x * y >> n,
    lambda x, y, n: -x,
    lambda x, y, n: abs(x),
    lambda x, y, n: x << n,
    lambda x, y, n: x >> n,
    lambda x, y, n: x * (x > y),
    lambda x, y, n: x // (abs(y) + 1),
    lambda x, y, n: x - x + (1 << n),
    lambda x, y, n: x + y.sum(1)[:, None],
    lambda x, y, n: x[:1] - y,
    lambda x, y, n: x @ y.T[:, :2] @ y[:2] >> 2 * n,
]


@pytest.mark.parametrize("width", [127, 128], ids=["below the threshold of words", "at it"])
def test_a_chain_of_operations_is_exact_as_it_passes_from_one_storage_to_another(width):
    """Derived bounds are loose and measured ones tight, so a chain meets states that a single operation does not."""
    random = Random(width)
    for _ in range(60):
        pool = [(stored(a), a) for a in (drawn(random, random.choice(WIDTHS), 4, width) for _ in range(2))]
        for _ in range(12):
            step, ((x, a), (y, b)) = random.choice(STEPS), random.choices(pool[-3:], k=2)
            n = random.choice([0, 1, 5, 6, 56, 63, 64, 130])
            result, expected = step(x, y, n), step(a, b, n)
            same(result.measure() if random.random() < 0.3 else result, expected)
            pool += [(result, expected)] * (result.bound.bit_length() < 1500)
        for x, a in pool:
            same(x, a)


@pytest.mark.parametrize("terms", [127, 128])
@pytest.mark.parametrize(("first", "second"), [(1, 1), (23, 23), (23, 24), (26, 30), (46, 1), (63, 64), (130, 7)])
def test_blas_is_exact_where_every_partial_sum_is_largest(monkeypatch, terms, first, second):
    kinds, real, random = set(), integers.matmul, Random(first)
    monkeypatch.setattr(integers, "matmul", lambda a, b: kinds.add(a.dtype.kind) or real(a, b))
    a, b = drawn(random, first, 92, terms), drawn(random, second, terms, 92)
    a[0], a[1], b[:, 0], b[:, 1] = (1 << first) - 1, -(1 << first), (1 << second) - 1, -(1 << second)
    same((stored(a) @ stored(b))[:8], a[:8] @ b)
    assert "f" in kinds


@pytest.mark.parametrize("rows", [3, 9000], ids=["without BLAS", "in tiles"])
def test_the_trailing_zeros_that_all_entries_share_are_kept(rows, storage):
    random, repeated = Random(rows), np.arange(rows) % 3
    for left, right in (0, 57), (55, 56), (112, 3), (130, 130):
        a, b = drawn(random, 40, 3, 8) << left, drawn(random, 30, 8, 8) << right
        same((stored(a)[repeated] @ stored(b))[-3:], a @ b)
        same(stored(a) * stored(b[:3]), a * b[:3])
        same(stored(b).sum(0), b.sum(0))


@pytest.mark.parametrize("bits", range(20, 27))
def test_blas_is_exact_where_a_columns_sum_just_leaves_room_for_a_limb(bits):
    a, b = np.full((64, 64), (1 << 27) - 1, object), np.ones((64, 64), object)
    a[:, 1], b[0] = (1 << 27) - 2, (1 << bits + 2) - 65
    same(stored(a) @ stored(b), a @ b)


@pytest.mark.parametrize("fault", ["one entry", "two that cancel", "single precision", "NaN"])
def test_a_faulty_blas_is_caught(monkeypatch, fault):
    def faulty(a, b):
        result = real(a, b)
        if a.dtype == float and fault == "single precision":
            return result.astype(np.float32).astype(float)
        if a.dtype == float:
            result[:2, 0] += {"one entry": [0, 1], "two that cancel": [1, -1], "NaN": np.nan}[fault]
        return result

    a, real = np.random.default_rng(0).integers(1 << 20, size=(128, 128)), integers.matmul
    a[:2] = 0
    same(Integers.of(a) @ Integers.of(a), a @ a)
    monkeypatch.setattr(integers, "matmul", faulty)
    with pytest.raises(ArithmeticError):
        Integers.of(a) @ Integers.of(a)


@pytest.mark.parametrize("wrong", [0, 7, -1])
def test_a_fault_in_any_pair_of_limbs_of_one_long_vector_is_caught(wrong):
    def apply(weights, rows):
        result = integers.matmul(rows, weights)
        if rows.dtype == float:
            results.append(result)
            result[0, -1] += len(results) - 1 == faulty
        return result

    random = Random(0)
    weights, vector = drawn(random, 60, 128, 128), drawn(random, 200, 1, 128)
    arguments, results, faulty = (apply, stored(weights), stored(vector), integers.Sizes(128, 128, 128**2)), [], None
    same(integers.product(*arguments), vector @ weights)
    results, faulty = [], wrong % len(results)
    with pytest.raises(ArithmeticError):
        integers.product(*arguments)


@pytest.mark.parametrize("term", [(1 << 56) - 1, -(1 << 56)])
def test_many_terms_overflow_no_word(term):
    found = words.total([(np.array([term]), 0), (np.array([term]), 55)] * 300, 3, (1,))
    assert words.as_objects(found).tolist() == [300 * (term + (term << 55))]


def test_an_array_past_the_limit_is_refused_before_it_is_made():
    with pytest.raises(Rejected, match="more than the limit"):
        Integers.of(np.ones(1 << 20, int)) << (1 << 17)
