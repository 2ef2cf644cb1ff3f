"""The cliques' normal matrix N = ⟨F_m, G F_n S⁻¹⟩, factored. F_m is the moment m's part of a localising matrix.

Small matrices add Kronecker products, a stack at a time. In a large one each F_n has few entries, so G F_n S⁻¹
is a thin product. N is dense where one clique holds most moments, and sparse where there are many cliques.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import splu

from certify.bounds.sdp.moments import Moments, Stack
from certify.bounds.sdp.schur import Factor
from checker.kernel import Array

BATCHED = 16  # up to this order, the Kronecker products of a stack are formed at once
CHUNK = 1 << 18


def is_dense(moments: float, filled: float) -> bool:
    """`filled` sums the square of the number of moments in each localising matrix."""
    return moments <= 300 or filled >= moments**2 / 8


class _Large:
    """One localising matrix. `groups` hold the entries of some F_n, padded with zeros to one length."""

    def __init__(self, stack: Stack, k: int) -> None:
        order = stack.shape[1]
        own = stack.coefficients[k * order**2 : (k + 1) * order**2]
        used, counts = np.unique(own.indices, return_counts=True)
        self.used = used[np.argsort(counts, kind="stable")]
        self.rows = sparse.csr_array(own[:, self.used].T)
        self.groups, starts, step = [], self.rows.indptr, max(1, CHUNK // order**2)
        for first in range(0, len(used), step):
            ends = starts[first : first + step + 1, None]
            places = ends[:-1] + np.arange(np.diff(ends, axis=0).max())
            real, places = places < ends[1:], np.minimum(places, starts[-1] - 1)
            self.groups.append(
                (*np.divmod(self.rows.indices[places], order), (self.rows.data[places] * real)[..., None])
            )

    def block(self, gram: Array, inverse: Array) -> Array:
        images = (gram[i].swapaxes(1, 2) @ (values * inverse[j]) for i, j, values in self.groups)
        return np.concatenate([(self.rows @ image.reshape(len(image), -1).T).T for image in images])


class _Pattern:
    def __init__(self, moments: Moments) -> None:
        self.large = [[_Large(s, k) for k in range(s.shape[0]) if s.shape[1] > BATCHED] for s in moments.stacks]
        filled = 0.0
        for stack in moments.stacks:
            entries = stack.coefficients.tocoo()
            spans = sparse.csr_array(
                (abs(entries.data), (entries.row // stack.shape[1] ** 2, entries.col)), entries.shape
            )
            filled += float((np.diff(spans.indptr).astype(float) ** 2).sum())
        self.dense = is_dense(len(moments.monomials), filled)


_patterns = WeakKeyDictionary[Moments, _Pattern]()


def factored(moments: Moments, grams: Sequence[Array], inverses: Sequence[Array]) -> Any:
    """An object whose `solve` applies N⁻¹. Raises LinAlgError."""
    if moments not in _patterns:
        _patterns[moments] = _Pattern(moments)
    pattern, size = _patterns[moments], len(moments.monomials)
    small = (
        _batched(*part) for part in zip(moments.stacks, grams, inverses, strict=True) if part[0].shape[1] <= BATCHED
    )
    normal = sum(small, sparse.csc_array((size, size)))
    if pattern.dense:
        total = normal.toarray(order="C")
        for used, block in _blocks(pattern, grams, inverses):
            for m, row in zip(used.tolist(), block, strict=True):
                total[m, used] += row
        return Factor(total, 1e-15)
    if parts := [(b.ravel(), u.repeat(len(u)), np.tile(u, len(u))) for u, b in _blocks(pattern, grams, inverses)]:
        values, rows, columns = map(np.concatenate, zip(*parts, strict=True))
        normal = normal + sparse.csc_array((values, (rows, columns)), normal.shape)
    normal = sparse.csc_array(normal + sparse.diags_array(1e-15 * normal.diagonal()))
    try:
        return splu(normal, "MMD_AT_PLUS_A", diag_pivot_thresh=0.0, options={"SymmetricMode": True})
    except RuntimeError as error:
        raise np.linalg.LinAlgError(str(error)) from None


def _blocks(pattern: _Pattern, grams: Sequence[Array], inverses: Sequence[Array]) -> Iterator[tuple[Array, Array]]:
    for stack, gram, inverse in zip(pattern.large, grams, inverses, strict=True):
        yield from ((large.used, large.block(gram[k], inverse[k])) for k, large in enumerate(stack))


def _batched(stack: Stack, grams: Array, inverses: Array) -> Any:
    count, area = stack.shape[0], stack.shape[1] ** 2
    products = np.einsum("bik,bjl->bijkl", grams, inverses).reshape(count, area, area)
    blocks = sparse.bsr_array((products, np.arange(count), np.arange(count + 1)))
    return stack.coefficients.T @ (blocks.tocsr() @ stack.coefficients)
