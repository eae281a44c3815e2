import time
from collections.abc import Iterator
from contextlib import contextmanager

from sqlalchemy import Engine, delete, select, update
from sqlalchemy.orm import Session

from aicl.errors import AiclError
from ml_backend.store.schema import LmmState, MirrorState, Project, QueueState, Report
from ml_backend.store.table import Clock, Table


class NotConnected(AiclError):
    def __init__(self, project_id: int) -> None:
        super().__init__(project_id)

    def __str__(self) -> str:
        return f"Project {self.args[0]} is not connected to this backend. Run `aicl connect {self.args[0]}`."


class ProjectParts[Part: (Project, MirrorState, QueueState, LmmState, Report)](Table):
    """A table with one row for each project."""

    def __init__(self, engine: Engine, kind: type[Part]) -> None:
        super().__init__(engine)
        self._kind: type[Part] = kind

    @contextmanager
    def edit(self, project_id: int) -> Iterator[Part]:
        """Only the columns that the block changes are written."""
        with self._transaction() as session:
            if (row := session.get(self._kind, project_id)) is None:
                raise NotConnected(project_id)
            yield row


class Projects(ProjectParts[Project]):
    def __init__(self, engine: Engine, clock: Clock) -> None:
        super().__init__(engine, Project)
        self._clock = clock

    def find(self, project_id: int) -> Project | None:
        with self._transaction() as session:
            return session.get(Project, project_id)

    def get(self, project_id: int) -> Project:
        if (project := self.find(project_id)) is None:
            raise NotConnected(project_id)
        return project

    def connected(self) -> list[int]:
        with self._transaction() as session:
            return list(
                session.scalars(select(Project.id).where(Project.backend_url.is_not(None)).order_by(Project.id))
            )

    def all(self) -> list[Project]:
        with self._transaction() as session:
            return list(session.scalars(select(Project).order_by(Project.id)))

    def record_setup(self, project_id: int, created: int, settings: str) -> None:
        """Note the settings that Label Studio sent. What an earlier project with this id left behind is dropped."""
        values = {"settings": settings, "setup_at": self._clock()}
        # From the clock, so that they differ from those of a removed project that a reader remembers.
        stamp = time.time_ns()
        with self._transaction() as session:
            session.execute(delete(Project).where(Project.id == project_id, Project.created != created))
            new = self._insert(Project).values(id=project_id, created=created, revision=stamp, **values)
            session.execute(new.on_conflict_do_update(index_elements=[Project.id], set_=values))
            parts = {MirrorState: {}, QueueState: {}, Report: {}, LmmState: {"answers_deleted_at": stamp}}
            for part, first in parts.items():
                session.execute(self._insert(part).values(project_id=project_id, **first).on_conflict_do_nothing())

    def distrust_connections(self) -> None:
        """Have each connection checked before it is next used."""
        with self._transaction() as session:
            session.execute(update(Project).values(connection_checked_at=0))


def next_revision(session: Session, project_id: int) -> int:
    """This locks the project's row, so revisions are committed in order."""
    raised = update(Project).filter_by(id=project_id).values(revision=Project.revision + 1)
    if (revision := session.scalar(raised.returning(Project.revision))) is None:
        raise NotConnected(project_id)
    return revision
