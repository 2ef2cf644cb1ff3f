"""How large a model may be. Each limit is checked before the memory is spent. ResNet-50 fits them all."""

from checker.errors import InputError

FILE_BYTES = 1 << 29
ENTRIES = 1 << 25  # of one tensor, and of the weights as they are stored
PRODUCTS = 1 << 34  # with weights, in one pass through the model
VALUES = 1 << 26  # that the file's operations compute
EXTREMES = 1 << 22  # maxima and minima of two variables, which cost the most memory
FACTORS = 1 << 22  # of one product of two variable tensors, each of which becomes a unit
RESIZED = 1 << 14  # the new length of an axis
EXPONENTS = 64  # different ones in one power
SORTED = 256  # values in a group, which take 36 rounds of comparisons
UNITS = 1 << 25
FRACTIONS = 1 << 21  # of a tensor of constants that takes part in exact arithmetic
LAYERS = 2000
NODES = 20_000
BITS = 8192  # of an exact number that the model computes from its constants
ROOTS = 256  # in such a number

# What NumPy and the standard library raise when a file's parts do not fit together.
MALFORMED = ValueError, LookupError, TypeError, ArithmeticError, AttributeError, RecursionError


class TooLarge(InputError):
    """The model passes a limit."""


def at_most(count: int, limit: int, what: str) -> None:
    if count > limit:
        raise TooLarge(f"the model is too large: it has more than {limit:,} {what}")


def require(condition: object, message: str) -> None:
    if not condition:
        raise InputError(message)
