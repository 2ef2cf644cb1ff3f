"""Rounds of cuts on the first-order method: add the rows that V violates most, and drop those that carry no weight."""

from __future__ import annotations

import numpy as np
from scipy import linalg

from certify.bounds.sdp.factored import Lagrangian
from certify.bounds.sdp.program import Program, Solution
from certify.bounds.sdp.prover import Prover
from certify.bounds.sdp.relaxation import Relaxation
from certify.bounds.sdp.separation import Separator
from certify.bounds.sdp.start import typical_sizes
from certify.runtime.budget import Budget
from checker.elaborate.affine_basis import times
from checker.kernel import Array

PENALTY = 4.0
PASSES = 4  # steps in the multipliers after each round
CUTS_PER_ROUND = 2  # for each variable
CUTS = 30  # for each variable
SPARE_COLUMNS = 16
MAX_CUTS = 24_000
MAX_RANK = 256


class CutSearch:
    """The program is always `base` with cuts appended. It starts from a solution of `base`, or else at random."""

    def __init__(self, prover: Prover, base: Program, solution: Solution | None) -> None:
        self.prover, self.base, basis = prover, base, base.basis
        self.separator, self.random = Separator(prover.leaf, basis), np.random.default_rng(0)
        self.penalty = PENALTY
        sizes = typical_sizes(prover.leaf, basis)
        y = base.multipliers(prover.slater_multipliers(base))
        self._prior = abs(base.adjoint(y).diagonal()) + np.finfo(float).tiny
        if solution is None:
            rank = min(basis.order, 48)
            vectors = self.random.standard_normal((basis.order, rank)) * sizes[:, None] * (0.5 / rank) ** 0.5
            vectors[basis.one] = np.eye(rank)[0]
            # Aligned vectors attain several times what random ones do.
            reach = 8 * abs(times(base.cost, vectors) * vectors).sum() / float((self._prior * sizes**2).sum())
            self.weights = self._prior * reach
            self.state = Lagrangian(base, vectors, y * reach)
        else:
            self.state = Lagrangian(base, np.zeros((basis.order, 1)), solution.y)
            self.weights = self._weights()
            self.state.vectors = self._leading(solution.moments)

    @property
    def program(self) -> Program:
        return self.state.program

    def settle(self, passes: int, budget: Budget) -> None:
        for _ in range(passes):
            self.state.advance(self.weights, self.penalty)
            self.weights = np.sqrt(self.weights * self._weights())
            if budget.expired():
                break

    def cut(self, budget: Budget) -> int:
        """One round. Returns the number of new cuts."""
        state, base, order = self.state, self.base, self.base.basis.order
        kept = base.size + np.flatnonzero(state.y[base.size :])
        rows = [self.program.rows[k - 1] for k in kept.tolist()]
        atoms = state.lifted().astype(float)
        room = min(CUTS_PER_ROUND * order, min(MAX_CUTS, CUTS * order) - len(rows))
        added = self.separator.violated(times(atoms, atoms.T), room, set(rows)) if room > 0 else []
        program = self.prover.compiled(Relaxation([*base.rows, *rows, *added]), base.basis)
        y = np.concatenate([state.y[: base.size], state.y[kept], np.zeros(len(added))])
        self.state = Lagrangian(program, self._resized(state.vectors.astype(float)), y)
        self.settle(PASSES, budget)
        return len(added)

    def _weights(self) -> Array:
        """The diagonal of Z, with a floor, or a variable whose multiplier vanishes would move without limit."""
        diagonal = abs(self.state.diagonal())
        diagonal[self.base.basis.one] = 0.0
        return np.maximum(diagonal, 0.1 * np.mean(diagonal / self._prior) * self._prior)

    def _leading(self, moments: Array) -> Array:
        """The means, and then the leading directions of the covariance."""
        one, roots = self.base.basis.one, np.sqrt(self.weights)[:, None]
        means = moments[:, one : one + 1] / moments[one, one]
        values, vectors = linalg.eigh((moments - moments[one, one] * means * means.T) * roots * roots.T)
        kept = np.flatnonzero(values > 1e-4 * values[-1])[-MAX_RANK:]
        spread = vectors[:, kept] * np.sqrt(values[kept]) / roots
        spread[one] = 0.0
        return np.hstack([means, spread]).astype(np.float32)

    def _resized(self, vectors: Array) -> Array:
        """Keep the columns that matter, and a few faint ones through which the rank can grow."""
        one, spread = self.base.basis.one, vectors[:, 1:]
        weighted = spread * np.sqrt(self.weights)[:, None]
        values, turn = np.linalg.eigh(times(weighted.T, weighted))
        needed = int((values > 1e-4 * values.max(initial=0.0)).sum())
        rank = min(needed + SPARE_COLUMNS, MAX_RANK, len(vectors))
        spread = times(spread, turn[:, ::-1][:, : min(needed, rank)].copy())
        faint = (
            self.random.standard_normal((len(vectors), rank - spread.shape[1]))
            * np.linalg.norm(vectors, axis=1)[:, None]
        )
        faint[one] = 0.0
        return np.hstack([vectors[:, :1], spread, 3e-3 * faint])
