"""The worker process: takes jobs from the store and runs each in its lane's threads."""

import logging
import multiprocessing
import os
import signal
import sys
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from pkgutil import resolve_name

from threadpoolctl import threadpool_limits

from aicl.errors import AiclError
from ml_backend.environment import Environment
from ml_backend.jobs import NotYet
from ml_backend.logs import configure_logging
from ml_backend.services import Services
from ml_backend.status import RECURRING_LANES
from ml_backend.store.jobs import Lane
from ml_backend.store.schema import Job

log = logging.getLogger(__name__)

# Named, not imported, so that picks need not wait for torch or an LMM's SDK to load.
HANDLERS = {
    Lane.SYNC: ("ml_backend.jobs.sync:SyncJob", 2),
    Lane.EMBED: ("ml_backend.jobs.embed:EmbedJob", 1),
    Lane.ASK: ("ml_backend.jobs.ask:AskJob", 1),
    Lane.DRY_RUN: ("ml_backend.jobs.dry_run:DryRunJob", 1),
    Lane.TRAIN: ("ml_backend.jobs.train:TrainJob", 1),
    Lane.INSIGHTS: ("ml_backend.jobs.insights:InsightsJob", 1),
    Lane.LOAD: ("ml_backend.jobs.load:LoadJob", 1),
}
POLL_SECONDS, NOT_YET_SECONDS, TIMER_SECONDS, LONGEST_RETRY_DELAY = 0.05, 2, 120, 60
NICENESS = 5
TORCH_LANES = (Lane.EMBED, Lane.TRAIN)


class Worker:
    def __init__(self, services: Services) -> None:
        self._services, self._store = services, services.store
        self._threads = {
            lane: ThreadPoolExecutor(count, lane, _prepare_thread, (lane,)) for lane, (_, count) in HANDLERS.items()
        }
        self._running: dict[Future[None], Lane] = {}
        self._handlers: dict[Lane, Callable[[Job], None]] = {}
        self._importing = threading.Lock()
        self._handler(Lane.SYNC)

    def run(self, keep_going: Callable[[], bool]) -> None:
        self._store.jobs.requeue_interrupted()
        for project_id in self._store.projects.connected():
            self._store.answers.resume(project_id)
        timer_due = 0.0
        while keep_going():
            if time.monotonic() >= timer_due:
                timer_due = time.monotonic() + TIMER_SECONDS
                self._cover_for_lost_events()
            self._start_due_jobs()
            time.sleep(POLL_SECONDS)

    def _start_due_jobs(self) -> None:
        for ended in [run for run in self._running if run.done()]:
            del self._running[ended]
            # If even its outcome could not be stored, the process ends, and the next one requeues the job.
            ended.result()
        for job in self._store.jobs.due():
            lane = Lane(job.lane)
            if list(self._running.values()).count(lane) < HANDLERS[lane][1] and (
                claimed := self._store.jobs.claim(job)
            ):
                self._running[self._threads[lane].submit(self._run, lane, claimed)] = lane

    def _cover_for_lost_events(self) -> None:
        for project_id in self._store.projects.connected():
            resume_at = self._store.projects.get(project_id).lmm_resume_at
            if resume_at and resume_at <= time.time():
                self._store.answers.resume(project_id)
            self._store.tasks.retry_failed(project_id, only_passing=True)
            self._store.jobs.wake(project_id, Lane.SYNC)

    def _handler(self, lane: Lane) -> Callable[[Job], None]:
        if lane not in self._handlers:
            # Two threads that import the same large package can each see it half made.
            with self._importing:
                self._handlers[lane] = resolve_name(HANDLERS[lane][0])(self._services)
        return self._handlers[lane]

    def _run(self, lane: Lane, job: Job) -> None:
        jobs = self._store.jobs
        try:
            self._handler(lane)(job)
        except NotYet:
            jobs.wake(job.project_id, lane, delay=NOT_YET_SECONDS)
            jobs.update(job.project_id, [lane], running=False)
            return
        except Exception as error:
            self._fail(lane, job, error)
            if lane in RECURRING_LANES:
                return
        else:
            jobs.update(job.project_id, [lane], running=False, finished=job.requested, error=None, failures=0)
        if lane is not Lane.SYNC:
            jobs.wake(job.project_id, Lane.SYNC)

    def _fail(self, lane: Lane, job: Job, error: Exception) -> None:
        message = (
            str(error) if isinstance(error, AiclError) else f"The {lane} job failed: {error!r}. See the backend's log."
        )
        recurring = lane in RECURRING_LANES
        # One failure can be a race with someone's edit in Label Studio, and is retried in silence.
        reported = message if job.failures or not recurring else None
        if reported and reported != job.error:
            log.error("Project %d: %s", job.project_id, message, exc_info=not isinstance(error, AiclError))
        finished = job.finished if recurring else job.requested
        self._store.jobs.update(
            job.project_id, [lane], running=False, finished=finished, error=reported, failures=job.failures + 1
        )
        if recurring:
            self._store.jobs.wake(
                job.project_id, lane, delay=min(0.5 * 2 ** min(job.failures, 10), LONGEST_RETRY_DELAY)
            )


def _prepare_thread(lane: Lane) -> None:
    if lane not in TORCH_LANES:
        # scikit-learn's threads spin while they wait for each other, which is slower than one whenever a core is busy.
        threadpool_limits(1, user_api="openmp")
    # Picks and pre-annotations get the processor first. Only Linux sets this for a single thread.
    if lane in (*TORCH_LANES, Lane.INSIGHTS) and sys.platform == "linux":
        os.nice(NICENESS)


def run_worker(environment: Environment) -> None:
    """The process's entry point. It ends with its parent, at once: every job can be cut off and repeated."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    configure_logging()
    # Annotators' requests to a Label Studio on the same machine come first.
    os.nice(NICENESS)
    parent = multiprocessing.parent_process()
    assert parent is not None
    try:
        worker = Worker(Services(environment))
        # The vote's matrices are small, and BLAS threads that spin would starve the encoder.
        threadpool_limits(1, user_api="blas")
        worker.run(parent.is_alive)
    except Exception:
        log.exception("The worker failed")
        os._exit(1)
    os._exit(0)
