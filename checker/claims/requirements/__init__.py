"""What a user requires of a model, and whether a proved claim meets it.

A certificate chooses its own question, so an accepted one may be about something easier. A requirement is read from
the user's options alone, and is proved only by a claim whose whole question covers it.
proofs/derived.md has the argument.

    base.py      what every kind has
    slopes.py    a constant, and monotonicity
    budget.py    a noise budget
    accuracy.py  a certified accuracy at a radius
    loops.py     a safe loop, and a linear loop that contracts
    asking.py    from options to one of those, and to its verdict
"""

from checker.claims.requirements.accuracy import Accuracy
from checker.claims.requirements.asking import KINDS, Asked, Judged, kinds_in
from checker.claims.requirements.base import AnyVerdict, Requirement, Verdict
from checker.claims.requirements.budget import Budget
from checker.claims.requirements.loops import ClosedLoop, Contracting, Safe
from checker.claims.requirements.slopes import Constant, Monotone

__all__ = [
    "KINDS",
    "Accuracy",
    "AnyVerdict",
    "Asked",
    "Budget",
    "ClosedLoop",
    "Constant",
    "Contracting",
    "Judged",
    "Monotone",
    "Requirement",
    "Safe",
    "Verdict",
    "kinds_in",
]
