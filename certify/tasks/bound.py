"""certify.bound: from a model and a claim's options to an accepted certificate."""

from __future__ import annotations

import hashlib
import json
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path
from threading import Event
from typing import Any, Unpack, cast

from certify.runtime import clock
from certify.runtime.executors import Executor, Processes
from certify.search.ending import Ending, advice
from certify.search.options import SEARCH_OPTIONS, Search, SearchOptions
from certify.search.prove import prove
from certify.sources import MODEL, read_source
from checker.claims import describe, loading, saving, thresholds
from checker.claims.describe import Checked
from checker.claims.floating_point.execution import Execution, execution_error
from checker.errors import InputError, Rejected
from checker.kernel import Network, Theorem
from checker.options import Options
from checker.readers import questions
from checker.system import files
from checker.system.files import Location


class BoundOptions(Options, SearchOptions):
    """Those of the claim and those of the search."""


@dataclass(frozen=True, repr=False)
class Result:
    """`claim` is what the checker accepted `certificate` for. `verdict` answers `at_most`, if that was given.

    A model that was given as a Python object became a file: `model` is its name, and `model_bytes` its content.
    """

    claim: Theorem
    certificate: dict[str, Any]
    network: Network
    model: str
    model_bytes: bytes | None
    method: str
    verdict: thresholds.Verdict | None
    draft: dict[str, Any] | None
    solve_seconds: float
    check_seconds: float
    ending: Ending

    @property
    def advice(self) -> str:
        """What else would narrow the gap, if it is wider than was asked."""
        return advice(self.ending, self.claim, self.network)

    @property
    def upper(self) -> Fraction:
        return self.claim.upper

    @property
    def lower(self) -> Fraction:
        return self.claim.lower

    @property
    def witness(self) -> tuple[tuple[Fraction, ...], tuple[Fraction, ...]] | None:
        """Two points whose slope is at least `lower`."""
        return self.claim.witness and self.claim.witness[:2]

    @property
    def execution(self) -> Execution:
        """How far the model's floating-point evaluation can stray from the real function, if that can be proved."""
        return execution_error(self.network, self.claim.question)

    def save(self, path: Location | None = None) -> Path:
        """Write the certificate, and beside it any `model_bytes`. A tighter proof of the same claim stays."""
        return self.store(path)[0]

    def store(self, path: Location | None = None) -> tuple[Path, Checked | None]:
        """As `save`, but also return what the file proves if it keeps an earlier proof or witness."""
        target = destination(path, self.model, self.model_bytes, "", self.claim.question.to_json())
        return target, saving.save(self.certificate, target, self.network)

    def words(self) -> list[tuple[str, str]]:
        lines = [*describe.in_words(self.claim, self.network, self.model), self.execution.words()]
        return lines if self.verdict is None else [*lines, ("Threshold", str(self.verdict)), *self.verdict.points()]

    def __str__(self) -> str:
        return describe.aligned(self.words())

    def __repr__(self) -> str:
        return f"<Result: {describe.below(self.lower)} <= L <= {describe.above(self.upper)}, by {self.method}>"


def bound(
    model: Any,
    *,
    draft: bool = False,
    example: Any = None,
    executor: Executor | None = None,
    started: float | None = None,
    interrupt: Event | None = None,
    report: Callable[[str], None] = lambda _: None,
    warn: Callable[[str], None] = warnings.warn,
    watch: Callable[[str], None] | None = None,
    **given: Unpack[BoundOptions],
) -> Result:
    """Bound a model's Lipschitz constant from both sides. The options are those of `lipcert bound`.

    `model` is a path, a list of (weight, bias) pairs, or a model of scikit-learn, Keras, Stable-Baselines3 or PyTorch.
    For a torch.nn.Module, `example` is an input.
    `time_limit` counts from `started`, a reading of `clock.now`; by default that is now.
    Setting `interrupt` ends the search, and the best result so far is checked and returned. `report` is told what
    the search is doing, and `watch` the bounds that are proved so far. `warn` is told if the time limit is too short.
    Raises InputError or SolverError.
    """
    started = clock.now() if started is None else started
    search, witness, resume = Search.parse(given), given.get("witness"), given.get("resume")
    options = cast(Options, {name: value for name, value in given.items() if name not in SEARCH_OPTIONS})
    threshold = search.at_most
    report("reading the model")
    network, name, model_bytes = read_source(model, options, example)
    if model_bytes is not None:
        options["activation"] = None  # that file names its activations
    if resume is not None:
        resume, network = earlier(resume.certificate if isinstance(resume, Result) else resume, network, "--resume")
    question = questions.ask(network, **options)
    execution_error(network, question)  # it is cached, and its time then counts toward the limit
    settings = search.settings(
        started,
        witness=None if witness is None else questions.witness(witness, network.inputs),
        resume=resume,
        draft=draft,
        polish=given.get("gap") is None,
        executor=executor or Processes(),
        interrupt=interrupt or Event(),
        report=report,
        warn=warn,
        watch=watch,
    )
    outcome = prove(network, question, settings)
    return Result(
        claim=outcome.claim,
        certificate=outcome.certificate,
        network=network,
        model=name,
        model_bytes=model_bytes,
        method=outcome.method,
        verdict=None if threshold is None else thresholds.judge(outcome.claim, network, question, threshold),
        draft=outcome.draft,
        solve_seconds=outcome.solve_seconds,
        check_seconds=outcome.check_seconds,
        ending=outcome.ending,
    )


def destination(path: Location | None, model: str, model_bytes: bytes | None, infix: str, hashed: Any) -> Path:
    """Where a certificate goes, by default MODEL-`infix`HASH.cert.json. Any `model_bytes` are written beside it."""
    if path is None:
        name = hashlib.sha256(json.dumps(hashed, sort_keys=True).encode()).hexdigest()[:8]
        path = Path(f"{Path(model).stem[:100]}-{infix}{name}.cert.json")
        if files.occupied(path) and not saving.CERTIFICATE.recognises(path):
            path = files.unused(path, ".cert.json")  # the work is done by now, so a refusal would lose it
    if model_bytes is not None:
        beside = Path(path).parent / model
        files.require_writable(path, saving.CERTIFICATE, [beside])
        files.write(model_bytes, beside, MODEL)
    return Path(path)


def earlier(certificate: Any, network: Network, option: str) -> tuple[dict[str, Any], Network]:
    """A certificate to go on from, and the network in the lowering that its proofs rely on."""
    try:
        certificate = loading.loaded(certificate)
        return certificate, loading.network_for(certificate, network)
    except Rejected as rejection:
        raise InputError(f"{option} needs a certificate: {rejection}") from None
