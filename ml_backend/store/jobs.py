"""Each project's due work: one row for each lane, so that any number of wake-ups merge into one run."""

from collections.abc import Collection
from typing import Any

from sqlalchemy import case, exists, select, text, update
from sqlalchemy.exc import IntegrityError
from sqlalchemy.orm import defer

from ml_backend.config.lanes import RECURRING_LANES, Lane
from ml_backend.store.projects import NotConnected
from ml_backend.store.schema import Job, Json
from ml_backend.store.table import Table

_FIND_DUE = text("SELECT 1 FROM jobs WHERE due <= :now LIMIT 1")


class Jobs(Table):
    def wake(self, project_id: int, lane: Lane, delay: float = 0, request: Json | None = None) -> int:
        """Ask for a run that starts after this call, and return its ticket."""
        due = self._clock() + delay
        asked = {} if request is None else {"request": request, "cancelled": False}
        merged = {"due": case((Job.due < due, Job.due), else_=due), "requested": Job.requested + 1, **asked}
        new = self._insert(Job).values(project_id=project_id, lane=lane, due=due, requested=1, **asked)
        upsert = new.on_conflict_do_update(index_elements=[Job.project_id, Job.lane], set_=merged)
        try:
            with self._transaction() as session:
                return session.scalars(upsert.returning(Job.requested)).one()
        except IntegrityError:
            raise NotConnected(project_id) from None

    def check_for_changes(self, project_id: int) -> None:
        """Have the sync job run with no new ticket, which lets it stop early if Label Studio has nothing new."""
        self._set(project_id, [Lane.SYNC], due=self._clock())

    def start(self, project_id: int, lane: Lane, request: Json, delay: float = 0) -> int:
        """Wake a job that runs on request, first clearing what its last run left."""
        if not self.is_busy(project_id, lane):
            self._set(project_id, [lane], result=None, error=None, failures=0, crashes=0)
        return self.wake(project_id, lane, delay, request)

    def cancel(self, project_id: int, lane: Lane) -> None:
        """Drop a run that waits, and tell one that is under way to stop."""
        self._set(project_id, [lane], cancelled=True, due=None)
        dropped = update(Job).filter_by(project_id=project_id, lane=lane, running=False)
        with self._transaction() as session:
            session.execute(dropped.where(Job.finished < Job.requested).values(finished=Job.requested, result=None))

    def drop_request(self, project_id: int, lane: Lane) -> None:
        """A run that is working through the request is woken, and so finds it gone."""
        held = update(Job).filter_by(project_id=project_id, lane=lane).where(Job.request.is_not(None))
        due = case((Job.running, self._clock()), else_=Job.due) if lane in RECURRING_LANES else Job.due
        with self._transaction() as session:
            session.execute(held.values(request=None, due=due))

    def due(self, lanes: Collection[Lane]) -> list[Job]:
        """Longest waiting first, and without their requests. One that is running has been woken again."""
        # This is asked many times a second, so it skips the ORM while there is nothing.
        with self._engine.connect() as connection:
            if connection.scalar(_FIND_DUE, {"now": self._clock()}) is None:
                return []
        query = select(Job).where(Job.lane.in_(lanes), Job.due <= self._clock()).order_by(Job.due)
        with self._transaction() as session:
            return list(session.scalars(query.options(defer(Job.request))))

    def any_due(self, lane: Lane) -> bool:
        with self._transaction() as session:
            return bool(session.scalar(select(exists().where(Job.lane == lane, Job.due <= self._clock()))))

    def begin(self, project_id: int, lane: Lane) -> Job:
        begun = update(Job).filter_by(project_id=project_id, lane=lane).values(running=True, due=None)
        with self._transaction() as session:
            if (job := session.scalar(begun.returning(Job))) is None:
                raise NotConnected(project_id)
            return job

    def end(self, job: Job, finished: bool, error: str | None, failures: int) -> None:
        """`finished` says that the tickets which the run began with have been dealt with."""
        ticket = job.requested if finished else job.finished
        self._set(job.project_id, [job.lane], running=False, finished=ticket, error=error, failures=failures, crashes=0)

    def count_crash(self, job: Job) -> None:
        self._set(job.project_id, [job.lane], crashes=job.crashes + 1)

    def running(self) -> list[Job]:
        with self._transaction() as session:
            return list(session.scalars(select(Job).filter_by(running=True)))

    def set_result(self, project_id: int, lane: Lane, result: Json) -> None:
        self._set(project_id, [lane], result=result)

    def clear_errors(self, project_id: int) -> None:
        self._set(project_id, RECURRING_LANES, error=None)

    def of_project(self, project_id: int) -> dict[str, Job]:
        query = select(Job).options(defer(Job.request)).filter_by(project_id=project_id)
        with self._transaction() as session:
            return {job.lane: job for job in session.scalars(query)}

    def find(self, project_id: int, lane: Lane) -> Job | None:
        with self._transaction() as session:
            return session.get(Job, (project_id, lane))

    def is_busy(self, project_id: int, lane: Lane) -> bool:
        job = self.find(project_id, lane)
        return job is not None and job.busy

    def _set(self, project_id: int, lanes: Collection[str], **values: Any) -> None:
        with self._transaction() as session:
            session.execute(update(Job).where(Job.project_id == project_id, Job.lane.in_(lanes)).values(**values))
