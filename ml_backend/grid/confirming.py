"""Confirming a page and undoing that. Both only change the store, and the sync job then tells Label Studio."""

from collections.abc import Sequence

from pydantic import BaseModel, Field

from aicl.errors import AiclError
from aicl.questions import Label
from ml_backend.config.lanes import Lane
from ml_backend.fingerprint import fingerprint
from ml_backend.grid.entries import Entry, entries_of, stored
from ml_backend.label_studio.config import LabellingConfig
from ml_backend.project.services import Services
from ml_backend.store import Store
from ml_backend.store.pages import UNSAVED
from ml_backend.store.schema import GridPage, PageStage


class Confirmation(BaseModel):
    given: dict[int, dict[str, Label]] = {}
    """By task, the labels that the reviewer chose. Every other suggestion on the page is confirmed."""
    left_out: set[int] = set()
    seconds: float = Field(0, ge=0, le=10**6)


class Saving(BaseModel):
    page: str
    done: bool
    trouble: str | None
    """Why it has to be tried again."""
    problems: dict[int, str]
    """By task, why its label was not saved."""


def confirm(services: Services, project_id: int, page_id: str, reviewer: int, confirmation: Confirmation) -> None:
    """A repeat does nothing."""
    store, setup = services.store, services.setup(project_id)
    if (page := _own_page(store, project_id, page_id, reviewer)).stage != PageStage.OPEN:
        return
    if setup.project.backend_url is None:
        raise AiclError("The project has been disconnected, so nothing can be saved.")
    entries = entries_of(page)
    if strangers := confirmation.given.keys() - {entry.task for entry in entries}:
        raise AiclError(f"Task {min(strangers)} is not on this page.")
    for entry in (entry for entry in entries if entry.task not in confirmation.left_out):
        entry.answer = _answer(entry, confirmation.given.get(entry.task), page.blind, setup.config)
    with store.atomically():
        answers = {"entries": stored(entries), "seconds": confirmation.seconds}
        store.pages.advance(page_id, [PageStage.OPEN], PageStage.CONFIRMED, **answers)
        store.jobs.wake(project_id, Lane.SYNC)


def undo(store: Store, project_id: int, page_id: str, reviewer: int) -> str:
    """Returns the id of an open page with the same tasks. A repeat does nothing more."""
    page, again = _own_page(store, project_id, page_id, reviewer), fingerprint(page_id)
    if page.stage == PageStage.OPEN:
        return page_id
    entries = stored([entry.model_copy(update={"answer": None, "problem": None}) for entry in entries_of(page)])
    with store.atomically():
        if store.pages.advance(page_id, [PageStage.CONFIRMED, PageStage.SAVED], PageStage.UNDOING, trouble=None):
            same = {name: getattr(page, name) for name in ("project_id", "tab", "reviewer", "blind")}
            store.pages.add(GridPage(id=again, stage=PageStage.OPEN, entries=entries, **same))
            store.jobs.wake(project_id, Lane.SYNC)
    return again


def saving(store: Store, project_id: int, page_ids: Sequence[str], reviewer: int) -> list[Saving]:
    """How far those pages have got."""
    pages = filter(None, (store.pages.find(project_id, page_id) for page_id in page_ids))
    job = store.jobs.find(project_id, Lane.SYNC)
    return [
        Saving(
            page=page.id,
            done=page.stage not in UNSAVED,
            trouble=(page.trouble or (job.error if job else None)) if page.stage in UNSAVED else None,
            problems={entry.task: entry.problem for entry in entries_of(page) if entry.problem},
        )
        for page in pages
        if page.reviewer == reviewer
    ]


def _own_page(store: Store, project_id: int, page_id: str, reviewer: int) -> GridPage:
    if (page := store.pages.find(project_id, page_id)) is None or page.reviewer != reviewer:
        raise AiclError("This page was opened too long ago, or under another name. Reload to get a new one.")
    return page


def _answer(
    entry: Entry, given: dict[str, Label] | None, blind: bool, config: LabellingConfig
) -> dict[str, Label] | None:
    """A person's label is left alone unless the reviewer chose another, or chose one to end a dispute."""
    if given is None and (blind or not entry.suggested):
        return None
    answer = config.renamed(entry.suggested if given is None else given)
    if len(config.allowed(answer)) < len(config.controls):
        raise AiclError(
            f"Task {entry.task} needs an answer to each question, from the project's present classes. "
            "If those have just changed, reload."
        )
    answer = {control.name: control.ordered(answer[control.name]) for control in config.controls}
    return None if answer == entry.labels and entry.settled and not blind else answer
