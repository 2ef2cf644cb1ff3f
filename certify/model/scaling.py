"""Choose the powers of two that bring a problem's numbers near 1, so that few bits are enough."""

from __future__ import annotations

from fractions import Fraction
from typing import Any

import numpy as np

from certify.model.images import channels
from certify.model.network import FloatNetwork
from certify.model.operators import operator_image
from checker.errors import InputError
from checker.kernel import Array, Network, Question, Smooth
from checker.kernel.model.patterns import Convolution
from checker.kernel.problem import Problem

FAST_BITS = 27  # products of two such numbers usually fit a machine word
FINE_BITS = 60
QUICK_CURVES, TIGHT_CURVES = 2, 3  # the sets of defaults that enclose a smooth unit in few pieces, and in many
SAMPLE_WORK = 1 << 27  # products in all; a large network gets fewer than 32 points, and its channels average them


def problem_for(network: Network, question: Question, bits: int = FAST_BITS, ranges: str = "linear") -> Problem:
    chosen = {"bits": bits, "defaults": QUICK_CURVES if network.smooth else 1, "ranges": ranges}
    return Problem(network, question, chosen | _exponents(network, question))


def with_arithmetic(problem: Problem, **changes: Any) -> Problem:
    return Problem(problem.network, problem.question, problem.arithmetic | changes)


def rescaled(problem: Problem, bound: Fraction) -> float:
    """A bound on the claim's constant, in the units of the rescaled problem, which all of the search works in."""
    return capped(bound / problem.unit)


def capped(bound: Fraction) -> float:
    """The first bounds of a deep network are beyond the range of floats. The search need not tell them apart."""
    return float(min(bound, Fraction(1 << 900)))


def _exponents(network: Network, question: Question) -> dict[str, Any]:
    """Each unit gets the size that it typically has on a sample of the box, and so do the tangents."""
    try:
        with np.errstate(over="raise", invalid="raise"):
            return _sampled(network, question)
    except (FloatingPointError, OverflowError):
        raise InputError("the model's values on this domain exceed the range of float64; give a smaller box") from None


def _sampled(network: Network, question: Question) -> dict[str, Any]:
    random = np.random.default_rng(0)
    box = question.domain.hull(network.inputs)
    low = np.array([float(lo) if lo is not None else -1.0 if hi is None else float(hi - abs(hi) - 1) for lo, hi in box])
    high = np.array([float(hi) if hi is not None else 1.0 if lo is None else float(lo + abs(lo) + 1) for lo, hi in box])
    floats = FloatNetwork(network)
    count = int(np.clip(SAMPLE_WORK // (floats.entries + 1), 2, 32))
    sample = floats.forward(random.uniform(low, high, (count, network.inputs)))

    sizes = [_settled(np.maximum(abs(low), abs(high)))]
    passed = sizes[0]  # a unit that is always near 0 passes on its spread, or a chain of them would shrink without end
    for layer, z in zip(floats.layers, sample.z, strict=True):
        typical, spread = abs(z).mean(0), _spread(layer.weight, layer.nonzeros, passed)
        size, passed = _settled(np.maximum(typical, spread / 64)), _settled(np.where(typical > 0, typical, spread))
        passed = np.maximum(passed, size)
        for units in layer.smooth.values():
            size[units] = passed[units] = 1
        sizes.append(size)
    sizes = _alike_in_channels(network, sizes)

    matrices = question.direction_matrix(network.inputs), question.output_matrix(network.outputs)
    directions, outputs = map(operator_image, matrices)
    reach = float((_spread(directions, matrices[0].nonzeros(), np.ones(directions.shape[1])) / sizes[0]).max()) or 1.0
    tangents = (directions @ random.choice([-1.0, 1.0], (directions.shape[1], count))) / reach
    tangents = (floats.output_tangents(sample.slopes, tangents.T) * sample.slopes[-1]).T
    spread = _spread(outputs, matrices[1].nonzeros(), sizes[-1])
    response = max(float(abs(outputs @ tangents).max()), float(spread.max()) / 8) or 1.0
    return {
        "units": _log2(np.concatenate(sizes)).tolist(),
        "directions": -int(_log2(np.array(reach))),
        "outputs": int(_log2(np.array(response))),
    }


def _alike_in_channels(network: Network, sizes: list[Array]) -> list[Array]:
    """The units of one channel need one size. They get their mean, or 1 if any of them is smooth."""
    ties: list[list[Array]] = [[] for _ in sizes]
    for pairs, channel in zip(ties, channels(network), strict=True):
        if channel is not None:  # also where no convolution touches them, as in a skip connection
            pairs.append(np.stack([np.arange(len(channel)), np.unique(channel, return_index=True)[1][channel]]))
    for k, layer in enumerate(network.layers):
        for block in (block for block in layer.weight.blocks if isinstance(block.pattern, Convolution)):
            for axis, units in enumerate(block[:2]):
                ties[k + 1 - axis].append(np.stack([units, units[block.pattern.leaders(axis)]]))
    for k in (k for k, pairs in enumerate(ties) if pairs):
        from scipy.sparse import coo_array
        from scipy.sparse.csgraph import connected_components

        edges = np.concatenate(ties[k], 1)
        _, groups = connected_components(
            coo_array((np.ones(edges.shape[1]), tuple(edges)), (len(sizes[k]),) * 2), False
        )
        means = np.bincount(groups, sizes[k]) / np.bincount(groups)
        for activation, units in network.layers[k - 1].groups.items() if k else ():
            means[groups[units] if isinstance(activation, Smooth) else []] = 1
        sizes[k] = means[groups]
    return sizes


def _spread(weight: Array, nonzeros: Array, sizes: Array) -> Array:
    """Roughly the size of weight @ a, for independent a of the given sizes."""
    return abs(weight) @ sizes / np.sqrt(np.maximum(nonzeros, 1))


def _settled(sizes: Array) -> Array:
    """A unit that is always 0 takes the size of its neighbours."""
    return np.where(sizes > 0, sizes, sizes.max() or 1.0)


def _log2(sizes: Array) -> Array:
    return np.rint(np.log2(sizes)).astype(int)
