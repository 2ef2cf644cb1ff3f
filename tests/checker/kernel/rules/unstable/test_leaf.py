"""The leaf over the unstable units: its matrix holds at points, and each of its tests rejects a forgery."""

from fractions import Fraction
from random import Random

import numpy as np
import pytest

from checker.elaborate.advisor import advise
from checker.elaborate.sealing import seal
from checker.kernel import Network, Smooth
from checker.kernel.rules.case import Case, Goal
from checker.kernel.rules.unstable import leaf as unstable
from checker.kernel.rules.unstable.tangents import TangentMatrix
from tests.checker.kernel.forge import RAMP, accept, affine, certificate, layer_with, node, posed, reject
from tests.checker.kernel.points import direction, scene, settled
from tests.networks import network_of

SHORT, INDEFINITE = "the scales do not give the leaf's bound", "1 less the Gram matrix of the scaled rows is not"


def leaf(bound, directions, units, rows, **more):
    scales = {"directions": directions, "units": units, "rows": rows}
    return {"rule": "unstable", "bound": str(bound), "bits": 60, "factor_bits": 30, **scales} | more


def test_each_row_of_the_matrix_gives_its_tangent_to_within_its_error():
    for seed in range(200):
        (problem, pairs), random = scene(seed), Random(seed)
        for region, point in pairs[3:]:
            fixed = (
                {0: random.choice([-1, 1])} if problem.dimension and problem.question.norm == "inf" and seed % 2 else {}
            )
            tangents = TangentMatrix(problem, Case(Goal(Goal.whole(problem).rows, fixed), region), 16)
            t, at = direction(random, problem, fixed), region.unstable[0]
            middle = np.array(((region.slope_lower + region.slope_upper) >> 1)[0].tolist(), object) / Fraction(
                problem.one
            )
            w, e = point.w @ t, (point.w @ t) * settled(problem, region, point)
            variables = np.array([*t[tangents.free], *[1] * len(fixed), *(e - middle * w)[at]], object)
            rows = [
                tangents.passed_back(k, rows).data.astype(object) for k, rows in enumerate(tangents.rows) if len(rows)
            ]
            found = np.concatenate([band @ variables[: band.shape[1]] for band in rows])
            true = np.concatenate([w[at], e[problem.stages[-1].units]]) * 2**16
            assert (abs(true - found) <= np.array(tangents.errors().tolist(), object)).all(), seed


def test_a_relu_gets_its_constant_and_no_less():
    """w = t and o = (w + δ) / 2, so the scales² 2, 1 and 2 are the best."""
    accept(RAMP, certificate(RAMP, "1.002", [leaf("1.002", [1415], [1000], [1413])]))
    reject(RAMP, certificate(RAMP, "1.001", [leaf("1.001", [1415], [1000], [1413])]), SHORT)
    reject(RAMP, certificate(RAMP, "0.999", [leaf("0.999", [1413], [1000], [1415])]), INDEFINITE)
    reject(RAMP, certificate(RAMP, 0, [leaf(-2, [1415], [1000], [1413])]), SHORT)


@pytest.mark.parametrize(
    ("norm", "output_norm", "true"), [("inf", "2", 2), ("2", "2", 1), ("2", "1", 2), ("inf", "1", 4)]
)
def test_the_norms_of_the_identity(norm, output_norm, true):
    network, norms = affine(np.eye(4)), {"norm": norm, "output_norm": output_norm}
    for factor, verdict in ("1.002", accept), ("0.999", lambda *given: reject(*given, SHORT)):
        bound = true * Fraction(factor)
        verdict(network, certificate(network, bound, [leaf(bound, [1001] * 4, [], [1000] * 4)], **norms))


@pytest.mark.parametrize(
    ("norm", "directions", "rows"), [("2", [1001, 2002], [1000, 1000]), ("2", [1001, 501], [1000, 250])]
)
def test_the_worst_of_unequal_scales_counts(norm, directions, rows):
    network = affine(np.diag([1, 2]))
    reject(network, certificate(network, "1.9", [leaf("1.9", directions, [], rows)], norm=norm), SHORT)


