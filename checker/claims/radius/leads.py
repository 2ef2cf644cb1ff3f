"""Each point's class in real arithmetic, and how far that is ahead of the others."""

from __future__ import annotations

from collections.abc import Callable
from fractions import Fraction
from itertools import takewhile
from typing import Any, NamedTuple

import numpy as np

from checker.claims.radius.classifier import Classifier
from checker.kernel import Integers
from checker.system import parallel

BITS = 96  # binary places of the scores, unless a claim says otherwise


class Leads(NamedTuple):
    """Of the first few points, or of all. A tie has no class, nor has a lead that is too small for the `bits`.

    The score of point p's class exceeds that of each other class j by at least ahead[p, j] / 2^bits.
    """

    bits: int
    classes: list[int | None]
    ahead: Integers
    room: list[Fraction]


def classify(classifier: Classifier, bits: int, count: int, halted: Callable[[], bool] = lambda: False) -> Leads:
    """The first `count` points, or fewer if `halted` says so."""
    size = classifier.batch

    def task(k: int) -> Any:
        if k and halted():
            return None
        points = classifier.points.exact(slice(k * size, min(count, (k + 1) * size)))
        low, high = classifier.scores(points, bits)
        best = (low >= low.max(1)[:, None]).argmax(1)
        ahead = low[np.arange(len(best)), best][:, None] - high
        clear = (ahead > 0).sum(1) == classifier.count - 1  # no class is ahead of itself
        return np.where(clear, best, -1), ahead.measure(), classifier.room(points)

    classes, ahead, room = zip(*takewhile(bool, parallel.run(task, -(-count // size))), strict=True)
    found = [None if k < 0 else k for k in np.concatenate(classes).tolist()]
    return Leads(bits, found, Integers.join(ahead), [distance for part in room for distance in part])
