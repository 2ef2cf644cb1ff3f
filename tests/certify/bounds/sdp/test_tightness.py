"""The relaxations are as tight as they should be, and the solvers agree."""

import itertools

import numpy as np
import pytest
from flint import fmpq

from certify.bounds.sdp import interior, rounds
from certify.bounds.sdp.program import Program
from certify.bounds.sdp.prover import Prover
from certify.bounds.sdp.relaxation import Clique, Relaxation, Square, monomials
from certify.bounds.sdp.solvers import HR2, Sector, Shor, Tightening
from certify.bounds.sdp.start import start
from certify.runtime.budget import Budget
from checker.elaborate.affine_basis import AffineBasis
from checker.elaborate.projection import DraftCut
from checker.kernel.exact.polynomials import polynomial
from checker.kernel.rules.sos.cuts import Constraint
from tests.certify.bounds.sdp.common import bound, bounds, checked, random_case, whole
from tests.networks import network_of, question_for, true_constant


@pytest.mark.parametrize("widths", [[10, 12, 1], [4, 6, 6, 1]])
@pytest.mark.parametrize("norm", ["inf", "2"])
def test_hr2_is_no_looser_than_shor_nor_shor_than_the_sector(widths, norm):
    case = random_case(widths, (-0.3, 0.3), norm)
    sector, shor, hr2 = (bound(solver(), *case) for solver in (Sector, Shor, HR2))
    assert hr2 <= shor * 1.0001
    assert shor <= sector * 1.0001
    assert hr2 < sector * 0.9995


@pytest.mark.parametrize(
    ("solver", "widths", "norm", "output_norm"),
    [
        (Shor, [4, 5, 1], "inf", "inf"),
        (HR2, [4, 5, 1], "inf", "inf"),
        (HR2, [3, 3, 3, 1], "2", "2"),
        (Sector, [3, 4, 4, 2], "2", "2"),
        (Sector, [3, 4, 2], "inf", "1"),
    ],
)
def test_the_native_solver_agrees_with_clarabel(solver, widths, norm, output_norm):
    case = random_case(widths, norm=norm, output_norm=output_norm)
    assert bound(solver(), *case) == pytest.approx(bound(solver("clarabel"), *case), rel=2e-4)


def test_a_rough_solution_of_scs_is_repaired():
    case = random_case([4, 5, 1])
    assert bound(HR2("scs"), *case) == pytest.approx(bound(HR2(), *case), rel=5e-3)


@pytest.mark.parametrize(("norm", "constant"), [("inf", 7), ("2", 5)])
def test_one_neuron_is_exact(norm, constant):
    network = network_of(([[3, 4]], [0]), ([[1]], [0]))
    assert constant <= bound(Shor(), *whole(network, question_for(network, None, norm))) <= constant * 1.0001


def test_without_an_unstable_unit_the_bound_is_the_operator_norm():
    network = network_of(([[1, 2], [-3, 4]], [0, 1]))
    norm = np.linalg.norm([[1, 2], [-3, 4]], 2)
    for solver in (Sector(), HR2(), Tightening()):
        assert norm <= bound(solver, *whole(network, question_for(network, (0, 1), "2"))) <= norm * 1.0001


def test_rounds_of_cuts_fall_below_hr2():
    problem, case = random_case([4, 6, 5, 1])
    hr2 = bound(HR2(), problem, case)
    found = bounds(Tightening(), problem, case, enough=0.92 * hr2 / float(problem.unit))
    assert found == sorted(set(found), reverse=True)
    assert true_constant(problem.network, problem.question) <= found[-1] <= 0.92 * hr2 < found[0]


