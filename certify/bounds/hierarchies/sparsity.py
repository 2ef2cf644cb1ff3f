"""Which Gram matrices a sum-of-squares certificate has, and over which monomials.

Correlative sparsity (Waki, Kim, Kojima and Muramatsu; Lasserre 2006) gives each clique of variables its own.
Term sparsity (Wang, Magron and Lasserre) splits each into blocks: two monomials are joined if their product,
times the constraint, meets the support so far, and the blocks are the components. Its order counts the rounds.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from certify.bounds.hierarchies.rewriting import TooLarge
from certify.bounds.hierarchies.tasks import Task, degree, in_order
from certify.bounds.sdp.relaxation import Square, monomials
from checker.elaborate.float_leaf import atoms_of
from checker.kernel import Array
from checker.kernel.exact.polynomials import Monomial

MAX_ENTRIES = 1 << 25  # of all Gram matrices, times the terms of their constraints
MAX_SEARCHED = 1 << 28  # the same, before term sparsity has split them
MAX_DENSE = 200_000  # moments in a single clique, whose normal matrix would take 320 GB
MAX_VARIABLES = 2000
MAX_EDGES = 50_000
CHUNK = 1 << 22


class Layout(NamedTuple):
    """`shifts` are the monomials of each equality's multiplier. `moments` counts the distinct monomials, 1 too.

    `spans` counts them for each square, and `entries` counts the terms of all matrices' entries.
    """

    cliques: list[list[str]]
    squares: list[Square]
    shifts: dict[str, list[Monomial]]
    moments: int
    spans: list[int]
    entries: int


def chordal_cliques(task: Task) -> list[list[str]]:
    """The maximal cliques of a chordal extension of the graph that joins what shares a term or a constraint."""
    import networkx
    from networkx.algorithms.approximation import treewidth_min_degree, treewidth_min_fill_in

    graph = networkx.empty_graph(len(task.variables))  # integers, unlike strings, hash alike in every run
    number = {name: k for k, name in enumerate(task.variables)}
    edges: set[tuple[int, int]] = set()
    for group in [*map(set, task.objective), *(atoms_of([g]) for g in task.constraints.values())]:
        edges.update(combinations(sorted(number[name] for name in group), 2))
        if len(edges) > MAX_EDGES:
            raise TooLarge(f"{len(number):,} variables, of which over {MAX_EDGES:,} pairs interact")
    graph.add_edges_from(sorted(edges))
    bags = (treewidth_min_fill_in if len(graph) <= 100 else treewidth_min_degree)(graph)[1]
    maximal = sorted(sorted(bag) for bag in bags if not any(bag < other for other in bags[bag]))
    return [[task.variables[k] for k in bag] for bag in maximal]


def layout_of(task: Task, order: int, correlative: bool, sparse_order: int | None) -> Layout:
    if len(task.variables) > MAX_VARIABLES:
        raise TooLarge(f"{len(task.variables):,} variables")
    cliques = chordal_cliques(task) if correlative else [task.variables]
    homes = [(name, clique) for clique in cliques for name in ("1", *_sides(task, clique))]
    homes += [(name, _home(atoms_of([g]), cliques)) for name, g in task.inequalities.items()]
    holds = {name: atoms_of([h]) for name, h in task.equalities.items()}
    homes += [(name, clique) for clique in cliques for name, needed in holds.items() if needed.issubset(clique)]
    reaches = [2 * order - degree(task.polynomial(name)) for name, _ in homes]
    entries = sum(
        _count(task, clique, reach // 2) ** 2 * len(task.polynomial(name))
        for (name, clique), reach in zip(homes, reaches, strict=True)
    )
    if entries > (MAX_SEARCHED if sparse_order else MAX_ENTRIES):
        raise _too_wide(task, max(cliques, key=len), order)
    squares, shifts = [], dict[str, list[Monomial]]()
    for (name, clique), reach in zip(homes, reaches, strict=True):
        squares.append(Square(name, _basis(task, clique, reach // 2)))
        if name in task.equalities:
            shifts[name] = list(dict.fromkeys([*shifts.get(name, ()), *_basis(task, clique, reach)]))
    codes = _Codes(task)
    if sparse_order:
        squares = _blocks(task, codes, squares, sparse_order)
    squares = [square for square in squares if square.times not in task.equalities]
    supports = list(map(codes.support, squares))
    support = np.unique(np.concatenate(supports))
    if sparse_order:
        for name, every in shifts.items():
            inside: Any = np.isin(codes.product(codes.of(every), codes.of(task.equalities[name])), support).all(1)
            shifts[name] = [shift for shift, wanted in zip(every, inside, strict=True) if wanted]
    entries = sum(len(basis) ** 2 * len(task.polynomial(name)) for name, basis in squares)
    return Layout(cliques, squares, shifts, len(support), list(map(len, supports)), entries)


def require_dense_listable(task: Task, order: int) -> None:
    """Raise TooLarge if the dense relaxation has too many moments, before any constraint is written out."""
    if _count(task, task.variables, 2 * order) > MAX_DENSE:
        raise _too_wide(task, task.variables, order)


def _too_wide(task: Task, clique: list[str], order: int) -> TooLarge:
    moments, rows = _count(task, clique, 2 * order), _count(task, clique, order)
    return TooLarge(
        f"at least {len(clique):,} variables in one clique, {moments:,} moments and a Gram matrix of order {rows:,}"
    )


def _sides(task: Task, clique: list[str]) -> list[str]:
    """1 - v² >= 0 in every clique, which bounds all moments. A sign needs none, and the ball implies those of t."""
    ball = atoms_of([task.inequalities.get("ball", {})])
    implied = ball if ball <= set(clique) else set()
    return [f"low {v} * high {v}" for v in clique if v not in task.rewriter.signs and v not in implied]


def _home(variables: set[str], cliques: list[list[str]]) -> list[str]:
    return max((clique for clique in cliques if variables.issubset(clique)), key=len)


def _basis(task: Task, clique: list[str], most: int) -> list[Monomial]:
    """The monomials in which no sign is squared."""
    signs = sorted(v for v in clique if v in task.rewriter.signs)
    others = [v for v in clique if v not in task.rewriter.signs]
    rests = [monomials(others, most - k) for k in range(min(most, len(signs)) + 1)]
    basis = (tuple(sorted(m + n)) for k, rest in enumerate(rests) for m in combinations(signs, k) for n in rest)
    return sorted(basis, key=len)


def _count(task: Task, clique: list[str], most: int) -> int:
    signs = sum(v in task.rewriter.signs for v in clique)
    return sum(math.comb(signs, k) * math.comb(len(clique) - signs + most - k, most - k) for k in range(most + 1))


class _Codes:
    """Monomials as random 64-bit numbers, so that NumPy multiplies them: signs combine by xor, and the rest by sums."""

    def __init__(self, task: Task) -> None:
        numbers = np.random.default_rng(0).integers(1 << 63, size=len(task.variables)).tolist()
        self.task, self.numbers = task, dict(zip(in_order(task.variables), numbers, strict=True))

    def of(self, given: Iterable[Monomial]) -> Array:
        """One row (sum, xor) for each."""
        rows = []
        for monomial in given:
            total = mixed = 0
            for atom in monomial:
                if atom in self.task.rewriter.signs:
                    mixed ^= self.numbers[atom]
                else:
                    total += self.numbers[atom]
            rows.append((total % (1 << 64), mixed))
        return np.array(rows, np.uint64).reshape(-1, 2)

    @staticmethod
    def product(left: Array, right: Array) -> Array:
        """The key of each product of two."""
        return left[:, :1] + right[:, 0] + (left[:, 1:] ^ right[:, 1])

    def entries(self, square: Square) -> Iterator[tuple[int, Array]]:
        """(first row, keys by row, term and column), for some rows of the matrix at a time."""
        basis, terms = self.of(square.basis), self.of(self.task.polynomial(square.times))
        shifted = np.stack([terms[:, :1] + basis[:, 0], terms[:, 1:] ^ basis[:, 1]], 2).reshape(-1, 2)
        step = max(1, CHUNK // len(shifted))
        for first in range(0, len(basis), step):
            yield first, self.product(basis[first : first + step], shifted).reshape(-1, len(terms), len(basis))

    def support(self, square: Square) -> Array:
        return np.unique(np.concatenate([np.unique(keys) for _, keys in self.entries(square)]))


def _blocks(task: Task, codes: _Codes, squares: list[Square], rounds: int) -> list[Square]:
    diagonal = [m + m for name, basis in squares if name == "1" for m in basis]
    support = np.unique(
        codes.of([*task.objective, *(m for g in task.constraints.values() for m in g), *diagonal]).sum(1)
    )
    for remaining in reversed(range(rounds)):
        sieve = np.zeros(32 << len(support).bit_length(), bool)
        sieve[support & np.uint64(len(sieve) - 1)] = True
        found = dict.fromkeys(block for square in squares for block in _components(codes, square, support, sieve))
        entries = sum(len(basis) ** 2 * len(task.polynomial(name)) for name, basis in found)
        if entries > MAX_ENTRIES:
            raise TooLarge(f"a block of order {max(len(basis) for _, basis in found):,}")
        if not remaining or len(grown := np.unique(np.concatenate([support, *map(codes.support, found)]))) == len(
            support
        ):
            break
        support = grown
    return list(found)


def _components(codes: _Codes, square: Square, support: Array, sieve: Array) -> list[Square]:
    """`sieve` marks the last bits of the support's keys, and so rules out most products at once."""
    rows, columns = [], []
    for first, keys in codes.entries(square):
        near = np.flatnonzero(sieve[keys.ravel() & np.uint64(len(sieve) - 1)])
        wanted = keys.ravel()[near]
        row, _, column = np.unravel_index(
            near[support[np.searchsorted(support, wanted) % len(support)] == wanted], keys.shape
        )
        rows.append(first + row)
        columns.append(column)
    edges, size = (np.concatenate(rows), np.concatenate(columns)), len(square.basis)
    count, labels = connected_components(sparse.coo_array((np.ones(len(edges[0])), edges), (size, size)), False)
    blocks: list[list[Monomial]] = [[] for _ in range(count)]
    for monomial, label in zip(square.basis, labels.tolist(), strict=True):
        blocks[label].append(monomial)
    return [Square(square.times, tuple(block)) for block in blocks]
