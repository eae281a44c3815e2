"""An engine that runs the real work functions in the test's own process, when the test lets it."""

from collections import deque
from functools import cache
from pkgutil import resolve_name

from ml_backend.config.lanes import WORK_OF_LANE, Lane
from ml_backend.engine.child_process import ProcessEnded
from ml_backend.engine.executor import Executor, limits
from ml_backend.engine.runner import Census
from ml_backend.work.embed import Embed
from ml_backend.work.worker import FUNCTIONS, Worker


class Crash(BaseException):
    """Raised by a stand-in where a real one would have ended its process."""


class InProcess:
    """In place of a `ChildProcess`."""

    def __init__(self, make):
        self._target = cache(make)

    def call(self, method, *arguments, time_limit):
        try:
            return getattr(self._target(), method)(*arguments)
        except Crash:
            raise ProcessEnded("Killed") from None


class InMemoryRunner:
    patience = 20
    reports_ends = False

    def __init__(self, services, models):
        self._services = services
        self.functions = {Lane.EMBED: Embed(services, models)}
        """In place of a lane's usual one."""
        self.queues = {lane: deque() for lane in WORK_OF_LANE}
        self.executors = {
            lane: Executor(
                services.store, InProcess(lambda lane=lane: self._worker(lane)), limits(services.environment, lane)
            )
            for lane in WORK_OF_LANE
        }

    def send(self, lane, message_id, _on_end):
        self.queues[lane].append(message_id)

    def census(self):
        return Census(dict.fromkeys(self.queues, 1), (), {lane: len(queue) for lane, queue in self.queues.items()})

    def run_one(self, lane):
        """Returns whether there was a message."""
        if waiting := bool(self.queues[lane]):
            self.executors[lane].run(self.queues[lane].popleft())
        return waiting

    def _worker(self, lane):
        services = self._services
        return Worker(services, self.functions.get(lane) or resolve_name(FUNCTIONS[lane])(services))
