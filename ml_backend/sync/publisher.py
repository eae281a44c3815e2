"""Writing to Label Studio, and noting each write in the mirror."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

from ml_backend.label_studio.client import MODEL_VERSION, WITHDRAWN_VERSION, Json, LabelStudioError
from ml_backend.planning.queue import FRONT, Write
from ml_backend.project import NotYet
from ml_backend.project.services import Services, Setup
from ml_backend.store.counters import Total
from ml_backend.store.table import chunks
from ml_backend.sync.mirror import Mirror

# A bulk import recounts the whole project and does not return ids, so it pays only for a fair number, and there
# should be few. The front of the queue goes first, on its own.
FEWEST_FOR_BULK, TASKS_PER_SINGLE_WRITE, BULK_SIZE, MOST_BULK_IMPORTS = 5, 200, 20_000, 4
# Label Studio may go on with an import whose reply we have lost for about this long.
IMPORT_SECONDS, IMPORT_SECONDS_PER_TASK = 3, 0.003
# With this, the mirror's count of predictions differs from Label Studio's, which has
# the next pass read the predictions again.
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
        if unsent := [write for write in writes if not write.changes_label_studio]:
            yield Step(partial(self._stamp, unsent), 0)
            writes = [write for write in writes if write.changes_label_studio]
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

    def _import(self, writes: Sequence[Write]) -> None:
        project_id = self._setup.project.id
        until = self._store.clock() + IMPORT_SECONDS + IMPORT_SECONDS_PER_TASK * len(writes)
        self._store.projects.update(project_id, pending_import={"task": writes[-1].task.id, "until": until})
        try:
            self._label_studio.import_predictions(project_id, [self._prediction(write) for write in writes])
        except LabelStudioError as error:
            if error.status and error.status < 500:
                self._store.projects.update(project_id, pending_import=None)
            raise
        self._store.counters.add(Total.STAGE_ITEMS, "preannotation", len(writes))
        self._mirror.read_predictions()
        self._stamp(writes)
        self._store.projects.update(project_id, pending_import=None)

    def _add(self, write: Write) -> None:
        self._note(write, self._label_studio.add_prediction(self._prediction(write)), write.task.prediction_count + 1)

    def _change(self, write: Write) -> None:
        task = write.task
        assert task.prediction_id is not None
        # Should the reply be lost, the mirror must not go on vouching for the old content.
        self._store.tasks.update(task.project_id, {task.id: {"prediction_count": UNKNOWN_COUNT}})
        # A finished task's prediction stays as the annotator saw it, even if the config has changed since.
        changes = {"score": None} if task.finished else self._content(write)
        self._note(write, self._label_studio.change_prediction(task.prediction_id, changes), task.prediction_count)

    def _note(self, write: Write, prediction: Json, count: int) -> None:
        columns = self._mirror.prediction_columns(write.task, [prediction]) | {"prediction_count": count}
        self._store.tasks.update(self._setup.project.id, {write.task.id: columns | write.stamp._asdict()})
        self._store.counters.add(Total.STAGE_ITEMS, "preannotation")

    def _stamp(self, writes: Sequence[Write]) -> None:
        self._store.tasks.update(self._setup.project.id, {write.task.id: write.stamp._asdict() for write in writes})

    def _prediction(self, write: Write) -> Json:
        return {"task": write.task.id, **self._content(write)}

    def _content(self, write: Write) -> Json:
        version = MODEL_VERSION if write.queued else WITHDRAWN_VERSION
        return {"result": self._setup.config.result(write.labels), "score": write.score, "model_version": version}
