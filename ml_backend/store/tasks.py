"""The mirror of Label Studio's tasks."""

import threading
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cache
from typing import Any, NamedTuple

from cachetools import LRUCache
from sqlalchemy import ColumnElement, Executable, bindparam, case, exists, func, select, update
from sqlalchemy.orm import Session, sessionmaker

from ml_backend.store.projects import NotConnected
from ml_backend.store.schema import Embedding, Json, Project, Task
from ml_backend.store.table import Table, chunks
from ml_backend.store.task_row import TaskRow, item_name

IMAGE_RETRIES = 3
REMEMBERED_PROJECTS = 8
KEPT = ("id", "wave")
FETCH_OUTCOME = {"digest": None, "error": None, "retries_left": 0}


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
    annotations: int


class Fetch(NamedTuple):
    """How fetching a task's image went."""

    task: Task
    digest: str | None = None
    showable: bool = True
    error: str | None = None
    may_pass: bool = False


class Tasks(Table):
    def __init__(self, sessions: sessionmaker[Session]) -> None:
        super().__init__(sessions)
        self._remembered: LRUCache[int, tuple[int, dict[int, TaskRow]]] = LRUCache(REMEMBERED_PROJECTS)
        self._lock = threading.Lock()

    def rows(self, scope: Scope) -> list[TaskRow]:
        """The project's own by id, then those that it borrows."""
        lenders = [lender for lender in scope.lenders if lender != scope.project_id]
        with self._transaction() as session:
            own = self._own_rows(session, scope.project_id)
            lent = _read(session, Task.project_id.in_(lenders), Task.labels.is_not(None)) if lenders else {}
        return [*own.values(), *lent.values()]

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
        rows = self.rows(Scope(project_id))
        return Counts(
            len(rows),
            sum(bool(row.labels) for row in rows),
            sum(row.prediction_count for row in rows),
            sum(row.annotation_count for row in rows),
        )

    def by_id(self, project_id: int) -> Mapping[int, TaskRow]:
        with self._transaction() as session:
            return self._own_rows(session, project_id)

    def among(self, task_ids: Sequence[int]) -> dict[int, TaskRow]:
        """Of any project."""
        with self._transaction() as session:
            return _read(session, Task.id.in_(task_ids))

    def at_address(self, project_id: int, address_key: str) -> list[TaskRow]:
        with self._transaction() as session:
            found = _read(session, Task.address_key == address_key)
        return [task for task in found.values() if task.project_id == project_id]

    def mirror(self, project_id: int, rows: Sequence[Json]) -> None:
        """Add or refresh tasks. One whose image address has changed is fetched again."""
        with self._transaction() as session:
            stamp = {"project_id": project_id, "revision": next_revision(session, project_id)}
            session.connection().execute(_upsert(self._insert, (*rows[0], *stamp)), [row | stamp for row in rows])

    def update(self, project_id: int, changes: dict[int, Json]) -> None:
        """Set the same columns of each task. Tasks that have gone are passed over."""
        self._update(project_id, [{"task": task_id, **values} for task_id, values in changes.items()])

    def unembedded(self, scope: Scope, encoder: str, limit: int, among: Sequence[int] | None = None) -> list[int]:
        """Examples first, since the vote needs them."""
        chosen = scope.condition if among is None else Task.id.in_(among)
        query = select(Task.id).where(chosen, Task.error.is_(None), Task.refetch | ~_embedded(encoder))
        with self._transaction() as session:
            return list(session.scalars(query.order_by(Task.labels.is_(None), Task.id).limit(limit)))

    def count_embedded(self, project_id: int, encoder: str) -> int:
        query = select(func.count(Task.id)).where(
            Task.project_id == project_id, Task.error.is_(None), ~Task.refetch, _embedded(encoder)
        )
        with self._transaction() as session:
            return session.scalars(query).one()

    def record_fetches(self, fetches: Iterable[Fetch]) -> None:
        """Unless the task has been given another image meanwhile."""
        # The rows of one statement must set the same columns.
        by_project = defaultdict(list)
        for task, digest, showable, error, may_pass in fetches:
            retries_left = (task.retries_left - 1 if task.retries_left else IMAGE_RETRIES) if may_pass else 0
            outcome = {"digest": digest, "showable": showable, "error": error, "retries_left": retries_left}
            row = {"task": task.id, "fetched": task.address, "refetch": False, **outcome}
            if task.closed and task.labelled_item is None and task.digest not in (None, digest):
                row["labelled_item"] = item_name(task.digest, task.text)
            by_project[task.project_id, len(row)].append(row)
        for (project_id, _), rows in by_project.items():
            self._update(project_id, rows, Task.address == bindparam("fetched"))

    def fetch_again(self, project_id: int) -> None:
        self.update(project_id, {task_id: {"refetch": True} for task_id in self.ids(project_id)})

    def keep_labels(self, project_id: int) -> int:
        """Let labels that were given for a replaced image stand for the new one. Returns the number of tasks."""
        changed = {task.id: {"labelled_item": None} for task in self.rows(Scope(project_id)) if task.image_changed}
        self.update(project_id, changed)
        return len(changed)

    def retry_failed(self, project_id: int, only_passing: bool) -> None:
        failed = select(Task.id).where(Task.project_id == project_id, Task.error.is_not(None))
        with self._transaction() as session:
            ids = list(session.scalars(failed.where(Task.retries_left > 0) if only_passing else failed))
        self.update(project_id, {task_id: {"error": None} for task_id in ids})

    def _update(self, project_id: int, rows: list[Json], *conditions: ColumnElement[bool]) -> None:
        if rows:
            with self._transaction() as session:
                stamp = {"revision": next_revision(session, project_id)}
                chosen = update(Task).where(Task.id == bindparam("task"), *conditions)
                session.connection().execute(chosen, [row | stamp for row in rows])

    def _own_rows(self, session: Session, project_id: int) -> dict[int, TaskRow]:
        """Reads only the rows written since the last call, unless some have gone."""
        with self._lock:
            known, rows = self._remembered.get(project_id, (-1, {}))
        revision = session.scalar(select(Project.revision).filter_by(id=project_id)) or 0
        if revision == known:
            return rows
        ours = Task.project_id == project_id
        merged = rows | _read(session, ours, Task.revision > known)
        if rows and len(merged) != session.scalar(select(func.count()).where(ours)):
            merged = _read(session, ours)
        elif len(merged) > len(rows):
            merged = dict(sorted(merged.items()))
        with self._lock:
            self._remembered[project_id] = (revision, merged)
        return merged


