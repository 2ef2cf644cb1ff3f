"""A clock that the machine's load cannot move."""

from itertools import count

import highspy
import pytest

from certify.runtime import clock
from checker.system import parallel

TICK = 1e-3


def fake(patch):
    """Each reading is a tick later than the last. One core is used, since a fork would read a copy of the clock."""
    ticks, set_option = count(), highspy.Highs.setOptionValue
    patch.setattr(clock, "now", lambda: next(ticks) * TICK)
    patch.setattr(clock, "computed", clock.now)
    patch.setattr(parallel, "_share", 1)
    patch.setattr(highspy.Highs, "setOptionValue", lambda *option: "time_limit" in option or set_option(*option))


@pytest.fixture(scope="module", autouse=True)
def fake_clock():
    with pytest.MonkeyPatch.context() as patch:
        fake(patch)
        yield
