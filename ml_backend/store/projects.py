import time
from typing import Any

from sqlalchemy import delete, select, update

from aicl.errors import AiclError
from ml_backend.store.schema import Json, Project
from ml_backend.store.table import Table

CONNECTED = Project.backend_url.is_not(None)


class NotConnected(AiclError):
    def __init__(self, project_id: int) -> None:
        super().__init__(f"Project {project_id} is not connected to this backend. Run `aicl connect {project_id}`.")


class Projects(Table):
    def find(self, project_id: int) -> Project | None:
        with self._transaction() as session:
            return session.get(Project, project_id)

    def get(self, project_id: int) -> Project:
        if (project := self.find(project_id)) is None:
            raise NotConnected(project_id)
        return project

    def connected(self) -> list[int]:
        with self._transaction() as session:
            return list(session.scalars(select(Project.id).where(CONNECTED).order_by(Project.id)))

    def all(self) -> list[Project]:
        with self._transaction() as session:
            return list(session.scalars(select(Project).order_by(Project.id)))

    def record_setup(self, project_id: int, created: int, settings: str) -> None:
        """Note the settings that Label Studio sent. What an earlier project with this id left behind is dropped."""
        values = {"settings": settings, "setup_at": self._clock()}
        with self._transaction() as session:
            session.execute(delete(Project).where(Project.id == project_id, Project.created != created))
            # From the clock, so that it exceeds any revision of a removed project that a reader remembers.
            new = self._insert(Project).values(id=project_id, created=created, revision=time.time_ns(), **values)
            session.execute(new.on_conflict_do_update(index_elements=[Project.id], set_=values))

    def update(self, project_id: int, **values: Any) -> None:
        with self._transaction() as session:
            session.execute(update(Project).where(Project.id == project_id).values(**values))

    def distrust_connections(self) -> None:
        """Have each connection checked before it is next used."""
        with self._transaction() as session:
            session.execute(update(Project).values(connection_checked_at=0))

    def lmm_queue(self, project_id: int) -> Json | None:
        with self._transaction() as session:
            return session.scalar(select(Project.lmm_queue).where(Project.id == project_id, CONNECTED))
