"""Solve, and have the kernel check every proof."""

from fractions import Fraction

from certify.model.scaling import problem_for
from certify.runtime.budget import Budget
from checker.elaborate import DRAFT
from checker.kernel import Claim
from checker.kernel.rules.crown import root
from tests.certify.kernel import leaf_bound
from tests.networks import question_for, random_network


def whole(network, question):
    problem = problem_for(network, question)
    return problem, root(problem)


def random_case(widths, box=(-1, 1), norm="inf", output_norm=None, **more):
    network = random_network(widths, **more)
    return whole(network, question_for(network, box, norm, output_norm))


def checked(proof, problem, case):
    """The bound that the kernel finds, in the units of the claim."""
    (leaf,) = proof.nodes
    assert leaf_bound(problem, case, leaf) == proof.bound
    return float(proof.bound * problem.unit)


def bounds(solver, problem, case, **budget):
    return [checked(proof, problem, case) for proof in solver.solve(problem, case, Budget(**budget))]


def bound(solver, problem, case, **budget):
    return bounds(solver, problem, case, **budget)[-1]


def draft_of(problem, nodes):
    claim = Claim(problem.question, Fraction(0), Fraction(0)).to_json()
    return {"format": DRAFT, "claim": claim, "witness": None, "arithmetic": problem.arithmetic, "proof": nodes}
