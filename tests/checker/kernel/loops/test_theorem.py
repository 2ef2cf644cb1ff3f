"""Each condition of a loop's proof alone rejects a claim that is false by a little."""

from dataclasses import replace
from fractions import Fraction as F

import pytest

from checker.errors import Rejected
from checker.kernel import LoopClaim, LoopTheorem, Operation, Rounding, verify_loop
from tests.networks import network_of
from tests.plants import plant_of

HALF = network_of(([[-0.5]], [0]))  # u = -x / 2
TINY = F(1, 10**6)


def box(*sides):
    return tuple(tuple(None if end is None else F(str(end)) for end in side) for side in sides)


def claim_of(law=("x + u",), period=None, plant=None, **changes):
    """By default x is halved in each step, from [1, 3] in the ellipsoid [-1, 1]."""
    n = len(law)
    stated = LoopClaim(
        HALF.digest,
        plant_of(HALF, list(law), period, observations=["x"], **(plant or {}))[0],
        (Rounding.none(HALF),),
        start=(box(*[(1, 3)] * n),),
        safe=box(*[(-1.01, 3.01)] * n),
        centre=(F(0),) * n,
        weighting=tuple(tuple(F(i == j) for j in range(n)) for i in range(n)),
        steps=2,
        stride=2,
        rate=F(1, 4) + TINY,
        settling=3,
        ultimate=(F(1, 8) + TINY,) * n,
    )
    return replace(stated, **changes)


def verify(claim, approach=None, core=(-1,), substeps=1, **runner):
    arithmetic = {"bits": 32, "symbols": 8, "substeps": substeps}
    trees = {"approach": [-1] * len(claim.start) if approach is None else approach, "core": list(core)}
    return verify_loop(HALF, claim, {key: {"arithmetic": arithmetic, "tree": trees[key]} for key in trees}, **runner)


def test_a_true_claim_is_a_theorem_and_nothing_else_is():
    assert vars(LoopTheorem.required(verify(claim_of()))) == vars(claim_of())
    verify(claim_of(), [0, 0, -1, -1, -1], [0, -1, -1])
    verify(claim_of(start=(), steps=0, rate=None))
    with pytest.raises(TypeError):
        LoopTheorem(**vars(claim_of()))


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({"steps": 1}, "does not reach the ellipsoid"),
        ({"start": (box((1, 3)), box((-1, -1)), box((4, 4.001))), "safe": box((-2, 5))}, "does not reach"),
        ({"safe": box((-1.01, 2.999999))}, "leaves the safe box"),
        ({"safe": box((-0.999999, None))}, "leaves the safe box"),  # only the ellipsoid does
        ({"rate": F(1, 4) - TINY}, "the rate is not proved"),
        ({"rate": F(1)}, "must be below 1"),
        ({"ultimate": (F(1, 8) - TINY,)}, "exceeds the ultimate bound"),
        ({"settling": 2}, "exceeds the ultimate bound"),
        ({"stride": 0}, "the stride must be"),
        ({"steps": -1}, "the steps must be"),
        ({"settling": True}, "the settling must be"),
        ({"centre": (F(5),), "safe": box((None, None)), "start": (), "ultimate": (F(9),)}, "does not return"),
        ({"weighting": ((F(0),),)}, "not invertible"),
        ({"weighting": ((F(1), F(0)),)}, "an entry per state"),
        ({"start": (box((3, 1)),)}, "a start box is empty"),
        ({"digest": "0"}, "another model"),
        ({"rounding": ()}, "assumptions on rounding"),
        ({"rounding": (Rounding(box((None, None)), (F(-1),)),)}, "negative"),
        ({"rounding": (Rounding(box((-2, 2.999)), (F(0),)),)}, "no bound on rounding errors holds"),
    ],
)
def test_a_false_claim_is_rejected(changes, reason):
    with pytest.raises(Rejected, match=reason):
        verify(claim_of(**changes))


@pytest.mark.parametrize(
    ("approach", "core", "reason"),
    [
        ([], [-1], "lacks a cell"),
        ([0, -1], [-1], "lacks"),
        ([-1], [], "lacks"),
        ([-1, -1], [-1], "goes on"),
        ([1], [-1], "a tree"),
    ],
)
def test_a_tree_must_cover_its_box(approach, core, reason):
    with pytest.raises(Rejected, match=reason):
        verify(claim_of(), approach, core)


def test_a_fault_in_the_last_of_many_cells_is_found():
    tree = [0] * 63 + [-1] * 64
    verify(claim_of(start=(box((1, 3.999)),), safe=box((-2, 5))), tree)
    with pytest.raises(Rejected, match="does not reach"):
        verify(claim_of(start=(box((1, 4.001)),), safe=box((-2, 5))), tree)
    with pytest.raises(Rejected, match="was not checked"):
        verify(claim_of(), runner=lambda task, count: map(task, range(count - 1)))


