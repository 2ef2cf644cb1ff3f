"""The one list of the options that describe a claim.

Each is a keyword in Python, an option of both commands (with - for _) and a key of the gate. It takes the same text
everywhere, a path, or Python numbers and arrays. This module loads at start-up, so it imports nothing heavy.
"""

from collections.abc import Sequence
from typing import Annotated, Any, NamedTuple, TypedDict, get_type_hints


class Option(NamedTuple):
    """A switch has no `metavar`, and an option that takes several words has one for each."""

    metavar: str | tuple[str, ...] | None
    help: str
    repeatable: bool = False
    may_be_file: bool = False


def table(options: type) -> dict[str, Option]:
    """By name, the `Option` that annotates each key of a TypedDict."""
    return {name: hint.__metadata__[0] for name, hint in get_type_hints(options, include_extras=True).items()}


def _numbers(metavar: str, help: str) -> Option:
    return Option(metavar, help, may_be_file=True)


class BoxOptions(TypedDict, total=False):
    box: Annotated[Any, _numbers("SPEC", "LO:HI,... (one pair serves all inputs), a .vnnlib file, or a table of lo,hi")]
    center: Annotated[Any, _numbers("X", "for --radius or --ball: a list of numbers, a text file or a .npy file")]
    radius: Annotated[Any, _numbers("R", "the box X ± R; one number, or one per input")]
    ball: Annotated[Any, Option("R", "the points within R of X, in the input norm")]
    clip: Annotated[Any, _numbers("LO:HI", "cut the domain to the valid range of the inputs")]


class DomainOptions(BoxOptions, total=False):
    columns: Annotated[Any, Option("A,B", "the table's columns to read, in this order: headings, or places from 0")]


class SlopeOptions(TypedDict, total=False):
    norm: Annotated[str | float | None, Option("inf|2|1", "the norm on inputs (default: inf)")]
    output_norm: Annotated[str | float | None, Option("inf|2|1", "the norm on outputs (default: as --norm)")]
    output: Annotated[Any, Option("K", "one output, counted from 0; repeatable (default: all)", repeatable=True)]
    margin: Annotated[Sequence[int] | None, Option(("I", "J"), "output I minus output J")]
    output_matrix: Annotated[Any, _numbers("C", "bound C f(x); a table, a .npy file, or rows such as '1,-1;0,2'")]
    scale: Annotated[Any, _numbers("W", "a weight per input: the input norm is that of (w0 x0, w1 x1, ...)")]
    weighting: Annotated[Any, _numbers("W", "an invertible matrix: the input norm is that of W x")]
    vary: Annotated[Any, Option("I", "the two points differ only in these inputs, such as 0,2,5-9", repeatable=True)]


class ReadingOptions(TypedDict, total=False):
    activation: Annotated[str | Sequence[str] | None, Option("NAME", "for files that store none")]
    logits: Annotated[bool, Option(None, "drop a trailing Softmax or LogSoftmax")]
    input_shape: Annotated[Any, Option("SHAPE", "such as 1,3,32,32, where an ONNX file leaves a length open")]
    tensor: Annotated[Any, Option("NAME", "take this ONNX tensor as the output; repeatable", repeatable=True)]
    normalized: Annotated[bool, Option(None, "read a .nnet file without its normalisation, as VNN-COMP needs")]


class ExecutionOptions(TypedDict, total=False):
    accuracy: Annotated[Any, Option("ULPS[,ABS]", "for E: your library's largest error in tanh and the like: 4,3e-7")]


class Options(DomainOptions, SlopeOptions, ReadingOptions, ExecutionOptions):
    """All of a Lipschitz claim's."""


class TrendOptions(TypedDict, total=False):
    increasing: Annotated[Any, Option("K:I", "output K never falls as input I grows; repeatable", repeatable=True)]
    decreasing: Annotated[Any, Option("K:I", "output K never rises as input I grows; repeatable", repeatable=True)]


TRENDS = table(TrendOptions)
CLAIM_OPTIONS = table(Options)
DOMAIN_OPTIONS = tuple(table(DomainOptions))
READING_OPTIONS = tuple(table(ReadingOptions))
