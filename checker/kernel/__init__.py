"""The trusted kernel: `verify` turns a network and a certificate into a `Theorem`, or raises `Rejected`.

    exact/    arithmetic: integers, rationals, polynomials, semidefiniteness
    model/    what a claim is about: operators, activations, networks, domains, norms
    claim.py  what a certificate says
    values.py the same for the values of the outputs
    slopes.py the same for their signed slopes in single inputs
    loops/    the same for a plant under the network's control
    rules/    one file per rule; proof.py lists them, and batches.py applies them in bulk

The names below are the interface for stating a claim and having it checked. Code that looks for proofs also runs single
rules, to learn what the check will find; that makes no theorem. proofs/README.md argues each rule. No rounded number
takes part in a decision.
"""

from checker.kernel.claim import LOWERING, MAX_ROWS, OPTIONAL, Claim, Question, Reading, Rows
from checker.kernel.exact.integers import WORD, Array, Index, Integers, Mask
from checker.kernel.exact.palettes import Palette
from checker.kernel.exact.rationals import Rationals, Real, Surd, ceil, common_denominator, floor, over_sqrt, root_above
from checker.kernel.loops.claim import FiniteBox, Formulas, LoopClaim, Operation, Plant, Rounding
from checker.kernel.loops.theorem import LoopTheorem, verify_loop
from checker.kernel.model.activations import IDENTITY, RELU, Activation, Smooth
from checker.kernel.model.domains import Ball, Box, Domain, Interval, cut, within
from checker.kernel.model.network import Layer, Network, as_words
from checker.kernel.model.norms import Norm
from checker.kernel.model.operators import Block, IntegerOperator, Operator, decomposed
from checker.kernel.rules.signs import never_falls
from checker.kernel.rules.witness import Witness
from checker.kernel.slopes import SlopeClaim, SlopeTheorem, verify_slopes
from checker.kernel.theorem import FORMAT, Theorem, decoded, verify
from checker.kernel.values import Combinations, ValueClaim, Values, ValueTheorem

__all__ = [
    "LOWERING", "MAX_ROWS", "OPTIONAL", "Claim", "Question", "Reading", "Rows",
    "WORD", "Array", "Index", "Integers", "Mask",
    "Palette",
    "Rationals", "Real", "Surd", "ceil", "common_denominator", "floor", "over_sqrt", "root_above",
    "IDENTITY", "RELU", "Activation", "Smooth",
    "Ball", "Box", "Domain", "Interval", "cut", "within",
    "Layer", "Network", "as_words",
    "Norm",
    "Block", "IntegerOperator", "Operator", "decomposed",
    "Witness",
    "FORMAT", "Theorem", "decoded", "verify",
    "SlopeClaim", "SlopeTheorem", "never_falls", "verify_slopes",
    "Combinations", "ValueClaim", "Values", "ValueTheorem",
    "FiniteBox", "Formulas", "LoopClaim", "LoopTheorem", "Operation", "Plant", "Rounding", "verify_loop",
]  # fmt: skip
