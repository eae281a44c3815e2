"""The mirror of Label Studio's tasks."""

import threading
from collections.abc import Callable, Mapping, Sequence
from functools import cache, cached_property
from typing import Any, NamedTuple

from cachetools import LRUCache
from sqlalchemy import ColumnElement, Engine, Executable, bindparam, case, delete, func, select, update
from sqlalchemy.orm import Session

from ml_backend.store.projects import next_revision
from ml_backend.store.rows import SLOT_MARK, Scope, TaskRow
from ml_backend.store.schema import Json, Project, Task, TaskImage
from ml_backend.store.table import Table, chunks

# Tasks kept in memory, over all projects. Each takes about a kilobyte.
REMEMBERED_TASKS = 500_000
# The columns that refreshing a task leaves as they are.
KEPT = ("id", "wave", "labelled_item")
# An image's columns before it has been fetched.
UNFETCHED = {"digest": None, "error": None, "retries_left": 0, "crashes": 0}


class Counts(NamedTuple):
    tasks: int
    examples: int
    predictions: int
    annotations: int


class Address(NamedTuple):
    """As in `TaskImage`."""

    address: str
    address_key: str
    quotable: bool
    slot: int = 0


class MirroredTask(NamedTuple):
    columns: Json
    images: Sequence[Address]
    labelled_item_before: str | None = None
    """That column is written only if it differs from this, since a manager or a worker may have set it meanwhile."""


class _Remembered:
    """A project's tasks at one revision."""

    def __init__(self, revision: int, rows: dict[int, TaskRow]) -> None:
        self.revision, self.rows = revision, rows

    @cached_property
    def counts(self) -> Counts:
        rows = self.rows.values()
        return Counts(
            len(rows),
            sum(bool(row.labels) for row in rows),
            sum(row.prediction_count for row in rows),
            sum(row.annotation_count for row in rows),
        )


class Tasks(Table):
    def __init__(self, engine: Engine) -> None:
        super().__init__(engine)
        self._remembered: LRUCache[int, _Remembered]
        self._remembered = LRUCache(REMEMBERED_TASKS, lambda one: min(len(one.rows) + 1, REMEMBERED_TASKS))
        self._lock = threading.Lock()

    def rows(self, scope: Scope) -> list[TaskRow]:
        """The project's own by id, then those that it borrows."""
        lenders = [lender for lender in scope.lenders if lender != scope.project_id]
        with self._transaction() as session:
            own = self.by_id(scope.project_id)
            lent = read_tasks(session, Task.project_id.in_(lenders), Task.labels.is_not(None)) if lenders else {}
        return [*own.values(), *lent.values()]

    def ids(self, project_id: int) -> set[int]:
        with self._transaction() as session:
            return set(session.scalars(select(Task.id).filter_by(project_id=project_id)))

    def counts(self, project_id: int) -> Counts:
        return self._current(project_id).counts

    def by_id(self, project_id: int) -> Mapping[int, TaskRow]:
        return self._current(project_id).rows

    def among(self, task_ids: Sequence[int]) -> dict[int, TaskRow]:
        """Of any project."""
        with self._transaction() as session:
            return {i: task for ids in chunks(task_ids) for i, task in read_tasks(session, Task.id.in_(ids)).items()}

    def fields(self, project_id: int) -> dict[int, dict[str, str]]:
        """Of the tasks that have any."""
        query = select(Task.id, Task.fields).filter_by(project_id=project_id).where(Task.fields.is_not(None))
        with self._transaction() as session:
            return {task_id: fields or {} for task_id, fields in session.execute(query)}

    def first_with_each_choices(self, project_id: int, control: str) -> list[tuple[int, str | None]]:
        """For up to two different sets of choices that the control reads, the first task and their fingerprint."""
        keys = select(Task.id, Task.choice_keys[control].as_string().label("key")).filter_by(project_id=project_id)
        tasks = keys.subquery()
        query = select(first := func.min(tasks.c.id), tasks.c.key).group_by(tasks.c.key).order_by(first).limit(2)
        with self._transaction() as session:
            return [(task_id, key) for task_id, key in session.execute(query)]

    def at_address(self, project_id: int, address_key: str) -> list[TaskRow]:
        """Those that have an image there."""
        with self._transaction() as session:
            found = read_tasks(session, Task.id.in_(select(TaskImage.task_id).filter_by(address_key=address_key)))
        return [task for task in found.values() if task.project_id == project_id]

    def mirror(self, project_id: int, tasks: Sequence[MirroredTask]) -> None:
        """Add or refresh tasks. An image whose address has changed is fetched again."""
        ids = [task.columns["id"] for task in tasks]
        images = [
            {"task_id": task_id, "position": position, **image._asdict()}
            for task_id, task in zip(ids, tasks, strict=True)
            for position, image in enumerate(task.images)
        ]
        with self._transaction() as session:
            stamp, execute = (
                {"project_id": project_id, "revision": next_revision(session, project_id)},
                session.connection().execute,
            )
            # Another server's project can have had a task with the same id and address.
            execute(delete(Task).where(Task.id.in_(ids), Task.project_id != project_id))
            execute(_task_upsert(self._insert, (*tasks[0].columns, *stamp)), [task.columns | stamp for task in tasks])
            execute(_image_upsert(self._insert), images)
            for count in {len(task.images) for task in tasks}:
                with_that_many = [task.columns["id"] for task in tasks if len(task.images) == count]
                execute(delete(TaskImage).where(TaskImage.task_id.in_(with_that_many), TaskImage.position >= count))
            changed = (task.columns for task in tasks if task.columns["labelled_item"] != task.labelled_item_before)
            self.update(project_id, {row["id"]: {"labelled_item": row["labelled_item"]} for row in changed})

    def update(self, project_id: int, changes: Mapping[int, Json]) -> None:
        """Set the same columns of each task. Tasks that have gone are passed over."""
        with self._transaction() as session:
            update_tasks(session, project_id, changes)

    def keep_labels(self, project_id: int) -> int:
        """Let labels that were given for a replaced image stand for the new one. Returns the number of tasks."""
        changed = {task.id: {"labelled_item": None} for task in self.rows(Scope(project_id)) if task.image_changed}
        self.update(project_id, changed)
        return len(changed)

    def _current(self, project_id: int) -> _Remembered:
        """Reads only the rows written since the last call, unless some have gone."""
        with self._lock:
            known = self._remembered.get(project_id) or _Remembered(-1, {})
        with self._transaction() as session:
            revision = session.scalar(select(Project.revision).filter_by(id=project_id)) or 0
            if revision == known.revision:
                return known
            ours = Task.project_id == project_id
            merged = known.rows | read_tasks(session, ours, Task.revision > known.revision)
            if known.rows and len(merged) != session.scalar(select(func.count()).where(ours)):
                merged = read_tasks(session, ours)
            elif len(merged) > len(known.rows):
                merged = dict(sorted(merged.items()))
        with self._lock:
            self._remembered[project_id] = current = _Remembered(revision, merged)
        return current


