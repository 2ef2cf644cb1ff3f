from fractions import Fraction
from itertools import product

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import certify
import checker
from certify.bounds.hierarchies.parsing import read_relations, read_sum
from certify.tasks.maximize import SPARSITIES
from checker.claims.polynomial import evaluated, verify
from checker.kernel.exact.polynomials import polynomial
from checker.system.document import load

EXAMPLE = "-(x2x5 + x3x6 - x2x3 - x5x6 + x1(-x1 + x2 + x3 - x4 + x5 + x6))"
MINIMUM = Fraction("20.8608")


def test_the_example_has_its_cliques_and_moments():
    dense, sparse = (certify.maximize(EXAMPLE, [], [], 2, kind, box=(4, 6.36)) for kind in ("dense", "correlative"))
    assert (dense.moments, sparse.moments) == (210, 115)
    cliques = {"".join(name[1] for name in clique) for clique in sparse.cliques}
    assert cliques in ({"14", "1235", "1356"}, {"14", "1236", "1256"})


@pytest.mark.parametrize("sparsity", SPARSITIES)
def test_the_example_reaches_its_minimum(sparsity):
    result = certify.maximize(EXAMPLE, [f"4 <= x{i} <= 6.36" for i in range(1, 7)], sparsity=sparsity)
    assert result.lower == -MINIMUM == evaluated(read_sum(EXAMPLE), result.point)
    assert -MINIMUM <= result.upper < -MINIMUM + Fraction(1, 10**4)


def test_the_first_order_does_not():
    assert certify.maximize(EXAMPLE, order=1, box=(4, 6.36)).upper > -MINIMUM + Fraction(1, 10)


def test_term_sparsity_finds_the_symmetry_of_motzkins_polynomial():
    result = certify.maximize("3x^2 y^2 - x^4 y^2 - x^2 y^4 - 1", box=(-2, 2), sparsity="term")
    assert (result.order, max(result.blocks), result.lower) == (3, 3, 0)
    assert result.upper < 1e-4


def test_bounds_fall_with_the_sparse_order():
    cycle, signs = "-(a b + b c + c d + d f + f a)", [f"{v}^2 = 1" for v in "abcdf"]
    first, third = (certify.maximize(cycle, [], signs, 2, "term", box=(-1, 1), sparse_order=k) for k in (1, 3))
    assert first.upper > 3.5
    assert third.lower == 3 <= third.upper < 3.001


def test_equalities_reduce_the_bases():
    result = certify.maximize("x y", equalities="x + y = 1", box=(0, 1))
    assert max(result.blocks) == 3
    assert result.point == {"x": Fraction(1, 2), "y": Fraction(1, 2)}
    assert result.upper < 0.25001


@pytest.mark.parametrize(
    ("objective", "inequalities", "equalities", "maximum"),
    [
        ("x + y", "x^2 + y^2 <= 1", None, 2**0.5),
        ("x + y", None, "x y = 0.3", 2.15),
        ("x + y", None, "y = x^2 - 0.7x", 0.35 + 2.1225**0.5 + 2),
        ("x + y", "1 <= x <= 1", None, 3),
        ("3", None, None, 3),
        ("x", None, "x = 0.5", 0.5),
    ],
)
def test_both_bounds_meet_under_constraints(objective, inequalities, equalities, maximum):
    result = certify.maximize(objective, inequalities, equalities, box=(-2, 2))
    assert float(result.lower) == pytest.approx(maximum, rel=1e-6)
    assert float(result.upper) == pytest.approx(maximum, rel=1e-4)


@pytest.mark.parametrize(("inequality", "equality", "most"), [(None, "x^2 = 2", 1.4143), ("x^2 >= 9", None, -2)])
def test_without_a_rational_feasible_point_there_is_no_lower_bound(inequality, equality, most):
    result = certify.maximize("x", inequality, equality, box=(-2, 2))
    assert result.lower is result.point is None
    assert result.upper < most


@settings(max_examples=12)
@given(st.lists(st.integers(-3, 3), min_size=8, max_size=8), st.sampled_from(SPARSITIES))
def test_a_multilinear_maximum_is_enclosed(numbers, sparsity):
    text = " + ".join(
        f"{c} {m}" for c, m in zip(numbers, ["", "x", "y", "z", "x y", "y z", "z w", "x y w"], strict=True)
    )
    corners = (dict(zip("xyzw", ends, strict=True)) for ends in product((Fraction(-1), Fraction(2)), repeat=4))
    result = certify.maximize(text, box=(-1, 2), sparsity=sparsity)
    assert result.lower <= max(evaluated(read_sum(text), corner) for corner in corners) <= result.upper


