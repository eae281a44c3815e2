"""Finding the messages that will never come back, because Redis or a worker has lost them."""

import logging
from collections.abc import Callable, Iterator

from ml_backend.config.lanes import WORK_OF_LANE, Lane
from ml_backend.engine.runner import BrokerDown, Census, Runner
from ml_backend.store import Store
from ml_backend.store.schema import Message, Stage

log = logging.getLogger(__name__)

# A message that has not started is sent again after at most this long. A second copy does no harm.
RESEND_SECONDS = 3
# The error of a message that was started and never came back, as after a restart or on a full disk.
WORKER_LOST = "its worker was lost"


class Recovery:
    def __init__(self, store: Store, runner: Runner, on_end: Callable[[], None]) -> None:
        self._store, self._runner, self._on_end = store, runner, on_end
        self._missing_since: dict[str, float] = {}
        self.workers = dict.fromkeys(WORK_OF_LANE, 0)

    def step(self) -> None:
        store, messages = self._store, self._store.messages.under_way(WORK_OF_LANE)
        try:
            census = self._runner.census()
        except BrokerDown as error:
            # Workers carry on with what they have, but cannot say so.
            self._missing_since = {}
            for lane in WORK_OF_LANE:
                store.staffing.save(lane, 0, str(error))
            return
        self.workers = dict(census.workers)
        for lane, count in census.workers.items():
            store.staffing.save(lane, count, None)

        now, missing = store.clock(), list(_missing(messages, census))
        self._missing_since = {message.id: self._missing_since.get(message.id, now) for message in missing}
        for message in missing:
            seconds = now - self._missing_since[message.id]
            if message.stage == Stage.SENT and seconds >= min(RESEND_SECONDS, self._runner.patience):
                del self._missing_since[message.id]
                if store.messages.mark_sent_again(message.id):
                    self._runner.send(Lane(message.lane), message.id, self._on_end)
            elif seconds >= self._runner.patience and store.messages.end(message.id, Stage.CRASHED, WORKER_LOST):
                log.warning(
                    "A worker was lost; its %s work goes to another",
                    message.lane,
                    extra={"project": message.project_id},
                )
                self._on_end()


def _missing(messages: list[Message], census: Census) -> Iterator[Message]:
    """Those that no worker holds. A queue is first in, first out, so what is in it are the last that were sent."""
    for lane, queued in census.queued.items():
        unheld = [one for one in messages if one.lane == lane and one.id not in census.held]
        unstarted = [message for message in unheld if message.stage == Stage.SENT]
        yield from unstarted[: max(len(unstarted) - queued, 0)]
        yield from (message for message in unheld if message.stage == Stage.RUNNING)
