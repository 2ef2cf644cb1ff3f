"""Both checks of positive semidefiniteness."""

from fractions import Fraction
from itertools import combinations

import numpy as np
import pytest
from flint import fmpz_mat

from checker.elaborate.advisor import advise
from checker.errors import Rejected
from checker.kernel.exact.integers import Integers
from checker.kernel.exact.psd import TILE, Hints, Seal, dominates, eliminates, require_psd

BIG = 1 << 80


def check(matrix, bits=0, advisor=None, **leaf):
    hints = Hints(Seal.decode({"factor_bits": bits, **leaf}), advisor)
    require_psd([[Integers.of(matrix)]], hints, "Q")
    hints.finish()


@pytest.mark.parametrize(
    ("true", "false"),
    [
        ([[0]], [[-1]]),
        ([[0, 0, 0], [0, 2, 2], [0, 2, 2]], [[0, 0, 0], [0, 1, 2], [0, 2, 1]]),
        ([[BIG, BIG], [BIG, BIG]], [[BIG, BIG], [BIG, BIG - 1]]),
        ([[1, 1], [1, BIG]], [[0, 1], [1, BIG]]),
        ([[1, 1, 1], [1, 1, 1], [1, 1, 9]], [[1, 1, 1], [1, 1, 2], [1, 2, 9]]),
        ([[2, 1], [1, 2]], [[2, 1], [0, 2]]),
        ([[2, 1], [1, 2]], [[2, 0], [1, 2]]),
    ],
)
def test_the_classic_false_matrices_are_rejected(true, false):
    check(true)
    with pytest.raises(Rejected, match=r"Q is not (symmetric|positive semidefinite)"):
        check(false)


def test_elimination_agrees_with_the_principal_minors():
    random, verdicts = np.random.default_rng(0), []
    subsets = [list(subset) for size in range(1, 6) for subset in combinations(range(5), size)]
    for _ in range(300):
        factor, bump = random.integers(-2, 3, (5, random.integers(1, 6))), np.zeros((5, 5), int)
        bump[tuple(random.integers(0, 5, 2))] = random.integers(-1, 2)
        matrix = factor @ factor.T + bump + bump.T
        verdicts.append(all(fmpz_mat(matrix[np.ix_(s, s)].tolist()).det() >= 0 for s in subsets))
        assert eliminates(Integers.of(matrix)) == verdicts[-1]
    assert 50 < sum(verdicts) < 250


def test_elimination_is_limited_in_order_and_in_bits():
    check(np.eye(40, dtype=int))
    for matrix in np.eye(401, dtype=int), np.eye(40, dtype=object) << 2000:
        with pytest.raises(Rejected, match="too large for elimination"):
            check(matrix)


def test_balancing_is_a_congruence_rounded_down():
    matrix = [[5, -777, 1], [-777, BIG + 1, 3], [1, 3, 1 << 21]]
    scales = [Fraction(2) ** e for e in (8, -31, -1)]
    expected = [
        [s * entry * t // 1 for entry, t in zip(row, scales, strict=True)]
        for row, s in zip(matrix, scales, strict=True)
    ]
    padded, asked = np.eye(20, dtype=object), []
    padded[:3, :3] = matrix
    check(padded, 10, lambda request: asked.append(request.matrix) or 0 * IDENTITY)
    assert asked[0][:3, :3].tolist() == expected


@pytest.mark.parametrize(("order", "places"), [(3, [0, 1, 2]), (TILE + 4, [0, TILE - 1, TILE, TILE + 3])])
def test_dominance_is_exact_in_every_row_and_tile(order, places):
    random = np.random.default_rng(0)
    factor, residual = (
        np.tril(random.integers(-9, 10, (order, order))),
        np.tril(random.integers(-3, 4, (order, order)), -1),
    )
    residual += residual.T
    matrix = factor @ factor.T + residual + np.diag(abs(residual).sum(1) + order)
    assert dominates(Integers.of(matrix), Integers.of(factor))
    for k, loss in [*((k, 1) for k in places), (0, 10**6)]:
        short = matrix - loss * np.diag(np.arange(order) == k)
        assert not dominates(Integers.of(short), Integers.of(factor))


IDENTITY = np.eye(20, dtype=int)
SEAL = [[500]] * 20  # with 10 bits, the identity is balanced to 512² times itself


def test_a_proposed_factor_is_checked_and_not_believed():
    check(IDENTITY + 1, 24, advise)
    indefinite = IDENTITY.copy()
    indefinite[18, 19] = indefinite[19, 18] = 2
    for advisor in advise, lambda _: IDENTITY * 500, lambda _: IDENTITY * 0:
        check(IDENTITY, 10, advisor)
        with pytest.raises(Rejected):
            check(indefinite, 10, advisor)
    with pytest.raises(Rejected, match="Q is not positive semidefinite"):
        check(-IDENTITY, 10, advise)


def test_an_advisor_cannot_edit_the_matrix_that_it_is_asked_about():
    def meddle(request):
        with pytest.raises(ValueError, match="read-only"):
            request.matrix.planes[0] *= IDENTITY
        request.matrix.planes[0] = request.matrix.planes[0] * IDENTITY
        return IDENTITY * 0

    check(IDENTITY, 10, meddle)
    with pytest.raises(Rejected, match="by its factor"):
        check(2 - IDENTITY, 10, meddle)


@pytest.mark.parametrize("answer", [np.zeros((19, 19), int), np.full((20, 20), 0.5, object), np.eye(20)])
def test_a_malformed_proposal_is_rejected(answer):
    with pytest.raises(Rejected, match="is malformed"):
        check(IDENTITY, 10, lambda *_: answer)


@pytest.mark.parametrize(
    ("sealed", "reason"),
    [
        ({}, "must be a list"),
        ([], "lacks a sealed matrix"),
        ([SEAL, SEAL], "a matrix too many"),
        ([SEAL[1:]], "lacks a sealed matrix of order 20"),
        ([[[0, 500], *SEAL[1:]]], "at most 1 integers"),
        ([[*SEAL[1:], [500.0]]], "at most 20 integers"),
        ([[*SEAL[1:], [True]]], "at most 20 integers"),
        ([[*SEAL[1:], 500]], "at most 20 integers"),
        ([[*SEAL[1:], [512]]], "by its factor"),
    ],
)
def test_a_seal_is_checked_and_never_repaired(sealed, reason):
    check(IDENTITY, 10, sealed=[SEAL])
    with pytest.raises(Rejected, match=reason):
        check(IDENTITY, 10, advise, sealed=sealed)


def test_without_a_seal_or_an_advisor_a_large_matrix_is_rejected():
    with pytest.raises(Rejected, match="lacks a sealed matrix"):
        check(IDENTITY, 10)


def test_elimination_divides_exactly():
    for last, verdict in (BIG + 1, True), (BIG, True), (BIG - 1, False):
        assert eliminates(Integers.of([[1, 0, 0], [0, BIG, BIG], [0, BIG, last]])) == verdict
