"""One value per unit, where many units share their value."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

import numpy as np

from checker.kernel.exact.integers import Index, Mask

T = TypeVar("T", bound=Hashable, covariant=True)
U = TypeVar("U", bound=Hashable)


@dataclass(frozen=True, eq=False)
class Palette(Generic[T]):
    """Entry j is values[places[j]]. So a convolution's biases take one exact number per channel, not one per unit."""

    values: tuple[T, ...]
    places: Index

    @staticmethod
    def of(entries: Iterable[U]) -> Palette[U]:
        seen: dict[U, int] = {}
        places = np.array([seen.setdefault(entry, len(seen)) for entry in entries], np.intp)
        return Palette(tuple(seen), places)

    @staticmethod
    def constant(value: U, count: int) -> Palette[U]:
        return Palette((value,), np.zeros(count, np.intp))

    @staticmethod
    def join(parts: Iterable[Palette[U]]) -> Palette[U]:
        values, places = list[U](), []
        for part in parts:
            places.append(part.places + len(values))
            values += part.values
        return Palette(tuple(values), np.concatenate(places)).canonical()

    def __len__(self) -> int:
        return len(self.places)

    def __getitem__(self, j: int) -> T:
        return self.values[self.places[j]]

    def __iter__(self) -> Iterator[T]:
        return (self.values[k] for k in self.places.tolist())

    def where(self, test: Callable[[Any], object]) -> Mask:
        return np.array([bool(test(value)) for value in self.values], bool)[self.places]

    def canonical(self) -> Palette[T]:
        """The same entries, with each value listed once, in the order in which they first occur."""
        first = np.full(len(self.values), len(self))
        np.minimum.at(first, self.places, np.arange(len(self)))
        used = np.argsort(first)[: np.count_nonzero(first < len(self))]
        distinct, renumbered = Palette.of(self.values[k] for k in used.tolist()), np.zeros(len(first), np.intp)
        renumbered[used] = distinct.places
        return Palette(distinct.values, renumbered[self.places])
