from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, bindparam, case, delete, exists, func, select, update
from sqlalchemy.dialects.sqlite import insert

from aicl.questions import Label
from ml_backend.store.schema import Embedding, Json, Task
from ml_backend.store.table import Table, chunks

IMAGE_RETRIES = 3
FETCH_OUTCOME = {"digest": None, "error": None, "retries_left": 0}


class TaskRow(NamedTuple):
    """A task without its address, which can be a whole inline image."""

    id: int
    project_id: int
    text: str
    domain: str
    wave: int
    digest: str | None
    error: str | None
    labels: dict[str, Label]
    source: str
    annotator: int | None
    skipped: bool
    closed: bool
    disputed: bool
    first_annotation: int
    prediction_id: int | None
    predicted: dict[str, Label]
    score: float | None
    has_evidence: bool
    evidence_basis: Json | None


class Scope(NamedTuple):
    """A project's own tasks, and the examples that it borrows."""

    project_id: int
    lenders: Sequence[int] = ()

    @property
    def condition(self) -> ColumnElement[bool]:
        borrowed = Task.project_id.in_(self.lenders) & Task.labels.is_not(None)
        return (Task.project_id == self.project_id) | borrowed


class Counts(NamedTuple):
    tasks: int
    examples: int
    predictions: int


class Tasks(Table):
    def rows(self, scope: Scope) -> list[TaskRow]:
        query = select(*(getattr(Task, name) for name in TaskRow._fields)).where(scope.condition).order_by(Task.id)
        with self._transaction() as session:
            return [TaskRow(*row) for row in session.execute(query)]

    def whole(self, task_ids: Sequence[int]) -> dict[int, Task]:
        with self._transaction() as session:
            found = (session.scalars(select(Task).where(Task.id.in_(ids))) for ids in chunks(task_ids))
            return {task.id: task for tasks in found for task in tasks}

    def stream(self, project_id: int) -> Iterator[Task]:
        for ids in chunks(sorted(self.ids(project_id)), 1000):
            yield from (task for _, task in sorted(self.whole(ids).items()))

    def ids(self, project_id: int) -> set[int]:
        with self._transaction() as session:
            return set(session.scalars(select(Task.id).filter_by(project_id=project_id)))

    def counts(self, project_id: int) -> Counts:
        query = select(func.count(), func.count(Task.labels), func.coalesce(func.sum(Task.prediction_count), 0))
        with self._transaction() as session:
            return Counts(*session.execute(query.where(Task.project_id == project_id)).one())

    def mirror(self, rows: Sequence[Json]) -> None:
        """Add or refresh tasks. One whose image address has changed is fetched again."""
        new = insert(Task)
        same_image = Task.address == new.excluded.address
        refreshed: dict[str, Any] = {name: new.excluded[name] for name in rows[0] if name not in ("id", "wave")}
        refreshed |= {name: case((same_image, getattr(Task, name)), else_=v) for name, v in FETCH_OUTCOME.items()}
        with self._transaction() as session:
            session.connection().execute(new.on_conflict_do_update(index_elements=[Task.id], set_=refreshed), rows)

    def update(self, changes: dict[int, Json]) -> None:
        """Set the same columns of each task. Tasks that have gone are passed over."""
        if changes:
            rows = [{"task": task_id, **values} for task_id, values in changes.items()]
            with self._transaction() as session:
                session.connection().execute(update(Task).where(Task.id == bindparam("task")), rows)

    def record_new_prediction(self, task_id: int, prediction: Json) -> None:
        counted = update(Task).filter_by(id=task_id).values(prediction_count=Task.prediction_count + 1, **prediction)
        with self._transaction() as session:
            session.execute(counted)

    def remove(self, task_ids: Iterable[int]) -> None:
        with self._transaction() as session:
            for ids in chunks(list(task_ids)):
                session.execute(delete(Task).where(Task.id.in_(ids)))

    def unembedded(self, scope: Scope, encoder: str, limit: int) -> list[int]:
        """Examples first, since the vote needs them."""
        query = select(Task.id).where(scope.condition, Task.error.is_(None), ~_embedded(encoder))
        with self._transaction() as session:
            return list(session.scalars(query.order_by(Task.labels.is_(None), Task.id).limit(limit)))

    def count_embedded(self, project_id: int, encoder: str) -> int:
        query = select(func.count(Task.id)).where(Task.project_id == project_id, _embedded(encoder))
        with self._transaction() as session:
            return session.scalars(query).one()

    def record_fetch(self, task: Task, digest: str | None, error: str | None = None, may_pass: bool = False) -> None:
        """Note how fetching the image went, unless the task has been given another meanwhile."""
        retries_left = (task.retries_left - 1 if task.retries_left else IMAGE_RETRIES) if may_pass else 0
        fetched = update(Task).where(Task.id == task.id, Task.address == task.address)
        with self._transaction() as session:
            session.execute(fetched.values(digest=digest, error=error, retries_left=retries_left))

    def retry_failed(self, project_id: int, only_passing: bool) -> None:
        failed = Task.retries_left > 0 if only_passing else Task.error.is_not(None)
        with self._transaction() as session:
            session.execute(update(Task).where(Task.project_id == project_id, failed).values(error=None))


def _embedded(encoder: str) -> ColumnElement[bool]:
    return exists().where(Embedding.encoder == encoder, Embedding.digest == Task.digest)
