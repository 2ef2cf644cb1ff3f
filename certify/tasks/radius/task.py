"""From the options of `lipcert radius` to its result."""

from __future__ import annotations

from fractions import Fraction
from pathlib import Path
from typing import Any, Unpack

from certify.tasks.bound import destination
from certify.tasks.derived import Derived, Job, Shared
from certify.tasks.radius import margins as margin_proofs
from certify.tasks.radius import schedule, writing
from checker.claims import saving
from checker.claims.describe import Checked
from checker.claims.radius import Radii
from checker.claims.radius.classifier import Classifier, box_of, read_target
from checker.readers.domains.points import Sources
from checker.system.files import Location


class Robustness(Derived[Radii]):
    def store(self, path: Location | None = None) -> tuple[Path, Checked | None]:
        """An earlier certificate in that place may only name its points, and is then checked with these."""
        given = self.claim.classifier
        target = destination(path, self.model, self.model_bytes, "radius-", self.certificate["claim"])
        return target, saving.save(self.certificate, target, self.network, data=lambda *_: (given.points, given.labels))


def radius(
    model: Any,
    points: Any,
    *,
    labels: Any = None,
    label_column: str | int | None = None,
    columns: Any = None,
    norm: Any = None,
    smallest: bool = False,
    threshold: Any = None,
    target: Any = None,
    margins: Any = None,
    **common: Unpack[Shared],
) -> Derived[Radii]:
    """The options are those of `lipcert radius`. `margins` may also be an earlier result."""
    common["box"] = box_of(common)
    target = None if target is None else read_target(target)
    job = Job.read(model, common, getattr(margins, "certificate", margins), {"norm": norm})
    job.settings.report("reading the points")
    sources = Sources(points, labels, label_column, columns)
    classifier = Classifier.asked(job.scope, sources, norm, common.get("clip"), smallest, threshold)
    claim, certificate = searched(job, classifier, target, bool(common.get("real")))
    account = sources.data.account if sources.data else None
    return Robustness(claim, certificate, job.model, job.model_bytes, job.scope.network, (), account)


def searched(job: Job, classifier: Classifier, target: Fraction | None, real: bool) -> tuple[Radii, dict[str, Any]]:
    """The checked claim and its certificate."""
    held = writing.held(classifier.points)
    earlier = None if job.margins is None else margin_proofs.reused(job.margins, classifier, job.settings)
    work = schedule.run(classifier, earlier, target, real, job.settings)
    job.settings.report("computing the radii")
    return writing.concluded(work, held)
