"""Running the jobs that stay in the coordinator, each in its lane's threads."""

import os
import sys
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress

from threadpoolctl import threadpool_limits

from ml_backend.config.lanes import Lane
from ml_backend.coordinator.outcomes import record_outcome
from ml_backend.engine.processes import NICENESS
from ml_backend.project.services import Services
from ml_backend.store.projects import NotConnected
from ml_backend.store.schema import Job

# Projects that are synced at a time. Each other lane runs one job at a time.
SYNCS_AT_ONCE = 4

Handler = Callable[[Job], None]


class Scheduler:
    def __init__(self, services: Services, handlers: Mapping[Lane, Handler]) -> None:
        self._services, self.handlers = services, handlers
        self._room = {lane: SYNCS_AT_ONCE if lane is Lane.SYNC else 1 for lane in handlers}
        self._threads = {
            lane: ThreadPoolExecutor(self._room[lane], lane, _prepare_thread, (lane,)) for lane in handlers
        }
        self._running: dict[Future[None], Lane] = {}

    def start(self, due: Iterable[Job], on_end: Callable[[], None]) -> None:
        """As many as there are threads for. Raises if even the outcome of an earlier run could not be stored."""
        for ended in [run for run in self._running if run.done()]:
            self._room[self._running.pop(ended)] += 1
            ended.result()
        for job in due:
            if not job.running and self._room.get(lane := Lane(job.lane)):
                with suppress(NotConnected):
                    run = self._threads[lane].submit(self.run, self._services.store.jobs.begin(job.project_id, lane))
                    self._running[run], self._room[lane] = lane, self._room[lane] - 1
                    run.add_done_callback(lambda _: on_end())

    def run(self, job: Job) -> None:
        """A job that has begun."""
        with suppress(NotConnected):
            try:
                self.handlers[Lane(job.lane)](job)
            except Exception as error:
                record_outcome(self._services, job, error)
            else:
                record_outcome(self._services, job, None)


def _prepare_thread(lane: Lane) -> None:
    # scikit-learn's threads spin while they wait for each other, which is slower than one whenever a core is busy.
    threadpool_limits(1, user_api="openmp")
    # Picks and pre-annotations get the processor first. Only Linux sets this for a single thread.
    if lane is Lane.INSIGHTS and sys.platform == "linux":
        os.nice(NICENESS)
