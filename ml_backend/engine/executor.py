"""Running one lane's messages on this machine, for `aicl serve` and for a Celery worker alike."""

from functools import partial
from typing import NamedTuple

from aicl.errors import AiclError
from ml_backend.config.environment import Environment
from ml_backend.config.lanes import Lane
from ml_backend.engine.child_process import ChildProcess, ProcessEnded
from ml_backend.engine.processes import prepare_background_process
from ml_backend.store import Store
from ml_backend.store.schema import Stage

WORKER = "ml_backend.work.worker:start_worker"
"""Makes the object whose `perform` does a message."""


class Limits(NamedTuple):
    at_once: int
    """Messages that one worker runs at a time."""
    seconds: float
    """For one message."""
    idle_seconds: float
    """After this long with no message the process ends, and its models are unloaded."""


def limits(environment: Environment, lane: Lane) -> Limits:
    return {
        Lane.EMBED: Limits(at_once=4, seconds=600, idle_seconds=1800),
        Lane.TRAIN: Limits(at_once=1, seconds=24 * 3600, idle_seconds=60),
        # A request may be sent twice, with and without a schema, after its images have been fetched.
        Lane.ASK: Limits(environment.lmm_concurrency, seconds=2 * environment.lmm_timeout + 600, idle_seconds=600),
    }[lane]


class Executor:
    def __init__(self, store: Store, child: ChildProcess, limits: Limits) -> None:
        self._messages, self._child, self.limits = store.messages, child, limits

    @classmethod
    def for_lane(cls, environment: Environment, store: Store, lane: Lane) -> Executor:
        prepare, own = partial(prepare_background_process, environment), limits(environment, lane)
        return cls(store, ChildProcess(WORKER, environment, lane, prepare=prepare, idle_seconds=own.idle_seconds), own)

    def run(self, message_id: str) -> None:
        """It is harmless to run a message twice, or one that has been given up."""
        if not self._messages.start(message_id):
            return
        try:
            error = self._child.call("perform", message_id, time_limit=self.limits.seconds)
        except ProcessEnded as ended:
            self._messages.end(message_id, Stage.CRASHED, str(ended))
        except AiclError as cannot_start:
            self._messages.end(message_id, Stage.FAILED, str(cannot_start))
        else:
            self._messages.end(message_id, Stage.FAILED if error else Stage.DONE, error)

    def stop(self) -> None:
        self._child.stop()
