"""Certificates about polynomials, written by hand. Each forgery passes every check but one."""

import copy

import pytest

import checker
from checker.errors import Rejected

# x² + (1 + u)(1 - u) + (u + x)(u - x) = 1, and x = u on [-1, 1].
HONEST = {
    "format": "polynomial-1",
    "claim": {
        "problem": {"box": {"x": ["-1", "1"]}, "objective": {"x*x": "1"}, "inequalities": [], "equalities": []},
        "lower": "1",
        "upper": "1",
    },
    "witness": {"x": "1"},
    "proof": {
        "cut": {"multipliers": {"low u0 * high u0": "1"}, "equalities": {"define v0": {"u0": "1", "v0": "1"}}},
        "factor_bits": 0,
    },
}
UNATTAINED = {"claim.lower": None, "witness": None}


def forged(changes):
    certificate = copy.deepcopy(HONEST)
    for path, value in changes.items():
        *parents, key = path.split(".")
        node = certificate
        for parent in parents:
            node = node[parent]
        node[key] = value
    return certificate


def square(gram):
    return {"squares": [{"times": "1", "basis": ["v0"], "gram": [[gram]]}]}


def test_the_honest_certificate_is_accepted():
    claim = checker.check(HONEST)
    assert claim.lower == claim.upper == 1
    assert checker.check(forged(UNATTAINED)).lower is None


def test_variables_are_numbered_by_name_whatever_their_order():
    box = {"y": ["0", "9"], "x": ["-1", "1"]}
    assert checker.check(forged({"claim.problem.box": box, "witness.y": "9"})).upper == 1


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({"claim.upper": f"{2**200 - 1}/{2**200}", **UNATTAINED}, "identity fails"),
        ({"claim.problem.box.x": ["-2", "2"]}, "identity fails"),
        ({"claim.problem.objective.x*x*x": "1/1000"}, "identity fails"),
        ({"claim.upper": "1/2", "proof.cut.multipliers.1": "-1/2", **UNATTAINED}, "negative"),
        ({"claim.upper": "0", "proof.cut": square("-1"), **UNATTAINED}, "not positive semidefinite"),
        (
            {
                "claim.upper": "0",
                "claim.problem.inequalities": [{"x": "1"}],
                "proof.cut": {"equalities": {"inequality 0": {"v0": "-1"}}},
                **UNATTAINED,
            },
            "no equality",
        ),
        ({"claim.upper": "0", "proof.cut": {"equalities": {"equality 0": {"v0": "-1"}}}}, "no constraint"),
        ({"claim.problem.box.x": ["1", "-1"], **UNATTAINED}, "empty"),
        ({"claim.problem.inequalities": [{"y": "1"}]}, "no interval"),
        ({"claim.problem.box.a*b": ["0", "1"]}, "no variable"),
        ({"claim.problem.integers": ["x"]}, "a known one"),
        ({"claim.lower": "4", "witness.x": "2"}, "not feasible"),
        ({"claim.problem.inequalities": [{"x": "-1"}]}, "not feasible"),
        ({"claim.problem.equalities": [{"x": "1"}]}, "not feasible"),
        ({"witness.x": "0.999"}, "does not reach"),
        ({"witness": {}}, "no field 'x'"),
        ({"witness": None}, "an object"),
        ({"claim.lower": None}, "no lower bound"),
        ({"claim.upper": 1}, "a string"),
    ],
)
def test_a_forgery_is_rejected(changes, reason):
    with pytest.raises(Rejected, match=reason):
        checker.check(forged(changes))


def test_a_variable_cannot_pass_for_an_atom():
    """If the name u0 were the atom u0, it would seem to lie in [-1, 1]."""
    problem = HONEST["claim"]["problem"] | {"box": {"u0": ["-5", "5"]}, "objective": {"u0": "1"}}
    with pytest.raises(Rejected, match="identity fails"):
        checker.check(forged({"claim.problem": problem, "proof.cut": {"multipliers": {"high u0": "1"}}, **UNATTAINED}))
