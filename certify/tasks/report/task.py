"""certify.report: seal and check certificates, then write their page, and a bundle if one is wanted."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple, Unpack

from certify.tasks.report import bundle as bundles
from certify.tasks.report import page as pages
from certify.tasks.report import trusted
from certify.tasks.report.exhibits import Check, Folder
from checker.claims import formats, loading, saving
from checker.claims.describe import Checked
from checker.claims.requirements import AnyVerdict, Asked, Judged
from checker.command import audit
from checker.command.arguments import paths_in
from checker.elaborate import DRAFT
from checker.errors import InputError
from checker.options import CheckOptions
from checker.system import document, files
from checker.system.files import Location


class Report(NamedTuple):
    """The files that were written, what the certificate proves, and the verdict on any requirement."""

    page: Path
    sealed: Path
    checked: Checked
    verdict: AnyVerdict | None = None
    bundle: Path | None = None


class Sealed(NamedTuple):
    """A certificate that was accepted with its seal, and the name of its file."""

    certificate: dict[str, Any]
    name: str
    judged: Judged

    @staticmethod
    def of(certificate: Any, model: Any, asked: Asked, name: str) -> Sealed:
        loaded = loading.loaded(certificate)
        if loaded.get("format") == DRAFT:
            raise InputError("a report needs a certificate; a draft needs lipcheck --round first")
        sealed, checked = formats.sealed(asked.assumed(loaded), model, asked.data)
        return Sealed(sealed, name, asked.judge(checked))


class Item(NamedTuple):
    """One claim of a page. `options` are those that state what is `asked`. Without a certificate, `note` says why."""

    name: str
    model: Path | None
    options: Mapping[str, Any]
    asked: Asked
    sealed: Sealed | None
    note: str = ""


class Outputs(NamedTuple):
    page: Path
    bundle: Path | None

    @staticmethod
    def at(page: Location, bundle: bool, used: Iterable[object]) -> Outputs:
        """Refuses now what could not be written later. `used` are the command's other files."""
        page, used = Path(page), list(used)
        if page.suffix.lower() not in (".html", ".htm"):
            raise InputError(f"the page's name must end in .html, unlike {page}")
        files.require_writable(page, pages.PAGE, used)
        if not bundle:
            return Outputs(page, None)
        if not page.stem.isprintable() or not page.stem.strip("."):
            raise InputError(f"a bundle's folder cannot have the name {page.stem!a}; choose another for the page")
        files.require_writable(page.with_suffix(".zip"), bundles.BUNDLE, used)
        return Outputs(page, page.with_suffix(".zip"))

    def prepared(
        self, items: Sequence[Item], project: str | None = None, verified: str = "", axes: Any = None
    ) -> list[tuple[bytes, Path, files.Kind]]:
        """The arguments of `files.write` for each output. A `project` is the name of a gate's file, and `verified`
        says what the checker that is proved in Coq has accepted."""
        folder, sections, checks = Folder(self.bundle is not None), [], list[dict[str, Any]]()
        for name, model, options, asked, sealed, note in items:
            about = name, model.name if model else "", asked.required
            if sealed is None:
                sections.append(pages.Section(*about, note=note))
                checks.append({"name": name, "certificate": None})
                continue
            certificate = folder.add({sealed.name: document.encoded(sealed.certificate)})
            check = Check(certificate, folder.model(model) if model else None, folder.options(options, asked.data))
            checked, verdict = sealed.judged
            facts = pages.claim_facts(sealed.certificate, checked, axes)
            sections.append(pages.Section(*about, verdict, facts, check))
            checks.append({"name": name, **check._asdict(), "result": audit.recorded(asked.required, verdict)})
        source = trusted.source()
        libraries = trusted.libraries(item.model for item in items if item.model and item.sealed)
        page = pages.render(sections, folder, libraries, audit.source_hash(source), project, self.bundle, verified)
        if self.bundle is None:
            return [(page, self.page, pages.PAGE)]
        archive = bundles.archive(self.bundle.stem, bundles.contents(page, folder.files, checks, source, libraries))
        bundles.rehearse(archive, self.bundle.stem)
        return [(archive, self.bundle, bundles.BUNDLE), (page, self.page, pages.PAGE)]


def report(
    certificate: Location,
    model: Location | None = None,
    page: Location | None = None,
    *,
    bundle: bool = False,
    verified: bool = False,
    axes: Any = None,
    **options: Unpack[CheckOptions],
) -> Report:
    """Write PAGE.html, PAGE.sealed.json and, with `bundle`, PAGE.zip. The options are those of `lipcert report`.

    A certificate that is not accepted raises, and nothing is written. A requirement that is not proved raises nothing:
    the page says so, and so does the result's `verdict`.
    """
    if not all(isinstance(path, str | os.PathLike) for path in (certificate, "" if model is None else model)):
        raise InputError("a report is about files: save the certificate, and give its path and the model's")
    if page is None:
        page = Path(certificate).stem.removesuffix(".cert").removesuffix(".sealed") + ".html"
    used = paths_in([model, *options.values()])
    outputs = Outputs.at(page, bundle, [certificate, *used])
    beside = outputs.page.with_suffix(".sealed.json")
    files.require_writable(beside, saving.CERTIFICATE, used)
    asked = Asked.read(model, options)
    sealed = Sealed.of(certificate, model, asked, beside.name)
    checked, verdict = sealed.judged
    accepted = ""
    if verified:
        from checker.command.verified import confirm

        accepted = confirm(sealed.certificate, checked, asked.required, verdict)
    item = Item(outputs.page.stem, None if model is None else Path(model), options, asked, sealed)
    prepared = outputs.prepared([item], None, accepted, axes)
    saving.save_exactly(sealed.certificate, beside, checked.network, asked.data)
    for output in prepared:
        files.write(*output)
    return Report(outputs.page, beside, checked, verdict, outputs.bundle)
