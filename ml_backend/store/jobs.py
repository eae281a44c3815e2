"""The job queue: one row for each project and lane, so that any number of wake-ups merge into one run."""

from collections.abc import Callable, Collection
from typing import Any

from sqlalchemy import case, exists, select, update
from sqlalchemy.exc import IntegrityError
from sqlalchemy.orm import Session, defer, sessionmaker

from ml_backend.config.lanes import SHARED_LANES, Lane
from ml_backend.store.projects import NotConnected
from ml_backend.store.schema import Job, Json
from ml_backend.store.table import Clock, Table


class Jobs(Table):
    def __init__(self, sessions: sessionmaker[Session], clock: Clock, on_wake: Callable[[], None]) -> None:
        super().__init__(sessions, clock)
        self._on_wake = on_wake

    def wake(self, project_id: int, lane: Lane, delay: float = 0, request: Json | None = None) -> int:
        """Ask for a run that starts after this call, and return its ticket."""
        due = self._clock() + delay
        asked = {} if request is None else {"request": request, "cancelled": False}
        merged = {"due": case((Job.due < due, Job.due), else_=due), "requested": Job.requested + 1, **asked}
        new = self._insert(Job).values(project_id=project_id, lane=lane, due=due, requested=1, **asked)
        upsert = new.on_conflict_do_update(index_elements=[Job.project_id, Job.lane], set_=merged)
        try:
            with self._transaction() as session:
                ticket = session.scalars(upsert.returning(Job.requested)).one()
        except IntegrityError:
            raise NotConnected(project_id) from None
        self._on_wake()
        return ticket

    def on_offer(self, lanes: Collection[Lane]) -> list[Job]:
        """Jobs that could start now, longest waiting first, and then the runs that could be joined."""
        waiting = Job.worker.is_(None) & (Job.due <= self._clock())
        joinable = Job.worker.is_not(None) & Job.lane.in_(SHARED_LANES)
        query = select(Job).where(Job.lane.in_(lanes), waiting | joinable).order_by(joinable, Job.due)
        with self._transaction() as session:
            return list(session.scalars(query.options(defer(Job.request))))

    def any_due(self, lane: Lane, other_than: int | None = None) -> bool:
        query = exists().where(Job.lane == lane, Job.due <= self._clock(), Job.project_id != other_than)
        with self._transaction() as session:
            return bool(session.scalar(select(query)))

    def claim(self, job: Job, worker: str) -> Job | None:
        start = update(Job).filter_by(project_id=job.project_id, lane=job.lane, worker=None).where(Job.due.is_not(None))
        with self._transaction() as session:
            return session.scalar(start.values(worker=worker, due=None).returning(Job))

    def end(self, job: Job, **outcome: Any) -> None:
        """Nothing is noted if the run has been given to another worker meanwhile."""
        own = update(Job).filter_by(project_id=job.project_id, lane=job.lane, worker=job.worker)
        with self._transaction() as session:
            session.execute(own.values(worker=None, **outcome))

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
        dropped = update(Job).filter_by(project_id=project_id, lane=lane, worker=None)
        with self._transaction() as session:
            session.execute(dropped.where(Job.finished < Job.requested).values(finished=Job.requested, result=None))