@pytest.mark.parametrize("widths", [[20, 20, 1], [8, 12, 12, 1]])
def test_the_first_order_method_alone_comes_near_the_optimum(widths, monkeypatch):
    problem, case = random_case(widths, (-0.3, 0.3))
    optimum = checked(next(Tightening().solve(problem, case, Budget())), problem, case)
    monkeypatch.setattr(rounds, "QUICK", 0.0)
    monkeypatch.setattr(rounds, "TRIVIAL", 0.0)
    first, second = (
        checked(p, problem, case) for p in itertools.islice(Tightening().solve(problem, case, Budget()), 2)
    )
    assert second < 0.9999 * optimum <= first <= 1.04 * optimum


def test_a_large_program_converges_like_a_small_one(monkeypatch):
    """Lanczos steps, sparse products and the Schur matrix in strips."""
    case = random_case([130, 40, 1], (-0.05, 0.05))
    large = bound(Shor(), *case)
    monkeypatch.setattr("certify.bounds.sdp.cones.EXACT", 1000)
    monkeypatch.setattr("certify.bounds.sdp.schur.WHOLE", 1000)
    assert large == pytest.approx(bound(Shor(), *case), rel=1e-4)


def test_the_moments_are_a_gram_factor_of_a_feasible_point():
    problem, case = random_case([5, 6, 1])
    moments = next(Shor().solve(problem, case, Budget())).moments
    squares = {atom: vector @ vector for atom, vector in moments.items()}
    assert [squares[atom] for atom in squares if atom[0] in "1s"] == pytest.approx(
        [1] * sum(a[0] in "1s" for a in squares), abs=3e-3
    )
    assert max(squares[f"t{i}"] for i in range(5)) == pytest.approx(1, abs=3e-3)


@pytest.mark.parametrize("degree", [2, 5])
def test_the_solver_takes_a_polynomial_problem_with_no_network(degree):
    """The maximum of u³v on the square is 1. At degree 5 the Gram matrix has order 21, and is not batched."""
    named = {"1": polynomial((1,)), **{atom: polynomial((1,), (-1, atom, atom)) for atom in "uv"}}
    squares = [Square("1", monomials("uv", degree)), *(Square(atom, monomials("uv", degree - 1)) for atom in "uv")]
    clique = Clique(squares, offset={("u", "u", "u", "v"): fmpq(1)})

    def product(name):
        return Constraint(named[name])

    program = Program(
        Relaxation([("u",), ("v",)], [clique]), {}, product, lambda atoms: AffineBasis(sorted({"1", *atoms}))
    )
    outcome = interior.solve(program, start(program, {"u": 1.0, "v": 1.0}), Budget(), 1e-6)
    assert not outcome.out_of_time
    assert program.level(*outcome.solution[:2]) == pytest.approx(1, rel=1e-5)
    projected = DraftCut(program.cuts(outcome.solution)[1], product, clique.offset).projected(40)
    assert max(map(len, projected.polynomial)) == 2


@pytest.mark.parametrize("solver", [Shor, HR2])
@pytest.mark.parametrize("widths", [[10, 12, 1], [4, 6, 6, 1]])
def test_steps_in_single_precision_reach_the_same_bound(monkeypatch, solver, widths):
    case, steps, step = random_case(widths, (-0.3, 0.3), "inf"), [], interior._step_in_single_precision
    expected = bound(solver(), *case)
    monkeypatch.setattr(interior, "SINGLE_ORDER", 0)
    monkeypatch.setattr(interior, "_step_in_single_precision", lambda *given: steps.append(step(*given)) or steps[-1])
    assert bound(solver(), *case) == pytest.approx(expected, rel=2e-4)
    assert steps[0][0].x.dtype == np.float32


def test_a_large_program_reads_a_matrix_entry_by_entry_as_if_it_were_lifted():
    problem, case = random_case([120, 30, 8, 1], (-0.3, 0.3), "inf")
    prover = Prover(problem, case, "native", 0)
    program = prover.compiled(prover.families.hr2())
    half = np.random.default_rng(0).normal(size=(program.basis.order,) * 2)
    assert program.basis.order >= 256
    assert program.apply(half + half.T) == pytest.approx(program.read(program.basis.lifted(half + half.T)))
