"""Linear programs, on HiGHS."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from checker.kernel import Array


class Optimum(NamedTuple):
    x: Array
    multipliers: Array


def solve_lp(
    cost: Array, matrix: Any, at_least: Array, low: Array, high: Array, seconds: float, **options: Any
) -> Optimum | None:
    """Minimise cost·x with matrix @ x >= at_least and low <= x <= high. None if no optimum is found in time.

    `matrix` is an array or in CSR form. `options` are HiGHS's own. They choose an inexact method, so its last
    iterate counts even if it misses the tolerances, and it raises ArithmeticError if it has none.
    """
    import highspy

    highs, nothing = highspy.Highs(), np.zeros(0, np.int32)
    for option in {"output_flag": False, "presolve": "off", "time_limit": float(seconds), **options}.items():
        highs.setOptionValue(*option)
    highs.addCols(len(cost), cost, low, high, 0, nothing, nothing, np.zeros(0))
    if isinstance(matrix, np.ndarray):
        rows, columns = np.nonzero(matrix)
        starts, values = np.searchsorted(rows, np.arange(len(matrix))), matrix[rows, columns]
    else:
        starts, columns, values = matrix.indptr[:-1], matrix.indices, matrix.data
    at_most = np.full(len(at_least), np.inf)
    places = starts.astype(np.int32), columns.astype(np.int32)
    highs.addRows(len(at_least), at_least, at_most, len(values), *places, values)

    # HiGHS keeps the thread count of its first run, and refuses any other. If the calling program has
    # set one, take that: 0 means any.
    highs.setOptionValue("threads", 1)
    if highs.run() == highspy.HighsStatus.kError and highs.getModelStatus() == highspy.HighsModelStatus.kNotset:
        highs.setOptionValue("threads", 0)
        highs.run()

    status, solution = highs.getModelStatus(), highs.getSolution()
    if status != highspy.HighsModelStatus.kOptimal:
        if not options or status == highspy.HighsModelStatus.kTimeLimit:
            return None
        if not (solution.value_valid and solution.dual_valid):
            raise ArithmeticError(f"HiGHS ended with the status {highs.modelStatusToString(status)}")
    return Optimum(np.array(solution.col_value), np.array(solution.row_dual))
