"""certify.compare: several methods on one claim, each bound accepted by the checker, with the times that it took."""

from __future__ import annotations

import csv
import io
import math
import os
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from fractions import Fraction
from threading import Event
from typing import Any, NamedTuple, Unpack

from certify.bounds.solver import SolverError, by_rows
from certify.model.scaling import problem_for
from certify.search.methods import HIERARCHIES, require_options, solver_for
from certify.search.options import Search
from certify.search.settings import Settings
from certify.search.start import Start
from certify.sources import read_source
from certify.tasks.bound import Result, bound
from certify.tasks.plots import PICTURES, kind_of
from certify.tasks.tables import HEADERS, TABLE
from checker.claims import describe
from checker.errors import InputError
from checker.options import Options
from checker.readers import questions
from checker.system import files

METHODS = ("product", "lipsdp", "shor", "hr2", "lipopt", "tssos", "sparse", "lasserre", "sample")
COLUMNS = HEADERS["compare"]

_SEMIDEFINITE = {"lipsdp": "sector", "shor": "shor", "hr2": "hr2"}


class MethodRow(NamedTuple):
    """Without a result, `note` says why. Sampling has no upper bound of its own."""

    method: str
    result: Result | None
    note: str = ""

    @property
    def upper(self) -> Fraction | None:
        return self.result.upper if self.result and self.method != "sample" else None

    def to_json(self) -> dict[str, Any]:
        result, upper = self.result, None if self.upper is None else describe.above(self.upper)
        if result is None:
            return dict.fromkeys(COLUMNS) | {"method": self.method, "note": self.note}
        seconds = round(result.solve_seconds, 3), round(result.check_seconds, 3)
        return dict(zip(COLUMNS, (self.method, upper, describe.below(result.lower), *seconds, self.note), strict=True))


@dataclass(frozen=True, repr=False)
class Comparison:
    """`words` describe the claim."""

    words: list[tuple[str, str]]
    rows: list[MethodRow]

    def __str__(self) -> str:
        lines = [["Method", "Upper bound", "Lower bound", "Solve (s)", "Check (s)"]]
        lines += [["-" if v is None else str(v) for v in row.to_json().values()][:5] for row in self.rows]
        widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
        table = ["  ".join(map(str.ljust, line, widths)).rstrip() for line in lines]
        notes = "\n".join(describe.one_line(f"{row.method}: {row.note}") for row in self.rows if row.note)
        return "\n\n".join(filter(None, [describe.aligned(self.words), "\n".join(table), notes]))

    __repr__ = __str__

    def save_csv(self, path: files.Location) -> None:
        writer = csv.DictWriter(text := io.StringIO(), COLUMNS, lineterminator="\n")
        writer.writeheader()
        writer.writerows(row.to_json() for row in self.rows)
        files.write(text.getvalue().encode(), path, TABLE)

    def save_plot(self, path: files.Location) -> None:
        """The upper bounds against the best lower one, and beside them the times."""
        from matplotlib.figure import Figure

        kind, figure = kind_of(path), Figure((9, 1.6 + 0.35 * len(self.rows)), dpi=150, layout="constrained")
        bounds, times = figure.subplots(1, 2, sharey=True)
        done = [(k, row, row.result) for k, row in enumerate(self.rows) if row.result]
        if done:
            values = [_float(result.lower if row.upper is None else row.upper) for _, row, result in done]
            colours = ["C7" if row.upper is None else "C0" for _, row, _ in done]
            bounds.bar_label(bounds.barh([k for k, *_ in done], values, 0.6, color=colours), fmt="%.5g", padding=3)
            lower = _float(max(result.lower for *_, result in done))
            bounds.axvline(lower, color="C3", linestyle="--", label="best lower bound")
            for shift, name, colour in (-0.17, "solve", "C1"), (0.17, "check", "C2"):
                seconds = [getattr(result, f"{name}_seconds") for *_, result in done]
                times.barh([k + shift for k, *_ in done], seconds, 0.34, color=colour, label=name, log=True)
            figure.legend(loc="outside upper center", ncols=3, frameon=False)
        for k in (k for k, row in enumerate(self.rows) if not row.result):
            bounds.text(0.01, k, "no result", transform=bounds.get_yaxis_transform(), va="center", color="C7")
        bounds.set_yticks(range(len(self.rows)), [row.method for row in self.rows])
        bounds.set(xlabel="upper bound (sample: lower bound)", ylim=(len(self.rows) - 0.4, -0.6), xmargin=0.18)
        times.set_xlabel("seconds")
        figure.savefig(image := io.BytesIO(), format=kind)
        files.write(image.getvalue(), path, PICTURES[kind])


