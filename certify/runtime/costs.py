"""The cost model: what a step will take in seconds and memory, from counts alone.

Source: the exponents are operation counts, and the coefficients are rough figures for one core of the machine of
docs/reference/results.md, which no script fits. They decide what is worth starting and when to stop, and never a bound.
`auto` replaces an estimate by a measurement once it has one, and stretches the rest if the machine is busy.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from checker.kernel import Array

FLOPS = 4e10  # of BLAS
ITERATIONS = 20  # of the interior point method
NODE_SECONDS = 1e-5  # to write a tree's node out, and to parse it


class Cost(NamedTuple):
    """Estimates, known beforehand: to the first useful proof, to check it, and the peak memory of both."""

    seconds: float
    check_seconds: float
    megabytes: float


def zonotope_cost(sizes: Array, rows: Array, big: bool) -> Cost:
    """Of carrying rows[k] rows exactly through layer k, which has sizes[k] = (units, inputs, nonzero weights).

    Numbers are `big` if their products do not fit a machine word.
    """
    height, width, entries = sizes.T
    thin = height * width > np.maximum(1 << 14, 16 * entries)
    products = np.where(thin, entries * (9e-8 if big else 6e-9), height * width * (3e-9 if big else 3e-10))
    seconds = float(rows @ (products + (height + width) * (6e-7 if big else 2e-8)))
    return Cost(seconds, seconds, float(rows[0] * sizes[:, :2].max()) * (300e-6 if big else 60e-6))


def crown_seconds(sizes: Array, rows: Array, big: bool) -> float:
    """The same rows, after the weights have been rounded."""
    return zonotope_cost(sizes, rows, big).seconds + float(sizes[:, 2].sum()) * (1e-6 if big else 5e-8)


def sweep_seconds(entries: int, units: int, rank: int) -> float:
    """For one layer in one sweep of the ascent on an ellipsoid's multipliers."""
    return 6e-5 + rank * (2e-10 * entries + 2e-8 * units)


def link_cost(coefficients: int, entries: int, units: int, diagonal: bool) -> Cost:
    """Of taking an ellipsoid through a layer, apart from its block. A `diagonal` one needs none.

    The matrix has these `entries`, which repeat fewer `coefficients` if it is a convolution.
    """
    stored = min(coefficients, entries)
    check = 5e-4 + (3e-7 * stored + 1e-8 * entries + 1e-6 * units if diagonal else 1e-7 * stored + 3e-7 * units)
    return Cost(2e-4 + 3e-8 * stored + 3e-10 * entries + 2e-7 * units, check, 1e-4 * (stored + units))


def unrolling_cost(entries: int) -> Cost:
    """Of a convolution's entries, where a dense step needs them one by one."""
    return Cost(3e-8 * entries, 1e-7 * entries, 1e-4 * entries)


def stencil_seconds(coefficients: int, units: int) -> float:
    """To read a stencil off a layer's weights."""
    return 2e-3 + 2e-7 * coefficients + 4e-7 * units


def frequencies_seconds(cells: int, taps: int, order: int) -> float:
    """To check that a stencil is positive semidefinite. Two opposite frequencies share a block of twice its order."""
    return (cells + 1) / 2 * (4e-4 + (3e-7 + 3e-10 * taps) * order**2 + 2e-10 * order**3)


def periodic_cost(cells: int, taps: int, height: int, width: int, multipliers: int, diagonalised: bool) -> Cost:
    """Of a periodic step, whose stencil has `taps` matrices of this height and width."""
    order = height + multipliers
    check = frequencies_seconds(cells, cells, order) + diagonalised * frequencies_seconds(cells, cells, height)
    check += cells * taps * width * (width + height) * (2e-8 + 5e-10 * height) + 2e-7 * cells * order**2
    seconds = 1e-3 + cells * (height + width) ** 2 * (3e-8 + 1e-10 * order)
    return Cost(seconds, check, 1e-4 * cells * (3 * (height + width) ** 2 + taps * width**2))


def spectral_cost(cells: int, taps: int, height: int, width: int) -> Cost:
    order, area = min(height, width), height * width
    check = frequencies_seconds(cells, 2 * taps, order) + taps * area * (2e-7 + taps * (2e-8 + 8e-11 * order))
    seconds = 1e-3 + cells / 2 * (1e-4 + area * (1e-8 + 1e-10 * order)) + 1e-9 * order**3
    return Cost(seconds, check, 1e-4 * taps * area + 1e-3 * order**2)