def test_a_violation_in_the_last_row_of_a_large_matrix_is_found_sealed_or_not():
    def wide(last):
        return network_of((np.eye(80), np.zeros(80)), (np.diag([1] * 79 + [last]), np.zeros(80)))

    proof = [leaf("1.002", [1415] * 80, [1000] * 80, [1413] * 80)]
    sealed = seal(wide(1), certificate(wide(1), "1.002", proof, norm="2"))
    accept(wide(1), sealed)
    reject(wide(1.003), certificate(wide(1.003), "1.002", sealed["proof"], norm="2"), INDEFINITE)
    reject(wide(1.003), certificate(wide(1.003), "1.002", proof, norm="2"), "has no Cholesky factor", advisor=advise)
    sealed["proof"][0]["sealed"] *= 2
    reject(wide(1), sealed, "a matrix too many")


def test_fixed_directions_are_one_column_with_their_signs():
    network, cases = affine([[1, -1]]), [node("direction", 2, index=0), node("direction", 2, index=1)]
    none, both = leaf("0.01", [1], [], [1000]), leaf("2.002", [2001], [], [1000])
    accept(network, certificate(network, "2.002", [*cases, none, both, cases[1], both, none]))
    reject(network, certificate(network, "2.002", [*cases, none, none, cases[1], both, none]), "an entry above 1")


def test_weights_that_round_to_zero_are_charged():
    network = affine([[2.0**-17]])
    reject(network, certificate(network, "0.000001", [leaf("0.000001", [1], [], [1 << 30], bits=16)]), SHORT)


def test_a_norm_of_exactly_1_leaves_nothing_for_the_errors():
    network = affine([[1]])
    reject(network, certificate(network, 2, [leaf(2, [1 << 20], [], [(1 << 20) - 1])]), "an entry above 1")


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"units": []}, "has 0 entries, not 1"),
        ({"directions": [1, 1]}, "has 2 entries, not 1"),
        ({"rows": []}, "has 0 entries, not 1"),
        ({"units": [-1000]}, "must hold integers from 1"),
        ({"rows": [0]}, "must hold integers from 1"),
        ({"factor_bits": 0}, "factor_bits must be"),
    ],
)
def test_malformed_scales_are_rejected(change, reason):
    reject(RAMP, certificate(RAMP, 2, [leaf(2, [1415], [1000], [1413]) | change]), reason)


def test_too_large_a_matrix_is_refused_before_it_is_formed(monkeypatch):
    monkeypatch.setattr(unstable, "MAX_ENTRIES", 3)
    reject(RAMP, certificate(RAMP, 2, [leaf(2, [1415], [1000], [1413])]), "too many unstable units")


def test_errors_add_to_the_bound_and_not_only_to_its_square():
    network, false = affine([[1000.99 / 2**16]]), Fraction(1000_5, 10 << 16)
    reject(network, certificate(network, false, [leaf(false, [1000_200], [], [1000 << 16], bits=16)]), SHORT)


def test_the_rounding_of_a_large_scaled_matrix_is_charged():
    """Each entry loses nearly a last place, and together they hide that the norm is 1.0008."""
    network = affine(np.full((16, 40_000), 81.99 / 2**16))
    proof = [leaf("1.0001", [1] * 40_000, [], [1] * 16, factor_bits=16)]
    reject(network, certificate(network, "1.0001", proof, norm="2"), INDEFINITE)


def test_a_tiny_radius_is_not_rounded_away():
    """The slopes of tanh on [10, 11] reach 8.2e-9, and their middle is 4.7e-9."""
    network = Network((layer_with(affine([[1]]).layers[0], [Smooth("tanh")]),))
    proof = [leaf("0.000000006", [1 << 20], [1 << 18], [180 << 40], factor_bits=16, bits=120)]
    reject(network, certificate(network, "0.000000006", proof, bits=60, box=(10, 11)), "an entry above 1")


def test_both_roundings_of_a_covector_are_charged():
    """Each of the 400 coefficients is 1.98 last places, becomes 1, and then 0 instead of a half."""
    layers = (np.ones((400, 1)), np.zeros(400)), (np.full((1, 400), 2.0**-8), [9]), ([[507 / 2**16]], [0])
    problem, region = posed(network_of(*layers), (-1, 1))
    matrix = TangentMatrix(problem, Case(Goal.whole(problem), region), 16)
    found = matrix.passed_back(len(matrix.rows) - 1, np.arange(1)).data[0] @ [1, *[0.5] * 400]
    assert 590 < 400 * 507 / 2**8 - found <= matrix.errors().item(-1)
