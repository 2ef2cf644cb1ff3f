"""Stencils on a torus, against their unrolled matrices."""

import math

import numpy as np
import pytest

from checker.elaborate.advisor import advise
from checker.errors import Rejected
from checker.kernel.exact.circulants import (
    PLACES,
    Stencil,
    cells,
    cosine_below,
    plus_diagonal,
    require_psd_on_torus,
    transposed,
)
from checker.kernel.exact.integers import Integers
from checker.kernel.exact.psd import Hints, Seal

TORI = [(1,), (5,), (4, 3), (2, 2), (2, 1, 3)]


def unrolled(stencil, torus):
    count = math.prod(torus)
    numbers, axes = np.arange(count).reshape(torus), tuple(range(len(torus)))
    moves = (np.eye(count, dtype=int)[np.roll(numbers, -offset, axes).ravel()] for offset in stencil.offsets)
    return sum(np.kron(tap, move) for tap, move in zip(stencil.taps.data, moves, strict=True))


def random_stencil(torus, height, width, seed=0):
    """Its first offset is 0, and others may meet on the torus."""
    random, box = np.random.default_rng(seed), (4,) * len(torus)
    offsets = random.permutation(cells(box)[1:])[:3] * random.choice([-1, 1], len(torus))
    return Stencil(np.r_[0 * offsets[:1], offsets], Integers.of(random.integers(-999, 999, (4, height, width))))


def check(stencil, torus):
    require_psd_on_torus(stencil, torus, Hints(Seal(30, None), advise), "it")


@pytest.mark.parametrize("torus", TORI)
def test_products_are_those_of_the_matrices(torus):
    stencil, every = random_stencil(torus, 2, 3), cells(torus)
    full = Integers.of(np.random.default_rng(1).integers(-99, 99, (len(every), 3, 4)))
    left, right = unrolled(stencil, torus), unrolled(Stencil(every, full), torus)
    assert (unrolled(Stencil(every, stencil.times(full, torus)), torus) == left @ right).all()
    assert (unrolled(Stencil(every, transposed(full, torus)), torus) == right.T).all()
    assert (unrolled(stencil.T, torus) == left.T).all()
    gram = unrolled(stencil.gram(), torus)
    assert (gram + gram.T == 2 * left @ left.T).all()


@pytest.mark.parametrize("order", [1, 3, 11])
@pytest.mark.parametrize("torus", TORI)
def test_the_verdict_turns_at_the_least_eigenvalue(torus, order):
    offsets, taps = random_stencil(torus, order, order, seed=order)
    matrix = unrolled(Stencil(offsets, taps), torus)
    least = np.linalg.eigvalsh(matrix + matrix.T)[0] / 2 * 2**20
    check(Stencil(offsets, plus_diagonal(taps << 20, Integers.of(int(-least) + (1 << 14)))), torus)
    with pytest.raises(Rejected):
        check(Stencil(offsets, plus_diagonal(taps << 20, Integers.of(int(-least) - 2))), torus)


@pytest.mark.parametrize("frequency", cells((4, 3)).tolist())
def test_a_violation_at_any_one_frequency_is_found(frequency):
    """Only the last channel has one, of a part in 10^12: less than the rounding of the roots."""
    torus, level = (4, 3), 1 << 70
    wave = np.cos(2 * np.pi * cells(torus) @ np.divide(frequency, torus))
    taps = np.zeros((12, 2, 2), object)
    taps[:, 1, 1] = [-int(level * entry / (wave @ wave)) for entry in wave]
    check(Stencil(cells(torus), plus_diagonal(Integers.of(taps), Integers.of(level + (level >> 20)))), torus)
    with pytest.raises(Rejected, match="not positive semidefinite"):
        check(Stencil(cells(torus), plus_diagonal(Integers.of(taps), Integers.of(level - (level >> 40)))), torus)


def test_the_cosine_is_below_the_true_one():
    assert 2 ** (PLACES - 1) - 2 < cosine_below(1, 6) < 2 ** (PLACES - 1)
    assert 2 * cosine_below(1, 8) ** 2 < 4**PLACES < 2 * (cosine_below(1, 8) + 2) ** 2
