"""Claims about signed slopes, and the one way to prove them:

    lower[k][j] <= (C f(y) - C f(x))[k] / (W (y - x))[i] <= upper[k][j]

for all x != y in the domain that differ only in i, the j-th free input. One tree proves all entries: each leaf
encloses the whole Jacobian, and the result is the hull. proofs/slopes.md has the argument.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from fractions import Fraction
from typing import Any, final

import numpy as np

from checker.errors import rejecting
from checker.kernel import fields
from checker.kernel.batches import batch_size
from checker.kernel.claim import Question
from checker.kernel.exact.integers import Integers
from checker.kernel.model.network import Network
from checker.kernel.problem import Problem
from checker.kernel.proof import RULES, Proof
from checker.kernel.rules.branching import Split, split
from checker.kernel.rules.case import Case, Goal, Regions
from checker.kernel.rules.crown import root
from checker.kernel.rules.second_order.cells import Cells
from checker.kernel.rules.second_order.jacobian import Jacobian, jacobian
from checker.kernel.rules.second_order.layers import linearise
from checker.kernel.rules.second_order.leaf import SecondOrder
from checker.kernel.rules.second_order.products import rewritten
from checker.kernel.rules.signs import Signs
from checker.kernel.rules.zonotope import Zonotope, ZonotopeLeaf, gradients
from checker.kernel.theorem import Sealed

SLOPE_RULES = {name: RULES[name] for name in ("split", "lines", "flat", "empty", "linear", "interval", "cells")}


@dataclass(frozen=True)
class SlopeClaim:
    """Of the question's norms, only that of its ball matters."""

    question: Question
    lower: tuple[tuple[Fraction, ...], ...]
    upper: tuple[tuple[Fraction, ...], ...]


@final
@dataclass(frozen=True, init=False)
class SlopeTheorem(Sealed, SlopeClaim):
    """A claim about slopes that is proved. Only `verify_slopes` makes one."""


def verify_slopes(network: Network, question: Question, proof: Any) -> SlopeTheorem:
    """The narrowest intervals that the proof shows. Raises Rejected if it is no proof."""
    fields.record(proof, "a proof of slopes", ("arithmetic", "nodes"))
    with rejecting():
        question.validate(network)
    upright = question.diagonal and all(row[i] > 0 for i, row in enumerate(question.weighting or ()))
    fields.require(upright, "signed slopes need a positive scale for each input")
    problem = Problem(network, question, proof["arithmetic"])
    fields.require(problem.dimension, "no input can vary, so there is no slope")

    hull = None  # of -J and of J, from above
    for lower, upper in _leaves(Proof(problem, proof["nodes"], SLOPE_RULES)):
        ends = Integers.join([(-lower).max(0)[None], upper.max(0)[None]])
        hull = ends if hull is None else hull.maximum(ends)
    fields.require(hull is not None, "every case of the proof is empty")
    step, (below, above) = problem.unit / problem.one, hull.tolist()  # type: ignore[union-attr]
    theorem = object.__new__(SlopeTheorem)
    vars(theorem).update(
        question=question,
        lower=tuple(tuple(-step * entry for entry in row) for row in below),
        upper=tuple(tuple(step * entry for entry in row) for row in above),
    )
    return theorem


def of_zonotope(signs: Signs, regions: Regions, enclosed: Zonotope) -> tuple[Integers, Integers]:
    """The lower and the upper ends, with the axes (region, output, direction)."""
    shape = regions.total, -1, signs.problem.dimension
    spread = enclosed.summed(enclosed.generators) + enclosed.radius
    return signs.narrowed(regions, enclosed.centre.reshape(*shape), spread.reshape(*shape))


def of_cells(signs: Signs, region: Regions, enclosed: Jacobian) -> tuple[Integers, Integers]:
    """The same for the cells of one region."""
    return signs.narrowed(region, enclosed.centre.T, enclosed.spread.T)


def _leaves(proof: Proof) -> Iterator[tuple[Integers, Integers]]:
    """The enclosures of all leaves that are not empty. Nodes with the same rule are applied together."""
    problem, (goal, whole) = proof.problem, root(proof.problem)
    signs, size, stack = Signs(problem), batch_size(problem), [(0, whole)]
    while stack:
        by_rule = defaultdict(list)
        for k, region in stack[-size:]:
            by_rule[type(proof.nodes[k])].append((k, region))
        del stack[-size:]
        for cases in by_rule.values():
            numbers, regions = [k for k, _ in cases], Regions.join([region for _, region in cases])
            nodes: list[Any] = [proof.nodes[k] for k in numbers]
            if isinstance(nodes[0], Split):
                with proof.at(numbers[0]):
                    halves = split(problem, regions, np.array([node.unit for node in nodes]))
                children = [child for k in numbers for child in proof.expect(k, 2)]
                stack += [(child, halves.take([row])) for row, child in enumerate(children)]
            elif isinstance(nodes[0], ZonotopeLeaf):
                if (regions := regions.take(~regions.empty)).total:
                    yield of_zonotope(signs, regions, gradients(problem, goal, regions, nodes[0].symbols))
            elif isinstance(nodes[0], SecondOrder):
                for k, region in cases:
                    yield from _cells(signs, proof.nodes[k], goal, region)
            else:  # `lines` and `flat` have one child, and `empty` has none and no point
                for k, region in cases:
                    result = proof.step(k, Case(goal, region), None)
                    stack += [] if isinstance(result, Fraction) else [(child, case.region) for child, case in result]


def _cells(signs: Signs, leaf: Any, goal: Goal, region: Regions) -> Iterator[tuple[Integers, Integers]]:
    if region.empty.all():
        return
    problem, chain = signs.problem, rewritten(signs.problem, leaf.pairs)
    for cells in leaf.batches(problem, goal, Cells.of(problem, region).divided(leaf.levels)):
        layers = linearise(problem, chain, region, cells, leaf.symbols)
        yield of_cells(signs, region, jacobian(problem, chain, goal.rows, layers))
