"""For a classifier and many points, a radius around each within which the class cannot change.

    faces.py       the box, for many points at once
    classifier.py  what is asked
    leads.py       each point's class, and how far that is ahead
    constants.py   Lipschitz constants of the margins between classes
    local.py       a value proof around one point
    rounding.py    the floating-point errors within the radii
    attacks.py     inputs at which a class changes
    evidence.py    from all of those to a radius
    radii.py       the proved claim, in words and as JSON
    checking.py    from a certificate to that claim

proofs/derived.md has the argument.
"""

from checker.claims.radius.checking import FORMAT, Supplier, check
from checker.claims.radius.radii import Radii

__all__ = ["FORMAT", "Radii", "Supplier", "check"]
