"""The one list of the options that describe a claim, or require one.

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


def flag(name: str) -> str:
    """An option as a command line spells it."""
    return "--" + name.replace("_", "-")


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


class DataOptions(TypedDict, total=False):
    points: Annotated[Any, _numbers("FILE", "a radius certificate must be about these: a table or a .npy file")]
    labels: Annotated[Any, _numbers("FILE", "the true class of each point, counted from 0")]
    label_column: Annotated[Any, Option("NAME", "the labels' column: a heading, first, last, or a place from 0")]


class BudgetOptions(TypedDict, total=False):
    change_at_most: Annotated[Any, Option("C", "per output: one number, a list, or NAME=C; repeatable", True, True)]
    noise: Annotated[
        Any, Option("SIZE", "per input or group: one number, a list, or NAME=SIZE; repeatable", True, True)
    ]
    input: Annotated[Any, Option("NAME=I", "a noisy input or group, such as 'gyro=3-5'; repeatable", repeatable=True)]
    output_scale: Annotated[Any, _numbers("W", "per output, the physical size of the model's unit (default: 1)")]


class AccuracyOptions(TypedDict, total=False):
    certified_accuracy: Annotated[Any, Option("P", "this share of --points, as 0.9, has its label within --target")]
    certified_share: Annotated[Any, Option("P", "without labels: this share keeps its class within --target")]
    target: Annotated[Any, Option("R", "the radius, in --norm")]
    smallest: Annotated[bool, Option(None, "the class is the smallest output, not the largest")]
    threshold: Annotated[Any, Option("T", "for a model with one output: the class is 1 above T, and 0 below")]


class LoopOptions(TypedDict, total=False):
    plant: Annotated[Any, _numbers("FILE", "the loop with this plant is safe or, if linear on a box, contracts")]
    start: Annotated[Any, _numbers("SPEC", "LO:HI,... or a table, in place of the plant's start")]
    safe: Annotated[Any, _numbers("SPEC", "the same for its safe box")]
    rate_at_most: Annotated[Any, Option("R", "and it contracts at this rate per step or period")]
    settles_within: Annotated[Any, _numbers("D", "and each state ends up this near to the plant's center, or to 0")]


class RequirementOptions(TypedDict, total=False):
    at_most: Annotated[Any, Option("L", "the Lipschitz constant is at most L")]
    real: Annotated[bool, Option(None, "a budget, an accuracy or a loop need not count rounding errors")]


class CheckOptions(Options, RequirementOptions, TrendOptions, BudgetOptions, AccuracyOptions, DataOptions, LoopOptions):
    """All that a user can ask of a certificate."""


CHECK_OPTIONS = table(CheckOptions)
TRENDS = table(TrendOptions)
CLAIM_OPTIONS = table(Options)
DOMAIN_OPTIONS = tuple(table(DomainOptions))
READING_OPTIONS = tuple(table(ReadingOptions))