def next_revision(session: Session, project_id: int) -> int:
    """This locks the project's row, so revisions are committed in order."""
    raised = update(Project).filter_by(id=project_id).values(revision=Project.revision + 1)
    if (revision := session.scalar(raised.returning(Project.revision))) is None:
        raise NotConnected(project_id)
    return revision


@cache
def _upsert(insert: Callable[..., Any], columns: tuple[str, ...]) -> Executable:
    """Kept, since building it takes longer than running it for the few tasks of a usual pass."""
    new = insert(Task.__table__)
    # Another server's project can have had the same task id and address.
    same_image = (Task.address == new.excluded.address) & (Task.project_id == new.excluded.project_id)
    refreshed = {name: new.excluded[name] for name in columns if name not in KEPT}
    refreshed |= {name: case((same_image, getattr(Task, name)), else_=v) for name, v in FETCH_OUTCOME.items()}
    return new.on_conflict_do_update(index_elements=[Task.id], set_=refreshed)


def _read(session: Session, *conditions: ColumnElement[bool]) -> dict[int, TaskRow]:
    query = select(*(getattr(Task, name) for name in TaskRow._fields)).where(*conditions)
    # Sorted here: asked to order by id, SQLite would walk the whole table instead of the index of revisions.
    return dict(sorted((row[0], TaskRow(*row)) for row in session.execute(query)))


def _embedded(encoder: str) -> ColumnElement[bool]:
    return exists().where(Embedding.encoder == encoder, Embedding.digest == Task.digest)
