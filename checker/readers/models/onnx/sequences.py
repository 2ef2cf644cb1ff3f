"""Recurrent layers, unrolled over their fixed length, and attention."""

from __future__ import annotations

from fractions import Fraction
from functools import partial
from typing import Any

import numpy as np

from checker.kernel import Array, over_sqrt
from checker.readers.models import functions, limits
from checker.readers.models.arrays import exact
from checker.readers.models.limits import at_most, require
from checker.readers.models.onnx.node import Node, integers, operator
from checker.readers.models.onnx.shapes import alike, room

# The number of gates, of states and of optional inputs, and the default activations.
_CELLS = {
    "RNN": (1, 1, 3, ["Tanh"]),
    "GRU": (3, 1, 3, ["Sigmoid", "Tanh"]),
    "LSTM": (4, 2, 5, ["Sigmoid", "Tanh", "Tanh"]),
}


@operator(*_CELLS, since=7)
def recurrent(node: Node) -> list[Array]:
    """All hidden states, and the last value of each kind of state."""
    (gates, kinds, optional, defaults), trace = _CELLS[node.operator], node.trace
    x, w, r, bias, lengths, *rest = node.inputs(3, optional)
    direction, batch_first = node.get("direction", "s", "forward"), node.flag("layout", since=14)
    ways = {"forward": [1], "reverse": [-1], "bidirectional": [1, -1]}.get(direction, [])
    require(ways, f"it has the direction {direction[:40]!r}")
    names = [name.decode().lower() for name in node.get("activations", "strings", [])] or defaults * len(ways)
    require(len(names) == len(defaults) * len(ways), "it has the wrong number of activations")
    require({*map(str.lower, names)} <= {"relu", "tanh", "sigmoid"}, "an activation is not Relu, Tanh or Sigmoid")
    require(node.operator != "LSTM" or not node.flag("input_forget"), "input_forget is not supported")
    late_reset = node.operator == "GRU" and node.flag("linear_before_reset")
    x, *initial = (t.swapaxes(0, 1) if batch_first and t is not None else t for t in (x, *rest[:kinds]))
    (length, count, inputs), width = x.shape, node.get("hidden_size", "i", r.shape[-1])
    require(set(integers(lengths) or [length]) == {length} and length, "every sequence must have the full length")
    at_most(length, limits.LAYERS, "steps in a sequence")
    rows, peepholes = gates * width, rest[2] if kinds == 2 else None
    shapes = (rows, inputs), (rows, width), (2 * rows,), (3 * width,), *[(count, width)] * kinds
    given = zip((w, r, bias, peepholes, *initial), shapes, strict=True)
    require(all(t is None or t.shape == (len(ways), *shape) for t, shape in given), "its operands' shapes do not match")
    room(length, count, rows)
    trace.omit("runtimes compute a recurrent layer in different ways")
    add, multiply = partial(functions.add, trace), partial(functions.multiply, trace)

    def run(way: int) -> list[Array]:
        acts = [
            partial(functions.named, trace, name=name.lower()) for name in np.split(np.array(names), len(ways))[way]
        ]
        biases = np.zeros((2, rows)) if bias is None else bias[way].reshape(2, rows)

        def term(side: int, gate: int, z: Array) -> Array:
            """What the input (side 0) or the hidden state adds to a gate."""
            part = slice(gate * width, (gate + 1) * width)
            return add(functions.matmul(trace, z, (w, r)[side][way, part].T), biases[side, part])

        def gate(k: int, z: Array, h: Array, c: Any = None) -> Array:
            total = add(term(0, k, z), term(1, k, h))
            return total if c is None or peepholes is None else add(total, multiply(np.split(peepholes[way], 3)[k], c))

        states, history = [np.zeros((count, width)) if t is None else t[way] for t in initial], []
        for z in x[:: ways[way]]:
            h, c, f = states[0], states[-1], acts[0]
            if node.operator == "RNN":
                states = [f(gate(0, z, h))]
            elif node.operator == "GRU":
                reset = f(gate(1, z, h))
                old = multiply(reset, term(1, 2, h)) if late_reset else term(1, 2, multiply(reset, h))
                new = acts[1](add(term(0, 2, z), old))
                states = [add(new, multiply(f(gate(0, z, h)), add(h, new, -1)))]  # one product, where ONNX writes two
            else:
                c = add(multiply(f(gate(2, z, h, c)), c), multiply(f(gate(0, z, h, c)), acts[1](gate(3, z, h))))
                states = [multiply(f(gate(1, z, h, c)), acts[2](c)), c]
            history.append(states[0])
        return [np.stack(history[:: ways[way]]), *states]

    every, *last = (np.stack(parts, -3) for parts in zip(*map(run, range(len(ways))), strict=True))
    return [np.moveaxis(t, -2, 0) if batch_first else t for t in (every, *last)]


@operator("Attention", since=23)
def attention(node: Node) -> list[Array]:
    """Y, and the keys and values with their past. The scores stay undefined."""
    (q, k, v, mask, past_keys, past_values), trace = node.inputs(3, 3), node.trace
    heads, shared, flat = node.get("q_num_heads", "i", None), node.get("kv_num_heads", "i", None), q.ndim == 3
    node.get("qk_matmul_output_mode", "i", None), node.get("softmax_precision", "i", None)
    if flat:
        require(min(heads or 0, shared or 0) > 0, "it needs q_num_heads and kv_num_heads")
        q, k, v = (t.reshape(*t.shape[:2], n, -1).swapaxes(1, 2) for t, n in ((q, heads), (k, shared), (v, shared)))
    fits = q.ndim == k.ndim == 4 and k.shape[:-1] == v.shape[:-1] and len(q) == len(k) and q.shape[1] % k.shape[1] == 0
    require(fits and (past_keys is None) == (past_values is None), "its operands' shapes do not match")
    past = 0 if past_keys is None else past_keys.shape[2]
    if past_keys is not None:
        k, v = (np.concatenate(alike(node, pair), 2) for pair in ((past_keys, k), (past_values, v)))
    room(*q.shape[:3], max(k.shape[2], 1), max(q.shape[3], v.shape[3]))
    trace.omit("runtimes compute attention in different ways")
    keys, values = (t.repeat(q.shape[1] // k.shape[1], 1) for t in (k, v))
    scale, cap = node.get("scale", "f", over_sqrt(Fraction(q.shape[3]))), exact(node.get("softcap", "f", 0.0))
    scores = trace.affine(functions.matmul(trace, q, keys.mT), scale)
    require(cap >= 0, "its softcap is negative")
    if cap:
        scores = trace.affine(functions.named(trace, trace.affine(scores, 1 / cap), "tanh"), cap)
    if mask is not None:
        require(mask.shape[-1] == k.shape[2], "its mask must cover all keys")
        np.broadcast_to(mask, scores.shape)  # the scores must not be stretched
        scores = functions.masked(trace, scores, np.where(mask, 0, -np.inf) if mask.dtype == bool else mask)
    if node.flag("is_causal"):
        scores = np.where(np.tri(q.shape[2], k.shape[2], past, bool), scores, functions.MASKED)
    y = functions.matmul(trace, functions.softmax(trace, scores), values)
    return [y.swapaxes(1, 2).reshape(len(y), y.shape[2], -1) if flat else y, k, v]
