"""The coordinator's parts, put together."""

import logging
import os
import threading
import time
from collections.abc import Callable, Collection
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from functools import partial
from typing import Any

from threadpoolctl import threadpool_limits

from aicl.errors import AiclError
from ml_backend.config.environment import Environment
from ml_backend.config.lanes import Lane
from ml_backend.coordinator.dispatcher import Dispatcher
from ml_backend.coordinator.dry_run import DryRunJob
from ml_backend.coordinator.feeds.ask import AskFeed, Traffic
from ml_backend.coordinator.feeds.embed import EmbedFeed
from ml_backend.coordinator.feeds.train import TrainFeed
from ml_backend.coordinator.insights import InsightsJob
from ml_backend.coordinator.outcomes import record_interruption
from ml_backend.coordinator.recovery import Recovery
from ml_backend.coordinator.scheduler import Scheduler
from ml_backend.coordinator.timers import Timers
from ml_backend.engine.executor import limits
from ml_backend.engine.local import LocalRunner
from ml_backend.engine.runner import Runner
from ml_backend.project.lmm import resume
from ml_backend.project.services import Services
from ml_backend.project.states import States
from ml_backend.sync.job import SyncJob
from ml_backend.transfer.loading.job import LoadJob

log = logging.getLogger(__name__)

# How often the store is asked for due jobs and, where that is needed, for ended messages.
POLL_SECONDS = 0.05
# How often the timers are run and lost messages are looked for.
TICK_SECONDS = 1
# Embedding slots that are kept for projects with no batch under way.
EMBED_RESERVE = 2


class Coordinator:
    def __init__(self, services: Services, runner: Runner) -> None:
        self._services, self._store, environment = services, services.store, services.environment
        self.states = states = States(services)
        self.timers = Timers(self._store, environment.thumbnail_bytes)
        self.recovery = Recovery(self._store, runner, self._wake_dispatchers)
        self.scheduler = Scheduler(
            services,
            {
                Lane.SYNC: SyncJob(services, states),
                Lane.DRY_RUN: DryRunJob(services, states),
                Lane.INSIGHTS: InsightsJob(services, states),
                Lane.LOAD: LoadJob(services),
            },
        )
        new = partial(Dispatcher, services, runner)
        self.dispatchers = {
            Lane.EMBED: new(Lane.EMBED, partial(EmbedFeed, services), partial(self._slots, Lane.EMBED), EMBED_RESERVE),
            Lane.TRAIN: new(Lane.TRAIN, partial(TrainFeed, services, states), partial(self._slots, Lane.TRAIN)),
            Lane.ASK: new(Lane.ASK, partial(AskFeed, services, Traffic()), lambda: environment.lmm_concurrency),
        }
        # Requests to the LMM also wait for the clock, for their rate and their retries.
        self._polled = {Lane.ASK} if runner.reports_ends else set(self.dispatchers)
        self._wakeup = threading.Event()

    def take_over(self) -> None:
        """From the last coordinator of this store."""
        store = self._store
        # The store may be a copy of one that another backend still uses, so nothing is sent before a sync has checked.
        store.projects.distrust_connections()
        for message in store.messages.under_way([Lane.ASK]):
            store.messages.withdraw(message.id)
        for job in store.jobs.running():
            record_interruption(self._services, job)
        # A restart may have brought a better key.
        for project_id in store.projects.connected():
            resume(store, project_id)

    def run(self) -> None:
        """Until a part fails, as when the store is down. The process then ends, and the next one starts afresh."""
        try:
            self.take_over()
            threads = ThreadPoolExecutor(len(self.dispatchers) + 3, "coordinator")
            loops = [threads.submit(self._schedule)]
            loops += [threads.submit(_every_tick, step) for step in (self.timers.step, self.recovery.step)]
            loops += [threads.submit(self._dispatch, lane) for lane in self.dispatchers]
            for ended in wait(loops, return_when=FIRST_EXCEPTION).done:
                ended.result()
        except Exception as error:
            log.error("The coordinator failed: %s", error, exc_info=not isinstance(error, AiclError))
        finally:
            os._exit(1)

    def ask(self, question: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        """As `Pools` has it."""
        return question(self.states, *args, **kwargs)

    def _schedule(self) -> None:
        while True:
            due = self._store.jobs.due(list(Lane))
            self.scheduler.start(due, self._wakeup.set)
            for lane in self.dispatchers.keys() & {job.lane for job in due}:
                self.dispatchers[Lane(lane)].wakeup.set()
            self._wakeup.wait(POLL_SECONDS)
            self._wakeup.clear()

    def _dispatch(self, lane: Lane) -> None:
        dispatcher, pause = self.dispatchers[lane], POLL_SECONDS if lane in self._polled else TICK_SECONDS
        while True:
            dispatcher.step()
            dispatcher.wakeup.wait(pause if dispatcher.busy else None)
            dispatcher.wakeup.clear()

    def _slots(self, lane: Lane) -> int:
        """With no worker, some messages wait in the queue all the same, which is what an autoscaler looks for."""
        return max(self.recovery.workers[lane], 1) * limits(self._services.environment, lane).at_once

    def _wake_dispatchers(self) -> None:
        for dispatcher in self.dispatchers.values():
            dispatcher.wakeup.set()


def start_coordinator(environment: Environment, own_lanes: Collection[Lane]) -> Coordinator:
    """`own_lanes` are those for which `aicl serve` runs Celery workers itself."""
    services = Services(environment)
    # The vote's matrices are small, and BLAS threads that spin would starve the encoder.
    threadpool_limits(1, user_api="blas")
    if not environment.redis_url:
        return Coordinator(services, LocalRunner(environment, services.store))
    from ml_backend.engine.celery_runner import CeleryRunner

    return Coordinator(services, CeleryRunner(environment, own_lanes))


def _every_tick(step: Callable[[], None]) -> None:
    while True:
        step()
        time.sleep(TICK_SECONDS)
