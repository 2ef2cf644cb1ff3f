"""The search that each kind of requirement takes."""

from __future__ import annotations

from dataclasses import replace

from certify.search.prove import Settings, prove
from certify.tasks.derived import Job
from certify.tasks.gate.project import Entry, table_for
from certify.tasks.gate.store import Proved
from certify.tasks.loop import contraction, safety
from certify.tasks.radius import task as radius
from certify.tasks.sensitivity import with_rounding
from certify.tasks.slopes import tabulate
from checker.claims.requirements import Accuracy, Budget, Contracting, Monotone, Safe
from checker.claims.scope import Scope
from checker.readers import plants


def search(entry: Entry, settings: Settings) -> Proved:
    """For a loop that is not proved, this raises NotFound."""
    required = entry.required
    if isinstance(required, Monotone):
        table, certificate = tabulate(table_for(required), settings, required.trends, narrow=False)
        return Proved(certificate, table)
    if not isinstance(required, Budget | Accuracy | Safe | Contracting):
        found = prove(required.network, required.question, settings)
        return Proved(found.certificate, found.claim)
    job = Job(Scope.asked(required.network, required.question, required.real), settings, str(entry.model))
    match required:
        case Budget():
            table, certificate = tabulate(with_rounding(replace(required.sensors, scope=job.scope)), settings)
            return Proved(certificate, table)
        case Accuracy():
            classifier = replace(required.classifier, scope=job.scope)
            radii, certificate = radius.searched(job, classifier, required.target, required.real)
            return Proved(certificate, radii)
        case Safe():
            asked = plants.Asked(required.description, required.start, required.safe, required.center)
            safe = safety.searched(job, asked, required.real)
            return Proved(safe.certificate, safe.claim)
        case Contracting():
            loop = contraction.searched(job, required.plant)
            return Proved(loop.certificate, loop.claim)
