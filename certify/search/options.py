"""The one list of the options of a search, and the one place where their text becomes values.

As with `checker.options`, each is a keyword in Python, an option of the commands and, unless it names a file, a key
of the gate. This module loads at start-up, so it imports what is heavy only when it is used.
"""

import math
import reprlib
from collections.abc import Mapping
from fractions import Fraction
from typing import TYPE_CHECKING, Annotated, Any, NamedTuple, TypedDict

from certify.search.methods import METHODS, SOLVERS, require_options
from checker.errors import InputError
from checker.options import Option, table

if TYPE_CHECKING:
    from certify.search.settings import Settings

DEFAULT_SECONDS = 60  # for the method auto; a named method has no limit


class Limits(TypedDict, total=False):
    time_limit: Annotated[Any, Option("S", "for the whole command, check included (default: 60; a named method: none)")]
    gap: Annotated[
        Any, Option("G", "auto stops once upper <= (1 + G) lower (default: 0.01, or 0.001 if that is quick)")
    ]


class SearchOptions(Limits, total=False):
    method: Annotated[str, Option("|".join(METHODS), "auto, or one relaxation on the whole domain (default: auto)")]
    solver: Annotated[str, Option("|".join(SOLVERS), "all but native go through cvxpy (default: native)")]
    order: Annotated[int | None, Option("D", "the order of a hierarchy")]
    sparse_order: Annotated[int | None, Option("K", "the sparse order of a term-sparse hierarchy")]
    at_most: Annotated[Any, Option("L", "stop as soon as L is proved or refuted; exit 1 unless it is proved")]
    upper_only: Annotated[
        bool, Option(None, "if --at-most is proved, save the time of a witness: the lower bound is 0")
    ]
    witness: Annotated[Any, Option("FILE", "two points, as a table's columns, to start from", may_be_file=True)]
    resume: Annotated[Any, Option("CERT", "continue from an earlier certificate of the same claim", may_be_file=True)]


SEARCH_OPTIONS = table(SearchOptions)
LIMITS = tuple(table(Limits))


class Search(NamedTuple):
    """The options that name no file, checked, and with their defaults."""

    method: str
    solver: str
    order: int | None
    sparse_order: int | None
    gap: Fraction
    at_most: Fraction | None
    upper_only: bool
    time_limit: float

    @staticmethod
    def parse(options: Mapping[str, Any]) -> "Search":
        from checker.readers.domains import numbers

        def read(name: str, parser: Any, default: Any = None) -> Any:
            return default if options.get(name) is None else parser(options[name], "--" + name.replace("_", "-"))

        method, solver = _choice(options, "method", METHODS), _choice(options, "solver", SOLVERS)
        order, sparse_order = read("order", numbers.whole), read("sparse_order", numbers.whole)
        require_options(method, solver, order, sparse_order)
        seconds = read("time_limit", numbers.extended, DEFAULT_SECONDS if method == "auto" else math.inf)
        if seconds <= 0:
            raise InputError("--time-limit must be a positive number of seconds")
        gap, at_most = read("gap", numbers.non_negative, Fraction(1, 100)), read("at_most", numbers.non_negative)
        if (upper_only := options.get("upper_only") or False) is not False and upper_only is not True:
            raise InputError(f"upper_only is true or false, not {reprlib.repr(upper_only)}")
        if upper_only and at_most is None:
            raise InputError("--upper-only needs --at-most: without a threshold, only a witness can end the search")
        return Search(method, solver, order, sparse_order, gap, at_most, upper_only, float(seconds))

    def settings(self, started: float, **others: Any) -> "Settings":
        """The deadline leaves a little of the time limit for saving the certificate."""
        from certify.search.settings import Settings

        fields = self._asdict()
        return Settings(deadline=started + 0.99 * fields.pop("time_limit") - 0.1, **fields, **others)


def _choice(options: Mapping[str, Any], name: str, choices: tuple[str, ...]) -> str:
    """The first of `choices` is the default."""
    chosen = choices[0] if options.get(name) is None else str(options[name]).strip().lower()
    if chosen not in choices:
        raise InputError(f"--{name} is one of {', '.join(choices)}, not {reprlib.repr(options[name])}")
    return chosen
