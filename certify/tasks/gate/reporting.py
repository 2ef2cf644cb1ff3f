"""One page for all of a project's claims, and its bundle."""

from __future__ import annotations

from collections.abc import Sequence

from certify.tasks.gate.outcome import Outcome
from certify.tasks.gate.store import Store, make_folder
from certify.tasks.report.task import Item, Outputs, Sealed
from checker.claims import saving
from checker.claims.requirements import Asked
from checker.system import document, files


def write_page(project: str, outcomes: Sequence[Outcome], store: Store, outputs: Outputs) -> None:
    """Each certificate is sealed and checked again, and the sealed one stays in the store."""
    items = []
    for outcome in outcomes:
        name, model, required, _, options = outcome.entry
        asked, path = Asked(required, required.data), store.sealed(outcome.entry)
        sealed = outcome.proved and Sealed.of(outcome.proved.certificate, model, asked, path.name)
        note = outcome.note.replace(str(store.path(outcome.entry)), "the stored certificate")
        items.append(Item(name, model, options, asked, sealed, note.replace(f"{store.folder}/", "")))
    prepared = outputs.prepared(items, project)
    for outcome, item in zip(outcomes, items, strict=True):
        if item.sealed is not None:
            make_folder((path := store.sealed(outcome.entry)).parent)
            document.save(item.sealed.certificate, path, saving.CERTIFICATE)
    for output in prepared:
        files.write(*output)
