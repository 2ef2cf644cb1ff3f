"""What `auto` chooses on networks whose layers are too wide for a block each."""

from dataclasses import replace
from fractions import Fraction
from functools import cache
from threading import Event

import numpy as np
import pytest

from certify.bounds.gradient import Gradient
from certify.model.scaling import problem_for
from certify.runtime import clock
from certify.runtime.budget import Budget
from certify.search.auto import ranges
from certify.search.incumbent import Incumbent
from certify.search.settings import Settings
from certify.search.start import Start
from certify.witness.search import WitnessSearch
from checker.kernel import Domain
from tests.certify.search.helpers import proved, rules
from tests.checker.readers.graphs import Model
from tests.networks import question_for


@cache
def convolutional():
    normal, model, x = np.random.default_rng(0).normal, Model((1, 1, 16, 16)), "x"
    for channels in 1, 5, 5:
        weight = normal(size=(5, channels, 3, 3)) / (4 * channels) ** 0.5
        x = model("Relu", model("Conv", x, weight, normal(size=5) / 4, pads=[1] * 4))
    model("MatMul", model("Flatten", x), normal(size=(1280, 1)) / 30)
    return model.network()


def boxed(radius, varying=256, norm="inf"):
    centre = [Fraction(k * 37 % 16, 8) - 1 for k in range(256)]
    return question_for(
        convolutional(), [(c, c + radius * (k % (256 // varying) == 0)) for k, c in enumerate(centre)], norm
    )


def narrowed(question, seconds=1000):
    start = Start.of(problem_for(convolutional(), question, ranges="interval"))
    incumbent = Incumbent(WitnessSearch(start.problem, start.case.region), Settings(deadline=clock.now() + seconds))
    return start, ranges.narrowed(start, incumbent), incumbent


def test_a_box_gets_the_leaf_over_its_unstable_units():
    start = Start.of(problem_for(convolutional(), boxed(Fraction(1, 8))))
    threshold = next(Gradient().solve(start.problem, start.case, Budget())).bound * start.problem.unit * Fraction(9, 10)
    outcome = proved(convolutional(), start.problem.question, at_most=threshold)
    assert outcome.claim.upper <= threshold
    assert "unstable" in rules(outcome)


def test_a_wide_box_is_no_looser_than_all_inputs():
    question = boxed(Fraction(100), norm="2")
    box, everywhere = (
        proved(convolutional(), q, 0.6).claim.upper for q in (question, replace(question, domain=Domain()))
    )
    assert box <= everywhere * Fraction(101, 100)


@pytest.mark.parametrize(
    ("varying", "radius", "kind"), [(256, "1/32", "linear"), (256, 8, "interval"), (2, "1/2", "zonotope")]
)
def test_ranges_follow_the_number_of_inputs_and_the_width_of_the_box(monkeypatch, varying, radius, kind):
    monkeypatch.setattr(ranges, "CHEAP", 0)
    first, start, _ = narrowed(boxed(Fraction(radius), varying))
    assert start.problem.ranges == kind
    assert (start.case.region.unstable.sum() < first.case.region.unstable.sum()) == (kind != "interval")


def test_ranges_from_another_process_are_the_same_unless_they_come_late():
    first, start, incumbent = narrowed(boxed(Fraction(1, 32)), 3)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(ranges, "root", lambda _: Event().wait())
        assert ranges._attempt(start.problem, 0.02, incumbent, first) is None
    assert incumbent.best.method == "layers"
    incumbent.settings = replace(incumbent.settings, deadline=float("inf"))
    found = ranges._attempt(start.problem, float("inf"), incumbent)
    assert [part.tolist() for part in found.case.region] == [part.tolist() for part in start.case.region]