def test_lipcheck_needs_no_model_and_states_the_problem(lipcheck, model):
    result = certify.maximize("0.1x(1 - y)^2", "x + y <= 1", box={"x": (0, 1), "y": (0, 0.5)})
    path = result.save("p.json")
    assert checker.check(path) == result.claim
    done = lipcheck("p.json")
    assert done.code == 0
    assert all(text in done.out for text in ("0.1*x*y^2 - 0.2*x*y + 0.1*x", "y in [0, 0.5]", "-x - y + 1 >= 0"))
    assert lipcheck("p.json --json").json["lower"] == "0.1"
    assert lipcheck("p.json net.onnx").code == lipcheck("p.json net.onnx --at-most 9").code == 2


@pytest.mark.parametrize(
    "text",
    ["2x1^2 - 0.1x1x2", "2*x1**2-x1*x2/10", "x1(2 x1 − 1e-1 x2)", "2x₁² - .1·x1·x2", "-(-2)(x1)^2 + -1/10 x2 x1"],
)
def test_a_polynomial_reads_the_same_however_it_is_typed(text):
    assert read_sum(text) == polynomial((2, "x1", "x1"), (Fraction(-1, 10), "x1", "x2"))


def test_a_sealed_certificate_needs_no_advisor(lipcheck):
    result = certify.maximize(EXAMPLE, box=(4, 6.36), sparsity="dense")
    result.save("p.json")
    with pytest.raises(checker.Rejected, match="sealed"):
        verify(result.certificate)
    assert lipcheck("p.json --seal -o sealed.json").code == 0
    assert verify(load("sealed.json")) == result.claim


def test_a_power_binds_before_a_sign():
    assert read_sum("-x^2") == polynomial((-1, "x", "x"))


def test_a_chain_of_comparisons_gives_each():
    assert read_relations("0 ≤ x <= y", False) == [polynomial((1, "x")), polynomial((1, "y"), (-1, "x"))]


@pytest.mark.parametrize(
    ("arguments", "options", "reason"),
    [
        (["sin(x)"], {}, "no functions"),
        (["__import__('os')"], {}, "cannot read"),
        (["x/y"], {}, "only a number"),
        (["x/0"], {}, "only a number"),
        (["pi x"], {}, "neither a rational"),
        (["e^2 + 3e-1"], {}, "variable e"),
        (["x^0.5"], {}, "whole number"),
        (["x^2^3"], {}, "an operator or the end"),
        (["0,5x"], {}, "an operator or the end"),
        (["x 2"], {}, "an operator or the end"),
        ([""], {}, "was expected"),
        (["(x"], {}, r"or \) was expected"),
        (["x^99"], {}, "degree 32"),
        (["((9^999)^999)^999"], {}, "bits"),
        (["(" * 999 + "x"], {}, "nested"),
        (["x^2 + xy"], {}, r"write x\*y"),
        (["x", "x < 1"], {}, "<= or >="),
        (["x", "x = 1"], {}, "<= or >="),
        (["x", [], "x >= 1"], {}, "with ="),
        (["x", [], ["x = 0.5", "x = 0.2"]], {}, "contradict"),
        (["x", "x >= 2"], {}, "empty interval"),
        (["x + y"], {"box": {"x": (0, 1)}}, "y has no finite interval"),
        (["x"], {"box": [0, 1, 2]}, "one pair"),
        (["x^3"], {"order": 1}, "at least 2"),
        (["x"], {"sparsity": "banded"}, "the sparsities are"),
        (["x"], {"sparse_order": 2}, "applies only"),
    ],
)
def test_bad_input_is_refused_with_its_cause(arguments, options, reason):
    with pytest.raises(certify.InputError, match=reason):
        certify.maximize(*arguments, **{"box": (0, 1)} | options)


def test_a_relaxation_that_would_not_fit_says_so():
    with pytest.raises(certify.SolverError, match="does not fit: .* 200 variables"):
        certify.maximize("+".join(f"x{i}" for i in range(200)), box=(0, 1), sparsity="dense")
