"""The walk in batches visits every leaf, and gives what the rules give one node at a time."""

from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given

from checker.kernel import batches, verify
from checker.kernel.rules.crown import root
from checker.kernel.theorem import decoded
from tests.checker.kernel.forge import LINEAR, affine, certificate, kernel_bound, node, reject, split
from tests.proofs.proofs import proved


def ragged(depth):
    return [split(0), *ragged(depth - 1), *ragged(depth - 2)] if depth > 0 else [LINEAR]


@pytest.mark.parametrize("inputs", [1, 10_000, 25_000], ids=["batches of 256", "of 4", "of 1"])
def test_every_leaf_is_bounded_once_and_under_its_own_goal(monkeypatch, inputs):
    def step(proof, batch, *rest):
        visited.extend((k, batch.goal.rows.tolist()) for k in batch.nodes if not proof.children[k])
        return real(proof, batch, *rest)

    rows = [node("rows", 3), *ragged(2), *ragged(3), *ragged(1)]
    proof = [split(0), *rows, split(0), *rows, *rows]
    goals = [[np.eye(3, dtype=int)[k].tolist()] for k, count in enumerate((3, 5, 2)) for _ in range(count)] * 3
    expected = list(zip((k for k, entry in enumerate(proof) if entry == LINEAR), goals, strict=True))
    network, real = affine([[k] + [0] * (inputs - 1) for k in (1, 2, 3)]), batches._step
    document = certificate(network, 3, proof, box=[(0, 1)] + [(None, None)] * (inputs - 1), varying=(0,))
    monkeypatch.setattr(batches, "_step", step)
    for shares in 1, 4, 16:
        monkeypatch.setattr(batches, "SHARES", shares)
        visited = []
        assert kernel_bound(network, document) == 3
        assert sorted(visited) == expected


@pytest.mark.parametrize("cores", [1, 2, 64])
def test_a_large_tree_is_walked_whole_on_any_number_of_cores(monkeypatch, cores):
    def step(proof, batch, *rest):
        visited.extend(batch.nodes)
        return real(proof, batch, *rest)

    network, real, visited, proof = affine([[3]]), batches._step, [], ragged(11)
    monkeypatch.setattr(batches, "_step", step)
    assert verify(network, certificate(network, 3, proof, box=[(0, 1)]), cores=cores).upper == 3
    assert len(proof) > 256 and sorted(visited) == [*range(len(proof))]


@given(proved)
def test_batches_give_the_bound_of_single_steps(case):
    claim, _, proof = decoded(*case)
    stack, bounds = [(0, root(proof.problem))], []
    while stack:
        result = proof.step(*stack.pop(), None)
        if isinstance(result, Fraction):
            bounds.append(result)
        else:
            stack += result
    assert max(bounds) * proof.problem.unit == claim.upper


def test_a_runner_cannot_put_one_share_in_the_place_of_another():
    network = affine([[1], [2]])
    document = certificate(network, 1, [node("rows", 2), LINEAR, LINEAR])
    reject(network, document, "do not reach")
    reject(network, document, "was not checked", runner=lambda task, count: [task(0)] * count)