def test_the_ultimate_bound_covers_every_period_of_a_stride():
    """x⁺ = 2 v and v⁺ = x / 8, so x is largest in the last period of each stride."""
    swap = {"law": ("2*v + 0*u", "x/8"), "start": (), "safe": box((-3, 3), (-3, 3)), "settling": 2, "rate": None}
    verify(claim_of(**swap, ultimate=(F(1, 2) + TINY, F(1))))
    with pytest.raises(Rejected, match="exceeds the ultimate bound"):
        verify(claim_of(**swap, ultimate=(F(1, 2) - TINY, F(1))))
    with pytest.raises(Rejected, match="does not return"):
        verify(claim_of(**swap, stride=1, ultimate=(F(9), F(9))))


def test_the_ellipsoid_is_round():
    """The corner (0.72, 0.72) lies in the cube, and outside the ball."""
    plane = {"law": ("x/8 + 0*u", "v/8"), "steps": 0}
    verify(claim_of(**plane, start=(box((0, 0.7), (0, 0.7)),)))
    with pytest.raises(Rejected, match="does not reach"):
        verify(claim_of(**plane, start=(box((0, 0.72), (0, 0.72)),)))


@pytest.mark.parametrize(
    "cause",
    [
        {"plant": {"disturbance": 0.1}},
        {"plant": {"noise": 0.2}},
        {"law": ("x + u + p",), "plant": {"parameters": {"p": [-0.1, 0.05]}}},
        {
            "rounding": (
                Rounding(box((None, None)), (F(1),)),
                Rounding(box((-4, 4)), (F(1, 10),)),
                Rounding(box((0, 0)), (F(0),)),
            )
        },
    ],
)
def test_what_is_uncertain_counts_in_the_limit_but_not_in_the_rate(cause):
    """Each adds up to 0.1 in a step, so x can stay at 0.2 or at -0.2."""
    verify(claim_of(**cause, settling=30, ultimate=(F(2001, 10000),)))
    with pytest.raises(Rejected, match="exceeds the ultimate bound"):
        verify(claim_of(**cause, settling=30, ultimate=(F(1999, 10000),)))


def test_the_rate_sees_a_steep_part_of_the_ellipsoid_that_moves_nothing_much():
    steep = {"law": ("x/8 + u/4 + clip(x, 0.9, 0.91) - 0.9",), "stride": 1, "steps": 3}
    verify(claim_of(**steep, rate=None), core=[0, -1, -1])
    with pytest.raises(Rejected, match="the rate is not proved"):
        verify(claim_of(**steep, rate=F(99, 100)), core=[0, -1, -1])


def test_an_equation_is_safe_between_samples_too():
    """From x = 0 and v = 6, x = 6 t e^-t peaks at 6 / e = 2.2073, and is 0.04 at the first sample."""
    spring = {"law": ("v", "-x - 2*v + 0*u"), "period": 7, "start": (box((0, 0), (6, 6)),), "stride": 1, "settling": 1}
    spring |= {"rate": F(1, 2), "ultimate": (F(1), F(1))}
    verify(claim_of(**spring, safe=box((-2, 2.25), (-2, 7))), substeps=100)
    with pytest.raises(Rejected, match="leaves the safe box"):
        verify(claim_of(**spring, safe=box((-2, 2.207), (-2, 7))), substeps=100)


@pytest.mark.parametrize(
    ("law", "period", "reason"),
    [
        ("x^2 - 2*x + 0*u", 1, "no box was found|exceed"),  # from 3, x is infinite at the time 0.55
        ("x + u + 0/(x - 2)", None, "singular"),
        ("x*(x + 0*u)*(x + 0.001)/8", None, "exceeds 2"),
    ],
)
def test_a_trajectory_must_exist(law, period, reason):
    free = {"safe": box((None, None)), "steps": 50, "rate": None, "ultimate": (F(9),), "weighting": ((F(4),),)}
    with pytest.raises(Rejected, match=reason):
        verify(claim_of((law,), period, **free), substeps=8)


@pytest.mark.parametrize(
    "operation", [Operation("+", (0,)), Operation("+", (0, 2)), Operation("*", (0, -1)), Operation("e"), Operation(0.5)]
)
def test_a_malformed_formula_is_rejected(operation):
    claim = claim_of()
    law = claim.plant.law._replace(operations=(operation,), results=(2,))
    with pytest.raises(Rejected, match="malformed"):
        verify(replace(claim, plant=claim.plant._replace(law=law)))
