"""Units, the linear forms over them, and their arrangement in layers.

An *atom* is a unit, or a linear form in units, or 0 for none. Atoms are numbered as they are made, a group at a
time. A vector of `Values` has three rows, and stands for scale * atom + bias, with the numbers as their codes.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from checker.kernel.exact.integers import Array, Index
from checker.kernel.exact.palettes import Palette
from checker.kernel.exact.rationals import Surd
from checker.kernel.model.activations import IDENTITY, RELU, Activation
from checker.kernel.model.network import Layer
from checker.readers.models import limits
from checker.readers.models.arrays import ZERO, distinct
from checker.readers.models.limits import at_most
from checker.readers.models.lowering.pieces import (
    Numbers,
    Piece,
    assembled,
    convolves,
    members,
    renumbered,
    selection,
    taken,
)

Values: TypeAlias = Array
ATOM = np.dtype([("group", np.int32), ("depth", np.int16), ("unit", bool)])  # a form's depth is its deepest unit's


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


class Units:
    def __init__(self, inputs: int) -> None:
        self.numbers, self.inputs = Numbers(), np.arange(1, inputs + 1)
        self.atoms, self._size = np.zeros(inputs + 1, ATOM), inputs + 1
        self.atoms["unit"][self.inputs] = True
        self._groups = [Group(0, [], np.zeros(self._size, np.int32), IDENTITY)]

    def depths(self, x: Values) -> Array:
        return self.atoms["depth"][x[0]]

    def forms(self, pieces: list[Piece], biases: Index) -> Values:
        atoms, fixed = self._store(Group(self._size, pieces, biases, None))
        return values(atoms * ~fixed, 1, biases)

    def activated(self, x: Values, activation: Activation, origin: int = -1, depth: int = 1) -> Values:
        """New units, at no less than this depth. The ReLU of a rational constant is a constant."""
        pieces = self.pieces(x)
        atoms, fixed = self._store(Group(self._size, pieces, x[2].copy(), activation, origin), depth)
        result = values(atoms)
        if activation == RELU and fixed.any():
            fixed[fixed] = ~self.numbers.palette(x[2, fixed]).where(lambda bias: isinstance(bias, Surd))
            biases = self.numbers.palette(x[2, fixed])
            result[:, fixed] = values(0, 1, self.numbers.codes(max(b, ZERO) for b in biases.values)[biases.places])
        return result

    def pieces(self, x: Values) -> list[Piece]:
        """The matrix of x without its biases."""
        (atoms, scales, _), pieces = x.copy(), []
        for group, at in self._by_group(atoms, ~self.atoms["unit"][atoms] & (atoms > 0)):
            rows = atoms[at] - group.start
            if (found := taken(group.pieces, len(group.biases), rows, at, scales[at], self.numbers)) is None:
                atoms[at] = self._closed(group) + rows
            pieces += found or []
        direct = np.flatnonzero(self.atoms["unit"][atoms] & (scales != 0))
        return [*pieces, selection(direct, atoms[direct], scales[direct])] if len(direct) else pieces

    def spellings(self, x: Values, depth: Array) -> Iterator[Values]:
        """The operands of a sum whose deepest has this depth, in three ways that are ever easier to add up."""
        for chosen in self.depths(x) < depth, True:
            result = x.copy()
            for group, at in self._by_group(x[0], chosen & ~self.atoms["unit"][x[0]] & (x[0] > 0)):
                result[0, at] += self._closed(group) - group.start
            yield result
        yield self.plain(x, int(depth.max()))

    def plain(self, x: Values, depth: int = 1) -> Values:
        """As distinct units without scale or bias. New ones have no less than this depth."""
        kept, result = np.zeros(x.shape[1], bool), x.copy()
        kept[distinct(x[0])[0]] = True
        kept &= self.atoms["unit"][x[0]] & (x[1] == 1) & (x[2] == 0)
        result[:, ~kept] = self.activated(x[:, ~kept], IDENTITY, depth=depth)
        return result

    def layers(self, outputs: Values) -> Iterator[tuple[Layer, Index]]:
        """From the last layer to the first, each with its units' origins."""
        needed = read = self.plain(outputs)[0]
        units = weights = 0
        last = int(self.atoms["depth"][needed].max())
        last += last == 0 or len(self._completed(needed, last)) > len(needed)
        for depth in range(last, 0, -1):
            here = self.atoms["depth"][needed] == depth
            carried = np.flatnonzero(~here)
            ones: Array = np.ones(len(needed), np.int32)
            pieces = [selection(carried, needed[carried], ones[carried])] if len(carried) else []
            biases, kinds, origins, activations = 0 * ones, np.zeros(len(needed), np.intp), -ones, [IDENTITY]
            for group, at in self._by_group(needed, here):
                rows = needed[at] - group.start
                pieces += taken(group.pieces, len(group.biases), rows, at, ones[at], self.numbers)  # type: ignore[arg-type]
                biases[at], kinds[at] = group.biases[rows], len(activations)
                origins[at] = -1 if group.origin < 0 else group.origin + rows
                activations.append(group.activation)  # type: ignore[arg-type]
            idle = ~np.isin(needed, read)
            kinds[idle], origins[idle] = 0, -1
            units, weights = units + len(needed), weights + sum(piece.mantissas.size for piece in pieces)
            at_most(units, limits.UNITS, "units")
            at_most(weights, 2 * limits.ENTRIES, "weights in its layers")
            read = np.concatenate([piece.columns for piece in pieces] or [self.inputs[:1]])
            needed = self._completed(read, depth - 1) if depth > 1 else self.inputs
            pieces = [piece._replace(columns=renumbered(piece.columns, needed)) for piece in pieces]
            weight = assembled(pieces, (len(here), len(needed)), self.numbers)
            yield Layer(weight, self.numbers.palette(biases), Palette(tuple(activations), kinds).canonical()), origins

    def _completed(self, units: Index, depth: int) -> Index:
        """In increasing order, with all the units of each convolution at this depth of which they have some."""
        groups = (self._groups[k] for k in members(self.atoms["group"][units][self.atoms["depth"][units] == depth]))
        whole = (group.start + np.arange(len(group.biases)) for group in groups if convolves(group.pieces))
        return members(np.concatenate([units, *whole]))

    def _closed(self, group: Group) -> int:
        if not group.closed:
            group.closed = self._size
            self._store(Group(self._size, group.pieces, 0 * group.biases, IDENTITY))
        return group.closed

    def _store(self, group: Group, least: int = 1) -> tuple[Index, Array]:
        """The group's atoms, and which of them depend on no unit."""
        start, end, depths = self._size, self._size + len(group.biases), np.full(len(group.biases), -1, np.int16)
        at_most(end, limits.VALUES, "computed values")
        for piece in group.pieces:
            read = self.atoms["depth"][piece.columns]
            np.maximum.at(depths, piece.rows, read if piece.pattern is None else read.max())
        if convolves(group.pieces):
            depths[:] = depths.max()
        at_most(depths.max(initial=0) + 1, limits.LAYERS, "layers")
        if end > len(self.atoms):
            old, self.atoms = self.atoms, np.zeros(2 * end, ATOM)
            self.atoms.view(np.uint8)[: start * ATOM.itemsize] = old[:start].view(np.uint8)
        new, unit = self.atoms[start:end], group.activation is not None
        new["group"], new["unit"] = len(self._groups), unit
        new["depth"] = np.maximum(depths + 1, max(least, 1)) if unit else np.maximum(depths, 0)
        self._groups.append(group)
        self._size = end
        return np.arange(start, end), depths < 0

    def _by_group(self, atoms: Index, chosen: Array) -> Iterator[tuple[Group, Index]]:
        """The chosen places, by the group of their atom."""
        at = np.flatnonzero(chosen)
        groups = self.atoms["group"][atoms[at]]
        order = np.argsort(groups, kind="stable")
        for part in np.split(order, np.flatnonzero(np.diff(groups[order])) + 1) if len(at) else ():
            yield self._groups[groups[part[0]]], at[part]
