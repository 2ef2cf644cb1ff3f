"""Lowering 2: from a trace to a chain of layers. Certificates name its result, so these rules must not change.

1. The steps that an output needs are visited depth first from the outputs, and units are ordered as they are made.
   So neither the names nor the order of the file's nodes matter.
2. Only an activation needs a unit. Scales, shifts, normalisations, sums and products stay linear forms in units.
3. An operand of a sum or a product that is shallower than the deepest one enters as an identity unit. The deepest
   are multiplied out, if that takes no convolution apart, at most triples the entries, and keeps the mantissas within
   63 bits. Otherwise they become identity units too: without their scales and biases if that is enough, else with.
4. leaky(z) = a z + (1 - a) relu(z). With r = relu(a - b), max(a, b) = b + r and min(a, b) = a - r, and steps that
   read the same steps share the r of a pair.
5. A unit sits in the first layer that can hold it, and identity units carry it on. It is dropped if no output depends
   on it, but in a convolution it stays, as an identity unit.
6. A matrix counts as the list of its nonzero entries unless it `_keeps_its_pattern`, as a large convolution or a large
   full matrix does. A layer without a convolution is one block, if its numbers allow.
7. A product with a constant is a scale, x x is one square, and any other x y is ((x + y)² - (x - y)²) / 4.
"""

from __future__ import annotations

from fractions import Fraction
from typing import Any

import numpy as np

from checker.kernel import RELU, Array, Index, Operator, Palette, Rationals, Smooth, over_sqrt
from checker.kernel.model.patterns import Convolution, Dense, Pattern
from checker.readers.models import trace as steps
from checker.readers.models.arrays import ONE, ZERO, distinct
from checker.readers.models.lowering.pieces import Piece, alike, irrational, multiplied, product, selection, summed
from checker.readers.models.lowering.units import Units, Values, values
from checker.readers.models.trace import Trace, TracedNetwork

SMALL = 1 << 14
SQUARE = Smooth("square")


def lowered(trace: Trace) -> TracedNetwork:
    lowering = _Lowering(trace)
    units, outputs = lowering.units, lowering.run(trace.outputs)
    del lowering  # and with it the values of all steps
    layers, origins = zip(*units.layers(outputs), strict=True)
    return TracedNetwork(layers[::-1], trace.has_biases, trace, origins[::-1], 2)


def folded(trace: Trace, tensor: Array) -> Array:
    """The values of a tensor that was computed from constants. If they are irrational, it stays as it is."""
    if not tensor.size:
        return np.zeros(tensor.shape, object)
    lowering = _Lowering(trace, inputs=False)
    atoms, _, codes = lowering.run(trace.numbers(tensor).ravel())
    biases = lowering.numbers.palette(codes)
    known = not atoms.any() and not irrational(biases)
    return np.array(biases.values, object)[biases.places].reshape(tensor.shape) if known else tensor


def _keeps_its_pattern(pattern: Pattern, mantissas: Array) -> bool:
    if isinstance(pattern, Convolution):
        return pattern.size > SMALL
    full = isinstance(pattern, Dense) and 2 * np.count_nonzero(mantissas) > pattern.size > SMALL
    return bool(full and mantissas.any(0).all() and mantissas.any(1).all())


