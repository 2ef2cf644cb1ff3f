"""Lowering 1: the trace, replayed unit by unit, gives the very layers and digest that release 0.1.0 gave."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from checker.kernel import RELU, Array, Index, Integers, Smooth, Surd, as_words, decomposed, over_sqrt
from checker.kernel.model.patterns import Pattern, Sparse
from checker.readers.models import trace as steps
from checker.readers.models.arrays import ONE, exact, factored
from checker.readers.models.limits import at_most, require
from checker.readers.models.trace import Trace, TracedNetwork
from checker.readers.released.graph import ENTRIES, UNITS, Graph, Matrix


@dataclass(frozen=True, eq=False)
class ReleasedNetwork(TracedNetwork):
    matrices: tuple[Matrix, ...] = field(default=(), repr=False)

    def canonical(self) -> Iterator[bytes]:
        yield f"lipcert-network-1 {len(self.layers)} {int(self.has_biases)}\n".encode()
        for layer, (shape, rows, columns, mantissas, exponents, scales) in zip(self.layers, self.matrices, strict=True):
            yield f"{shape[0]} {shape[1]} {len(rows)}\n".encode()
            for words in scales, layer.bias, layer.activations:
                yield (" ".join(map(str, words)) + "\n").encode()
            yield from map(as_words, (rows, columns, mantissas.data, exponents))


def replayed(trace: Trace) -> ReleasedNetwork:
    at_most(trace.starts[-1], 2 * UNITS, "computed values")
    graph, units, variables = Graph(), np.zeros(trace.starts[-1], np.intp), np.full(UNITS + 1, -1, np.int32)
    for step, start, end in zip(trace.steps, trace.starts, trace.starts[1:], strict=False):
        if isinstance(step, steps.Input | steps.Constant):
            made = (
                graph.constants(step.values.ravel()) if isinstance(step, steps.Constant) else graph.inputs(end - start)
            )
        else:
            made = _step(graph, step, np.asarray(units[step.sources])).ravel()
        units[start:end] = made
        if isinstance(step, steps.Activate):
            variables[made] = np.arange(start, end)
    layers, matrices, active = zip(*[*graph.layers(units[trace.inputs], units[trace.outputs])][::-1], strict=True)
    return ReleasedNetwork(layers, trace.has_biases, trace, tuple(variables[at] for at in active), 1, matrices)


def _step(graph: Graph, step: Any, x: Index) -> Index:
    match step:
        case steps.Affine(_, scale, shift):
            return graph.affine(x, scale, shift)
        case steps.Add(_, sign):
            return _add(graph, x[0], x[1], sign)
        case steps.Multiply():  # that release read none, but a GELU in several nodes leaves some behind, unused
            plus, minus = (graph.activate(_add(graph, x[0], x[1], sign), Smooth("square")) for sign in (1, -1))
            return graph.affine(_add(graph, plus, minus, -1), ONE / 4)
        case steps.Linear(_, pattern, weights):
            return graph.linear(x, _unrolled(pattern, weights))
        case steps.Activate(_, activation):
            return graph.activate(x, activation)
        case steps.Leaky(_, slope):
            return _add(graph, graph.affine(x, slope), graph.affine(graph.activate(x, RELU), 1 - slope), 1)
        case steps.Clamp(_, end, sign):
            return graph.affine(graph.activate(graph.affine(x, sign * ONE, -sign * end), RELU), sign * ONE, end)
        case steps.Extreme(_, sign):
            return _add(graph, x[1], graph.activate(_add(graph, x[::sign][0], x[::sign][1], -1), RELU), sign)
        case steps.Normalize(_, gain, mean, squares, shift):
            x = graph.affine(x, gain, -gain * mean).copy()
            for channel, square in enumerate(squares):
                z, factor = x[..., channel], over_sqrt(square)
                smooth = isinstance(factor, Surd)
                x[..., channel] = (
                    graph.activate(z, Smooth("over_sqrt", (square,))) if smooth else graph.affine(z, factor)
                )
            return graph.affine(x, shift=shift)
    return x


def _add(graph: Graph, a: Index, b: Index, sign: int) -> Index:
    places = np.arange(2 * a.size)
    matrix = _unrolled(Sparse((a.size, len(places)), places // 2, places), np.tile([1.0, sign], a.size))
    return graph.linear(np.stack([a, b], -1).ravel(), matrix).reshape(a.shape)


def _unrolled(pattern: Pattern, weights: Array) -> Matrix:
    at_most(pattern.shape[0], UNITS, "units")
    at_most(int(np.count_nonzero(weights)) * (pattern.size // weights.size), ENTRIES, "weights")
    weights, parts, height = weights.ravel(), [], pattern.shape[0]
    for some in np.array_split(np.arange(height), 1 + pattern.size // ENTRIES):
        k, columns, at = pattern.entries(some)
        kept = weights[at] != 0
        parts.append((some[k[kept]], columns[kept], at[kept]))
    rows, columns, at = map(np.concatenate, zip(*parts, strict=True))
    order = np.lexsort((columns, rows)) if (np.diff(rows * pattern.shape[1] + columns) < 0).any() else slice(None)
    rows, columns, weights = rows[order], columns[order], weights[at[order]]
    if weights.dtype.kind == "f":
        return Matrix(pattern.shape, rows, columns, *decomposed(weights), (ONE,) * height)
    found = [factored(row) for row in np.split(exact(weights), np.searchsorted(rows, range(1, height)))]
    require(None not in found, "computed weights need more than 63 bits each; export them as stored constants")
    scales, mantissas, exponents = zip(*filter(None, found), strict=True)
    return Matrix(
        pattern.shape, rows, columns, Integers.of(np.concatenate(mantissas)), np.concatenate(exponents), scales
    )
