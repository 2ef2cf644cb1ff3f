"""Many exact points at once, held in arrays."""

from __future__ import annotations

import hashlib
import json
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from typing import Any

import numpy as np

from checker.errors import InputError
from checker.kernel import Array, Index, Rationals, common_denominator, decomposed

MAX_DENOMINATOR_BITS = 4096
SLAB = 1 << 18  # numbers that are converted at a time


def over_short_denominator(values: Sequence[Fraction]) -> Rationals:
    """A long denominator would make all later work slow."""
    if common_denominator(values).bit_length() > MAX_DENOMINATOR_BITS:
        raise InputError(f"the points or the box have a common denominator of over {MAX_DENOMINATOR_BITS} bits")
    return Rationals.of(values)


@dataclass(frozen=True, eq=False)
class Points(ABC):
    """`entries` has a row per point. `at` chooses rows, by a slice or by indices."""

    entries: Array

    @abstractmethod
    def exact(self, at: Any) -> Rationals: ...

    @abstractmethod
    def floats(self, at: Any) -> Array:
        """Rounded, for a search."""

    @abstractmethod
    def listed(self) -> Listed: ...

    @abstractmethod
    def _texts(self, at: slice) -> Array:
        """Each number in lowest terms, as NumPy's bytes."""

    def __len__(self) -> int:
        return len(self.entries)

    def __getitem__(self, p: int) -> list[Fraction]:
        return self.exact([p]).fractions()

    def slabs(self) -> list[slice]:
        step = max(1, SLAB // self.entries.shape[1])
        return [slice(first, first + step) for first in range(0, len(self), step)]

    def digest(self, labels: Sequence[int] | None) -> str:
        """The SHA-256 of the JSON text [points, labels], whatever file or notation the values came in."""
        digest = hashlib.sha256(b'[[["')
        before = np.array([b'"], ["'] + [b'", "'] * (self.entries.shape[1] - 1))
        for at in self.slabs():
            text = np.char.add(before, self._texts(at)).tobytes().translate(None, b"\0")  # NumPy pads with zero bytes
            digest.update(text if at.start else text.removeprefix(before[0]))
        digest.update(f'"]], {json.dumps(labels)}]'.encode())
        return digest.hexdigest()


@dataclass(frozen=True, eq=False)
class Listed(Points):
    """Input i of point p is values[entries[p, i]]. Data sets repeat their values, and each is converted only once."""

    values: Sequence[Fraction]

    @staticmethod
    def of(entries: Iterable[Hashable], width: int, number: Callable[[Any], Fraction]) -> Listed:
        seen: dict[Hashable, int] = {}
        places: Index = np.array([seen.setdefault(entry, len(seen)) for entry in entries], np.intp)
        return Listed(places.reshape(-1, width), [number(entry) for entry in seen])

    @cached_property
    def _tables(self) -> tuple[Rationals, Array]:
        return over_short_denominator(self.values), np.array([str(value) for value in self.values], bytes)

    @cached_property
    def _floats(self) -> Array:
        return np.array(self.values, float)

    def __getitem__(self, p: int) -> list[Fraction]:
        return [self.values[k] for k in self.entries[p].tolist()]

    def exact(self, at: Any) -> Rationals:
        return self._tables[0].at(self.entries[at])

    def floats(self, at: Any) -> Array:
        return self._floats[self.entries[at]]

    def listed(self) -> Listed:
        return self

    def _texts(self, at: slice) -> Array:
        return self._tables[1][self.entries[at]]


class Binary(Points):
    """The entries are finite floating-point numbers, and mean their exact values."""

    def exact(self, at: Any) -> Rationals:
        mantissas, exponents = decomposed(self.entries[at])
        places = -int(exponents.min(initial=0))
        return Rationals(mantissas.scaled(exponents + places), 1 << places)

    def floats(self, at: Any) -> Array:
        return self.entries[at].astype(float)

    def listed(self) -> Listed:
        values, places = np.unique(self.entries, return_inverse=True)
        return Listed(places.reshape(self.entries.shape), [*map(Fraction, values.tolist())])

    def _texts(self, at: slice) -> Array:
        values, places = np.unique(self.entries[at], return_inverse=True)
        mantissas, exponents = decomposed(values)  # a mantissa is odd, so these are lowest terms
        numerators = mantissas.scaled(exponents.clip(0))
        denominators = np.array([f"/{1 << k}" if k else "" for k in range(1 - exponents.min(initial=0))], bytes)
        digits = numerators.data.astype(f"S{len(str(numerators.bound)) + 1}")
        return np.char.add(digits, denominators[-exponents.clip(None, 0)])[places.reshape(-1, self.entries.shape[1])]
