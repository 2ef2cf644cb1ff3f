"""From the options of `lipcert radius` to its result."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path
from typing import Any, Unpack

from certify.tasks.bound import destination
from certify.tasks.derived import Derived, Job, Shared
from certify.tasks.radius import margins as margin_proofs
from certify.tasks.radius import schedule, writing
from checker.claims import saving
from checker.claims.describe import Checked
from checker.claims.radius import Radii
from checker.claims.radius.classifier import Classifier
from checker.errors import InputError
from checker.readers import questions
from checker.readers.domains import numbers
from checker.readers.domains.points import read_points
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
    if common.get("box") is None and common.get("center") is None:
        common["box"] = common.get("clip")
    if target is not None and (target := numbers.finite(target, "--target")) <= 0:
        raise InputError("--target must be a positive radius")
    job = Job(model, common, getattr(margins, "certificate", margins), {"norm": norm})
    network = job.scope.network
    job.settings.report("reading the points")
    data = read_points(points, labels, label_column, columns, network.inputs, max(2, network.outputs))
    classifier = Classifier(
        job.scope,
        questions.ask(network, norm=norm).norm,
        questions.ask(network, box=common.get("clip")).domain.box,
        bool(smallest),
        None if threshold is None else numbers.finite(threshold, "--threshold"),
        data.points,
        data.labels,
        digest="",
    )
    classifier.validate()
    classifier = replace(classifier, digest=data.points.digest(data.labels))
    held = writing.held(data.points)
    earlier = None if job.margins is None else margin_proofs.reused(job.margins, classifier, job.settings)
    work = schedule.run(classifier, earlier, target, bool(common.get("real")), job.settings)
    job.settings.report("computing the radii")
    claim, certificate = writing.concluded(work, held)
    return Robustness(claim, certificate, job.model, job.model_bytes, network, (), data.account)
