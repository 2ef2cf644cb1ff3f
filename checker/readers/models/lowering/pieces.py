"""Matrices in the making, whose columns are the numbers of units, and the exact numbers that scale their rows."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable, Sequence
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np

from checker.kernel import WORD, Array, Block, Index, Integers, Operator, Palette, Real, Surd
from checker.kernel.model.patterns import Convolution, Dense, Diagonal, Pattern, Sparse
from checker.readers.models import limits
from checker.readers.models.arrays import ONE, ZERO, distinct, factored, require_short
from checker.readers.models.limits import at_most

GROWTH, LISTED = 3, 1 << 25  # a product may have this many times its factors' entries, and this many in all
PIECES = 16  # of a sum
EXPONENT = 8192


class Numbers:
    """Gives each exact number a code, so that arithmetic runs once per distinct value. 0 and 1 are their own codes."""

    def __init__(self) -> None:
        self._values: list[Real] = [ZERO, ONE]
        self._codes: dict[Real, int] = {ZERO: 0, ONE: 1}

    def codes(self, numbers: Iterable[Real]) -> Index:
        return np.array([self._code(number) for number in numbers], np.int32)

    def _code(self, number: Real) -> int:
        code = self._codes.setdefault(number, len(self._values))
        if code == len(self._values):
            require_short([number])
            self._values.append(number)
        return code

    def palette(self, codes: Index) -> Palette[Any]:
        return palette_of(self._values, codes)

    def times(self, a: Index, b: Index) -> Index:
        return self._combined(operator.mul, 1, a, b)

    def plus(self, a: Index, b: Index) -> Index:
        return self._combined(operator.add, 0, a, b)

    def _combined(self, combine: Callable[[Any, Any], Real], neutral: int, a: Index, b: Index) -> Index:
        if (a == neutral).all() or (b == neutral).all():
            return b if (a == neutral).all() else a
        left, right = self.palette(a), self.palette(b)
        first, places = distinct(left.places * np.int64(len(right.values)) + right.places)
        return self.codes(combine(left[k], right[k]) for k in first.tolist())[places]

    def factored(self, codes: Index) -> tuple[int, Array, Array] | None:
        """The numbers as common * integers * 2^exponents, if they are equal, or rational and the integers fit."""
        palette = self.palette(codes)
        if len(palette.values) == 1:
            return codes[0], np.ones(len(codes), np.int64), np.zeros(len(codes), np.int32)
        found = None if irrational(palette) else factored(palette.values)
        return found and (self._code(found[0]), found[1][palette.places], found[2][palette.places])


def palette_of(values: Sequence[Any], codes: Array) -> Palette[Any]:
    first, places = distinct(codes)
    return Palette(
        tuple(values[code] for code in codes[first].tolist()), places.astype(np.int32) if first.any() else places
    )


def irrational(palette: Palette[Any]) -> bool:
    return any(isinstance(value, Surd) for value in palette.values)


class Piece(NamedTuple):
    """A `Block` with codes as its scales. Without a pattern it is a list of nonzero entries, sorted by row: then each
    array has one element per entry, and the entries of a row share their scale.
    """

    rows: Index
    columns: Index
    mantissas: Array
    exponents: Array
    scales: Index
    pattern: Pattern | None = None

    def at(self, chosen: Any) -> Piece:
        """Some entries of a list."""
        rows = self.rows[chosen]
        rest: Any = (a[chosen] if a.strides[0] else np.broadcast_to(a[:1], len(rows)) for a in self[1:5])
        return Piece(rows, *rest)

    def listed(self) -> Piece:
        if self.pattern is None:
            return self
        at_most(self.pattern.size, limits.ENTRIES, "weights")
        k, columns, at = self.pattern.entries(order := np.argsort(self.rows))
        numbers = self.mantissas.ravel()[at], self.exponents.ravel()[at], self.scales[order][k]
        return Piece(self.rows[order][k], self.columns[columns], *numbers).nonzero()

    def nonzero(self) -> Piece:
        kept = (self.mantissas != 0) & (self.scales != 0)
        return self if kept.all() else self.at(kept)


def selection(rows: Array, columns: Array, scales: Array) -> Piece:
    ones = np.broadcast_to(np.int64(1), len(rows)), np.broadcast_to(np.int32(0), len(rows))
    return Piece(rows, columns, *ones, scales).nonzero()


def convolves(pieces: Iterable[Piece]) -> bool:
    return any(isinstance(piece.pattern, Convolution) for piece in pieces)


def taken(
    pieces: list[Piece], height: int, rows: Index, to: Index, scales: Index, numbers: Numbers
) -> list[Piece] | None:
    """Row rows[k] times scales[k], as row to[k]. None if that would take a convolution apart. `to` is increasing."""
    if len(rows) == height and (scales == 1).all() and np.array_equal(rows, to) and to[-1] == height - 1:
        return pieces
    whole, result = len(rows) == height and np.bincount(rows).max() == 1, []
    if convolves(pieces) and not whole:
        return None
    for piece in pieces:
        if piece.pattern is None:
            k, chosen = _matches(piece.rows, rows)
            piece = piece.at(chosen)
        elif whole:
            k = _places(rows, height)[piece.rows]
        else:
            chosen = _places(piece.rows, height)[rows]
            k, chosen = np.flatnonzero(chosen >= 0), chosen[chosen >= 0]
            parts = piece.mantissas[chosen], piece.exponents[chosen], piece.scales[chosen]
            piece = Piece(k, piece.columns, *parts, Dense(len(k), len(piece.columns)))
        piece = piece._replace(rows=to[k].astype(np.int32), scales=numbers.times(piece.scales, scales[k]))
        if piece.pattern is not None and not alike(piece.scales, piece.pattern, 0):
            return None
        result.append(piece if piece.pattern else piece.nonzero())
    return [piece for piece in result if len(piece.rows)]


def alike(scales: Index, pattern: Pattern, axis: int) -> bool:
    """Whether the rows (axis 0) or the columns (axis 1) of each channel share their scale."""
    return np.array_equal(scales[pattern.leaders(axis)], scales)


def summed(pieces: list[Piece], numbers: Numbers) -> list[Piece] | None:
    """Their sum as one list, or else as the pieces themselves if they are few and do not overlap."""
    if len(pieces) > 1 and not convolves(pieces) and (one := merged(_joined(pieces), numbers)):
        return [one]
    apart = (not (_meet(a.rows, b.rows) and _meet(a.columns, b.columns)) for a, b in combinations(pieces, 2))
    return pieces if len(pieces) <= PIECES and all(apart) else None


def product(weight: Piece, pieces: list[Piece], numbers: Numbers) -> Piece | None:
    """weight @ pieces, without the weight's scales. None if that multiplies the entries or their numbers do not fit."""
    if convolves([weight, *pieces]):
        return None
    outer, inner = weight.listed(), _joined(pieces)
    inner = inner.at(np.argsort(inner.rows, kind="stable"))
    size = np.bincount(inner.rows, minlength=outer.columns.max(initial=0) + 1)[outer.columns].sum()
    if size > min(GROWTH * (len(outer.rows) + len(inner.rows)), LISTED):
        return None
    k, chosen = _matches(inner.rows, outer.columns)
    entries = multiplied(inner.at(chosen)._replace(rows=outer.rows[k]), outer.mantissas[k], outer.exponents[k])
    return entries and merged(entries, numbers)