class _Lowering:
    def __init__(self, trace: Trace, inputs: bool = True) -> None:
        self.trace, self.starts, self.units = trace, np.array(trace.starts), Units(len(trace.inputs) * inputs)
        self.numbers, self.values = self.units.numbers, np.zeros((3, trace.starts[-1]), np.int32)
        self.values[:, trace.inputs[: len(self.units.inputs)]] = values(self.units.inputs)
        self.shared: dict[frozenset[int], tuple[Index, Values]] = {}  # pairs (a, b) of variables, and relu(a - b)

    def run(self, outputs: Index) -> Values:
        seen, stack = set[int](), [(-1, iter(self._read(outputs)))]
        while stack:
            if (k := next(stack[-1][1], None)) is None:
                if (done := stack.pop()[0]) >= 0:
                    self.values[:, self.starts[done] : self.starts[done + 1]] = self._step(done)
            elif k not in seen and not isinstance(step := self.trace.steps[k], steps.Input):
                seen.add(k)
                stack.append((k, iter([] if isinstance(step, steps.Constant) else self._read(step.sources))))
        return self.values[:, outputs]

    def _read(self, variables: Index) -> list[int]:
        """The steps that compute the variables, in the order in which they first occur."""
        first, last = np.searchsorted(self.starts, [variables.min(), variables.max()], "right") - 1
        owners = first + np.searchsorted(self.starts[first + 1 : last + 1], variables.ravel(), "right")
        return owners[distinct(owners)[0]].tolist()

    def _step(self, k: int) -> Values:
        step: Any = self.trace.steps[k]
        if isinstance(step, steps.Constant):
            return values(0, 1, self.numbers.codes(step.values.flat))
        x, shape = self.values.take(step.sources.ravel(), 1), step.sources.shape
        match step:
            case steps.Affine(_, scale, shift):
                return self._affine(x, scale, shift, shape)
            case steps.Normalize(_, gain, mean, square, shift):
                scale = gain * np.array([over_sqrt(number) for number in square], object)
                return self._affine(x, scale, scale * -mean + shift, shape)
            case steps.Add(_, sign):
                a, b = np.split(x, 2, 1)
                return self._add(a, b, sign)
            case steps.Multiply():
                return self._multiply(*np.split(x, 2, 1))
            case steps.Linear():
                return self._linear(x, step.operator())
            case steps.Activate(_, activation):
                return self.units.activated(x, activation, int(self.starts[k]))
            case steps.Leaky(_, slope):
                kink = self._affine(self.units.activated(x, RELU), 1 - slope, ZERO, shape)
                return self._add(self._affine(x, slope, ZERO, shape), kink, 1)
            case steps.Clamp(_, end, sign):
                kink = self.units.activated(self._affine(x, sign * ONE, -sign * end, shape), RELU)
                return self._affine(kink, sign * ONE, end, shape)
            case steps.Extreme(sources, sign):
                return self._extreme(sources.reshape(2, -1)[::sign], sign)
        return x

    def _affine(self, x: Values, scale: Any, shift: Any, shape: tuple[int, ...]) -> Values:
        scale, shift = (
            np.broadcast_to(self.numbers.codes(np.ravel(n)).reshape(np.shape(n)), shape).ravel() for n in (scale, shift)
        )
        return values(x[0], self.numbers.times(x[1], scale), self.numbers.plus(self.numbers.times(x[2], scale), shift))

    def _add(self, a: Values, b: Values, sign: int) -> Values:
        depth = np.maximum(self.units.depths(a), self.units.depths(b))
        for x in self.units.spellings(np.hstack([a, b]), np.tile(depth, 2)):
            a, b = np.split(x, 2, 1)
            signed = [p if sign > 0 else p._replace(mantissas=-p.mantissas) for p in self.units.pieces(b)]
            if (pieces := summed(self.units.pieces(a) + signed, self.numbers)) is not None:
                break
        assert pieces is not None  # plain units can always be added
        return self.units.forms(pieces, self.numbers.plus(a[2], self._affine(b, sign * ONE, ZERO, depth.shape)[2]))

    def _multiply(self, a: Values, b: Values) -> Values:
        a, b = np.where(a[:2].all(0), [a, b], [b, a])  # if a factor is constant, b is
        result, fixed = a.copy(), ~b[:2].all(0)
        same = (a == b).all(0) & ~fixed
        if fixed.any():
            result[1:, fixed] = [self.numbers.times(part, b[2, fixed]) for part in a[1:, fixed]]
        if same.any():
            result[:, same] = self.units.activated(a[:, same], SQUARE)
        if (rest := ~(fixed | same)).any():
            plus, minus = (self.units.activated(self._add(a[:, rest], b[:, rest], sign), SQUARE) for sign in (1, -1))
            result[:, rest] = self._affine(self._add(plus, minus, -1), ONE / 4, ZERO, plus.shape[1:])
        return result

    def _extreme(self, pairs: Index, sign: int) -> Values:
        key = frozenset(self._read(pairs))
        known, kinks = self.shared.get(key, (pairs[:, :0], self.values[:, :0]))
        both = np.hstack([known, pairs])
        first, places = distinct(both.min(0).astype(np.int64) * self.starts[-1] + both.max(0))
        if len(first) > known.shape[1]:
            a, b = (self.values.take(side, 1) for side in both[:, first[known.shape[1] :]])
            kinks = np.hstack([kinks, self.units.activated(self._add(a, b, -1), RELU)])
        self.shared[key], places = (both[:, first], kinks), places[known.shape[1] :]
        return self._add(self.values.take(both[int(sign > 0), first[places]], 1), kinks.take(places, 1), sign)

    def _linear(self, x: Values, matrix: Operator) -> Values:
        ((rows, columns, pattern, mantissas, exponents, palette),) = matrix.blocks
        scales = self.numbers.codes(palette.values)[palette.places]
        weight = Piece(rows, columns, mantissas.data, exponents, scales, pattern)
        weight = weight if _keeps_its_pattern(pattern, mantissas.data) else weight.listed()
        for operands in self.units.spellings(x, self.units.depths(x).max()):
            biases = self.numbers.palette(operands[2])
            if not irrational(biases) and (piece := self._product(weight, operands)):
                piece = piece._replace(scales=self.numbers.times(piece.scales, scales[piece.rows]))
                return self.units.forms([piece], self._image(matrix, biases))
        raise AssertionError("plain units can always be multiplied")

    def _product(self, weight: Piece, x: Values) -> Piece | None:
        """Without the weight's scales."""
        (atoms, scales, _), pattern = x, weight.pattern
        if not atoms.any():
            return selection(*x[:, :0])
        units = self.units.is_unit[atoms].all() and scales.all() and len(distinct(atoms)[0]) == len(atoms)
        if pattern is None or not units or not alike(scales, pattern, 1):
            return None if isinstance(pattern, Convolution) else product(weight, self.units.pieces(x), self.numbers)
        if (found := self.numbers.factored(scales)) is None:
            return None
        piece = weight._replace(columns=atoms.copy(), scales=np.full(len(weight.rows), found[0], np.int32))
        return multiplied(piece, found[1][pattern.sites[1]], found[2][pattern.sites[1]])

    def _image(self, matrix: Operator, biases: Palette[Fraction]) -> Index:
        if not any(biases.values):
            return np.zeros(matrix.shape[0], np.int32)
        numerators, denominator = matrix.forward(Rationals.of(biases.values).at(biases.places[None]))
        image = Palette.of(numerators.data[0].tolist())
        return self.numbers.codes(Fraction(n, denominator) for n in image.values)[image.places]
