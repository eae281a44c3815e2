"""Writing to Label Studio, and noting each write in the mirror."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial

from ml_backend.jobs.mirror import Mirror
from ml_backend.jobs.queue import Write
from ml_backend.label_studio.client import MODEL_VERSION, Json
from ml_backend.label_studio.config import EVIDENCE_FIELD
from ml_backend.services import Services, Setup
from ml_backend.store.counters import Total
from ml_backend.store.table import chunks

Step = Callable[[], None]

# A bulk import recounts the whole project and does not return ids, so it pays only for a fair number.
FEWEST_FOR_BULK, TASKS_PER_SINGLE_WRITE, BULK_SIZE, MOST_BULK_IMPORTS = 5, 200, 2000, 5
# It puts the mirror's count out, which has the next pass read the predictions again.
UNKNOWN_COUNT = 0


class Publisher:
    def __init__(self, services: Services, setup: Setup, remote: Json) -> None:
        self._label_studio, self._store = services.label_studio, services.store
        self._setup, self._remote = setup, remote
        self._mirror = Mirror(services, setup)

    def steps(self, writes: Sequence[Write]) -> Iterator[Step]:
        """New predictions first, since they can go in bulk."""
        new = [write for write in writes if write.task.prediction_id is None]
        if len(new) >= FEWEST_FOR_BULK + self._remote["task_number"] // TASKS_PER_SINGLE_WRITE:
            yield partial(self._import, new)
        else:
            yield from (partial(self._add, write) for write in new)
        yield from (partial(self._change, write) for write in writes if write.task.prediction_id is not None)

    def set_evidence(self, task_id: int, markup: str, basis: Json | None) -> None:
        self._label_studio.set_task_field(self._setup.project.id, task_id, EVIDENCE_FIELD, markup)
        self._note("evidence", task_id, has_evidence=bool(markup), evidence_basis=basis)

    def _import(self, writes: Sequence[Write]) -> None:
        for chunk in chunks(writes, max(BULK_SIZE, self._remote["task_number"] // MOST_BULK_IMPORTS)):
            self._label_studio.import_predictions(self._setup.project.id, [self._prediction(write) for write in chunk])
            self._store.counters.add(Total.STAGE_ITEMS, "preannotation", len(chunk))
        self._mirror.read_predictions()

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