def read_tasks(session: Session, *conditions: ColumnElement[bool]) -> dict[int, TaskRow]:
    """By id."""
    own = (getattr(Task, name) for name in TaskRow._fields[: TaskRow._fields.index("content")])
    image = TaskImage
    of_image = (image.digest, image.showable, image.error, image.refetch, image.address_key, image.quotable)
    query = select(*own, *of_image, image.slot, image.position).join(image).where(*conditions)
    rows = session.connection().execute(query)
    images = [(task_id, position, slot, TaskRow(task_id, *rest)) for task_id, *rest, slot, position in rows]
    tasks: dict[int, TaskRow] = {}
    # Sorted here: asked to order by id, SQLite would walk the whole table instead of the index of revisions.
    for _, _, slot, task in sorted(images):
        if slot and task.content:
            task = task._replace(content=f"{task.content}{SLOT_MARK}{slot}")
        tasks[task.id] = tasks[task.id].with_images_of(task) if task.id in tasks else task
    return tasks


def update_tasks(session: Session, project_id: int, changes: Mapping[int, Json]) -> None:
    """With no columns, this only tells readers that a task's images have changed."""
    if changes:
        stamp = {"revision": next_revision(session, project_id)}
        rows = [{"task": task_id, **values, **stamp} for task_id, values in changes.items()]
        session.connection().execute(update(Task).where(Task.id == bindparam("task")), rows)


# These are kept, since building one takes longer than running it for the few tasks of a usual pass.
@cache
def _task_upsert(insert: Callable[..., Any], columns: tuple[str, ...]) -> Executable:
    new = insert(Task.__table__)
    refreshed = {name: new.excluded[name] for name in columns if name not in KEPT}
    return new.on_conflict_do_update(index_elements=[Task.id], set_=refreshed)


@cache
def _image_upsert(insert: Callable[..., Any]) -> Executable:
    new = insert(TaskImage.__table__)
    same = TaskImage.address == new.excluded.address
    refreshed = {name: new.excluded[name] for name in Address._fields}
    refreshed |= {name: case((same, getattr(TaskImage, name)), else_=value) for name, value in UNFETCHED.items()}
    # Writing an image that is as it was would copy a whole inline file.
    changed = ~same | (TaskImage.address_key != new.excluded.address_key) | (TaskImage.slot != new.excluded.slot)
    return new.on_conflict_do_update(index_elements=["task_id", "position"], set_=refreshed, where=changed)
