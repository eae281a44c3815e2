"""The engine for several machines: the coordinator's side."""

from collections.abc import Callable, Collection
from contextlib import suppress

from cachetools import TTLCache
from kombu.exceptions import OperationalError
from redis import RedisError

from ml_backend.config.environment import Environment
from ml_backend.config.lanes import WORK_OF_LANE, Lane
from ml_backend.engine.celery_app import broker_down, create_app, queue_lengths, queue_name
from ml_backend.engine.runner import Census

# How long workers have to say what they are running.
REPLY_SECONDS = 1
# A worker is counted for this long after its last reply.
PRESENT_SECONDS = 8


class CeleryRunner:
    patience = 20.0
    reports_ends = False

    def __init__(self, environment: Environment, own_lanes: Collection[Lane]) -> None:
        """`aicl serve` has workers of its own for `own_lanes`, which may still be starting."""
        self._environment, self._app, self._own_lanes = environment, create_app(environment), own_lanes
        self._present: TTLCache[str, None] = TTLCache(float("inf"), PRESENT_SECONDS)

    def send(self, lane: Lane, message_id: str, on_end: Callable[[], None]) -> None:
        with suppress(OperationalError, RedisError):
            self._app.send_task(queue_name(lane), (message_id,), task_id=message_id, queue=queue_name(lane))

    def census(self) -> Census:
        queued = queue_lengths(self._environment)
        try:
            active = self._app.control.inspect(timeout=REPLY_SECONDS).active() or {}
        except (OperationalError, RedisError) as error:
            raise broker_down(error) from None
        self._present.update(dict.fromkeys(active))
        counts = {lane: sum(name.startswith(f"{queue_name(lane)}.") for name in self._present) for lane in WORK_OF_LANE}
        workers = {lane: max(count, int(lane in self._own_lanes)) for lane, count in counts.items()}
        return Census(workers, {task["id"] for tasks in active.values() for task in tasks}, queued)
