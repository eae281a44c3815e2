"""Writing to Label Studio, and noting each write in the mirror."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

from ml_backend.jobs import NotYet
from ml_backend.jobs.mirror import Mirror
from ml_backend.jobs.queue import FRONT, Write
from ml_backend.label_studio.client import MODEL_VERSION, Json, LabelStudioError
from ml_backend.label_studio.config import EVIDENCE_FIELD
from ml_backend.services import Services, Setup
from ml_backend.store.counters import Total
from ml_backend.store.table import chunks

# A bulk import recounts the whole project and does not return ids, so it pays only for a fair number, and there
# should be few. The front of the queue goes first, on its own.
FEWEST_FOR_BULK, TASKS_PER_SINGLE_WRITE, BULK_SIZE, MOST_BULK_IMPORTS = 5, 200, 20_000, 4
# Label Studio may go on with an import whose reply we have lost for about this long.
IMPORT_SECONDS, IMPORT_SECONDS_PER_TASK = 3, 0.003
# It puts the mirror's count out, which has the next pass read the predictions again.
UNKNOWN_COUNT = 0


class Step(NamedTuple):
    run: Callable[[], None]
    tasks: int = 1


class Publisher:
    def __init__(self, services: Services, setup: Setup, remote: Json) -> None:
        self._label_studio, self._store = services.label_studio, services.store
        self._setup, self._remote = setup, remote
        self._mirror = Mirror(services, setup)

    def steps(self, writes: Sequence[Write]) -> Iterator[Step]:
        """New predictions first, since they can go in bulk."""
        new, size = [write for write in writes if write.task.prediction_id is None], self._remote["task_number"]
        pending = self._setup.project.pending_import
        if (
            pending
            and self._store.clock() < pending["until"]
            and any(write.task.id == pending["task"] for write in new)
        ):
            raise NotYet
        if len(new) >= FEWEST_FOR_BULK + size // TASKS_PER_SINGLE_WRITE:
            first = FRONT if len(new) > 2 * FRONT > 2 * self._remote["total_predictions_number"] else len(new)
            parts = [new[:first], *chunks(new[first:], max(BULK_SIZE, size // MOST_BULK_IMPORTS))]
            yield from (Step(partial(self._import, part), len(part)) for part in parts)
        else:
            yield from (Step(partial(self._add, write)) for write in new)
        yield from (Step(partial(self._change, write)) for write in writes if write.task.prediction_id is not None)

    def set_evidence(self, task_id: int, markup: str, basis: Json | None) -> None:
        self._label_studio.set_task_field(self._setup.project.id, task_id, EVIDENCE_FIELD, markup)
        self._note("evidence", task_id, has_evidence=bool(markup), evidence_basis=basis)

    def _import(self, writes: Sequence[Write]) -> None:
        project_id, until = (
            self._setup.project.id,
            self._store.clock() + IMPORT_SECONDS + IMPORT_SECONDS_PER_TASK * len(writes),
        )
        self._store.projects.update(project_id, pending_import={"task": writes[-1].task.id, "until": until})
        try:
            self._label_studio.import_predictions(project_id, [self._prediction(write) for write in writes])
        except LabelStudioError as error:
            if error.status and error.status < 500:
                self._store.projects.update(project_id, pending_import=None)
            raise
        self._store.counters.add(Total.STAGE_ITEMS, "preannotation", len(writes))
        self._mirror.read_predictions()
        self._store.projects.update(project_id, pending_import=None)

    def _add(self, write: Write) -> None:
        added = self._label_studio.add_prediction(self._prediction(write))
        self._note_write(write, prediction_id=added, prediction_count=write.task.prediction_count + 1)

    def _change(self, write: Write) -> None:
        assert write.task.prediction_id is not None
        if write.task.has_evidence and not write.labels:
            self.set_evidence(write.task.id, "", None)
        # Should the reply be lost, the mirror must not go on vouching for the old content.
        self._store.tasks.update(self._setup.project.id, {write.task.id: {"prediction_count": UNKNOWN_COUNT}})
        changes = {"result": self._setup.config.result(write.labels), "score": write.score}
        self._label_studio.change_prediction(write.task.prediction_id, changes)
        self._note_write(write, prediction_count=write.task.prediction_count)

    def _note_write(self, write: Write, **columns: object) -> None:
        self._note("preannotation", write.task.id, predicted=write.labels, score=write.score, **columns)

    def _note(self, stage: str, task_id: int, **columns: object) -> None:
        self._store.tasks.update(self._setup.project.id, {task_id: columns})
        self._store.counters.add(Total.STAGE_ITEMS, stage)

    def _prediction(self, write: Write) -> Json:
        result = self._setup.config.result(write.labels)
        return {"task": write.task.id, "result": result, "score": write.score, "model_version": MODEL_VERSION}
