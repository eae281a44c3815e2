"""The job queue: one row for each project and lane, so that any number of wake-ups merge into one run."""

import time
from collections.abc import Collection
from enum import StrEnum
from typing import Any

from sqlalchemy import case, exists, select, update
from sqlalchemy.dialects.sqlite import insert
from sqlalchemy.orm import defer

from ml_backend.store.schema import Job, Json
from ml_backend.store.table import Table


class Lane(StrEnum):
    """A kind of job. Each has threads of its own, so that slow kinds never hold up quick ones."""

    SYNC = "sync"
    EMBED = "embed"
    ASK = "ask"
    DRY_RUN = "dry_run"
    TRAIN = "train"
    INSIGHTS = "insights"
    LOAD = "load"


class Jobs(Table):
    def wake(self, project_id: int, lane: Lane, delay: float = 0, request: Json | None = None) -> int:
        """Ask for a run that starts after this call, and return its ticket."""
        due = time.time() + delay
        asked = {} if request is None else {"request": request, "cancelled": False}
        merged = {"due": case((Job.due < due, Job.due), else_=due), "requested": Job.requested + 1, **asked}
        new = insert(Job).values(project_id=project_id, lane=lane, due=due, requested=1, **asked)
        with self._transaction() as session:
            upsert = new.on_conflict_do_update(index_elements=[Job.project_id, Job.lane], set_=merged)
            return session.scalars(upsert.returning(Job.requested)).one()

    def due(self) -> list[Job]:
        """Jobs that could start now, longest waiting first."""
        with self._transaction() as session:
            return list(session.scalars(select(Job).where(Job.due <= time.time(), ~Job.running).order_by(Job.due)))

    def any_due(self, lane: Lane, other_than: int | None = None) -> bool:
        query = exists().where(Job.lane == lane, Job.due <= time.time(), Job.project_id != other_than)
        with self._transaction() as session:
            return bool(session.scalar(select(query)))

    def claim(self, job: Job) -> Job | None:
        start = (
            update(Job).filter_by(project_id=job.project_id, lane=job.lane, running=False).where(Job.due.is_not(None))
        )
        with self._transaction() as session:
            return session.scalar(start.values(running=True, due=None).returning(Job))

    def update(self, project_id: int, lanes: Collection[str], **values: Any) -> None:
        with self._transaction() as session:
            session.execute(update(Job).where(Job.project_id == project_id, Job.lane.in_(lanes)).values(**values))

    def of_project(self, project_id: int) -> dict[str, Job]:
        with self._transaction() as session:
            return {
                job.lane: job
                for job in session.scalars(select(Job).options(defer(Job.request)).filter_by(project_id=project_id))
            }

    def find(self, project_id: int, lane: Lane) -> Job | None:
        with self._transaction() as session:
            return session.get(Job, (project_id, lane))

    def is_busy(self, project_id: int, lane: Lane) -> bool:
        job = self.find(project_id, lane)
        return job is not None and job.busy

    def start(self, project_id: int, lane: Lane, request: Json, delay: float = 0) -> int:
        """Wake a job that runs on request, first clearing what its last run left."""
        if not self.is_busy(project_id, lane):
            self.update(project_id, [lane], result=None, error=None)
        return self.wake(project_id, lane, delay, request)

    def cancel(self, project_id: int, lane: Lane) -> None:
        """Drop a run that waits, and tell one that is under way to stop."""
        self.update(project_id, [lane], cancelled=True, due=None)
        dropped = update(Job).filter_by(project_id=project_id, lane=lane, running=False)
        with self._transaction() as session:
            session.execute(dropped.where(Job.finished < Job.requested).values(finished=Job.requested, result=None))

    def requeue_interrupted(self) -> None:
        with self._transaction() as session:
            session.execute(update(Job).where(Job.running).values(running=False, due=time.time()))