def block_cost(height: int, width: int, multipliers: int, area: int, diagonalised: bool) -> Cost:
    """Of a layer's dense block. The check makes passes over `area` wide integers, and multiplies out a factor."""
    order = height + multipliers
    check = 1e-3 + 6e-8 * area + 1.7e-7 * order**2 + 4e-11 * order**3
    check += (1.5e-7 * height**2 + 4e-11 * height**3) * diagonalised
    return Cost(1e-11 * (order**3 + height**2 * width) + 6e-11 * height**3, check, 2.2e-4 * area)


def gram_seconds(height: int, width: int, entries: int) -> float:
    """To check W D Wᵀ for a diagonal D: W is applied to each of its scaled rows, entry by entry or else by BLAS."""
    return height * (1.5e-7 * width + min(4e-8 * entries, 1e-9 * height * width))


def congruence_seconds(height: int, width: int, columns: int, entries: float) -> float:
    """To check W G Wᵀ for a dense G, where only some `columns` of W count, which hold these entries."""
    sparse = 16 * entries < height * width
    return (height + width) * (1e-7 * (entries + height) if sparse else height * (3e-10 * columns + 1.5e-7))


class Size(NamedTuple):
    """Of a relaxation: the order of Q, the rows of the Schur matrix, the cliques, and the entries of all forms."""

    order: int
    rows: int
    cliques: int = 0
    entries: int = 0

    def iteration_seconds(self) -> float:
        dense = (9 * self.order**3 + self.rows**3 / 3) / FLOPS + 6e-8 * self.order**2 + 2e-8 * self.rows**2
        return 4e-4 + dense + (2e-3 + 1e-4 * self.cliques if self.cliques else 0.0)

    def interior_seconds(self) -> float:
        return ITERATIONS * self.iteration_seconds()

    def round_seconds(self) -> float:
        """One round of cuts on the first-order method."""
        return 0.015 + 2e-4 * self.order + 2e-7 * self.order**2

    def rounding_seconds(self) -> float:
        return 1e-3 + 4e-5 * self.rows + 6e-4 * self.cliques + 5 * self.order**3 / FLOPS + 1e-7 * self.order**2

    def check_seconds(self) -> float:
        exact = 3e-7 * self.entries + 6e-7 * self.order**2 + 2e-10 * self.order**3
        return 3e-3 + 6e-5 * self.rows + 6e-4 * self.cliques + exact

    def cost(self, backend: str = "native") -> Cost:
        seconds = self.interior_seconds()
        solver = 8 * (20 * self.order**2 + 2.2 * self.rows**2)
        triangle = self.order**2 / 2
        if backend != "native":  # cvxpy holds each constraint's matrix, and Clarabel the Hessian of the whole cone
            seconds = 1 + ITERATIONS * triangle**3 / 1e10 if backend == "clarabel" else 1 + 500 * seconds
            solver += 2e8 + 200 * min(self.rows * self.order**2, 20 * self.entries * self.order)
            solver += 60 * triangle**2 if backend == "clarabel" else 0
        memory = 100 * self.entries + max(solver, 200 * self.order**2) + 5e4 * self.cliques + 3e3 * self.rows
        setup = 3e-3 + 3e-7 * self.entries + 3e-5 * self.rows
        return Cost(setup + seconds + self.rounding_seconds(), self.check_seconds(), memory / 2**20)


def squares_rounding_seconds(entries: int) -> float:
    return 0.005 + 2e-5 * entries


def squares_cost(orders: Array, spans: Array, moments: int, entries: int, dense: bool, backend: str) -> Cost:
    """Of a hierarchy whose Gram matrices have these orders, and hold `spans` of the moments each."""
    filled = float((spans**2).sum())
    if dense:
        factoring, memory = moments**3 / 1e11 + 1e-8 * moments**2, 20 * moments**2 + 16 * spans.max() ** 2
    else:
        factoring, memory = moments * spans.max() ** 2 / 3e9 + 1e-7 * filled, 100 * filled
    iteration = 2e-3 + factoring + 6e-9 * filled + 2e-9 * float(spans @ orders**2) + 3e-8 * entries
    if backend != "native":  # Clarabel holds the Hessian of each cone
        iteration, memory = iteration + (orders**6).sum() / 8e10, memory + 2e8 + 15 * (orders**4).sum()
    check = 0.005 + 4e-6 * entries + 1e-5 * float((orders**2).sum())
    seconds = 5e-6 * entries + ITERATIONS * iteration + squares_rounding_seconds(entries)
    return Cost(float(seconds), check, float(memory + 1e3 * entries) / 1e6)


def products_cost(products: int, used: int, order: int) -> Cost:
    """Of LipOpt's linear program, whose certificate holds `used` of the products."""
    check = 0.005 + 2e-6 * (used << order)
    return Cost(0.02 + 2e-6 * products + 3 * check, check, 50 + 1e-4 * products + 5e-3 * used)
