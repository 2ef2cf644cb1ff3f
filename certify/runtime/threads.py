"""BLAS threads. They wait for each other by spinning, so on small matrices and a busy machine they cost far more
than they gain."""

from __future__ import annotations

import sys
from contextlib import AbstractContextManager
from functools import cache

from threadpoolctl import ThreadpoolController


def blas_threads(many: bool) -> AbstractContextManager[object]:
    return _controller("scipy.linalg" in sys.modules).limit(limits=None if many else 1)


@cache
def _controller(with_scipy: bool) -> ThreadpoolController:
    """SciPy brings a BLAS of its own, which a controller sees only if it was loaded before."""
    return ThreadpoolController()
