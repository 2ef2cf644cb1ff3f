"""The least level at which a leaf's matrix Q is safely positive definite.

The level enters only Q's constant, so the least one is a Schur complement. Where the rest of Q is not definite,
or barely so, τ times the Slater multipliers are added. The level is convex in τ, so a line search finds the best.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import cache

import numpy as np
from scipy.linalg.blas import dtrsv
from scipy.linalg.lapack import dpotrf

from checker.kernel import Array

NOISE = 2.0**-46  # of a sum of floats, relative to the sum of their magnitudes


def least_level(matrix: Array, one: int, share: float, noise: Array) -> float:
    """The least that must be added to matrix[one, one], if a share of the diagonal and the noise are taken off."""
    work = matrix.copy()
    column = work[one].copy()
    constant, column[one] = column[one], 0.0
    diagonal = work.diagonal() * (1 - share) - noise
    work[one], work[:, one] = 0.0, 0.0
    diagonal[~work.any(1) & (column == 0) & (noise == 0)] = 1.0  # the kernel drops a zero row
    diagonal[one] = 1.0
    np.fill_diagonal(work, diagonal)
    factor, failed = dpotrf(work.T, lower=1, clean=0, overwrite_a=1)
    if failed:
        return math.inf
    needed = float(np.square(dtrsv(factor, column, lower=1)).sum())
    level = (needed + noise[one]) / (1 - share) - constant + NOISE * (needed + abs(constant))
    return level if math.isfinite(level) else math.inf


def best_multiple(level: Callable[[float], float], guess: float, tolerance: float) -> float:
    """The τ > 0 that minimises a convex level(τ), which is infinite where τ is too small."""
    at = cache(lambda exponent: level(guess * 2.0**exponent))
    best, step = 0.0, 2.0
    while at(best) == math.inf and best < 200:
        best += step
    while step > 1 / 64 and at(best) < math.inf:
        lower, upper = at(best - step), at(best + step)
        if min(lower, upper) < at(best) - tolerance * abs(at(best)) / 8:
            best += step if upper < lower else -step
        elif (upper - at(best)) * 2.0**-step <= tolerance * abs(at(best)):
            break  # by convexity, going down gains no more than that
        else:
            step /= 2
    return guess * 2.0**best
