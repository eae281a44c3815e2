"""Writing confirmed pages to Label Studio, and taking undone ones out. It can be cut off and repeated."""

import uuid
from contextlib import suppress

from ml_backend.grid.entries import Entry, entries_of, stored
from ml_backend.label_studio.annotations import (
    AnnotationReader,
    GridNote,
    Source,
    Statement,
    stated_result,
    statement_of,
)
from ml_backend.label_studio.client import LabelStudioError, LabelStudioUnreachable, NotFound
from ml_backend.label_studio.config_history import was_edited
from ml_backend.label_studio.replies import Annotation, RemoteTask
from ml_backend.planning.setup import Setup
from ml_backend.project.services import Services
from ml_backend.store.schema import GridPage, PageStage

# Label Studio's answer to an annotation whose `unique_id` it has already.
DUPLICATE = 409
# Its answers that will be the same if the request is repeated.
REFUSALS = (400, 403)


class PageSaver:
    def __init__(self, services: Services, setup: Setup) -> None:
        self._label_studio, self._store, self._setup = services.label_studio, services.store, setup
        self._redact = services.environment.redact
        self._reader = AnnotationReader(setup.config, setup.config_history)

    def save_all(self) -> bool:
        """Returns whether none is left. A page that fails holds up only those with one of its tasks."""
        held_up: set[int] = set()
        for page in self._store.pages.unsaved(self._setup.project.id):
            tasks = {entry.task for entry in entries_of(page)}
            if not (held_up.isdisjoint(tasks) and self._try(page)):
                held_up |= tasks
        return not held_up

    def _try(self, page: GridPage) -> bool:
        entries, pages = entries_of(page), self._store.pages
        answered = [entry for entry in entries if entry.answer is not None]
        try:
            for entry in answered:
                if page.stage == PageStage.CONFIRMED:
                    entry.problem = self._save(page, entry, page.seconds / len(answered))
                else:
                    self._remove(page, entry)
        except LabelStudioUnreachable:
            raise
        except LabelStudioError as error:
            pages.note_trouble(page.id, self._redact(str(error)))
            return False
        after = PageStage.SAVED if page.stage == PageStage.CONFIRMED else PageStage.UNDONE
        pages.advance(page.id, [PageStage(page.stage)], after, entries=stored(entries), trouble=None)
        return True

    def _save(self, page: GridPage, entry: Entry, seconds: float) -> str | None:
        """Returns why the label is not saved, if so."""
        assert entry.answer is not None
        try:
            annotations = self._label_studio.annotations(entry.task)
            if any(_note_of(page, annotation) for annotation in annotations):
                return None
            if problem := self._change_since_shown(entry, annotations):
                return problem
            # Only ground truth settles a difference in Label Studio, and the earlier annotations are kept.
            overrules = bool(entry.labels) and not (entry.answer == entry.labels and entry.settled)
            note = GridNote(
                page=page.id,
                passive=entry.answer == entry.suggested,
                score=entry.score,
                overruled=[annotation.id for annotation in annotations if overrules and annotation.ground_truth],
            )
            statement = Statement(source=Source.EXPERT if page.blind else Source.REVIEWED, grid=note)
            self._label_studio.add_annotation(
                entry.task,
                stated_result(self._setup.config, entry.answer, statement),
                completed_by=page.reviewer,
                lead_time=round(seconds, 3),
                ground_truth=overrules,
                unique_id=str(uuid.uuid5(uuid.NAMESPACE_OID, f"{page.id} {entry.task}")),
            )
        except NotFound:
            return "it has been deleted"
        except LabelStudioError as error:
            if error.status in REFUSALS:
                return self._redact(str(error))
            if error.status != DUPLICATE:
                raise
        return None

    def _change_since_shown(self, entry: Entry, annotations: list[Annotation]) -> str | None:
        task = self._store.tasks.among([entry.task]).get(entry.task)
        if task is None or task.item != entry.item:
            return "its image was replaced meanwhile"
        remote = RemoteTask.model_construct(
            id=entry.task, data={}, updated_at=0, annotations=annotations, predictions=[]
        )
        verdict = self._reader.verdict(remote)
        if verdict.labels != self._setup.config.renamed(entry.labels) or verdict.closed > entry.closed:
            return "someone else labelled it meanwhile, and their label stands"
        return None

    def _remove(self, page: GridPage, entry: Entry) -> None:
        """Unless someone has edited the annotation since."""
        with suppress(NotFound):
            annotations = {one.id: one for one in self._label_studio.annotations(entry.task)}
            for annotation in annotations.values():
                if (note := _note_of(page, annotation)) and not was_edited(annotation):
                    for earlier in annotations.keys() & note.overruled:
                        self._label_studio.mark_ground_truth(earlier)
                    self._label_studio.delete_annotation(annotation.id)


def _note_of(page: GridPage, annotation: Annotation) -> GridNote | None:
    """None unless the annotation came from that page."""
    statement = statement_of(annotation)
    return statement.grid if statement and statement.grid and statement.grid.page == page.id else None