def compare(
    model: Any,
    methods: str | Iterable[str] = METHODS,
    *,
    solver: str = "native",
    time_limit: Any = None,
    example: Any = None,
    interrupt: Event | None = None,
    report: Callable[[str], None] = lambda _: None,
    **options: Unpack[Options],
) -> Comparison:
    """Run each method for at most `time_limit` seconds, by default 60. The other options are as for `certify.bound`.

    A hierarchy's name may carry its order and sparse order, as in lipopt-4 or tssos-2-1. A method that does not
    fit, does not apply or runs out of time gets a row with the reason. Raises InputError for unusable input.
    """
    search = Search.parse({"solver": solver, "time_limit": time_limit})
    solver, seconds = search.solver, search.time_limit
    listed = methods if isinstance(methods, str) else ",".join(map(str, methods))
    chosen = {name: _settings(name, solver) for name in re.findall(r"[^\s,;]+", listed.lower())}
    if not chosen:
        raise InputError("no method is named")

    report("reading the model")
    network, name, model_bytes = read_source(model, options, example)
    if model_bytes is not None:
        options["activation"] = None  # that file names its activations
    question, interrupt = questions.ask(network, **options), interrupt or Event()
    words = describe.headed(describe.asked(question, network), network, os.fspath(name))
    start, rows = Start.of(problem_for(network, question, ranges="interval")), []
    for label, settings in chosen.items():
        if interrupt.is_set():
            rows.append(MethodRow(label, None, "not run: interrupted"))
            continue
        try:
            _require_time(start, settings, seconds)
            result = bound(
                network,
                method=settings.method,
                solver=settings.solver,
                order=settings.order,
                sparse_order=settings.sparse_order,
                time_limit=None if settings.method == "auto" and seconds == math.inf else seconds,
                interrupt=interrupt,
                report=lambda phrase, label=label: report(f"{label}: {phrase}"),  # type: ignore[misc]
                **options,
            )
            rows.append(_row(label, settings, replace(result, model=name, model_bytes=model_bytes), interrupt, seconds))
        except (InputError, SolverError) as reason:
            rows.append(MethodRow(label, None, str(reason)))
    return Comparison(words, rows)


def _settings(name: str, solver: str) -> Settings:
    parsed = re.fullmatch(r"(.*?)(?:[-:]([0-9]{1,9}))?(?:[-:]([0-9]{1,9}))?", name.replace("hr-2", "hr2"))
    method, *given = parsed.groups() if parsed else (name, None, None)
    order, sparse_order = (int(number) if number else None for number in given)
    solver = solver if method in (*_SEMIDEFINITE, *HIERARCHIES) and method != "lipopt" else "native"
    try:
        require_options(method, solver, order, sparse_order)
    except InputError as error:
        raise InputError(f"cannot compare {name!r}: {error}") from None
    return Settings(method, solver, order=order, sparse_order=sparse_order)


def _require_time(start: Start, settings: Settings, seconds: float) -> None:
    """The hierarchies do this themselves. Here, too, the solvers get imported, which is no part of their time."""
    if settings.method not in ("auto", "sample"):
        solver_for(settings)
    if settings.method in _SEMIDEFINITE:
        from certify.bounds.hierarchies.solvers import require_room
        from certify.bounds.sdp.costs import size_of

        problem, case, *_ = start.sharpened(seconds / 4)
        cases = by_rows(problem, case).cases
        size = size_of(problem, cases[0], _SEMIDEFINITE[settings.method])
        words = f"a matrix of order {size.order:,} and {size.rows:,} multipliers"
        require_room(settings.method, words, size.cost(settings.solver), seconds, len(cases))


def _row(label: str, settings: Settings, result: Result, interrupt: Event, seconds: float) -> MethodRow:
    """When time runs out, `bound` falls back on interval arithmetic, which must not pass for this method."""
    if settings.method not in (result.method, "auto", "sample"):
        return MethodRow(label, None, f"no proof before {'the interrupt' if interrupt.is_set() else 'the time limit'}")
    late = settings.method != "auto" and result.solve_seconds + result.check_seconds > seconds / 2
    note = "it may not have converged within the time limit" * late
    return MethodRow(label, result, "interrupted" if interrupt.is_set() else note)


def _float(number: Fraction) -> float:
    return float(min(number, Fraction(10**300)))
