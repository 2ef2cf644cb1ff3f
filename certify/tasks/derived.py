"""What the derived commands share: one time limit for many bounds, and the result."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from threading import Event
from typing import Any, Generic, NamedTuple, TypeVar

from certify.runtime import clock
from certify.search.options import Limits, Search
from certify.search.prove import Certification, Settings, prove
from certify.sources import read_source
from certify.tasks.bound import destination, earlier
from checker.claims import describe, saving
from checker.claims.describe import Checked
from checker.claims.loop.contraction import Loop
from checker.claims.loop.safety import Safety
from checker.claims.radius import Radii
from checker.claims.scope import Scope
from checker.claims.sensitivity import Sensitivity
from checker.claims.sensitivity.monotone import Verdict
from checker.errors import InputError
from checker.kernel import Network, Question
from checker.options import (
    DOMAIN_OPTIONS,
    READING_OPTIONS,
    BoxOptions,
    DomainOptions,
    ExecutionOptions,
    ReadingOptions,
    SlopeOptions,
)
from checker.readers import questions
from checker.readers.domains.points import Account
from checker.system import parallel
from checker.system.files import Location

C = TypeVar("C", Sensitivity, Radii, Loop, Safety)


class Shared(BoxOptions, ReadingOptions, ExecutionOptions, Limits, total=False):
    """As for certify.bound. With `real`, rounding errors are left out."""

    real: bool
    example: Any
    started: float
    interrupt: Event
    report: Callable[[str], None]
    warn: Callable[[str], None]


class Common(Shared, DomainOptions):
    """`columns` are those of the box's table. For radii they are those of the points."""


@dataclass(frozen=True, repr=False)
class Derived(Generic[C]):
    """`claim` is what the checker concludes from `certificate`. `model` and `model_bytes` are as in a Result.

    `chosen` names the fields of the claim that the user could have given, but left to the search.
    """

    claim: C
    certificate: dict[str, Any]
    model: str
    model_bytes: bytes | None
    network: Network
    chosen: tuple[str, ...]
    read: Account | None = None  # what was read of a table of points
    verdict: Verdict | None = None  # on the monotonicity that was required
    axes: Any = None  # the two states in which a loop is plotted
    share: float | None = None  # of the region in which simulations converge, if the search chose a loop's start

    def save(self, path: Location | None = None) -> Path:
        """The default name holds a hash of the whole claim. A tighter proof of the same claim stays."""
        return self.store(path)[0]

    def store(self, path: Location | None = None) -> tuple[Path, Checked | None]:
        """As `save`, but also return what the file proves if it keeps an earlier proof."""
        infix = self.certificate["format"].partition("-")[0] + "-"
        target = destination(path, self.model, self.model_bytes, infix, self.certificate["claim"])
        return target, saving.save(self.certificate, target, self.network, self.chosen)

    def plot(self, path: Location, axes: Any = None) -> None:
        from certify.tasks.plots import plot

        plot(self.claim, path, self.axes if axes is None else axes)

    def table(self, path: Location) -> None:
        from certify.tasks.tables import write_table

        write_table(self.claim, path)

    def __str__(self) -> str:
        return describe.aligned([*self.claim.checked(self.model).words, *self.remarks()])

    def remarks(self) -> list[tuple[str, str]]:
        """What is to be said beside the certificate's claim."""
        words = [*(self.read.words() if self.read else []), *(self.verdict.words() if self.verdict else [])]
        if self.share is not None:
            words.append(("Region", f"about {self.share:.0%} of the region in which simulations converge safely"))
        return words


class Job(NamedTuple):
    """What a derived claim is about, and how to search. `model` and `model_bytes` are as in a Result."""

    scope: Scope
    settings: Settings
    model: str
    model_bytes: bytes | None = None
    margins: Any = None

    @staticmethod
    def read(model: Any, options: Shared, margins: Any = None, metric: SlopeOptions | None = None) -> Job:
        """`margins` is an earlier certificate whose proofs are to be reused. `metric` has the norm and the scale in
        which a ball is measured, and is None for a claim that cannot have one."""
        if unknown := options.keys() - Common.__annotations__.keys():
            raise TypeError(f"unknown option {min(unknown)!r}")
        get: Any = options.get
        if get("ball") is not None and metric is None:
            raise InputError("this claim has no input norm of its own to measure --ball in; give a box")
        settings = Search.parse(options).settings(
            get("started", clock.now()),
            interrupt=get("interrupt") or Event(),
            report=get("report") or (lambda _: None),
            warn=_once(get("warn") or warnings.warn),
        )
        settings.report("reading the model")
        reading: Any = {key: get(key) for key in READING_OPTIONS}
        network, name, model_bytes = read_source(model, reading, get("example"))
        if model_bytes is not None:
            reading["activation"] = None  # that file names its activations
        if margins is not None:
            margins, network = earlier(margins, network, "--margins")
        domain: Any = {key: get(key) for key in DOMAIN_OPTIONS}
        asked = questions.ask(
            network, **domain, **reading, accuracy=get("accuracy"), **(metric or {} if get("ball") is not None else {})
        )
        settings.require_time(0)
        return Job(Scope.asked(network, asked, bool(get("real"))), settings, name, model_bytes, margins)

    def result(self, form: str, claim: C, proofs: Sequence[dict[str, Any]], chosen: tuple[str, ...] = ()) -> Derived[C]:
        certificate = {"format": form, "claim": claim.to_json(), "proofs": list(proofs)}
        return Derived(claim, certificate, self.model, self.model_bytes, self.scope.network, chosen)


def prove_all(network: Network, asked: Sequence[Question], settings: Settings) -> list[Certification]:
    """Each gets an equal share of the time that is left. Those that used it up then share what the others saved."""
    settings.report(f"proving {len(asked)} bounds")
    first = _in_turn(network, [(question, None) for question in asked], settings)
    outcomes = [outcome for outcome, _ in first]
    short = [
        k
        for k, (outcome, hurried) in enumerate(first)
        if hurried and outcome.claim.upper > (1 + settings.gap) * outcome.claim.lower
    ]
    spent = sum(outcomes[k].solve_seconds + outcomes[k].check_seconds for k in short)
    left = (settings.deadline - clock.now()) * parallel.cores()
    if short and left > 1.5 * spent and not settings.interrupt.is_set():
        settings.report(f"tightening {len(short)} of {len(asked)} bounds")
        second = _in_turn(network, [(asked[k], outcomes[k].certificate) for k in short], settings)
        for k, (outcome, _) in zip(short, second, strict=True):
            outcomes[k] = outcome
    return outcomes


def _in_turn(
    network: Network, work: Sequence[tuple[Question, Any]], settings: Settings
) -> list[tuple[Certification, bool]]:
    """Per (question, earlier certificate): the outcome, and whether more time might have helped."""
    cores = parallel.cores()

    def task(k: int) -> tuple[Certification, bool]:
        now, (question, earlier) = clock.now(), work[k]
        share = (settings.deadline - now) / -(-(len(work) - k) // cores)
        own = replace(settings, deadline=now + share, turns=-(-len(work) // cores), resume=earlier, report=_silent)
        outcome = prove(network, question, replace(own, warn=_silent) if k or earlier else own)
        return outcome, clock.now() - now > share / 3

    return parallel.run(task, len(work))


def _once(warn: Callable[[str], None]) -> Callable[[str], None]:
    """Only the first warning is passed on: each later stage would find itself late too."""
    first = iter([warn])
    return lambda text: next(first, _silent)(text)


def _silent(_: str) -> None:
    pass
