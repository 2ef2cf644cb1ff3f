"""The constant of each output with respect to each group of inputs, and the worst change under bounded noise.

sensors.py     what is asked, and which Lipschitz bounds that takes
options.py     from a user's options to that
saturation.py  the range that a Clip, a tanh or a sigmoid leaves to an output
noise.py       the worst change from ranges of values, and from below
heads.py       the network without a final Clip or tanh, which keeps the slopes' signs
slopes.py      the signed slopes in single inputs; wording.py shows them
claim.py       the claim, its words and its check
monotone.py    whether a table proves that an output is monotone in an input
"""

from checker.claims.sensitivity.claim import FORMAT, Sensitivity, check, derive

__all__ = ["FORMAT", "Sensitivity", "check", "derive"]
