"""Dense linear programs, on HiGHS."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from checker.kernel.exact.integers import Array


class Optimum(NamedTuple):
    x: Array
    multipliers: Array


def solve_lp(cost: Array, matrix: Array, at_least: Array, low: Array, high: Array, seconds: float) -> Optimum | None:
    """Minimise cost·x with matrix @ x >= at_least and low <= x <= high. None if no optimum is found in time."""
    import highspy

    highs = highspy.Highs()
    for option, value in ("output_flag", False), ("presolve", "off"), ("threads", 1), ("time_limit", float(seconds)):
        highs.setOptionValue(option, value)
    nothing = np.zeros(0, np.int32)
    highs.addCols(len(cost), cost, low, high, 0, nothing, nothing, np.zeros(0))
    rows, columns = np.nonzero(matrix)
    starts = np.searchsorted(rows, np.arange(len(matrix))).astype(np.int32)
    at_most = np.full(len(matrix), np.inf)
    highs.addRows(len(matrix), at_least, at_most, len(rows), starts, columns.astype(np.int32), matrix[rows, columns])
    highs.run()
    if highs.getModelStatus() != highspy.HighsModelStatus.kOptimal:
        return None
    solution = highs.getSolution()
    return Optimum(np.array(solution.col_value), np.array(solution.row_dual))
