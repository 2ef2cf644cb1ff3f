import hashlib
import json
from fractions import Fraction

import numpy as np
import pytest

from checker.errors import InputError
from checker.readers.domains.exact_points import Binary
from checker.readers.domains.points import read_points


def read(source, inputs=3, label_column=None):
    return read_points(source, None, label_column, None, inputs, 10)


@pytest.mark.parametrize("dtype", ["<f2", "<f4", ">f4", "<f8", "u1", "i8"])
def test_an_array_has_the_digest_of_its_exact_values(dtype, tmp_path, monkeypatch):
    monkeypatch.setattr("checker.readers.domains.exact_points.SLAB", 7)
    array = (np.random.default_rng(0).normal(size=(9, 3)) * 50).clip(0 if dtype == "u1" else -np.inf).astype(dtype)
    limits = np.finfo(dtype) if "f" in dtype else np.iinfo(dtype)
    array[:2] = (
        [limits.min, limits.max, 0],
        np.array([-0.0, getattr(limits, "smallest_subnormal", 1), 64]).astype(dtype),
    )
    np.save(tmp_path / "points.npy", array)
    points, exact = read(tmp_path / "points.npy").points, [[*map(Fraction, row)] for row in array.tolist()]
    for labels in None, tuple(range(9)):
        expected = hashlib.sha256(json.dumps([[[*map(str, row)] for row in exact], labels]).encode()).hexdigest()
        assert points.digest(labels) == points.listed().digest(labels) == expected
    assert [points[p] for p in range(9)] == exact


def test_float64_means_its_decimal_in_python_and_its_binary_value_in_a_file(tmp_path):
    np.save(tmp_path / "points.npy", array := np.array([[0.1, 3.0]]))
    typed, stored = (read(source, 1, "last") for source in (array, tmp_path / "points.npy"))
    assert typed.points[0] == [Fraction(1, 10)] and stored.points[0] == [Fraction(0.1)]
    assert typed.labels == stored.labels == (3,)


def test_an_array_may_exceed_the_limit_of_a_table():
    points = read(np.random.default_rng(0).random((400_000, 3), np.float32)).points
    assert isinstance(points, Binary) and len(points) == 400_000


@pytest.mark.parametrize(
    ("array", "cause"),
    [
        (np.float32([[0, 1, np.nan]]), "not a number"),
        (np.float32([[0, 1, -np.inf]]), "infinite"),
        (np.broadcast_to(np.float32(0), (10**9, 3)), "limit of 100,000,000"),
        (np.arange(1_200_000.0).reshape(-1, 3), "different values"),
    ],
)
def test_a_bad_array_is_refused(array, cause):
    with pytest.raises(InputError, match=cause):
        read(array)
