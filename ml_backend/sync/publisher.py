"""Writing to Label Studio, and noting each write in the mirror."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import pairwise
from typing import NamedTuple

from ml_backend.label_studio.client import LabelStudioError
from ml_backend.label_studio.names import MODEL_VERSION, WITHDRAWN_VERSION
from ml_backend.label_studio.replies import Json, Prediction, RemoteProject
from ml_backend.planning.queue import FRONT, Write
from ml_backend.planning.setup import Setup
from ml_backend.project import NotYet
from ml_backend.project.services import Services
from ml_backend.store.counters import Total
from ml_backend.sync.mirror import Mirror

# A bulk import recounts the whole project and does not return ids, so it pays only from this many new predictions.
FEWEST_FOR_BULK = 5
# And from one more for every so many tasks in the project.
TASKS_PER_SINGLE_WRITE = 200
# Predictions in one bulk import. It locks Label Studio's SQLite, where a request that waits five seconds fails.
BULK_SIZE = 40_000
# Imports are larger where that would take more than this many. The front of the queue goes first, on its own.
MOST_BULK_IMPORTS = 4
# Label Studio may go on with an import whose reply we have lost for about this many seconds.
IMPORT_SECONDS = 3
# And this many more for each prediction, on a busy machine. The wait ends as soon as the predictions show.
IMPORT_SECONDS_PER_TASK = 0.02
# A task's count of predictions while one is being written. If the reply is lost, the mirror's total then differs from
# Label Studio's, so the next pass reads the predictions again.
UNKNOWN_COUNT = 0


class Step(NamedTuple):
    run: Callable[[], None]
    tasks: int = 1


def bulk_imports[T](new: Sequence[T], tasks: int, published: int) -> list[Sequence[T]]:
    """The smaller go first, since each costs Label Studio time for every prediction that the project has by then."""
    front = FRONT if len(new) > 2 * FRONT > 2 * published else 0
    ends = range(len(new), front, -max(BULK_SIZE, tasks // MOST_BULK_IMPORTS))
    return [new[start:end] for start, end in pairwise(sorted({0, front, *ends}))]


class Publisher:
    def __init__(self, services: Services, setup: Setup, remote: RemoteProject) -> None:
        self._label_studio, self._store = services.label_studio, services.store
        self._setup, self._remote = setup, remote
        self._mirror = Mirror(services, setup)

    def steps(self, writes: Sequence[Write]) -> Iterator[Step]:
        """New predictions first, since they can go in bulk."""
        if unsent := [write for write in writes if not write.changes_label_studio]:
            yield Step(partial(self._stamp, unsent), 0)
            writes = [write for write in writes if write.changes_label_studio]
        new, size = [write for write in writes if write.task.prediction_id is None], self._remote.task_number
        pending = self._setup.project.queue.pending_import
        if (
            pending
            and self._store.clock() < pending["until"]
            and any(write.task.id == pending["task"] for write in new)
        ):
            raise NotYet
        if len(new) >= FEWEST_FOR_BULK + size // TASKS_PER_SINGLE_WRITE:
            parts = bulk_imports(new, size, self._remote.total_predictions_number)
            yield from (Step(partial(self._import, part), len(part)) for part in parts)
        else:
            yield from (Step(partial(self._add, write)) for write in new)
        yield from (Step(partial(self._change, write)) for write in writes if write.task.prediction_id is not None)

    def _import(self, writes: Sequence[Write]) -> None:
        project_id = self._setup.project.id
        until = self._store.clock() + IMPORT_SECONDS + IMPORT_SECONDS_PER_TASK * len(writes)
        self._set_pending({"task": writes[-1].task.id, "until": until})
        try:
            self._label_studio.import_predictions(project_id, [self._prediction(write) for write in writes])
        except LabelStudioError as error:
            if error.status and error.status < 500:
                self._set_pending(None)
            raise
        self._store.counters.add(Total.STAGE_ITEMS, "preannotation", len(writes))
        self._mirror.read_predictions()
        self._stamp(writes)
        self._set_pending(None)

    def _set_pending(self, pending: Json | None) -> None:
        with self._store.queues.edit(self._setup.project.id) as queue:
            queue.pending_import = pending

    def _add(self, write: Write) -> None:
        self._note(write, self._label_studio.add_prediction(self._prediction(write)), write.task.prediction_count + 1)

    def _change(self, write: Write) -> None:
        task = write.task
        assert task.prediction_id is not None
        self._store.tasks.update(task.project_id, {task.id: {"prediction_count": UNKNOWN_COUNT}})
        if task.finished:
            # Its prediction stays as the annotator saw it, even if the config has changed since.
            changes: Json = {"score": None}
        elif (write.labels, write.queued) == (task.predicted, task.queued):
            changes = {"score": write.score}
        else:
            changes = self._prediction(write)
        self._note(write, self._label_studio.change_prediction(task.prediction_id, changes), task.prediction_count)

    def _note(self, write: Write, prediction: Prediction, count: int) -> None:
        columns = self._mirror.prediction_columns(write.task, [prediction]) | {"prediction_count": count}
        self._store.tasks.update(self._setup.project.id, {write.task.id: columns | write.stamp._asdict()})
        self._store.counters.add(Total.STAGE_ITEMS, "preannotation")

    def _stamp(self, writes: Sequence[Write]) -> None:
        self._store.tasks.update(self._setup.project.id, {write.task.id: write.stamp._asdict() for write in writes})

    def _prediction(self, write: Write) -> Json:
        """A server that validates predictions needs the task with a change too."""
        version, result = MODEL_VERSION if write.queued else WITHDRAWN_VERSION, self._setup.config.result(write.labels)
        return {"task": write.task.id, "result": result, "score": write.score, "model_version": version}
