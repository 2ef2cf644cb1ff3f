"""certify.radius: for each point, a proved radius and the distance of an attack.

task.py       the options, and the result
schedule.py   which step runs when, and for how long
goals.py      what each point still needs
attacking.py  the upper ends
margins.py    Lipschitz certificates for pairs of classes, or for all outputs
raising.py    value proofs
errors.py     rounding errors
writing.py    the certificate
"""

from certify.tasks.radius.task import radius

__all__ = ["radius"]
