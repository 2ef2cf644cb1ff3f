"""Units, the linear forms over them, and their arrangement in layers.

An *atom* is a unit, or a linear form in units, or 0 for none. Atoms are numbered as they are made, a group at a
time. A vector of `Values` has three rows, and stands for scale * atom + bias, with the numbers as their codes.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from checker.kernel import IDENTITY, RELU, Activation, Array, Index, Layer, Mask, Palette, Surd
from checker.readers.models import limits
from checker.readers.models.arrays import ZERO, distinct
from checker.readers.models.limits import at_most
from checker.readers.models.lowering.pieces import (
    Numbers,
    Piece,
    assembled,
    convolves,
    members,
    palette_of,
    selection,
    taken,
)

Values: TypeAlias = Array


@dataclass
class Group:
    """Atoms whose forms are the rows of `pieces`. With an activation they are units."""

    start: int
    pieces: list[Piece]
    biases: Index
    activation: Activation | None
    origin: int = -1  # the first variable of the trace that they compute
    closed: int = 0  # the first of the identity units that compute the forms, once there are any


def values(atoms: Index | int, scales: Index | int = 1, biases: Index | int = 0) -> Values:
    return np.array(np.broadcast_arrays(atoms, scales, biases), np.int32)


def _zeros(count: int) -> Index:
    return np.broadcast_to(0, count)


class Units:
    def __init__(self, inputs: int) -> None:
        self.numbers, self.inputs = Numbers(), np.arange(1, inputs + 1)
        self._size, self.is_unit = inputs + 1, np.arange(inputs + 1) > 0
        self._depth = np.zeros(self._size, np.int16)  # of a form, that of its deepest unit
        self._owner = np.zeros(self._size, np.int32)  # the number of an atom's group
        self._groups = [Group(0, [], _zeros(self._size), IDENTITY)]

    def depths(self, x: Values) -> Array:
        return self._depth[x[0]]

    def forms(self, pieces: list[Piece], biases: Index) -> Values:
        pieces = [piece for piece in pieces if len(piece.rows)]
        atoms, fixed = self._store(Group(self._size, pieces, _zeros(len(biases)), None))
        return values(atoms * ~fixed, 1, biases)

    def activated(self, x: Values, activation: Activation, origin: int = -1, depth: int = 1) -> Values:
        """New units, at no less than this depth. The ReLU of a rational constant is a constant."""
        pieces = self.pieces(x)
        atoms, fixed = self._store(
            Group(self._size, pieces, x[2].copy() if x[2].any() else _zeros(x.shape[1]), activation, origin), depth
        )
        result = values(atoms)
        if activation == RELU and fixed.any():
            fixed[fixed] = ~self.numbers.palette(x[2, fixed]).where(lambda bias: isinstance(bias, Surd))
            biases = self.numbers.palette(x[2, fixed])
            result[:, fixed] = values(0, 1, self.numbers.codes(max(b, ZERO) for b in biases.values)[biases.places])
        return result

    def pieces(self, x: Values) -> list[Piece]:
        """The matrix of x without its biases."""
        atoms, scales, pieces = x[0].copy(), x[1], []
        for group, at in self._by_group(atoms, ~self.is_unit[atoms] & (atoms > 0)):
            rows = atoms[at] - group.start
            if (found := taken(group.pieces, len(group.biases), rows, at, scales[at], self.numbers)) is None:
                atoms[at] = self._closed(group) + rows
            pieces += found or []
        direct = np.flatnonzero(self.is_unit[atoms] & (scales != 0)).astype(np.int32)
        return [*pieces, selection(direct, atoms[direct], scales[direct])] if len(direct) else pieces

    def spellings(self, x: Values, depth: Array) -> Iterator[Values]:
        """The operands of a sum whose deepest has this depth, in three ways that are ever easier to add up. The last
        has distinct units without scale or bias.
        """
        for chosen in self.depths(x) < depth, True:
            result = x.copy()
            for group, at in self._by_group(x[0], chosen & ~self.is_unit[x[0]] & (x[0] > 0)):
                result[0, at] += self._closed(group) - group.start
            yield result
        first = np.zeros(x.shape[1], bool)
        first[distinct(x[0])[0]] = True
        yield self._plain(x, first, int(depth.max()))

    def _plain(self, x: Values, reused: Mask = True, depth: int = 1) -> Values:
        """As units without scale or bias. New ones, of no less than this depth, stand for all but the `reused`."""
        kept, result = reused & self.is_unit[x[0]] & (x[1] == 1) & (x[2] == 0), x.copy()
        result[:, ~kept] = self.activated(x[:, ~kept], IDENTITY, depth=depth)
        return result

    def layers(self, outputs: Values) -> Iterator[tuple[Layer, Index]]:
        """From the last layer to the first, each with its units' origins. This uses up the groups."""
        needed = read = self._plain(outputs)[0]
        last = int(self._depth[needed].max())
        tops = self._by_group(needed, self._depth[needed] == last)
        last += last == 0 or any(  # the last layer holds just the outputs, and a convolution only as a whole
            convolves(group.pieces) and not len(at) == len(members(needed[at])) == len(group.biases)
            for group, at in tops
        )
        for group in self._groups:
            group.pieces = [] if group.activation is None else group.pieces
        units = weights = 0
        for depth in range(last, 0, -1):
            pieces, biases, activations, origins = self._rows(needed, read, depth)
            units, weights = units + len(needed), weights + sum(piece.mantissas.size for piece in pieces)
            at_most(units, limits.UNITS, "units")
            at_most(weights, 2 * limits.ENTRIES, "weights in its layers")
            read = members(np.concatenate([piece.columns for piece in pieces] or [self.inputs[:1]]))
            needed = self._completed(read, depth - 1) if depth > 1 else self.inputs
            places = np.empty(needed[-1] + 1, np.int32)
            places[needed] = np.arange(len(needed))
            pieces = [piece._replace(columns=places[piece.columns]) for piece in pieces]
            weight = assembled(pieces, (len(origins), len(needed)), self.numbers)
            yield Layer(weight, self.numbers.palette(biases), activations), origins

    def _rows(self, units: Index, read: Index, depth: int) -> tuple[list[Piece], Array, Palette[Activation], Array]:
        """The matrix, biases, activations and origins of a layer, of whose units only some may be `read`."""
        here, ones = self._depth[units] == depth, np.broadcast_to(1, len(units))
        carried, activations = np.flatnonzero(~here), {IDENTITY: 0}
        pieces = [selection(carried, units[carried], ones[: len(carried)])] if len(carried) else []
        biases, kinds, origins = (np.full(len(units), fill, np.int32) for fill in (0, 0, -1))
        for group, at in self._by_group(units, here):
            rows = units[at] - group.start
            pieces += taken(group.pieces, len(group.biases), rows, at, ones[: len(at)], self.numbers)  # type: ignore[arg-type]
            biases[at], kinds[at] = group.biases[rows], activations.setdefault(group.activation, len(activations))  # type: ignore[arg-type]
            origins[at] = -1 if group.origin < 0 else group.origin + rows
            if self._depth[group.start : group.start + len(group.biases)].min() == depth:
                group.pieces = []
        if len(read) < len(units):
            idle = ~np.isin(units, read, kind="table")
            kinds[idle], origins[idle] = 0, -1
        return pieces, biases, palette_of(list(activations), kinds), origins

    def _completed(self, units: Index, depth: int) -> Index:
        """In increasing order, with all the units of each convolution at this depth of which they have some."""
        groups = (self._groups[k] for k in members(self._owner[units][self._depth[units] == depth]))
        whole = (group.start + np.arange(len(group.biases)) for group in groups if convolves(group.pieces))
        return members(np.concatenate([units, *whole]))

    def _closed(self, group: Group) -> int:
        if not group.closed:
            group.closed = self._size
            self._store(Group(self._size, group.pieces, _zeros(len(group.biases)), IDENTITY))
        return group.closed

    def _store(self, group: Group, least: int = 1) -> tuple[Index, Array]:
        """The group's atoms, and which of them depend on no unit."""
        start, end, depths = self._size, self._size + len(group.biases), np.full(len(group.biases), -1, np.int16)
        at_most(end, limits.VALUES, "computed values")
        for piece in group.pieces:
            read = self._depth[piece.columns]
            np.maximum.at(depths, piece.rows, read if piece.pattern is None else read.max())
        if convolves(group.pieces):
            depths[:] = depths.max()
        at_most(depths.max(initial=0) + 1, limits.LAYERS, "layers")
        unit = group.activation is not None
        depth = np.maximum(depths + 1, max(least, 1)) if unit else np.maximum(depths, 0)
        for table, new in (self._owner, len(self._groups)), (self.is_unit, unit), (self._depth, depth):
            table.resize(end, refcheck=False)  # in place: nothing holds a view of it
            table[start:] = new
        self._groups.append(group)
        self._size = end
        return np.arange(start, end, dtype=np.int32), depths < 0

    def _by_group(self, atoms: Index, chosen: Array) -> Iterator[tuple[Group, Index]]:
        """The chosen places, by the group of their atom."""
        at = np.flatnonzero(chosen)
        groups = self._owner[atoms[at]]
        if len(at) and not np.ptp(groups):
            yield self._groups[groups[0]], at
            return
        order = np.argsort(groups, kind="stable")
        for part in np.split(order, np.flatnonzero(np.diff(groups[order])) + 1) if len(at) else ():
            yield self._groups[groups[part[0]]], at[part]
