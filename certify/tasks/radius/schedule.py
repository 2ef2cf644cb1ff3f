"""Which step of the search for radii runs when, and for how long. Each leaves something proved if the time ends."""

from __future__ import annotations

from contextlib import suppress
from fractions import Fraction

from certify.runtime import clock
from certify.runtime.budget import Budget
from certify.search.settings import Settings
from certify.search.values import shared
from certify.tasks.radius import attacking, errors, margins, raising
from certify.tasks.radius.goals import Global, Work
from checker.claims.radius import leads
from checker.claims.radius.classifier import Classifier
from checker.claims.radius.constants import Constants, shared_question
from checker.claims.radius.evidence import Evidence
from checker.claims.radius.rounding import Rounding
from checker.errors import Rejected
from checker.system import parallel

# The most that a step takes of the time that is left when it starts.
CLASSIFYING, SHARING, ATTACKING, MARGINS = 0.7, 0.45, 0.3, 0.6
BRIEF = 10  # a first try at a margin takes this many times its least time
SMALL = 1 << 16  # products in a pass, up to which a first radius is worth overrunning a very short limit
FEW_BITS, MANY = 44, 1 << 28  # from so many products for all points, shorter numbers are worth a try


def run(
    classifier: Classifier, earlier: Global | None, target: Fraction | None, real: bool, settings: Settings
) -> Work:
    total, cores = len(classifier.points), parallel.cores()
    budget = Budget(settings.deadline, interrupt=settings.interrupt, report=settings.report)
    budget = _less(budget, min(0.5, budget.left() / 100) + total * (1e-4 + 3e-8 * classifier.scope.network.inputs))

    budget.report(f"classifying {total} points")
    bits, started = _bits(classifier), clock.now()
    found = leads.classify(classifier, bits, total, _part(budget, CLASSIFYING).expired)
    exact_seconds = (clock.now() - started) / len(found.classes) * min(cores, 1 + total // classifier.batch)
    known = _with_shared(classifier, earlier, _part(budget, SHARING))
    evidence = Evidence(classifier, found, known.constants, Rounding(classifier, None, None))
    work = Work(evidence, known.certificates, known.shared, target, settings.gap)
    budget = _less(budget, _concluding_seconds(work))
    attacking.attack(work, _part(budget, ATTACKING), exact_seconds)

    settling = (0.0 if real else errors.include(work)) * len(work.points) / cores
    if settling > budget.left() / 4:
        errors.settle(work, _part(budget, 0.9), errors.LARGE_LOSS, others=target is None)
    _prove(work, settings, _less(budget, min(settling, budget.left() / 8)))
    errors.settle(work, budget, min(work.gap, errors.LARGE_LOSS) / 2)
    return work


def _prove(work: Work, settings: Settings, budget: Budget) -> None:
    """Value proofs are the tighter, but a margin's certificate serves all points at once."""
    if budget.expired() or not (points := work.open(work.points, _part(budget, 0.3))):
        return
    least, cores = 0.05 + 4 * (work.shared.seconds if work.shared else 0.0), parallel.cores()
    done = set(work.certificates)  # those that the user gave
    pairs = [pair for pair in margins.needed(work, points) if pair not in done]
    if work.shared is None or len(points) * _value_seconds(work) > budget.left() * cores:
        margins.prove_margins(work, pairs, settings, _part(budget, MARGINS if work.shared else 1), least)
        done |= set(work.certificates)
    elif (brief := BRIEF * least * -(-len(pairs) // cores)) < budget.left() / 8:
        margins.prove_margins(work, pairs, settings, budget.within(brief), least)
    raising.raise_open(work, points, budget)
    anchored = work.shared and work.shared.values.sector and not work.evidence.classifier.scope.network.smooth
    if budget.left() > least and not anchored:  # where anchors and trees have failed, so will a global constant
        done |= {m for m, t in work.evidence.constants.theorems.items() if t.upper <= (1 + work.gap) * t.lower}
        pairs = [pair for pair in margins.needed(work, work.open(points, _part(budget, 0.3))) if pair not in done]
        margins.prove_margins(work, pairs, settings, budget, least)


def _value_seconds(work: Work) -> float:
    """About the least that one point's value proof takes."""
    classifier = work.evidence.classifier
    return 0.02 + 2e-5 * classifier.scope.network.inputs + 1e-7 * _products(classifier)


def _products(classifier: Classifier) -> int:
    return sum(layer.weight.size for layer in classifier.scope.network.layers)


def _part(budget: Budget, share: float) -> Budget:
    return budget.within(share * budget.left())


def _less(budget: Budget, seconds: float) -> Budget:
    return budget.within(max(budget.left() - seconds, budget.left() / 4))


def _concluding_seconds(work: Work) -> float:
    """What it will take to derive all radii, as a few show. Rounding errors near the points may double that."""
    sample, started = work.points[:: 1 + len(work.points) // 50], clock.now()
    for p in sample:
        work.real(p)
    return 3 * (clock.now() - started) * len(work.points) / max(1, len(sample)) / parallel.cores()


def _bits(classifier: Classifier) -> int:
    """Few, where that saves much time and still tells the first point's scores apart to six digits."""
    if len(classifier.points) * _products(classifier) < MANY:
        return leads.BITS
    low, high = (end.tolist()[0] for end in classifier.scores(classifier.points.exact([0]), FEW_BITS))
    widest = max(b - a for a, b in zip(low, high, strict=True))
    return FEW_BITS if widest * 10**6 < max(low) - min(low) else leads.BITS


def _with_shared(classifier: Classifier, earlier: Global | None, budget: Budget) -> Global:
    known = earlier or Global(Constants(classifier, {}, None), {}, None)
    small = _products(classifier) < SMALL and not budget.interrupt.is_set()
    if known.shared is None and (small or not budget.expired()):
        budget.report("finding the shared matrix")
        with suppress(Rejected):  # the model is past a limit of the value proofs
            found = shared.find(classifier.scope.network, shared_question(classifier), budget)
            return Global(Constants(classifier, known.constants.theorems, found.values), known.certificates, found)
    return known
