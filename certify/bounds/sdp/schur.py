"""The Schur matrix ⟨A_k, X A_l Z⁻¹⟩, from the structure of the A_k.

For monomials ab and cd, the entry is (X_ac Z_bd + X_ad Z_bc + X_bc Z_ad + X_bd Z_ac) / 4, in the matrices X
and Z⁻¹ lifted to the atoms. So it takes only look-ups, and costs less than its own factorisation. It is built
in narrow strips of its lower half, whose operands stay in the cache.
"""

from __future__ import annotations

import numpy as np
from scipy.linalg.lapack import get_lapack_funcs

from certify.bounds.sdp.program import Program
from checker.kernel import Array

STRIP = 32
WHOLE = 160  # up to this many monomials, one strip takes them all


class Assembly:
    def __init__(self, program: Program) -> None:
        self.program, count = program, len(program.first)
        self.strips = []
        if count > WHOLE:
            columns = program.sparse.tocsc()
            width = max(STRIP, (1 << 16) // count)
            for start in range(0, count, width):
                end = min(count, start + width)
                own, earlier = columns[:, start:end].tocsr(), columns[:, :end].tocsr()
                touched = np.flatnonzero(np.diff(own.indptr))
                reach = int(np.flatnonzero(np.diff(earlier.indptr))[-1]) + 1
                self.strips.append((start, end, earlier[:reach], touched, own[touched] / 4))

    def __call__(self, x: Array, inverse: Array) -> Array:
        """For lifted X and Z⁻¹. Only the lower triangle of the result counts."""
        program = self.program
        if not self.strips:
            pairs = self._strip(x, inverse, 0, len(program.first))
            return np.ascontiguousarray(program.combination @ (program.combination @ pairs).T) / 4
        half = np.zeros((program.size, program.size), x.dtype)
        for start, end, earlier, touched, own in self.strips:
            pairs = self._strip(x, inverse, start, end)
            pairs[start:] *= 0.5
            half[touched, : earlier.shape[0]] += (
                own.astype(x.dtype, copy=False) @ (earlier.astype(x.dtype, copy=False) @ pairs).T
            )
        for start in range(0, program.size, 128):
            rows = slice(start, start + 128)
            half[rows, : rows.stop] += half[: rows.stop, rows].T
        return half

    def _strip(self, x: Array, z: Array, start: int, end: int) -> Array:
        a, b = self.program.first[:end], self.program.second[:end]
        xc, xd, zc, zd = (np.ascontiguousarray(m[atoms[start:]].T) for m in (x, z) for atoms in (a, b))
        total = np.empty((end, end - start), x.dtype)
        for first in range(0, end, 1024):
            i, j, part = a[first : first + 1024], b[first : first + 1024], total[first : first + 1024]
            np.multiply(xc.take(i, 0), zd.take(j, 0), out=part)
            for left, right in (
                (xd.take(i, 0), zc.take(j, 0)),
                (xc.take(j, 0), zd.take(i, 0)),
                (xd.take(j, 0), zc.take(i, 0)),
            ):
                left *= right
                part += left
        return total


class Factor:
    """The Cholesky factor, from the lower triangle. The diagonal is raised a little, since rows may be dependent."""

    def __init__(self, matrix: Array, shift: float) -> None:
        potrf, self._potrs = get_lapack_funcs(("potrf", "potrs"), [matrix])
        diagonal = matrix.diagonal().copy()
        diagonal[diagonal <= 0] = 1.0  # such a row is zero
        while True:
            work = matrix.copy()
            np.fill_diagonal(work, diagonal * (1 + shift))
            self.factor, failed = potrf(work.T, lower=0, clean=0, overwrite_a=1)
            if not failed:
                break
            shift *= 1000
            if shift > 1e-3:
                raise np.linalg.LinAlgError("the Schur matrix is not positive definite")
        self.shift = shift

    def solve(self, right: Array) -> Array:
        return self._potrs(self.factor, right, lower=0)[0].astype(float, copy=False)
