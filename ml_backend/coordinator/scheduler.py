"""The worker: takes jobs from the store and runs each in its lane's threads."""

import logging
import os
import sys
import threading
import time
from collections.abc import Callable, Collection, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from pkgutil import resolve_name

from threadpoolctl import threadpool_limits

from aicl.errors import AiclError
from ml_backend.config.lanes import RECURRING_LANES, SHARED_LANES, Lane
from ml_backend.coordinator.timers import Upkeep
from ml_backend.project import NotYet
from ml_backend.project.states import Workshop
from ml_backend.store.counters import Total
from ml_backend.store.projects import NotConnected
from ml_backend.store.schema import Job

log = logging.getLogger(__name__)

# Named, not imported, so that picks need not wait for torch or an LMM's SDK to load.
HANDLERS = {
    Lane.SYNC: ("ml_backend.sync.job:SyncJob", 4),
    Lane.EMBED: ("ml_backend.work.embed:EmbedJob", 1),
    Lane.ASK: ("ml_backend.work.ask:AskJob", 1),
    Lane.DRY_RUN: ("ml_backend.coordinator.dry_run:DryRunJob", 1),
    Lane.TRAIN: ("ml_backend.work.train:TrainJob", 1),
    Lane.INSIGHTS: ("ml_backend.coordinator.insights:InsightsJob", 1),
    Lane.LOAD: ("ml_backend.transfer.load:LoadJob", 1),
}
NOT_YET_SECONDS, LONGEST_RETRY_DELAY, REJOIN_SECONDS = 2, 60, 1
EXTRA_NICENESS = 5
TORCH_LANES = (Lane.EMBED, Lane.TRAIN)

Handler = Callable[[Job], None]


class Worker:
    def __init__(
        self, workshop: Workshop, lanes: Collection[Lane], handlers: Mapping[Lane, Handler] | None = None
    ) -> None:
        """`handlers` take the place of those in HANDLERS."""
        self._workshop, self._store, self._name, self._lanes = workshop, workshop.store, workshop.worker, lanes
        self._threads = {lane: ThreadPoolExecutor(HANDLERS[lane][1], lane, _prepare_thread, (lane,)) for lane in lanes}
        self._running: dict[Future[None], Lane] = {}
        self._handlers = dict(handlers or {})
        self._importing = threading.Lock()
        self._rejoin_at: dict[tuple[int, str], float] = {}
        if Lane.SYNC in lanes:
            self._handler(Lane.SYNC)

    def enlist(self) -> None:
        self._store.workers.enlist(self._name, self._lanes)
        if Lane.SYNC in self._lanes:
            # The store may be a copy of one that another backend still uses.
            self._store.projects.distrust_connections()
        # A restart may have brought a better key.
        for project_id in self._store.projects.connected() if Lane.ASK in self._lanes else ():
            self._store.answers.resume(project_id)
            self._store.jobs.wake(project_id, Lane.SYNC)

    def run(self) -> None:
        self.enlist()
        upkeep = Upkeep(self._workshop, coordinates=Lane.SYNC in self._lanes)
        while True:
            with suppress(NotConnected):
                upkeep.run()
            self._start_jobs()
            self._workshop.doorbell.wait()

    def _start_jobs(self) -> None:
        for ended in [run for run in self._running if run.done()]:
            del self._running[ended]
            # If even its outcome could not be stored, the process ends, and the next one requeues the job.
            with suppress(NotConnected):
                ended.result()
        busy = list(self._running.values())
        free = {lane: HANDLERS[lane][1] - busy.count(lane) for lane in self._lanes}
        for job in self._store.jobs.on_offer([lane for lane in free if free[lane]]):
            if free[lane := Lane(job.lane)] and (run := self._start(lane, job)):
                free[lane] -= 1
                self._running[run] = lane
                run.add_done_callback(lambda _: self._workshop.doorbell.ring())

    def _start(self, lane: Lane, job: Job) -> Future[None] | None:
        if job.worker is None:
            claimed = self._store.jobs.claim(job, self._name)
            return self._threads[lane].submit(self.lead, lane, claimed) if claimed else None
        if time.monotonic() >= self._rejoin_at.get((job.project_id, lane), 0):
            return self._threads[lane].submit(self._join, lane, job.project_id)
        return None

    def _handler(self, lane: Lane) -> Handler:
        if lane not in self._handlers:
            # Two threads that import the same large package can each see it half made.
            with self._importing:
                self._handlers[lane] = resolve_name(HANDLERS[lane][0])(self._workshop)
        return self._handlers[lane]

    def _work(self, lane: Lane, job: Job) -> None:
        try:
            self._handler(lane)(job)
        finally:
            if lane in SHARED_LANES:
                self._store.workers.release(self._name, lane)

    def lead(self, lane: Lane, job: Job) -> None:
        """Run a job that this worker has claimed, and store its outcome."""
        jobs = self._store.jobs
        try:
            self._work(lane, job)
        except NotYet:
            jobs.wake(job.project_id, lane, delay=NOT_YET_SECONDS)
            jobs.end(job)
            return
        except Exception as error:
            self._fail(lane, job, error)
            if lane in RECURRING_LANES:
                return
        else:
            if lane in SHARED_LANES and self._store.workers.count_claims(job.project_id, lane):
                # Others are still at it. The sync job would start this one again at once.
                time.sleep(REJOIN_SECONDS)
            jobs.end(job, finished=job.requested, error=None, failures=0)
        if lane is not Lane.SYNC:
            jobs.wake(job.project_id, Lane.SYNC)

    def _join(self, lane: Lane, project_id: int) -> None:
        """Take a share of another worker's run. Only that worker reports on the job."""
        pause = REJOIN_SECONDS
        try:
            if job := self._store.jobs.find(project_id, lane):
                self._work(lane, job)
        except Exception as error:
            self._log(lane, project_id, error)
            pause = LONGEST_RETRY_DELAY
        self._rejoin_at[project_id, lane] = time.monotonic() + pause

    def _fail(self, lane: Lane, job: Job, error: Exception) -> None:
        jobs, recurring = self._store.jobs, lane in RECURRING_LANES
        self._store.counters.add(Total.JOB_FAILURES, lane)
        # One failure can be a race with someone's edit in Label Studio, and is retried in silence.
        reported = self._message(lane, error) if job.failures or not recurring else None
        if reported and reported != job.error:
            self._log(lane, job.project_id, error)
        finished = job.finished if recurring else job.requested
        if recurring:
            jobs.wake(job.project_id, lane, delay=min(0.5 * 2 ** min(job.failures, 10), LONGEST_RETRY_DELAY))
        jobs.end(job, finished=finished, error=reported, failures=job.failures + 1)

    def _message(self, lane: Lane, error: Exception) -> str:
        unexpected = f"The {lane} job failed: {error!r}. See the log of the worker {self._name}."
        return self._workshop.environment.redact(str(error) if isinstance(error, AiclError) else unexpected)

    def _log(self, lane: Lane, project_id: int, error: Exception) -> None:
        trace = None if isinstance(error, AiclError) else error
        log.error("%s", self._message(lane, error), exc_info=trace, extra={"project": project_id})


def _prepare_thread(lane: Lane) -> None:
    if lane not in TORCH_LANES:
        # scikit-learn's threads spin while they wait for each other, which is slower than one whenever a core is busy.
        threadpool_limits(1, user_api="openmp")
    # Picks and pre-annotations get the processor first. Only Linux sets this for a single thread.
    if lane in (*TORCH_LANES, Lane.INSIGHTS) and sys.platform == "linux":
        os.nice(EXTRA_NICENESS)
