"""Record the numbers that FLINT gives the kernel during a check, as hints for the verified checker.

That checker has enclosures of its own. It tests the hints with them, and then goes on with the kernel's integers.
proofs/coq/Curves/Hints.v reads what `Recorder.hints` returns.
"""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from fractions import Fraction
from typing import Any

from flint import ctx

from checker.kernel import Network
from checker.kernel.exact.integers import Integers
from checker.kernel.exact.palettes import Palette
from checker.kernel.model import curves
from checker.kernel.model.activations import Activation, Smooth
from checker.kernel.model.cells import Table
from checker.kernel.model.graphs import Graph

MAX_BITS = 14_000  # Python writes no longer integer in decimal


class _Table(Table):
    def __init__(self, curve: curves.Curve, bits: int) -> None:
        super().__init__(curve, bits)
        self.rows = dict[int, tuple[int, ...]]()

    def _computed(self, middle: int) -> tuple[int, ...]:
        return self.rows.setdefault(middle, super()._computed(middle))


class _Graph(Graph):
    _table: _Table

    def __init__(self, title: str, curve: curves.Curve, bits: int) -> None:
        super().__init__(title, curve, bits)
        self._table, self.points = _Table(curve, bits), dict[int, tuple[int, ...]]()

    def hints(self) -> dict[str, Any]:
        marks = {"frequency": self._frequency, "peaks": self._peaks, "turns": self._turns}
        return {"bits": self.bits, **marks, "cells": _flat(self._table.rows), "points": _flat(self.points)}


@dataclass(frozen=True)
class _Recorded(Smooth):
    """The same function, with graphs of its own that forget nothing."""

    graphs: dict[int, _Graph] = field(default_factory=dict, compare=False)

    def _graph(self, bits: int) -> _Graph:
        if bits not in self.graphs:
            with ctx.workprec(curves.PRECISION):
                self.graphs[bits] = _Graph(str(self), curves.define(self.name, self.parameters), bits)
        return self.graphs[bits]

    def _tabulated(self, grid: Integers, bits: int, coarse: int) -> list[Integers]:
        columns = super()._tabulated(grid, bits, coarse)
        points, *bounds = (part.reshape(-1).tolist() for part in (grid << coarse, *columns))
        self._graph(bits).points.update(zip(points, zip(*bounds, strict=True), strict=True))
        return columns


class Recorder:
    """Run a check, in this process, on what `network` or `activation` returns. Then take the `hints`."""

    def __init__(self) -> None:
        self._recorded = dict[Activation, _Recorded]()

    def activation(self, activation: Activation) -> Activation:
        if not isinstance(activation, Smooth) or activation.name == "square":  # which needs no FLINT
            return activation
        same = self._recorded.setdefault(_spelled_out(activation), _Recorded(activation.name, activation.parameters))
        return _Recorded(activation.name, activation.parameters, same.graphs)

    def network(self, network: Network) -> Network:
        def recorded(kinds: Palette[Activation]) -> Palette[Activation]:
            return Palette(tuple(map(self.activation, kinds.values)), kinds.places)

        layers = tuple(replace(layer, activations=recorded(layer.activations)) for layer in network.layers)
        return replace(network, layers=layers)

    def hints(self) -> list[dict[str, Any]]:
        return [
            {
                "name": function.name,
                "parameters": [*map(str, function.parameters)],
                "slopes": [*map(str, found.slopes or ())],
                "tables": [graph.hints() for graph in found.graphs.values()],
            }
            for function, found in self._recorded.items()
        ]


def _spelled_out(activation: Smooth) -> Smooth:
    """With the parameters that its name implies."""
    if activation.name in curves.POWERS:
        return Smooth("power", (curves.POWERS[activation.name],))
    return Smooth("silu", (Fraction(1), Fraction(0))) if activation == Smooth("silu") else activation


def _flat(rows: dict[int, tuple[int, ...]]) -> list[int]:
    """Each key and then its row, by rising keys."""
    listed = ((key, *rows[key]) for key in sorted(rows))
    return [number for row in listed if max(map(int.bit_length, row)) <= MAX_BITS for number in row]
