"""The tasks' images: where they are, and how fetching them went."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

from sqlalchemy import ColumnElement, bindparam, exists, func, select, update
from sqlalchemy.orm import Session

from ml_backend.store.rows import Scope, item_name
from ml_backend.store.schema import Embedding, Json, Task, TaskImage
from ml_backend.store.table import Table, chunks
from ml_backend.store.tasks import read_tasks, update_tasks

# How often an image whose server failed is tried again.
IMAGE_RETRIES = 3

ImageId = tuple[int, int]
"""A task's id, and the image's position in it."""


class Unembedded(NamedTuple):
    id: ImageId
    digest: str | None
    crashes: int


class Fetch(NamedTuple):
    """How fetching an image went."""

    image: TaskImage
    digest: str | None = None
    showable: bool = True
    error: str | None = None
    may_pass: bool = False


class Images(Table):
    def of_tasks(self, task_ids: Sequence[int]) -> dict[int, list[TaskImage]]:
        """Each task's in order. A task that has gone is left out."""
        found, query = defaultdict(list), select(TaskImage).order_by(TaskImage.task_id, TaskImage.position)
        with self._transaction() as session:
            for ids in chunks(task_ids):
                for image in session.scalars(query.where(TaskImage.task_id.in_(ids))):
                    found[image.task_id].append(image)
        return dict(found)

    def find(self, project_id: int, image_id: ImageId) -> TaskImage | None:
        query = select(TaskImage).filter_by(task_id=image_id[0], position=image_id[1])
        with self._transaction() as session:
            return session.scalar(query.join(Task).filter_by(project_id=project_id))

    def among(self, ids: Collection[ImageId]) -> list[TaskImage]:
        wanted, tasks = set(ids), self.of_tasks([task_id for task_id, _ in ids])
        return [image for images in tasks.values() for image in images if (image.task_id, image.position) in wanted]

    def unembedded(self, scope: Scope, encoder: str, limit: int) -> list[Unembedded]:
        """Examples' first, since the vote needs them."""
        query = select(TaskImage.task_id, TaskImage.position, TaskImage.digest, TaskImage.crashes).join(Task)
        borrowed = Task.project_id.in_(scope.lenders) & Task.labels.is_not(None)
        query = query.where(
            (Task.project_id == scope.project_id) | borrowed, TaskImage.error.is_(None), _to_embed(encoder)
        )
        with self._transaction() as session:
            rows = session.execute(query.order_by(Task.labels.is_(None), Task.id, TaskImage.position).limit(limit))
            return [Unembedded((task_id, position), digest, crashes) for task_id, position, digest, crashes in rows]

    def count_embedded_tasks(self, project_id: int, encoder: str) -> int:
        """Those whose images all are."""
        lacking = exists().where(TaskImage.task_id == Task.id, TaskImage.error.is_not(None) | _to_embed(encoder))
        with self._transaction() as session:
            return session.scalars(select(func.count(Task.id)).where(Task.project_id == project_id, ~lacking)).one()

    def record_fetches(self, fetches: Iterable[Fetch]) -> None:
        """Unless the task has been given another address meanwhile."""
        rows, overwritten = [], []
        for image, digest, showable, error, may_pass in fetches:
            retries_left = (image.retries_left - 1 if image.retries_left else IMAGE_RETRIES) if may_pass else 0
            outcome = {"digest": digest, "showable": showable, "error": error, "retries_left": retries_left}
            rows.append(_key(image) | outcome | {"refetch": False, "crashes": 0})
            if image.digest not in (None, digest):
                overwritten.append(image.task_id)
        with self._transaction() as session:
            labelled = read_tasks(
                session, Task.id.in_(overwritten), Task.closed.is_(True), Task.labelled_item.is_(None)
            )
            for task in labelled.values():
                update_tasks(session, task.project_id, {task.id: {"labelled_item": item_name(task.content, task.text)}})
            _update(session, rows)

    def count_crash(self, images: Iterable[TaskImage]) -> None:
        with self._transaction() as session:
            _update(session, [_key(image) | {"crashes": image.crashes + 1} for image in images])

    def fetch_again(self, project_id: int) -> None:
        self._set(project_id, {"refetch": True})

    def retry_failed(self, project_id: int, only_passing: bool) -> None:
        passing = [TaskImage.retries_left > 0] if only_passing else []
        self._set(project_id, {"error": None}, TaskImage.error.is_not(None), *passing)

    def _set(self, project_id: int, values: Json, *conditions: ColumnElement[bool]) -> None:
        conditions += (TaskImage.task_id.in_(select(Task.id).filter_by(project_id=project_id)),)
        with self._transaction() as session:
            if ids := set(session.scalars(select(TaskImage.task_id).where(*conditions))):
                update_tasks(session, project_id, {task_id: {} for task_id in ids})
                session.connection().execute(update(TaskImage).where(*conditions).values(values))


def _key(image: TaskImage) -> Json:
    return {"task": image.task_id, "place": image.position, "fetched": image.address}


def _update(session: Session, rows: list[Json]) -> None:
    """Each row has an image's `_key`, and the same columns to set."""
    by_project: dict[int, dict[int, Json]] = defaultdict(dict)
    owners = select(Task.project_id, Task.id).where(Task.id.in_([row["task"] for row in rows]))
    for project_id, task_id in session.execute(owners):
        by_project[project_id][task_id] = {}
    # The projects' rows are locked first and in order, as by every other writer, so that none deadlocks.
    for project_id, tasks in sorted(by_project.items()):
        update_tasks(session, project_id, tasks)
    if rows:
        chosen = update(TaskImage).filter_by(
            task_id=bindparam("task"), position=bindparam("place"), address=bindparam("fetched")
        )
        session.connection().execute(chosen, rows)


def _to_embed(encoder: str) -> ColumnElement[bool]:
    return TaskImage.refetch | ~exists().where(Embedding.encoder == encoder, Embedding.digest == TaskImage.digest)
