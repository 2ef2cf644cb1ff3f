"""Lipschitz certificates for the margins that open points need, within the time that there is."""

from __future__ import annotations

from collections import Counter
from dataclasses import replace
from typing import Any

from certify.runtime import clock
from certify.runtime.budget import Budget
from certify.search.settings import Settings
from certify.search.values.shared import Shared
from certify.tasks.derived import prove_all
from certify.tasks.radius.goals import Global, Work
from checker.claims import lipschitz
from checker.claims.radius import FORMAT
from checker.claims.radius.checking import constants_in
from checker.claims.radius.classifier import Classifier
from checker.claims.radius.constants import Constants, Margin, question_of
from checker.errors import InputError, Rejected
from checker.kernel import FORMAT as LIPSCHITZ
from checker.kernel import Norm, fields
from checker.system import parallel

SAMPLE = 300  # open points that show which pairs are needed
MOST_PAIRS = 300


def reused(certificate: dict[str, Any], classifier: Classifier, settings: Settings) -> Global:
    """From an earlier radius certificate, or from a Lipschitz certificate of all outputs. They are checked again."""
    settings.report("checking the earlier margins")
    started = clock.now()
    try:
        if fields.text(certificate.get("format"), "the format", (FORMAT, LIPSCHITZ)) == LIPSCHITZ:
            theorem = lipschitz.prove(classifier.scope.network, certificate)
            whole: Margin = theorem.question.output_norm
            return Global(Constants(classifier, {whole: theorem}, None), {whole: certificate}, None)
        constants, ours = constants_in(certificate, classifier), classifier.question().to_json()
        for key in "digest", "box", "ball", "norm":
            fields.require(certificate["claim"].get(key) == ours.get(key), f"it has another {key}")
    except Rejected as reason:
        raise InputError(f"--margins needs a radius certificate of the same model, box and norm: {reason}") from None
    values, seconds = constants.values, clock.now() - started
    shared = None if values is None else Shared(certificate["shared"], values, seconds)
    return Global(constants, dict(zip(constants.theorems, certificate["proofs"], strict=True)), shared)


def prove_margins(work: Work, waiting: list[Margin], settings: Settings, budget: Budget, least: float) -> None:
    """These margins, or if they are too many one bound for all outputs. No proof takes under `least` seconds."""
    evidence, cores = work.evidence, parallel.cores()
    classifier, theorems = evidence.classifier, dict(evidence.constants.theorems)
    if len(waiting) > min(MOST_PAIRS, cores * budget.left() / least):
        whole, values = Norm.TWO if classifier.norm is Norm.TWO else Norm.INF, evidence.constants.values
        known = any(isinstance(margin, Norm) for margin in theorems)
        as_good = values is not None and values.sector is not None and (whole is Norm.TWO or budget.left() < 20 * least)
        waiting = [] if known or as_good else [whole]
    while waiting and budget.left() > least:
        # A group cannot be cut short, so it has only as many proofs as take about a second at their quickest.
        size = cores * max(1, int(min(1.0, budget.left() / 2) / least))
        group, waiting, started = waiting[:size], waiting[size:], clock.now()
        share = budget.left() * len(group) / (len(group) + len(waiting))
        budget.report(f"bounding {len(group) + len(waiting)} margins")
        asked = [question_of(classifier, margin) for margin in group]
        outcomes = prove_all(
            classifier.scope.network, asked, replace(settings, deadline=started + share, report=_quiet)
        )
        for margin, outcome in zip(group, outcomes, strict=True):
            if margin not in theorems or outcome.claim.upper < theorems[margin].upper:
                theorems[margin], work.certificates[margin] = outcome.claim, outcome.certificate
        if clock.now() - started > 1.2 * share:
            least = max(least, (clock.now() - started) / -(-len(group) // cores))
    ordered = sorted(theorems, key=lambda margin: (isinstance(margin, Norm), margin))
    evidence.constants = Constants(classifier, {m: theorems[m] for m in ordered}, evidence.constants.values)


def _quiet(_: str) -> None:
    pass


def needed(work: Work, points: list[int]) -> list[Margin]:
    """The pairs that leave some of these points short of their goals, the commonest first."""
    counts = Counter[Margin]()
    step = 1 + len(points) // SAMPLE
    for p in {*points[::step], *{work.best(p): p for p in points}.values()}:
        best, goal = work.best(p), work.goal(p)
        counts.update((min(best, j), max(best, j)) for j in work.rivals(p, goal, work.errors(p, goal))[0].tolist())
        if len(counts) > MOST_PAIRS:
            break
    return [margin for margin, _ in counts.most_common()]
