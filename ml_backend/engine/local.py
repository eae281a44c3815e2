"""The engine for one machine, which needs no broker."""

import logging
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

from ml_backend.config.environment import Environment
from ml_backend.config.lanes import WORK_OF_LANE, Lane
from ml_backend.engine.executor import Executor
from ml_backend.engine.runner import Census
from ml_backend.store import Store

log = logging.getLogger(__name__)


class LocalRunner:
    patience = 0.5
    reports_ends = True

    def __init__(self, environment: Environment, store: Store) -> None:
        self._executors = {lane: Executor.for_lane(environment, store, lane) for lane in WORK_OF_LANE}
        self._threads = {lane: ThreadPoolExecutor(one.limits.at_once, lane) for lane, one in self._executors.items()}
        self._held: set[str] = set()

    def send(self, lane: Lane, message_id: str, on_end: Callable[[], None]) -> None:
        self._held.add(message_id)
        self._threads[lane].submit(self._run, lane, message_id, on_end)

    def census(self) -> Census:
        return Census(dict.fromkeys(self._executors, 1), self._held.copy(), dict.fromkeys(self._executors, 0))

    def _run(self, lane: Lane, message_id: str, on_end: Callable[[], None]) -> None:
        try:
            self._executors[lane].run(message_id)
        except Exception as error:
            # The message is then found to be lost, and its work is sent again.
            log.warning("A piece of %s work was cut off: %s", lane, error)
        finally:
            self._held.discard(message_id)
            on_end()