def multiplied(piece: Piece, integers: Array, exponents: Array) -> Piece | None:
    """With its coefficients times integers * 2^exponents, if they fit. No integer is 0."""
    if (integers == 1).all() and not exponents.any():
        return piece
    mantissas, exponents = piece.mantissas * integers, piece.exponents + exponents
    fits = (abs(piece.mantissas) <= (WORD - 1) // abs(integers)).all() and abs(exponents).max() <= EXPONENT
    return piece._replace(mantissas=mantissas, exponents=exponents) if fits else None


def merged(entries: Piece, numbers: Numbers) -> Piece | None:
    """Entries in any order and with any scales, as a list that is sorted by row and column. None if they do not fit."""
    entries, keys = _sorted(entries)
    rows, scales = entries.rows, entries.scales
    if len(uneven := rows[1:][(rows[1:] == rows[:-1]) & (scales[1:] != scales[:-1])]):
        mixed = np.isin(rows, uneven, kind="table")
        if not (found := numbers.factored(scales[mixed])) or not (part := multiplied(entries.at(mixed), *found[1:])):
            return None
        entries = Piece(*entries[:2], entries.mantissas.copy(), entries.exponents.copy(), scales.copy())
        entries.mantissas[mixed], entries.exponents[mixed], entries.scales[mixed] = *part[2:4], found[0]
    if (keys[1:] > keys[:-1]).all():
        return entries
    first, places = distinct(keys)
    exponents = np.minimum.reduceat(entries.exponents, first)
    gaps = entries.exponents - exponents[places]
    if (abs(entries.mantissas) > (WORD - 1) // np.bincount(places)[places] >> gaps).any():
        return None
    mantissas = np.add.reduceat(entries.mantissas << gaps, first)
    return entries.at(first)._replace(mantissas=mantissas, exponents=exponents).nonzero()


def _sorted(entries: Piece) -> tuple[Piece, Array]:
    """By row and column, with a key for each place."""
    keys = entries.rows.astype(np.int64) * limits.VALUES + entries.columns
    order = np.argsort(keys, kind="stable") if (keys[1:] < keys[:-1]).any() else slice(None)
    return entries.at(order), keys[order]


def assembled(pieces: list[Piece], shape: tuple[int, int], numbers: Numbers) -> Operator:
    """Pieces that do not overlap. They become one block, unless one is a convolution or the numbers do not fit."""
    kept = convolves(pieces) or (len(pieces) == 1 and pieces[0].pattern is not None)
    if not kept and (one := merged(_joined(pieces), numbers)):
        return Operator(shape, (_block(one, np.arange(shape[0]), np.arange(shape[1]), numbers),))
    blocks = []
    for piece in pieces:
        ordered = piece if piece.pattern else _sorted(piece)[0]
        blocks.append(_block(ordered, members(piece.rows), members(piece.columns), numbers))
    return Operator(shape, tuple(blocks))


def _block(piece: Piece, rows: Index, columns: Index, numbers: Numbers) -> Block:
    """A list is sorted by row and column, and its block spans the given ones."""
    coefficients, pattern = (Integers.of(piece.mantissas), piece.exponents), piece.pattern
    if pattern is None and len(piece.rows) == len(rows) == len(columns) == len(members(piece.columns)):
        pattern = Diagonal(len(rows)) if np.array_equal(piece.rows, rows) else None
    if pattern is not None:
        rows, columns = piece.rows.astype(np.intp), piece.columns.astype(np.intp)
        return Block(rows, columns, pattern, *coefficients, numbers.palette(piece.scales))
    sites = _places(rows, rows[-1] + 1)[piece.rows], _places(columns, columns[-1] + 1)[piece.columns]
    scales = np.ones(len(rows), np.intp)
    scales[sites[0]] = piece.scales
    matrix = Operator.listed(Sparse((len(rows), len(columns)), *sites), *coefficients, numbers.palette(scales))
    return matrix.blocks[0]._replace(rows=rows, columns=columns)


def members(indices: Index) -> Index:
    """Each once, in increasing order."""
    present = np.zeros(indices.max(initial=0) + 1, bool)
    present[indices] = True
    return np.flatnonzero(present)


def _meet(a: Index, b: Index) -> bool:
    return bool(a.min() <= b.max() and b.min() <= a.max() and np.isin(a, b, kind="table").any())


def _places(indices: Index, count: int) -> Index:
    """For each number below `count`, where it stands among the distinct indices, or -1."""
    places = np.full(count, -1)
    places[indices] = np.arange(len(indices))
    return places


def _joined(pieces: Sequence[Piece]) -> Piece:
    at_most(sum(piece.mantissas.size for piece in pieces), limits.ENTRIES, "weights")
    lists = [selection(*np.zeros((3, 0), np.int32))[:5], *(piece.listed()[:5] for piece in pieces)]
    return Piece(*map(np.concatenate, zip(*lists, strict=True)))  # type: ignore[arg-type]


def _matches(rows: Index, wanted: Index) -> tuple[Index, Index]:
    """All (k, c) with rows[c] == wanted[k], for sorted rows."""
    counts = np.bincount(rows, minlength=wanted.max(initial=0) + 1)
    k = np.repeat(np.arange(len(wanted)), sizes := counts[wanted])
    return k, np.arange(len(k)) + (np.cumsum(counts)[wanted] - np.cumsum(sizes))[k]
